"""Describes Python signatures and command-line parameters as JSON values, and compares them."""

import inspect
import json
import pkgutil
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import irisfast
import typer
from irisfast.cli import build_app

POSITIONAL_KINDS = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
MATCHING_OPTIONS = {"mirror", "min_bits", "device", "threads", "client"}


def to_json_value(value):
    """Convert a default to JSON, so that a string and the equal StrEnum member compare as equal."""
    return json.loads(json.dumps(value, default=lambda item: getattr(item, "__name__", str(item))))


def describe_signature(function):
    """Return "KIND name" or "KIND name=default" for each parameter."""
    return [
        f"{parameter.kind.name} {parameter.name}"
        + ("" if parameter.default is parameter.empty else f"={to_json_value(parameter.default)!r}")
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]


def find_signature_differences(expected, actual):
    """Return a message for each way in which a call that is valid for `expected` breaks under `actual`."""
    expected_parameters = [entry.split(" ", 1) for entry in expected]
    actual_parameters = [entry.split(" ", 1) for entry in actual]
    positional = [text for kind, text in actual_parameters if kind in POSITIONAL_KINDS]
    keywords = [text for kind, text in actual_parameters if kind in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")]
    actual_kinds = {kind for kind, _ in actual_parameters}

    def is_preserved(expected_text, text):
        return expected_text in (text, text.partition("=")[0])  # A required parameter may gain a default.

    differences = []
    for index, (kind, text) in enumerate(expected_parameters):
        if kind in POSITIONAL_KINDS and not (
            index < len(positional) and is_preserved(text, positional[index])
        ):
            differences.append(f"{text} is not positional parameter {index}")
        elif kind in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY"):
            if not any(is_preserved(text, keyword) for keyword in keywords):
                differences.append(f"{text} is not a keyword parameter")
        elif kind.startswith("VAR_") and kind not in actual_kinds:
            keyword_names = {keyword.partition("=")[0] for keyword in keywords}
            if not (text == "options" and keyword_names >= MATCHING_OPTIONS):
                differences.append(f"the variadic parameter {text} is missing")
    required = {text for _, text in expected_parameters}
    for kind, text in actual_parameters:
        if "=" not in text and not kind.startswith("VAR_") and text not in required:
            differences.append(f"{text} is a new required parameter")
    return differences


def describe_member(owner, name):
    """Return a method's signature, "attribute" for a field or property, or None if there is no `name`."""
    member = getattr(owner, name, None)
    is_field = any(name in inspect.get_annotations(base) for base in owner.__mro__)
    if not is_field and (inspect.isfunction(member) or inspect.ismethod(member)):
        return describe_signature(member)
    return "attribute" if is_field or hasattr(owner, name) else None


@cache
def import_all_modules():
    """Return the package's modules, without those that need torch if it is not installed."""
    skipped = (
        {"__main__"} if find_spec("torch") else {"__main__", "nn", "training", "inference", "experiments"}
    )
    modules = [irisfast]
    for package in modules:
        children = pkgutil.iter_modules(getattr(package, "__path__", []))
        modules += [
            import_module(f"{package.__name__}.{name}") for _, name, _ in children if name not in skipped
        ]
    return modules


def find_classes(name):
    """Return the classes called `name`. The manual gives result types no import path, so they may move."""
    candidates = (vars(module).get(name) for module in import_all_modules())
    return list(dict.fromkeys(candidate for candidate in candidates if inspect.isclass(candidate)))


def describe_commands(command=None, path="irisfast"):
    """Return each command's parameters: options by flag, and arguments by index."""
    command = command or typer.main.get_command(build_app())
    if hasattr(command, "commands"):
        children = (describe_commands(child, f"{path} {name}") for name, child in command.commands.items())
        return {child_path: value for child in children for child_path, value in child.items()}
    parameters = {}
    argument_count = 0
    for parameter in command.params:
        keys = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            keys = [f"argument {argument_count}"]
            argument_count += 1
        properties = {
            "optional": not parameter.required,
            "repeatable": parameter.multiple or parameter.nargs == -1,
            "switch" if getattr(parameter, "is_flag", False) else "takes a value": True,
            f"default {to_json_value(parameter.default)}": parameter.default is not None,
        }
        for key in keys:
            parameters[key] = [name for name, applies in properties.items() if applies]
    return {path: parameters}
