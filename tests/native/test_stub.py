"""The type stub of the extension module, compared with the built module."""

import ast
import re
from pathlib import Path

import irisfast
from irisfast import _core


def describe_stub(statements):
    """Map each public name to its parameter names, to its members if it is a class, or else to None."""
    members = {}
    for node in statements:
        if isinstance(node, ast.ClassDef):
            members[node.name] = describe_stub(node.body)
        elif isinstance(node, ast.FunctionDef):
            is_property = bool(node.decorator_list)
            members[node.name] = None if is_property else [argument.arg for argument in node.args.args]
        elif isinstance(node, ast.AnnAssign):
            members[node.target.id] = None
    return {name: value for name, value in members.items() if name == "__init__" or name[0] != "_"}


def describe_binding(binding):
    """Return the structure of `describe_stub`, from the signatures that pybind11 writes into docstrings."""
    if hasattr(binding, "__members__") and isinstance(binding, type):
        return dict.fromkeys(binding.__members__)
    if binding is _core or isinstance(binding, type):
        members = {name: getattr(binding, name) for name in vars(binding) if name[0] != "_"}
        if isinstance(binding, type) and binding.__init__.__doc__.startswith("__init__("):
            members["__init__"] = binding.__init__
        return {name: describe_binding(member) for name, member in members.items()}
    return re.findall(r"(\w+): ", binding.__doc__) if callable(binding) else None


def test_stub_names_and_parameters_equal_the_built_module():
    stub = ast.parse(Path(irisfast.__file__).with_name("_core.pyi").read_text(encoding="utf-8"))
    assert describe_stub(stub.body) == describe_binding(_core)
