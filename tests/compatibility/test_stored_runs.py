"""Runs that the released package wrote still open and resume. Never regenerate them with a later version."""

import csv
import json
import shutil

import pytest

pytest.importorskip("accelerate")

import torch
from compatibility.expectations import DATA_DIRECTORY, IMAGE_DIRECTORY
from irisfast import InputError
from irisfast.training import generate, train
from irisfast.training.recipes.dcgan import Dcgan
from safetensors.torch import load_file, save_file

# Two-channel dcgan runs after two steps. The weights of the first have no checksum.
RUN_WITHOUT_IMAGES = DATA_DIRECTORY.parents[1] / "data/version-1-run"
RUN_WITH_IMAGES = DATA_DIRECTORY / "dcgan-run"
CPU = {"device": "cpu", "threads": 1}


@pytest.mark.parametrize(
    ("stored_run", "images"),
    [(RUN_WITHOUT_IMAGES, None), (RUN_WITH_IMAGES, None), (RUN_WITH_IMAGES, IMAGE_DIRECTORY / "bona-fide")],
    ids=["no-checksum", "without-images", "with-images"],
)
def test_train_on_released_run_resumes_from_its_weights(stored_run, images, tmp_path):
    run = shutil.copytree(stored_run, tmp_path / "run")
    name = "recipe.generator.layers.0.weight"
    stored_weight = load_file(run / "checkpoints/step-000000002.safetensors")[name].clone()

    result = train("dcgan", images, run, steps=3, **CPU)

    assert (result.first_step, result.step) == (2, 3)
    with (run / "metrics.csv").open(newline="") as file:
        assert [row["step"] for row in csv.DictReader(file)] == ["0", "2", "3"]
    weight = load_file(run / "checkpoints/step-000000003.safetensors")[name]
    assert 0 < (weight - stored_weight).abs().max() < 1e-3  # One Adam step.


def test_train_on_released_run_without_prepared_data_accepts_only_its_images(tmp_path):
    run = shutil.copytree(RUN_WITH_IMAGES, tmp_path / "run", ignore=shutil.ignore_patterns("data"))
    with pytest.raises(InputError, match="images"):
        train("dcgan", IMAGE_DIRECTORY / "lens", run, steps=3, **CPU)
    assert train("dcgan", IMAGE_DIRECTORY / "bona-fide", run, steps=3, **CPU).first_step == 2


@pytest.mark.parametrize("weights", ["best", "newest"])
def test_generate_from_released_run_writes_images(weights, tmp_path):
    run = shutil.copytree(RUN_WITH_IMAGES, tmp_path / "run")
    result = generate(run, tmp_path / "generated", 2, weights=weights, filtered=False, **CPU)
    assert result.step == 2
    assert len(list(result.folder.glob("*/*.png"))) == 2


def test_train_on_newer_format_version_raises_input_error(tmp_path):
    run = shutil.copytree(RUN_WITH_IMAGES, tmp_path / "run")
    metadata = {"irisfast": json.dumps({"format": 99, "step": 3, "seconds": 0})}
    save_file({"unknown": torch.zeros(1)}, run / "checkpoints/step-000000003.safetensors", metadata)
    with pytest.raises(InputError, match=r"step-000000003.* format version 99"):
        train("dcgan", None, run, steps=4, **CPU)


def test_dcgan_subclass_from_released_manual_trains_with_its_losses(tmp_path):
    calls = []

    class LeastSquares(Dcgan):
        name = "lsgan"

        def discriminator_loss(self, batch):
            fakes = self.fixed_fakes(batch)
            calls.append(("discriminator", fakes.requires_grad))
            real_scores = self.discriminator(batch.images)
            return (real_scores - 1).square().mean() + self.discriminator(fakes).square().mean()

        def generator_loss(self, batch):
            fakes = self.fakes(batch)
            calls.append(("generator", fakes.requires_grad))
            return (self.discriminator(fakes) - 1).square().mean()

    settings = {"size": 32, "batch": 4, "channels": 2, "steps": 1, "fid_images": 2, "leak_images": 0}
    train(LeastSquares, IMAGE_DIRECTORY / "bona-fide", tmp_path, settings, **CPU)

    assert calls == [("discriminator", False), ("generator", True)]
    assert json.loads((tmp_path / "config.json").read_text())["recipe"] == "lsgan"
