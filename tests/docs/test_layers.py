"""The import rules of docs/development.md, whose list of packages is the order that imports must follow."""

import ast
import re
import subprocess
import sys

import irisfast
import pytest
from support.docs_examples import ROOT

PACKAGE = ROOT / "python/irisfast"
_LISTING = (ROOT / "docs/development.md").read_text(encoding="utf-8").partition("python/irisfast/\n")[2]
_ROWS = re.findall(r"^  (\w+)/ (.*)", _LISTING.partition("```")[0], re.MULTILINE)
LAYERS = [layer for layer, _ in _ROWS]
TORCH_LAYERS = {layer for layer, description in _ROWS if description.endswith("needs torch")}
TRAIN_EXTRA = {
    "accelerate",
    "safetensors",
    "sklearn",
    "tensorboard",
    "threadpoolctl",
    "timm",
    "torch",
    "torch_fidelity",
}


def list_imports(layer):
    """Yield (file name, parts of the dotted name) of every run-time import, also inside functions."""
    for path in sorted((PACKAGE / layer).rglob("*.py")):
        nodes = [ast.parse(path.read_text(encoding="utf-8"))]
        while nodes:
            node = nodes.pop()
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from ((path.name, prefix + alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
                nodes += node.orelse
            else:
                nodes += ast.iter_child_nodes(node)


def test_layer_list_names_every_package():
    assert set(LAYERS) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != "reference"])
def test_layer_imports_no_higher_layer(layer):
    forbidden = {("irisfast", name) for name in [*LAYERS[: LAYERS.index(layer)], *irisfast.__all__]}
    assert [
        (file_name, parts) for file_name, parts in list_imports(layer) if (*parts[:2],) in forbidden
    ] == []


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer not in TORCH_LAYERS])
def test_layer_without_torch_mark_imports_no_train_extra(layer):
    assert [(file_name, parts) for file_name, parts in list_imports(layer) if parts[0] in TRAIN_EXTRA] == []


def test_cli_start_up_imports_no_heavy_library():
    code = "import sys, irisfast.cli; irisfast.cli.build_app(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "scipy", "cv2", "pyarrow", "matplotlib", "torch"} & set(modules.split())
