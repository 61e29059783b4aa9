"""The released Python names, signatures, result types, commands and stored texts still exist."""

import ast
import inspect
from enum import Enum
from importlib import import_module
from pathlib import Path

import irisfast
import pytest
from compatibility.expectations import find_differences, load_expected
from compatibility.interface_snapshot import (
    describe_commands,
    describe_member,
    describe_signature,
    find_classes,
    find_signature_differences,
    import_all_modules,
)

API = load_expected("api")
COMMANDS = load_expected("commands")
# Deliberate changes. CHANGELOG.md has the upgrade step of each.
CHANGED_DEFAULTS = {
    "irisfast dedupe": ["/--mirror lacks 'default False'", "/--no-mirror lacks 'default False'"]
}


def find_class_differences(expected, actual_class):
    differences = []
    for name, expected_member in expected["members"].items():
        member = describe_member(actual_class, name)
        if isinstance(expected_member, list) and isinstance(member, list):
            differences += [f"{name}: {text}" for text in find_signature_differences(expected_member, member)]
        elif member != expected_member:
            differences.append(f"{name} is {member}, expected {expected_member}")
    if "signature" in expected:
        differences += find_signature_differences(expected["signature"], describe_signature(actual_class))
    fields = expected.get("tuple_fields", [])
    if list(getattr(actual_class, "_fields", ()))[: len(fields)] != fields:
        differences.append(f"its fields do not start with {fields}")
    return differences


@pytest.mark.parametrize("path", API["names"])
def test_public_name_imported_from_released_path_accepts_released_calls(path):
    expected = API["names"][path]
    if expected["needs_torch"]:
        pytest.importorskip("accelerate")
    module_name, _, name = path.rpartition(".")
    value = getattr(import_module(module_name), name)
    if "members" in expected:
        assert find_class_differences(expected, value) == []
    elif "signature" in expected:
        assert find_signature_differences(expected["signature"], describe_signature(value)) == []
    else:
        assert find_differences(expected["keys"], list(value)) == []


@pytest.mark.parametrize("name", API["types"])
def test_result_type_found_by_name_has_released_members(name):
    expected = API["types"][name]
    if expected["needs_torch"]:
        pytest.importorskip("accelerate")
    differences = [find_class_differences(expected, candidate) for candidate in find_classes(name)]
    assert min(differences, key=len, default=[f"no class is called {name}"]) == []


@pytest.mark.parametrize("path", COMMANDS)
def test_command_with_released_flags_is_accepted(path):
    actual = describe_commands()[path]
    assert find_differences(COMMANDS[path], actual) == CHANGED_DEFAULTS.get(path, [])
    added_flags = actual.keys() - COMMANDS[path].keys()
    assert [flag for flag in added_flags if "optional" not in actual[flag]] == []


def test_stored_texts_compared_as_values_are_still_defined():
    texts = set()
    for path in Path(irisfast.__file__).parent.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        texts.update(node.value for node in nodes if isinstance(node, ast.Constant))
    for module in import_all_modules():
        for value in vars(module).values():
            if inspect.isclass(value) and issubclass(value, Enum):
                texts.update(str(member.value) for member in value)
    expected_texts = {text for group in load_expected("stored_texts").values() for text in group}
    assert expected_texts - texts == set()


@pytest.mark.parametrize(
    ("changed", "is_compatible"),
    [
        (lambda first, second=1, *, third=2, added=3: None, True),
        (lambda first=0, second=1, third=2: None, True),
        (lambda renamed, second=1, *, third=2: None, False),
        (lambda first, added=0, second=1, *, third=2: None, False),
        (lambda first, *, second=1, third=2: None, False),
        (lambda first, /, second=1, *, third=2: None, False),
        (lambda first, second=1, *, third=3: None, False),
        (lambda first, second=1, *, third=2, added: None, False),
    ],
)
def test_find_signature_differences_changed_signature_reports_only_breaks(changed, is_compatible):
    released = describe_signature(lambda first, second=1, *, third=2: None)
    assert (find_signature_differences(released, describe_signature(changed)) == []) == is_compatible
