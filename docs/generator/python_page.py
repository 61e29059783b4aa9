"""The Python reference: public names, their result types, and a definition of every other named type."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import griffe

from generator.markdown import format_table
from generator.source import find_definition, get_summary, load_package

LINE_WIDTH = 110

# Public names that no package lists in its `__all__`.
EXTRA_PUBLIC_NAMES = {
    "irisfast.io.provenance": ["get_input_order", "get_skipped_inputs", "manifest_column"],
    "irisfast.metrics.detection": ["Detection"],
    "irisfast.metrics.realism": ["Embedder"],
    "irisfast.nn.extractors": ["load_extractor"],
    "irisfast.nn.matcher": ["DeepMatcher"],
    "irisfast.nn.segmenter": ["LearnedSegmenter"],
    "irisfast.reports.utility": ["write_utility"],
    "irisfast.runtime.resume": ["keep_progress"],
    "irisfast.training.recipes.dcgan": ["Dcgan"],
}
# The classes that also have internal members without a leading underscore, and their public ones.
PUBLIC_MEMBERS = {
    "Dcgan": ["name", "fakes", "fixed_fakes", "generator_loss", "discriminator_loss"],
    "DeepMatcher": ["__init__", "embed"],
    "Findings": ["__getitem__", "status", "releasable"],
    "LeakDetector": ["__init__", "check_images"],
    "LearnedSegmenter": ["__init__"],
}
INTERNAL_MEMBERS = {"directory_labels", "from_histograms", "list_set_directories"}  # of any other class
# A public function's result type is listed with its members, and so are the types of these parameters and
# members. Any other type gets a one-line definition.
EXPANDED_NAMES = {
    "__getitem__",
    "comparisons",
    "estimate",
    "failures",
    "floor",
    "genuine",
    "images",
    "matcher",
    "metrics",
    "options",
    "outcomes",
    "realism",
    "segmenter",
    "shape",
    "uniqueness",
}


def list_members(class_definition: Any) -> dict[str, Any]:
    """Return the documented members of a class, inherited ones first."""
    members = {}
    for owner in [*reversed(class_definition.mro()), class_definition]:
        members.update(owner.members)
    if class_definition.name in PUBLIC_MEMBERS:
        return {name: members[name] for name in PUBLIC_MEMBERS[class_definition.name]}

    def is_documented(member: Any) -> bool:
        if member.name == "__init__":
            return bool(member.lineno)  # A dataclass's constructor only repeats its fields.
        if member.name.startswith("_") or member.name in INTERNAL_MEMBERS:
            return member.name == "__call__"
        return member.is_function or (member.is_attribute and member.annotation is not None)

    return {name: member for name, member in members.items() if is_documented(member)}


def list_annotations(definition: Any) -> Iterator[tuple[str, Any]]:
    """Yield (name, expression) for each annotation that the reference shows for `definition`."""
    if definition.is_class:
        for member in list_members(definition).values():
            yield from list_annotations(member)
    elif definition.is_function:
        yield from ((parameter.name, parameter.annotation) for parameter in definition.parameters)
        yield definition.name, definition.returns
    elif definition.parent.is_module:
        yield definition.name, definition.value  # a type alias
    else:
        yield definition.name, definition.annotation


def find_named_types(expression: Any) -> Iterator[Any]:
    """Yield the classes and type aliases of irisfast in an annotation."""
    if isinstance(expression, griffe.Expr):
        names = (part for part in expression.iterate(flat=True) if isinstance(part, griffe.ExprName))
        definitions = (find_definition(name.canonical_path) for name in names)
        yield from (each for each in definitions if each is not None and (each.is_class or each.is_attribute))


def collect_types(public_definitions: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Return the types that are listed with their members, and those that are only defined."""
    expanded = {definition.path: definition for definition in public_definitions}
    named = {}
    pending = [definition for definition in public_definitions if not definition.is_attribute]
    for owner in pending:
        for name, expression in list_annotations(owner):
            is_result = owner.is_function and name == owner.name
            is_expanded = not owner.is_attribute and (is_result or name in EXPANDED_NAMES)
            for definition in find_named_types(expression):
                if definition.path in expanded:
                    continue
                if definition.is_class and is_expanded:
                    expanded[definition.path] = definition
                    pending.append(definition)
                elif definition.path not in named:
                    named[definition.path] = definition
                    pending += [definition] * definition.is_attribute
    return (
        sorted(list(expanded.values())[len(public_definitions) :], key=lambda each: each.name),
        sorted((each for path, each in named.items() if path not in expanded), key=lambda each: each.name),
    )


def format_default(expression: Any) -> str:
    """Return a default value, with a module constant replaced by its own value."""
    constant = find_definition(expression.canonical_path) if isinstance(expression, griffe.ExprName) else None
    return (
        format_default(constant.value) if constant is not None and constant.is_attribute else str(expression)
    )


def format_signature(name: str, function: Any, wrap: bool = True) -> str:
    prefixes = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    parts: list[str] = []
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        if parameter.kind is griffe.ParameterKind.keyword_only and not any(part[0] == "*" for part in parts):
            parts.append("*")
        text = f"{prefixes.get(parameter.kind, '')}{parameter.name}: {parameter.annotation}"
        has_default = parameter.default is not None and parameter.kind not in prefixes
        parts.append(f"{text} = {format_default(parameter.default)}" if has_default else text)
    result = "" if function.name == "__init__" else f" -> {function.returns}"
    line = f"{name}({', '.join(parts)}){result}"
    if not wrap or len(line) <= LINE_WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])


def render_definition(definition: Any) -> Iterator[str]:
    yield f"### `{definition.name}`"
    docstring = "" if definition.docstring is None else definition.docstring.value
    if definition.is_attribute:
        values = getattr(import_module(definition.module.path), definition.name)
        yield ", ".join(f"`{value}`" for value in values)
    elif definition.is_function:
        if not docstring:
            raise ValueError(f"{definition.path} is public, so it needs a docstring")
        yield f"```\n{format_signature(definition.name, definition)}\n```"
        yield docstring
    else:
        members = list_members(definition)
        if constructor := members.pop("__init__", None):
            yield f"```\n{format_signature(definition.name, constructor)}\n```"
        yield docstring
        rows = [(f"`{format_member(member)}`", get_summary(member)) for member in members.values()]
        yield format_table(["Member", "Description"], rows) if rows else ""


def format_member(member: Any) -> str:
    if member.is_function:
        return format_signature(member.name, member, wrap=False)
    return member.name if member.annotation is None else f"{member.name}: {member.annotation}"


def render_python() -> Iterator[str]:
    package = load_package()
    packages = [package, *(module for module in package.modules.values() if not module.is_alias)]
    names_by_module = {module.path: list(map(str, module.exports)) for module in packages if module.exports}
    yield "# Python reference"
    yield "The public names are listed by module, followed by their [result types](#result-types)."
    public_definitions = []
    for path, names in sorted((names_by_module | EXTRA_PUBLIC_NAMES).items()):
        yield f"## `{path}`"
        yield get_summary(find_definition(path))
        for name in sorted(names, key=str.lower):
            public_definitions.append(find_definition(f"{path}.{name}"))
            yield from render_definition(public_definitions[-1])
    expanded_types, named_types = collect_types(public_definitions)
    yield "## Result types"
    yield "These include the protocols and options that functions accept. Their import paths may change."
    for definition in expanded_types:
        yield from render_definition(definition)
    yield "## Other types"
    yield "The members of these classes are internal."
    yield format_table(["Type", "Definition"], map(define_type, named_types))


def define_type(definition: Any) -> tuple[str, str]:
    """Return the table row of a type alias or an internal class."""
    if definition.is_attribute:
        return f"`{definition.name} = {definition.value}`", get_summary(definition)
    return f"`{definition.name}`", get_summary(definition)
