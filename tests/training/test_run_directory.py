"""Runs that were moved, partly deleted, edited or damaged after they started."""

import json
import shutil

import pytest

pytest.importorskip("accelerate")

import torch
from irisfast.errors import InputError
from irisfast.nn.weights import read_tensors, write_tensors
from irisfast.training import generate, train
from irisfast.training.recipes import RECIPES
from irisfast.training.run_directory import RunDirectory
from support.tiny_runs import make_tiny_settings, read_metrics


@pytest.fixture(scope="module")
def trained_run(eyes, tmp_path_factory):
    return train("dcgan", eyes, tmp_path_factory.mktemp("dcgan"), make_tiny_settings(steps=2)).run


@pytest.fixture
def run(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


@pytest.fixture
def other_eyes(eyes, tmp_path):
    directory = shutil.copytree(eyes, tmp_path / "other")
    first, second, *_ = sorted(directory.glob("*/*.png"))
    shutil.copyfile(first, second)
    return directory


def resume_run(run, images=None):
    return train("dcgan", images, run, steps=3, device="cpu", threads=1)


def generate_image(run):
    return generate(run, run.parent / "out", 1, filtered=False, device="cpu")


def edit_settings(run, **changes):
    stored = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(stored | {"settings": stored["settings"] | changes}))


@pytest.mark.parametrize("recipe", RECIPES)
def test_from_values_with_cuda_device_needs_no_gpu(recipe, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert RECIPES[recipe].settings_type.from_values({"device": "cuda"}).device == "cuda"


def test_read_tensors_with_flipped_bit_raises(tmp_path):
    path = tmp_path / "weights"
    tensors = {"a": torch.ones(2, 3), "count": torch.tensor(7), "empty": torch.ones(0)}
    write_tensors(path, tensors, step=4, figure=float("nan"), method=("fid", 2))
    content = path.read_bytes()
    assert read_tensors(path)[1]["step"] == 4
    for offset in (len(content) - 1, content.index(b"4, ")):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        with pytest.raises(InputError, match="checksum"):
            read_tensors(path)


@pytest.mark.parametrize("load", [resume_run, generate_image])
def test_load_with_edited_channels_names_the_weights_file(load, run):
    edit_settings(run, channels=8)
    with pytest.raises(InputError, match="safetensors does not fit"):
        load(run)


def test_train_with_edited_size_names_the_image_file(run):
    edit_settings(run, size=64)
    with pytest.raises(InputError, match=r"images.npy has the shape \(10, 32, 32\)"):
        resume_run(run)


@pytest.mark.parametrize("name", ["images.npy", "limits.json"])
def test_generate_with_damaged_data_raises(name, run):
    (run / "data" / name).write_bytes(b"")
    with pytest.raises(InputError, match="data is damaged"):
        generate_image(run)


def test_train_with_deleted_data_accepts_only_the_same_set(run, eyes, other_eyes):
    shutil.rmtree(run / "data")
    with pytest.raises(InputError, match="trained on other images"):
        resume_run(run, other_eyes)
    assert resume_run(run, eyes).first_step == 2


def test_train_with_deleted_checkpoints_keeps_trained_weights(run, eyes):
    shutil.rmtree(run / "checkpoints")
    with pytest.raises(InputError, match="no checkpoint left"):
        train("dcgan", eyes, run, make_tiny_settings())
    assert read_tensors(run / "model.safetensors")[1]["step"] == 2


def test_train_with_deleted_best_weights_rewrites_them(run):
    (run / "best.safetensors").unlink()
    train("dcgan", None, run, device="cpu", threads=1)
    assert generate_image(run).step == 2


def test_train_with_resaved_metrics_resumes_or_names_the_file(run):
    text = (run / "metrics.csv").read_text()
    (run / "metrics.csv").write_text(text.replace(",", ";"))
    with pytest.raises(InputError, match=r"metrics\.csv is no longer"):
        resume_run(run)
    (run / "metrics.csv").write_text(text, encoding="utf-8-sig")
    resume_run(run)
    assert [row["step"] for row in read_metrics(run)] == ["0", "2", "3"]


def test_train_with_more_steps_extends_auxiliary_run_until_first_checkpoint(eyes, tmp_path, caplog):
    settings = make_tiny_settings(
        "iwarpgan", view="polar", minutes=0
    )  # Each call stops at the next row of a log.
    assert train("iwarpgan", eyes, tmp_path, settings, steps=21).step == 0
    train("iwarpgan", None, tmp_path, settings, steps=22)
    assert read_metrics(tmp_path / "helpers/matcher")[-1]["step"] == "22"
    assert "stays at" not in caplog.text
    train("iwarpgan", None, tmp_path, settings, steps=23)
    assert "'matcher' stays at 22 steps" in caplog.text


def test_train_with_start_run_on_other_images_raises_before_training(eyes, other_eyes, tmp_path):
    train("diffusion-stylegan3", eyes, tmp_path / "start", make_tiny_settings("diffusion-stylegan3", steps=1))
    with pytest.raises(InputError, match="trained on other images"):
        train(
            "it-diffgan",
            other_eyes,
            tmp_path / "run",
            make_tiny_settings("it-diffgan", start=tmp_path / "start"),
        )
    assert not RunDirectory(tmp_path / "run").has_started()
