import builtins
import re
import runpy
import shlex
import typing

import pytest
import typer
from compatibility.expectations import load_expected
from irisfast.cli import build_app
from irisfast.training.recipes import RECIPES
from support.docs_examples import PAGES, ROOT, list_examples

DOCS = ROOT / "docs"
PYTHON_REFERENCE = (DOCS / "reference/python.md").read_text(encoding="utf-8")
PAPER_COMMANDS = re.findall(r"`irisfast ([^`]+)`", (DOCS / "methods/papers.md").read_text(encoding="utf-8"))
EXTERNAL_TYPES = {*dir(builtins), *typing.__all__, "ArrayLike", "Client", "Path", "Tensor"}


def list_documented_members(name):
    """Return the members under each heading `name` of the Python reference, or None without one."""
    sections = re.findall(rf"^### `{name}`\n(.*?)(?=^##)", PYTHON_REFERENCE, re.MULTILINE | re.DOTALL)
    return set(re.findall(r"^\| `(\w+)", "".join(sections), re.MULTILINE)) if sections else None


def test_reference_pages_match_generator_output(monkeypatch):
    monkeypatch.syspath_prepend(DOCS)
    for path, text in runpy.run_path(str(DOCS / "write_reference.py"))["render_pages"]().items():
        assert (DOCS / path).read_text(encoding="utf-8") == text, f"{path} is stale: run `make docs`"


@pytest.mark.parametrize("page", ["commands", "python", "settings"])
def test_reference_page_describes_every_row(page):
    text = (DOCS / f"reference/{page}.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `.*", text, re.MULTILINE)
    assert rows
    assert [row for row in rows if row.endswith("|  |")] == []


def test_python_reference_lists_released_names_and_members():
    released = load_expected("api")
    missing = []
    for path, description in (released["names"] | released["types"]).items():
        members = list_documented_members(path.rpartition(".")[2])
        if members is None:
            missing.append(path)
        else:
            missing += [f"{path}.{name}" for name in description.get("members", {}) if name not in members]
    assert missing == []


def test_python_reference_defines_every_named_type():
    signatures = re.findall(r"^```\n(.*?)^```", PYTHON_REFERENCE, re.MULTILINE | re.DOTALL)
    first_cells = re.findall(r"^\| `([^`]*)`", PYTHON_REFERENCE, re.MULTILINE)
    named = set(re.findall(r"(?<![\w.'])[A-Z][a-z]\w*", "\n".join(signatures + first_cells)))
    defined = set(re.findall(r"^(?:###|\|) `(\w+)(?:`| =)", PYTHON_REFERENCE, re.MULTILINE))
    assert "Gallery" in named
    assert named - defined - EXTERNAL_TYPES == set()


def test_python_reference_lists_names_that_examples_import():
    examples = "".join(code for page in PAGES for _, code in list_examples(page))
    imports = re.findall(r"^from irisfast\S* import (.*)", examples, re.MULTILINE)
    names = {name for line in imports for name in line.split(", ")}
    assert names
    assert [name for name in names if list_documented_members(name) is None] == []


def test_papers_page_has_train_command_for_every_recipe():
    assert {line.split()[1] for line in PAPER_COMMANDS if line.startswith("train ")} == set(RECIPES)


@pytest.mark.parametrize("line", PAPER_COMMANDS)
def test_papers_page_command_parses(line):
    command = typer.main.get_command(build_app())
    words = shlex.split(line)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("irisfast", list(words))
    if assignments := re.findall(r"--set (\w+)=(\S+)", line):
        RECIPES[words[0]].settings_type.from_values(dict(assignments))
