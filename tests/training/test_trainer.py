import json
import math
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("accelerate")

import torch
from irisfast.errors import InputError, RunError
from irisfast.nn.weights import read_tensors
from irisfast.training.engine.recipe import OptimizationTask
from irisfast.training.evaluators import generator
from irisfast.training.recipes.dcgan import Dcgan
from irisfast.training.run_directory import RunDirectory
from irisfast.training.trainer import train
from safetensors.torch import load_file
from support.tiny_runs import (
    NOISE_RECIPES,
    are_tensors_equal,
    load_newest_checkpoint,
    make_tiny_settings,
    read_metrics,
)
from torch import nn


@pytest.mark.parametrize("recipe", NOISE_RECIPES)
def test_train_when_resumed_gives_identical_weights(recipe, eyes, tmp_path):
    uninterrupted = tmp_path / "uninterrupted"
    resumed = tmp_path / "resumed"
    settings = make_tiny_settings(recipe, view="polar" if recipe in ("rasgan", "stylegan3") else "crop")
    train(recipe, eyes, uninterrupted, settings, steps=8)
    train(recipe, eyes, resumed, settings, steps=5)
    halfway = load_newest_checkpoint(resumed)
    result = train(recipe, eyes, resumed, steps=8, device="cpu", threads=1)
    assert (result.first_step, result.step) == (5, 8)
    assert are_tensors_equal(load_newest_checkpoint(uninterrupted), load_newest_checkpoint(resumed))
    assert (uninterrupted / "model.safetensors").read_bytes() == (resumed / "model.safetensors").read_bytes()
    weights = [name for name in halfway if name.endswith("weight")]
    assert not any(halfway[name].equal(load_newest_checkpoint(uninterrupted)[name]) for name in weights)


def test_train_writes_records_in_private_directory(eyes, tmp_path):
    train("dcgan", eyes, tmp_path, make_tiny_settings(steps=5, evaluate_every=3))
    rows = read_metrics(tmp_path)
    assert [row["step"] for row in rows] == ["0", "2", "3", "4", "5"]
    assert [row["step"] for row in rows if row["fid"]] == ["0", "3", "5"]
    assert rows[-1]["fid_extractor"] == "random-features" and float(rows[-1]["loss_generator"]) > 0
    assert len(list(tmp_path.glob("samples/*.png"))) == 3 and list(tmp_path.glob("tensorboard/events*"))
    assert json.loads((tmp_path / "config.json").read_text())["settings"]["learning_rate"] == 2e-4
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700 and (tmp_path / ".gitignore").read_text() == "*\n"


def test_train_with_worse_later_scores_keeps_best_weights(eyes, tmp_path, monkeypatch):
    distances = iter([9.0, 3.0, 5.0, 4.0])
    monkeypatch.setattr(generator, "compute_fid", lambda *_: next(distances))
    train("dcgan", eyes, tmp_path, make_tiny_settings(steps=2))
    best = load_file(tmp_path / "model.safetensors")
    train("dcgan", eyes, tmp_path, make_tiny_settings(steps=6, evaluate_every=2))
    saved, metadata = read_tensors(tmp_path / "best.safetensors")
    assert are_tensors_equal(saved, best) and metadata["step"] == 2


def test_train_saves_ema_as_model(eyes, tmp_path):
    """From step 20 on the half-life is one batch, so the EMA moves halfway."""
    train("dcgan", eyes, tmp_path, make_tiny_settings(steps=20, average_images=4))
    before = load_newest_checkpoint(tmp_path)["average.layers.0.weight"]
    train("dcgan", eyes, tmp_path, steps=21)
    expected = (before + load_newest_checkpoint(tmp_path)["recipe.generator.layers.0.weight"]) / 2
    torch.testing.assert_close(
        load_file(tmp_path / "model.safetensors")["layers.0.weight"], expected, atol=1e-8, rtol=1e-6
    )


@pytest.mark.parametrize("cause", ["the generator's loss", "a weight"])
def test_train_on_divergence_keeps_last_finite_checkpoint(cause, eyes, tmp_path):
    class Diverging(Dcgan):
        def generator_loss(self, batch):
            loss = super().generator_loss(batch)
            if batch.step == 5 and cause == "a weight":
                loss.register_hook(lambda gradient: gradient * math.nan)
            return loss + math.inf if batch.step == 5 and cause != "a weight" else loss

    with pytest.raises(RunError, match=f"{cause} is not finite by step 6"):
        train(Diverging, eyes, tmp_path / "bad", make_tiny_settings(steps=9, checkpoint_seconds=0))
    train("dcgan", eyes, tmp_path / "good", make_tiny_settings(steps=4))
    for file in ["model.safetensors", "checkpoints/step-000000004.safetensors"]:
        assert are_tensors_equal(load_file(tmp_path / "bad" / file), load_file(tmp_path / "good" / file))


def test_train_with_custom_recipe_runs_added_task_and_freezes_other_networks(eyes, tmp_path):
    head_steps = []

    class Classifying(Dcgan):
        name = "classifying"

        def build_networks(self):
            super().build_networks()
            self.backbone = nn.Linear(32 * 32, 8)
            self.head = nn.Linear(8, 5)

        def create_tasks(self):
            return [
                *super().create_tasks(),
                OptimizationTask("head", [self.head], self.compute_head_loss, 0.1, (0.9, 0.99), interval=2),
            ]

        def compute_head_loss(self, batch):
            head_steps.append(batch.step)
            return nn.functional.cross_entropy(
                self.head(self.backbone(batch.images.flatten(1))), batch.identities
            )

    train(Classifying, eyes, tmp_path, make_tiny_settings(steps=2))
    before = load_newest_checkpoint(tmp_path)
    train(Classifying, None, tmp_path, steps=5)
    after = load_newest_checkpoint(tmp_path)
    assert head_steps == [0, 2, 4] and read_metrics(tmp_path)[-1]["loss_head"]
    assert before["recipe.backbone.weight"].equal(after["recipe.backbone.weight"])
    assert not before["recipe.head.weight"].equal(after["recipe.head.weight"])


def test_train_with_different_seeds_differs_and_restores_random_state(eyes, tmp_path):
    state = torch.get_rng_state()
    for seed in (1, 2):
        train("dcgan", eyes, tmp_path / str(seed), make_tiny_settings(seed=seed, precision="bfloat16"))
    assert not are_tensors_equal(
        load_newest_checkpoint(tmp_path / "1"), load_newest_checkpoint(tmp_path / "2")
    )
    assert torch.get_rng_state().equal(state)


def test_train_with_time_limit_stops_and_does_not_inherit_it(eyes, tmp_path):
    assert train("dcgan", eyes, tmp_path, make_tiny_settings(steps=6, minutes=0)).step == 2
    assert train("dcgan", eyes, tmp_path).step == 6


def test_train_on_existing_run_with_conflicts_raises(eyes, tmp_path):
    run = tmp_path / "run"
    other = shutil.copytree(eyes, tmp_path / "moved")
    train("dcgan", eyes, run, make_tiny_settings())
    assert train("dcgan", other, run, steps=2).step == 4
    with pytest.raises(InputError, match="batch was 4, not 8"):
        train("dcgan", eyes, run, batch=8)
    with pytest.raises(InputError, match="contains a dcgan run"):
        train("wgan", eyes, run)
    shutil.copy(other / "0000/00.png", other / "0000/01.png")
    with pytest.raises(InputError, match="other images"):
        train("dcgan", other, run)
    with (
        RunDirectory(run).claim_directory(),
        ThreadPoolExecutor(1) as pool,
        pytest.raises(RunError, match="is locked"),
    ):
        pool.submit(train, "dcgan", eyes, run).result()


def test_train_in_directory_with_other_files_leaves_them(eyes, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(InputError, match="not a training run"):
        train("dcgan", eyes, tmp_path, make_tiny_settings())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU that torch can use")
@pytest.mark.parametrize("recipe", NOISE_RECIPES)
def test_train_resumes_across_gpu_and_cpu(recipe, eyes, tmp_path):
    for steps, device in [(4, "cuda"), (6, "cpu"), (8, "cuda")]:
        assert (
            train(recipe, eyes, tmp_path, make_tiny_settings(recipe, steps=steps, device=device)).step
            == steps
        )
