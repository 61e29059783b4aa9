"""The core works without the extras, and a command that requires an extra names it."""

import subprocess
import sys

import pytest
from irisfast.cli import COMMANDS

# Importing a module whose entry in sys.modules is None raises ImportError.
SCRIPT = """
import contextlib, io, shlex, sys
train_modules = "accelerate safetensors sklearn tensorboard threadpoolctl timm torch torch_fidelity"
sys.modules.update(dict.fromkeys(["dask", "distributed", *train_modules.split()]))
from irisfast.cli import main
for line in sys.argv[1:]:
    sys.argv[1:] = shlex.split(line)
    stderr = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(stderr):
        try:
            main()
        except SystemExit as exit_request:
            status = exit_request.code or 0
        except ImportError as error:
            status = repr(error)
    print(status, repr(stderr.getvalue()))
"""
EXPECTED_STATUSES = {
    "simulate -o eyes --identities 3 --samples 2": 0,
    "simulate -o attacks --identities 1 --samples 1 --attacks all": 0,
    "encode eyes -o eyes.iris": 0,
    "inspect eyes/0000/00.png -o pictures": 0,
    "compare eyes/0000/00.png eyes/0000/01.png": 0,
    "quality eyes.iris -o quality.csv": 0,
    "search eyes.iris eyes.iris -o nearest.csv": 0,
    "dedupe eyes.iris -o groups.csv": 0,
    "convert eyes.iris eyes.jsonl": 0,
    "info": 0,
    "evaluate eyes -o evaluation": 0,
    "audit eyes --real eyes -o audit": 3,
}
REQUIRED_EXTRAS = {
    "audit eyes --real eyes -o out --realism --extractor random-features": "train",
    "audit eyes --real eyes -o out --matcher run": "train",
    "encode eyes -o out.iris --segmenter run": "train",
    "train dcgan eyes -o run": "train",
    "generate run -o out --identities 1": "train",
    "translate run eyes -o out --to print": "train",
    "detect run eyes -o out.csv": "train",
    "utility split eyes -o out": "train",
    "utility recognition eyes --synthetic eyes --no-sources -o out": "train",
    "utility pad eyes --synthetic eyes --no-sources -o out": "train",
    "evaluate eyes -o out --scheduler no-such-protocol://": "cluster",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    lines = [*EXPECTED_STATUSES, *REQUIRED_EXTRAS]
    directory = tmp_path_factory.mktemp("core")
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT, *lines], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return dict(zip(lines, process.stdout.splitlines(), strict=True))


def test_command_tables_cover_every_command():
    tested_commands = {line.split()[0] for line in [*EXPECTED_STATUSES, *REQUIRED_EXTRAS]}
    assert tested_commands == set(COMMANDS) - {"demo"}  # demo only runs an audit.


@pytest.mark.parametrize("line", EXPECTED_STATUSES)
def test_core_command_without_extras_succeeds(results, line):
    assert results[line].startswith(f"{EXPECTED_STATUSES[line]} ")


@pytest.mark.parametrize("line", REQUIRED_EXTRAS)
def test_command_with_missing_extra_error_names_it(results, line):
    assert results[line].startswith("2 ") and f"[{REQUIRED_EXTRAS[line]}]" in results[line]
