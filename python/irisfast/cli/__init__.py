"""The `irisfast` command. Each module in COMMANDS defines one subcommand as `command`.

Command modules import the library inside their functions, so that `--help` starts fast.
"""

import copy
import io
import logging
import os
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from irisfast import __version__
from irisfast.errors import InputError, RunError, escape_unprintable
from irisfast.runtime.memory import convert_memory_errors, supervise_limited_process

COMMANDS: list[str] = [
    "demo",
    "audit",
    "simulate",
    "encode",
    "inspect",
    "compare",
    "quality",
    "search",
    "evaluate",
    "dedupe",
    "convert",
    "info",
    "train",
    "generate",
    "detect",
    "utility",
    "translate",
]  # fmt: skip


class StrictCommand(TyperCommand):
    """Rejects a single-valued option that is given different values, of which Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [
            copy.copy(parameter)
            for parameter in self.params
            if isinstance(parameter, TyperOption) and not (parameter.multiple or parameter.count)
        ]
        for option in options:
            option.multiple = True
        names = {option.name for option in options}
        collector = copy.copy(self)
        collector.params = [
            *options,
            *(parameter for parameter in self.params if parameter.name not in names),
        ]
        values = collector.make_parser(ctx).parse_args(list(args))[0]
        for option in options:
            distinct_values = list(dict.fromkeys(values.get(option.name or "", ())))
            if len(distinct_values) > 1:
                flags = " / ".join([*option.opts, *option.secondary_opts])
                value_list = ", ".join(map(repr, distinct_values))
                ctx.fail(f"{flags} takes one value, but was given more than once: {value_list}")
        return super().parse_args(ctx, args)


class StandardErrorHandler(logging.Handler):
    """Prints the library's log records to the current standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


_LOG_HANDLER = StandardErrorHandler()


def configure_logging() -> None:
    logger = logging.getLogger("irisfast")
    logger.setLevel(logging.INFO)
    logger.addHandler(_LOG_HANDLER)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"irisfast {__version__}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Match irises exactly, and audit synthetic iris images for leaks of real eyes."""
    configure_logging()


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_handle_global_options)
    for name in COMMANDS:
        command = import_module(f"irisfast.cli.{name}").command
        if isinstance(command, typer.Typer):  # It has subcommands.
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    _use_strict_commands(app)
    return app


def _use_strict_commands(app: typer.Typer) -> None:
    for command in app.registered_commands:
        command.cls = StrictCommand
    for group in app.registered_groups:
        assert group.typer_instance is not None
        _use_strict_commands(group.typer_instance)


def main() -> None:
    # An invalid image is reported once, with its name, which the decoders' own warnings lack.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    warnings.filterwarnings("ignore", module=r"PIL\.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may not encode every file name.
    try:
        with convert_memory_errors():
            supervise_limited_process()
            build_app()(prog_name="irisfast")
    except (InputError, RunError, OSError) as error:
        print(f"error: {_format_error(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        text = f"{error.filename}: {error.strerror}"
    else:
        text = str(error)
    return "\n".join(map(escape_unprintable, text.split("\n")))
