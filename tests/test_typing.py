"""A type checker sees the real types of the public names, although these are imported lazily."""

import ast
import subprocess
import sys
from pathlib import Path

import irisfast
import pytest
from support.files import DATA_DIRECTORY, REPOSITORY_ROOT

PACKAGE_DIRECTORY = Path(irisfast.__file__).parent
LAZY_PACKAGE_FILES = [
    path.relative_to(PACKAGE_DIRECTORY).as_posix()
    for path in sorted(PACKAGE_DIRECTORY.rglob("__init__.py"))
    if "create_lazy_getattr(" in path.read_text(encoding="utf-8")
]
# No checked signature names a type of these libraries, and analysing them is slow.
SKIPPED_LIBRARIES = "accelerate cv2 dask distributed filelock jinja2 matplotlib PIL pyarrow rich scipy torch"


def test_mypy_user_program_has_real_types_and_invalid_calls_are_rejected(tmp_path):
    pytest.importorskip("mypy")
    patterns = ",".join(f"{name}.*" for name in SKIPPED_LIBRARIES.split())
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = silent\nwarn_unused_ignores = true\n"
        f"cache_dir = {REPOSITORY_ROOT / '.mypy_cache/typed-program'}\n"
        f"[mypy-{patterns}]\nfollow_imports = skip\nfollow_imports_for_stubs = true\n"
    )
    command = [sys.executable, "-m", "mypy", DATA_DIRECTORY / "typed_program.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("file_name", LAZY_PACKAGE_FILES)
def test_lazy_package_typed_imports_equal_lazy_table_and_all(file_name):
    statements = ast.parse((PACKAGE_DIRECTORY / file_name).read_text(encoding="utf-8")).body
    (branch,) = (node for node in statements if ast.unparse(node).startswith("if TYPE_CHECKING:"))
    (all_assignment,) = (node for node in statements if ast.unparse(node).startswith("__all__ ="))
    typed_imports = {alias.name: node.module for node in branch.body for alias in node.names}
    lazy_table = ast.literal_eval(branch.orelse[0].value.args[1])
    assert {name: f"irisfast.{module}" for name, module in lazy_table.items()} == typed_imports
    assert sorted(ast.literal_eval(all_assignment.value)) == sorted(typed_imports)
