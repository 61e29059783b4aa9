"""The command reference, from the definitions that `--help` uses."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer
from irisfast.cli import build_app

from generator.markdown import format_table


def render_commands() -> Iterator[str]:
    yield "# Command reference"
    yield (
        "A SET is a directory of images, a manifest or a `.iris` gallery: see [Inputs](inputs.md). "
        "The exit status is 0 on success, 2 for invalid usage or input, and 1 for any other failure."
    )
    yield from render_command("irisfast", typer.main.get_command(build_app()))


def render_command(path: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for name, subcommand in command.commands.items():
            yield from render_command(f"{path} {name}", subcommand)
        return
    yield f"## `{path}`"
    yield inspect.cleandoc(command.help)
    rows = [
        (f"`{format_flags(each)}`", format_option_default(each), each.help or "") for each in command.params
    ]
    yield format_table(["Parameter", "Default", "Description"], rows)


def format_flags(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    return f"{', '.join([*parameter.opts, *parameter.secondary_opts])} {parameter.metavar or ''}".strip()


def format_option_default(parameter: Any) -> str:
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    if parameter.required:
        return "required"
    return "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
