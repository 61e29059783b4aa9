"""The reference of each recipe's settings."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Literal, get_args, get_origin, get_type_hints

from irisfast.training.recipes import RECIPES
from irisfast.training.settings import Settings

from generator.markdown import format_table
from generator.source import find_definition, get_summary


def render_settings() -> Iterator[str]:
    yield "# Training settings"
    yield (
        "Set these with `--set NAME=VALUE`, a `--config` file or keywords of `train`. A resumed run may "
        "change only the mutable ones. A run that starts on a CPU has the CPU default, where one is listed. "
        "Each recipe's table has its own settings, and those that differ from the first table. "
        "[Recipes](../methods/recipes.md) explains the models and their loss weights."
    )
    header = ["Setting", "Default", "CPU default", "Mutable", "Description"]
    common_rows = list(describe_settings(Settings))
    yield "## All recipes"
    yield format_table(header, common_rows)
    for name, recipe in RECIPES.items():
        yield f"## `{name}`"
        rows = [row for row in describe_settings(recipe.settings_type) if row not in common_rows]
        yield format_table(header, rows)


def describe_settings(settings_type: type[Settings]) -> Iterator[list[str]]:
    """Yield a table row for each setting."""
    owners = [find_definition(f"{base.__module__}.{base.__name__}") for base in settings_type.__mro__[:-1]]
    hints = get_type_hints(settings_type)
    fixed_names = settings_type().get_immutable_values()

    def format_defaults(name: str, device: str) -> str:
        if name == "device":
            return f"`{settings_type().device}`"
        value = getattr(settings_type.from_values({"device": device}), name)
        polar_value = getattr(settings_type.from_values({"device": device, "view": "polar"}), name)
        text = "unset" if value in (None, "") else f"`{str(value).lower()}`"
        return text if name == "view" or value == polar_value else f"{text}; polar: `{polar_value}`"

    for name in (field.name for field in fields(settings_type)):
        default = format_defaults(name, "cuda")
        cpu_default = format_defaults(name, "cpu")
        # The first declaration explains the setting, and the last one its default in this recipe.
        declarations = [owner.members[name] for owner in reversed(owners) if name in owner.members]
        summaries = dict.fromkeys(get_summary(declarations[index]).rstrip(".") for index in (0, -1))
        choices = get_args(hints[name]) if get_origin(hints[name]) is Literal else ()
        descriptions = [", ".join(f"`{choice}`" for choice in choices), *summaries]
        yield [
            f"`{name}`",
            default,
            "" if cpu_default == default else cpu_default,
            "" if name in fixed_names else "yes",
            "; ".join(filter(None, descriptions)),
        ]
