"""Writes api.md and commands.md from the code: `make docs`. A test fails when they are out of date."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, get_args

import irisfast
import typer
from irisfast.auditing.identities.uniqueness import Uniqueness
from irisfast.auditing.leaks.findings import Finding
from irisfast.cli import build_app
from irisfast.metrics.verification import Distribution

WIDTH, COLUMN = 110, 30
FIELD = re.compile(r"^    (\w+): (.+?)(?: = .*?)?(?:  # (.*))?$", re.MULTILINE)
ELSEWHERE = {
    "irisfast.metrics.detection": ["Detection"],
    "irisfast.nn.extractors": ["load_extractor"],
    "irisfast.nn.matcher": ["DeepMatcher"],
    "irisfast.nn.segmenter": ["LearnedSegmenter"],
    "irisfast.reports.utility": ["write_utility"],
    "irisfast.runtime.resume": ["keep_progress"],
}
PARTS_OF_RESULTS = [Finding, Uniqueness, Distribution]  # users meet these, though no function returns them
GENERATED = "<!-- Written by write_reference.py. Change the code, and run `make docs`. -->"


def pages() -> dict[str, str]:
    return {"api.md": "\n\n".join(api()) + "\n", "commands.md": "\n\n".join(commands()) + "\n"}


def public_names() -> dict[str, list[str]]:
    """By module: what each package exports, and ELSEWHERE."""
    folders = sorted(Path(irisfast.__file__).parent.glob("*/__init__.py"))
    packages = [irisfast, *(import_module(f"irisfast.{path.parent.name}") for path in folders)]
    exported = {package.__name__: package.__all__ for package in packages if hasattr(package, "__all__")}
    return dict(sorted((exported | ELSEWHERE).items()))


def api() -> Iterator[str]:
    yield from (GENERATED, "# Python reference")
    yield "Every public name, and then [what the functions take and return](#types). Rates are fractions."
    public, met = [], []
    for home, names in public_names().items():
        module = import_module(home)
        yield from (f"## `{home}`", first_line(module))
        for name in sorted(names, key=str.lower):
            public.append(value := getattr(module, name))
            yield f"### `{name}`"
            if inspect.isclass(value):
                yield from describe_class(value)
            elif callable(value):
                yield from (fenced([call(name, value)]), docstring(value))
                met += own_types(inspect.get_annotations(value))
            else:
                yield ", ".join(f"`{key}`" for key in value)
    yield "## Types"
    for kind in sorted({*met, *PARTS_OF_RESULTS}, key=lambda kind: (kind.__name__, kind.__module__)):
        if kind not in public:
            yield from (f"### `{kind.__name__}`", *describe_class(kind))


def own_types(hints: dict[str, Any]) -> Iterator[type]:
    """Our classes in a function's result, and in its `**options`."""
    pending = [hints.get("return"), hints.get("options")]
    while pending:
        pending += get_args(hint := pending.pop())
        if inspect.isclass(hint) and hint.__module__.startswith("irisfast"):
            yield hint


def describe_class(kind: type) -> Iterator[str]:
    """Its fields and properties with their types, its methods, and the comment or first line of each."""
    entries: dict[str, tuple[str, str]] = {}
    for base in (base for base in reversed(kind.__mro__) if base.__module__.startswith("irisfast")):
        source = inspect.getsource(base)
        for name, hint, note in FIELD.findall(source):
            entries[name] = f"{name}: {hint}", note
        for name, member in vars(base).items():
            if isinstance(member, property | cached_property):
                hint = re.findall(rf"def {name}\(self\) -> (.*):", source)[0]
                entries[name] = f"{name}: {hint}", first_line(member)
            elif inspect.isfunction(function := getattr(member, "__func__", member)):
                entries[name] = call(name, function), first_line(function)
    lines = []
    for entry, note in (pair for name, pair in entries.items() if not name.startswith("_")):
        line = f"{entry:{COLUMN}}  {note}".rstrip()
        lines.append(line if not note or len(line) <= WIDTH else f"{entry}\n    {note}")
    if "__init__" in vars(kind) and not is_dataclass(kind) and Protocol not in kind.__bases__:
        lines.insert(0, call(kind.__name__, kind.__init__))
    written = re.search(r'^class [^\n]*:\n    """', inspect.getsource(kind), re.MULTILINE)
    yield from filter(None, [written and docstring(kind), lines and fenced(lines)])


def call(name: str, function: Any) -> str:
    """The signature without its types."""
    bare = [
        parameter.replace(annotation=parameter.empty, default=Shown.of(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    lines = [name]
    for part in re.split(r"(?<=,)(?= )", str(inspect.Signature(bare))):
        if len(lines[-1] + part) > WIDTH:
            lines.append(" " * len(name))
        lines[-1] += part
    return "\n".join(lines)


class Shown(str):
    """A default that is a function goes by its name."""

    __repr__ = str.__str__

    @classmethod
    def of(cls, default: Any) -> Any:
        return cls(default.__name__) if inspect.isfunction(default) else default


def docstring(value: Any) -> str:
    assert value.__doc__, f"{value} is public, and needs a docstring"
    return inspect.cleandoc(value.__doc__)


def first_line(value: Any) -> str:
    return (value.__doc__ or "").partition("\n")[0]


def fenced(lines: list[str]) -> str:
    return "\n".join(["```", *lines, "```"])


def commands() -> Iterator[str]:
    yield from (GENERATED, "# Command reference")
    yield (
        "A SET is a folder of images, a CSV manifest or a `.iris` gallery: see [Encoding](encoding.md).\n"
        "The exit status is 0 when done, 2 for bad usage or input, and 1 for any other failure."
    )
    yield from describe_command("irisfast", typer.main.get_command(build_app()))


def describe_command(path: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for name, inner in command.commands.items():
            yield from describe_command(f"{path} {name}", inner)
        return
    yield from (f"## `{path}`", inspect.cleandoc(command.help))
    rows = ["| | Default | Meaning |", "| --- | --- | --- |"]
    for parameter in command.params:
        cells = f"`{spelling(parameter)}`", default_of(parameter), parameter.help or ""
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    yield "\n".join(rows)


def spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    return f"{', '.join(parameter.opts)} {parameter.metavar or ''}".strip()


def default_of(parameter: Any) -> str:
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    if parameter.required:
        return "required"
    return "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"


if __name__ == "__main__":
    for file, text in pages().items():
        (Path(__file__).parent / file).write_text(text, encoding="utf-8")
