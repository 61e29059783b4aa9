import json
import re
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
from irisfast import Gallery, encode
from irisfast.encoding.quality import MEASURES
from irisfast.io.formats.images import read_image, write_png
from irisfast.simulation import simulate_eye
from support.commands import run_cli
from support.files import read_csv


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """A function that runs a command line in a directory with the set `eyes`, and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, expected_status=0):
        actual_status = run_cli(*line.split())
        output = "".join(capsys.readouterr())
        assert actual_status == expected_status, output
        return output

    run_command("simulate -o eyes --identities 2 --samples 2 --seed 5")
    return run_command


def test_simulate_directory_with_other_images_is_rejected(run_command, tmp_path):
    assert np.array_equal(read_image("eyes/0001/01.png"), simulate_eye(1, 1, seed=5).image)
    run_command("simulate -o eyes --identities 2 --samples 2 --seed 6")
    assert "other images" in run_command("simulate -o eyes --identities 1 --samples 2", 2)
    write_png(tmp_path / "mine/0000/00.png", np.zeros((9, 9), np.uint8))
    assert "not written by" in run_command("simulate -o mine --identities 1 --samples 1", 2)
    assert "unknown camera" in run_command("simulate -o new --camera pinhole", 2)
    assert not (tmp_path / "new").exists()


def test_encode_set_with_bad_image_prints_counts_and_failure(run_command, tmp_path):
    (tmp_path / "eyes/0001/bad.png").write_text("text")
    output = run_command("encode eyes -o g.iris")
    assert "5 inputs: 4 templates, 1 failed\n2 identities (the subfolder" in output
    assert "failed: 0001/bad.png: unreadable" in output
    assert len(Gallery.open("g.iris")) == 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("encode eyes -o g.iris --polar", "looks like an eye"),
        ("encode eyes -o g.iris --preset x", "preset"),
        ("encode eyes -o g.iris --flip rows", "for polar strips"),
        ("encode eyes -o g.iris --masks nowhere", "not a directory"),
        ("encode eyes -o eyes/0000/00.png", "exists"),
        ("encode nowhere -o g.iris", "no such"),
        ("quality eyes -o eyes/0000/00.png", "exists"),
        ("compare eyes/0000/00.png absent.png", "absent.png: unreadable"),
        ("convert eyes g.iris", "no templates found"),
        ("convert a.txt g.iris", "cannot convert a.txt"),
    ],
)
def test_command_invalid_usage_exits_2_and_writes_nothing(run_command, tmp_path, line, cause):
    assert cause in run_command(line, 2)
    assert [path.name for path in tmp_path.iterdir()] == ["eyes"]


def test_encode_strips_require_polar_option(run_command):
    run_command("simulate -o strips --identities 2 --samples 1 --polar")
    assert "use --polar" in run_command("encode strips -o g.iris", 2)
    assert "2 templates" in run_command("encode strips -o g.iris --polar")


@pytest.mark.parametrize("preset", ["default", "osiris"])
def test_compare_rotated_copy_prints_clockwise_angle(run_command, tmp_path, preset):
    image = read_image("eyes/0000/00.png")
    write_png(
        tmp_path / "rotated.png",
        cv2.warpAffine(image, cv2.getRotationMatrix2D((160, 120), -7, 1), (320, 240)),
    )
    output = run_command(f"compare eyes/0000/00.png rotated.png --preset {preset}")
    distance, rotation, bits = (float(number) for number in re.findall(r": (-?[\d.]+)", output))
    assert distance < 0.25 and rotation == pytest.approx(7, abs=1) and bits > 4000


def test_inspect_images_renders_each_stage(run_command, tmp_path):
    assert "absent.png: failed" in run_command(
        "inspect eyes/0000/00.png eyes/0001/00.png eyes/absent.png -o stages"
    )
    for stage, shape in {"boundaries": (240, 320), "mask": (240, 320), "code": (128, 512)}.items():
        visualisation = cv2.imread(f"stages/0001/00.{stage}.png")
        assert visualisation.shape[:2] == shape and (visualisation[..., 0] != visualisation[..., 2]).any()
    assert (tmp_path / "stages/0000/00.strip.png").exists()
    assert not (tmp_path / "stages").stat().st_mode & 0o077
    assert "outside the set" in run_command("inspect eyes -o eyes/stages", 2)


def test_quality_set_with_bad_image_has_row_for_every_image(run_command, tmp_path):
    (tmp_path / "eyes/=bad.png").touch()
    run_command("quality eyes -o q.csv")
    run_command("quality eyes -o q.csv")
    *encoded_rows, failed_row = read_csv(tmp_path / "q.csv")
    attributes = encode("eyes").attributes
    for name in MEASURES:
        assert [np.float32(row[name]) for row in encoded_rows] == list(attributes[name])
    assert (failed_row["path"], failed_row["quality"], failed_row["failure"]) == (
        "'=bad.png",
        "",
        "empty file",
    )


def test_convert_round_trip_keeps_gallery(run_command, tmp_path):
    run_command("encode eyes -o g.iris --preset open-iris")
    run_command("convert g.iris g.jsonl")
    run_command("convert g.jsonl back.iris")
    original = Gallery.open("g.iris")
    converted = Gallery.open("back.iris")
    assert (converted.names, converted.identities, converted.encoder) == (
        original.names,
        original.identities,
        original.encoder,
    )
    assert np.array_equal(converted.to_arrays(), original.to_arrays())

    record = json.loads((tmp_path / "g.jsonl").read_text().splitlines()[0])
    (tmp_path / "one.json").write_text(json.dumps({key: record[key] for key in ("iris_codes", "mask_codes")}))
    assert "--encoder open-iris" in run_command("convert one.json one.iris")
    run_command("convert one.json one.iris --encoder open-iris")
    assert Gallery.open("one.iris").encoder == original.encoder


def test_encode_after_kill_resumes_to_same_gallery(run_command, tmp_path):
    rows = [f"eyes/000{index % 2}/0{index // 2 % 2}.png" for index in range(400)]
    (tmp_path / "m.csv").write_text("\n".join(["path", *rows]))
    script = "import irisfast.cli as c, irisfast.runtime.resume as r; r.SAVE_EVERY_SECONDS = 0; c.main()"
    line = "encode m.csv -o g.iris --threads 1"
    with subprocess.Popen(
        [sys.executable, "-c", script, *line.split()], stdout=subprocess.DEVNULL
    ) as process:
        while not list(tmp_path.glob(".g.iris.resume/*.npz")) and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL and not (tmp_path / "g.iris").exists()
    run_command(line)
    assert np.array_equal(
        Gallery.open("g.iris").to_arrays(), encode(rows[:4]).take([0, 1, 2, 3] * 100).to_arrays()
    )
    assert not (tmp_path / ".g.iris.resume").exists()
