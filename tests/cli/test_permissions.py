"""Commands as an ordinary user: inputs are read-only, and only the output directory is writable."""

import os
import shutil
import subprocess
import sys

import pytest
from irisfast import encode
from irisfast.io.formats.open_iris import write_templates
from irisfast.simulation.sets import write_simulated_set
from support.trials import TRIALS

SCRIPT = """
import os, sys
from irisfast.cli import main
assert not os.access(".", os.W_OK)
for line in sys.argv[1:]:
    sys.argv[1:] = line.split()
    try:
        main()
    except SystemExit as exit_request:
        assert exit_request.code in (0, 3, 4), line
"""
TINY_OPTIONS = "--size 32 --batch 4 --device cpu --threads 1"
# Each command writes in a directory of its own, named by the first component of its output path.
CORE_COMMANDS = [
    "simulate -o simulate.out --identities 1 --samples 1",
    "encode eyes/0000 -o encode.out/a.iris --export export.out",
    "inspect eyes/0000/00.png -o inspect.out",
    "compare eyes/0000/00.png eyes/0000/01.png",
    "quality eyes.iris -o quality.out/a.csv",
    "search eyes.iris eyes.iris -o search.out/a.csv",
    "dedupe eyes.iris -o dedupe.out/a.csv",
    "convert eyes.iris convert.out/a.jsonl",
    "convert eyes.jsonl convert.out/a.iris",
    "evaluate eyes.iris -o evaluate.out",
    "audit eyes/0000 --real eyes.iris -o audit.out",
]
TORCH_COMMANDS = ["utility split eyes -o split.out --test-share 0.5"]
SLOW_COMMANDS = [
    f"train dcgan eyes -o dcgan.out {TINY_OPTIONS} --set channels=2 "
    "--set fid_images=2 --set leak_images=0 --steps 1",
    f"train citgan attacks -o citgan.out {TINY_OPTIONS} --steps 1 --set capacity=tiny --set fid_images=2",
    f"train bsif attacks -o bsif.out {TINY_OPTIONS}",
    f"utility pad attacks --synthetic more --no-sources -o pad.out {TINY_OPTIONS} --detector bsif "
    "--protocol baseline,augmented --test-share 0.5 --seeds 2",
]
RUN_COMMANDS = [
    "generate dcgan.out -o generate.out --unfiltered --identities 2",
    "translate citgan.out eyes/0000 -o translate.out --to print",
    "detect bsif.out attacks -o detect.out/a.csv",
]


def run_unprivileged(directory, commands):
    """Run `commands` with everything in `directory` read-only, except their new output directories."""
    prefix = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root needs setpriv to drop the capability that overrides file permissions")
        prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    modes = {path: path.stat().st_mode for path in [directory, *directory.rglob("*")]}
    names = {word.partition("/")[0] for command in commands for word in command.split() if ".out" in word}
    for name in names:
        (directory / name).mkdir(exist_ok=True)
    try:
        for path, mode in modes.items():
            path.chmod(mode & ~0o222)
        arguments = [*prefix, sys.executable, "-c", SCRIPT, *commands]
        result = subprocess.run(arguments, cwd=directory, capture_output=True, text=True)
    finally:
        for path, mode in modes.items():
            path.chmod(mode)
    assert result.returncode == 0, result.stderr
    assert all(any((directory / name).iterdir()) for name in names)


def test_core_commands_on_read_only_inputs_succeed(tmp_path):
    write_simulated_set(tmp_path / "eyes", 4, 2)
    gallery = encode(tmp_path / "eyes")
    gallery.save(tmp_path / "eyes.iris")
    write_templates(gallery, tmp_path / "eyes.jsonl")
    run_unprivileged(tmp_path, CORE_COMMANDS)


def test_torch_commands_on_read_only_inputs_succeed(tmp_path):
    pytest.importorskip("accelerate")
    write_simulated_set(tmp_path / "eyes", 6, 2)
    run_unprivileged(tmp_path, TORCH_COMMANDS)
    if TRIALS > 1:
        for seed, name in enumerate(["attacks", "more"], 5):
            write_simulated_set(tmp_path / name, 6, 2, seed, attacks={"print": 2})
        run_unprivileged(tmp_path, SLOW_COMMANDS)
        run_unprivileged(tmp_path, RUN_COMMANDS)
