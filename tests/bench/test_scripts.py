"""Every module of bench/ imports without its optional peers, and every script has a `--help`."""

import re
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import bench

ROOT = Path(bench.__file__).parents[1]
PEERS = ("cuda_iris_matcher", "cupy", "faiss", "iris", "numkong")
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in sorted((ROOT / "bench").rglob("*.py"))
    if path.stem != "__init__"
}
SCRIPTS = [name for name, source in SOURCES.items() if '__name__ == "__main__"' in source]


@pytest.fixture
def import_without_peers(monkeypatch):
    for peer in PEERS:
        monkeypatch.setitem(sys.modules, peer, None)

    def import_or_skip(name):
        try:
            return import_module(name)
        except ImportError as error:
            if error.name in PEERS or find_spec("accelerate"):
                raise
            pytest.skip("needs the train extra")

    return import_or_skip


@pytest.mark.parametrize("name", [name for name in SOURCES if name not in SCRIPTS])
def test_module_import_without_peers_prints_nothing(name, import_without_peers, capsys):
    import_without_peers(name)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_help_prints_description(name, import_without_peers, monkeypatch, capsys):
    script = import_without_peers(name)
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit, match=r"^0$"):
        script.main()
    assert " ".join(script.__doc__.split()) in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("name", ["Makefile", ".ci/run", "bench/gpu.sh"])
def test_build_script_test_paths_exist(name):
    paths = re.findall(r"\btests/[\w/.*]+", (ROOT / name).read_text(encoding="utf-8"))
    assert paths
    assert [path for path in paths if not any(ROOT.glob(path))] == []


def test_gpu_script_unknown_stage_lists_stages():
    result = subprocess.run(["bash", ROOT / "bench/gpu.sh", "tset"], capture_output=True, text=True)
    assert result.returncode == 2
    assert "unknown stage 'tset': expected one of build test" in result.stderr
