import shutil

import numpy as np
import pytest

pytest.importorskip("accelerate")

from irisfast.errors import InputError
from irisfast.io.gallery.gallery import Gallery
from irisfast.training import detect, train
from irisfast.training.config import read_config
from irisfast.training.run_directory import RunDirectory
from support.commands import run_cli
from support.files import read_csv
from support.tiny_runs import are_tensors_equal, load_newest_checkpoint, make_tiny_settings

RD_PAD = {"size": 32, "channels": 4, "batch": 4, "steps": 2, "device": "cpu"}


def load_dataset(run):
    config = read_config(RunDirectory(run))
    return config.recipe.data_type.load(RunDirectory(run), config.settings)


@pytest.fixture(scope="module")
def bsif(attack_set, tmp_path_factory):
    run = tmp_path_factory.mktemp("bsif")
    assert train("bsif", attack_set, run, size=64, validation=0.3).evaluation.eer < 0.25
    return run


def test_detector_learns_and_resumes_to_identical_weights(attack_set, tmp_path):
    settings = {"backbone": "test_resnet", "size": 32, "batch": 8, "learning_rate": 3e-3, "device": "cpu"}
    train("detector", attack_set, tmp_path / "a", settings, steps=60)
    train("detector", attack_set, tmp_path / "b", settings, steps=20)
    train("detector", None, tmp_path / "b", steps=60, device="cpu")
    assert are_tensors_equal(load_newest_checkpoint(tmp_path / "a"), load_newest_checkpoint(tmp_path / "b"))
    assert detect(tmp_path / "a", attack_set).detection.curve("print").eer < 0.2


def test_detect_command_writes_a_row_for_every_input(bsif, attack_set, tmp_path, capsys):
    shutil.copytree(attack_set / "bona-fide", tmp_path / "set" / "Normal")
    shutil.copytree(attack_set / "print", tmp_path / "set" / "=paper")
    (tmp_path / "set" / "Normal" / "broken.png").write_text("no image")
    command = ["detect", str(bsif), str(tmp_path / "set"), "-o", str(tmp_path / "scores.csv")]
    assert run_cli(*command) == 0
    assert "name it with --bona-fide" in capsys.readouterr().out
    assert run_cli(*command, "--bona-fide", "normal") == 0
    output = capsys.readouterr().out
    assert "failed: Normal/broken.png" in output and "APCER =paper" in output
    rows = read_csv(tmp_path / "scores.csv")
    assert len(rows) == 41 and [row["path"] for row in rows if not row["score"]] == ["Normal/broken.png"]
    assert sum((row["attack"] == "true") == (row["domain"] == "'=paper") for row in rows) >= 37


def test_train_on_set_without_attacks_or_domains_raises(attack_set, eyes, tmp_path):
    with pytest.raises(InputError, match="look like identities"):
        train("bsif", eyes, tmp_path / "a")
    with pytest.raises(InputError, match="no attacks"):
        train("bsif", attack_set, tmp_path / "b", bona_fide="bona-fide,print,lens")


def test_rd_pad_trains_rasgan_only_on_bona_fide_training_rows(attack_set, tmp_path):
    result = train("rd-pad", attack_set, tmp_path, RD_PAD, attacks=3)
    data = load_dataset(tmp_path)
    seen = Gallery.open(tmp_path / "data" / "real.iris").names
    assert result.step == 2 and data.is_validation.sum() == 10
    assert sorted(seen) == sorted(np.array(data.names)[data.is_bona_fide & ~data.is_validation])


@pytest.mark.parametrize("score", ["logit", "features"])
def test_rd_pad_method_1_needs_no_attacks(score, eyes, tmp_path):
    train("rd-pad", eyes, tmp_path, RD_PAD, method=1, score=score, validation=0)
    assert (detect(tmp_path, eyes).scores > 0).sum() == 1  # the top 5% of ten


def test_rd_pad_with_given_rasgan_requires_bona_fide_training_set(attack_set, tmp_path):
    train("rasgan", attack_set, tmp_path / "all", make_tiny_settings("rasgan", steps=1))
    with pytest.raises(InputError, match="also trained on lens, print"):
        train("rd-pad", attack_set, tmp_path / "a", rasgan=tmp_path / "all", method=1)
    train(
        "rasgan",
        sorted(attack_set.glob("bona-fide/000[0-8]/*")),
        tmp_path / "live",
        make_tiny_settings("rasgan", steps=1),
    )
    with pytest.raises(InputError, match=r"with channels=4, and this run has .* with channels=8"):
        train("rd-pad", attack_set, tmp_path / "b", rasgan=tmp_path / "live", method=1, channels=8)
    train("rd-pad", attack_set, tmp_path / "b", rasgan=tmp_path / "live", method=1)
    data = load_dataset(tmp_path / "b")
    assert set(np.array(data.identities)[data.is_validation]) == {"0009"}
    with pytest.raises(InputError, match="is a rasgan run"):
        detect(tmp_path / "live", attack_set)
    shutil.rmtree(tmp_path / "live")
    scores = detect(tmp_path / "b", attack_set).scores
    assert (scores[data.is_validation & data.is_bona_fide] > 0).sum() == 1  # of the two that set the offset


def test_detect_on_strip_adds_a_note(bsif):
    assert "polar strip" in detect(bsif, np.full((1, 64, 512), 128, np.uint8)).notes[0]
