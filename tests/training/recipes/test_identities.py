import shutil
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("accelerate")

import irisfast
import torch
from irisfast.errors import InputError
from irisfast.io.formats.images import read_image
from irisfast.nn.geometry import normalize_pixels
from irisfast.simulation import simulate_eye, simulate_strip
from irisfast.simulation.sets import write_simulated_set
from irisfast.training import generate, train
from irisfast.training.config import load_trained_recipe, read_config
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.evaluators.row_probe import measure_row_effects
from irisfast.training.recipes.base.iris_code_loss import IrisCodeLoss
from irisfast.training.run_directory import RunDirectory
from support.commands import run_cli
from support.files import read_csv
from support.tiny_runs import are_tensors_equal, load_newest_checkpoint, make_tiny_settings, read_metrics

POLAR = {"view": "polar", "size": 128}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    directory = tmp_path_factory.mktemp("strips")
    write_simulated_set(directory, identities=20, samples=2, polar=True)
    return directory


@pytest.fixture(scope="module")
def run(real, tmp_path_factory):
    directory = tmp_path_factory.mktemp("iwarpgan")
    train("iwarpgan", real, directory, make_tiny_settings("iwarpgan", **POLAR))
    return directory


def load_dataset(run):
    return TemplateDataset.load(RunDirectory(run), read_config(RunDirectory(run)).settings)


@pytest.mark.parametrize(("recipe", "view"), [("iwarpgan", "crop"), ("it-diffgan", "polar")])
def test_train_runs_auxiliary_runs_first_and_resumes_to_identical_weights(recipe, view, eyes, tmp_path):
    uninterrupted = tmp_path / "uninterrupted"
    resumed = tmp_path / "resumed"
    settings = make_tiny_settings(recipe, view=view, helper_steps=2)
    train(recipe, eyes, uninterrupted, settings, steps=6)
    train(recipe, eyes, resumed, settings, steps=3)
    halfway = load_newest_checkpoint(resumed)
    train(recipe, None, resumed, steps=6, device="cpu", threads=1)
    after = load_newest_checkpoint(resumed)
    assert (
        are_tensors_equal(load_newest_checkpoint(uninterrupted), after)
        and read_metrics(uninterrupted / "helpers/matcher")[-1]["step"] == "2"
    )
    for part in ("generator.warp.centres", "reconstructor.encoder.0.weight"):
        assert not halfway[f"recipe.{part}"].equal(after[f"recipe.{part}"])
    assert (uninterrupted / "rows.png").exists() == (recipe == "it-diffgan")


def test_iwarpgan_with_paper_objective_encodes_no_iris_codes(real, run, tmp_path, monkeypatch):
    monkeypatch.setattr(IrisCodeLoss, "encode_images", lambda *_: pytest.fail("the codes were read"))
    settings = make_tiny_settings("iwarpgan", objective="paper", matcher=run / "helpers/matcher", **POLAR)
    train("iwarpgan", real, tmp_path, settings)
    assert not are_tensors_equal(load_newest_checkpoint(tmp_path), load_newest_checkpoint(run))
    with pytest.raises(InputError, match="polar view at 128×32, and this run has the crop view"):
        train("iwarpgan", real, tmp_path / "other", settings, view="crop")


def test_it_diffgan_with_start_run_requires_the_same_set(real, eyes, tmp_path):
    start = tmp_path / "start"
    train(
        "diffusion-stylegan3",
        real,
        start,
        make_tiny_settings("diffusion-stylegan3", view="polar", size=64, steps=1),
    )
    settings = make_tiny_settings("it-diffgan", start=start, steps=1, encoder_steps=5)
    del settings["size"]
    with pytest.raises(InputError, match="trained on other images"):
        train("it-diffgan", eyes, tmp_path / "leaky", settings)
    train("it-diffgan", real, tmp_path / "run", settings)
    generator, start_generator = (
        load_trained_recipe(RunDirectory(directory))[0].generator for directory in (tmp_path / "run", start)
    )
    assert generator.base.synthesis.to_grey.weight.equal(start_generator.synthesis.to_grey.weight)

    # A row that no layer reads has no effect.
    generator.base.synthesis.convolutions[1].style.weight.zero_()
    images = normalize_pixels(torch.from_numpy(load_dataset(start).images[:4, None].copy()))
    effects = measure_row_effects(generator, images, lambda x: x.flatten(1), lambda x: x.flatten(1)[:, :12])
    assert (effects[0] > 0).tolist() == [False, True, False, True, True, True]


def minimize_loss(images, compute_loss, steps=12):
    images = images.clone().requires_grad_()
    optimizer = torch.optim.Adam([images], 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        if (value := compute_loss(images)).requires_grad:
            value.backward()
            optimizer.step()
    return images.detach()


def test_push_loss_moves_rotated_copy_beyond_release_threshold(run):
    data = load_dataset(run)
    terms = IrisCodeLoss(data, torch.device("cpu"), 1)
    copy = np.roll(data.images[6][:, ::-1], 40, axis=1)
    images = normalize_pixels(torch.from_numpy(copy[None, None]))
    sources = np.array([30])

    def search_gallery(images):
        return irisfast.search(
            terms.encode_images(images).templates, data.gallery, 1, "all", "normalized", mirror=True
        )

    pushed = minimize_loss(
        images, lambda x: terms.compute_push_loss(terms.encode_images(x), sources), steps=30
    )
    assert search_gallery(images).distance[0, 0] < 0.2
    assert search_gallery(pushed).distance[0, 0] > data.limits.release_threshold


def test_hold_and_spread_losses_separate_genuine_from_impostor_pairs(run):
    data = load_dataset(run)
    terms = IrisCodeLoss(data, torch.device("cpu"), 1)
    images = normalize_pixels(
        torch.from_numpy(data.images[[0, 0, 2, 4], None])
    )  # Duplicates, then impostors.

    def compute_loss(images):
        codes = terms.encode_images(images)
        return terms.compute_hold_loss(codes, 0.1, 0.2) + terms.compute_spread_loss(codes)

    templates = terms.encode_images(minimize_loss(images, compute_loss, steps=40)).templates
    distances = irisfast.distances(templates, templates, 0)
    assert max(distances[0, 2], distances[1, 3]) < 0.25 and distances[0, 1] > 0.38


def test_encode_images_on_crops_agrees_with_the_encoder(run):
    data = load_dataset(run)
    eye = simulate_eye(0, 0)
    view_transform = replace(
        data.view_transform,
        view="crop",
        geometry=replace(data.view_transform.geometry, height=128, periodic=False),
    )
    crops = np.stack(
        [view_transform.transform_image(eye.image, eye.boundaries), np.zeros((128, 128), np.uint8)]
    )
    terms = IrisCodeLoss(replace(data, view_transform=view_transform), torch.device("cpu"), 1)
    codes = terms.encode_images(normalize_pixels(torch.from_numpy(crops[:, None])))
    assert irisfast.distances(codes.templates, irisfast.encode(crops[:1]), 0)[0, 0] < 0.02
    assert not codes.masks[1].any()


def test_generate_with_pose_options_records_them(run, tmp_path):
    options = ["--identities", "3", "--samples", "2", "--unfiltered", "--angle", "0", "--angle", "18"]
    options += ["--offset=-10,10", "--pupil", "dilated"]
    assert run_cli("generate", run, "-o", tmp_path, *options) == 0
    rows = read_csv(tmp_path / "manifest.csv")
    assert [row["path"] for row in rows[:3]] == ["000000/00.png", "000000/01.png", "000001/00.png"]
    assert {(row["offset_x"], row["offset_y"], row["pupil"]) for row in rows} == {("-10", "10", "dilated")}
    assert [{row["angle"] for row in rows[start : start + 2]} for start in (0, 2, 4)] == [{"0", "18"}] * 3


def test_generate_with_rendering_keeps_identities_and_filters_them(run, tmp_path, monkeypatch):
    def sample_identities(self, generator, count, samples, rng, poses):
        strips = [simulate_strip(identity, sample)[0] for identity in (4, 100, 101) for sample in (5, 6)]
        framed = [self.data.view_transform.transform_image(strip, None) for strip in strips]
        images = normalize_pixels(torch.from_numpy(np.resize(framed, (count * samples, 1, 32, 128))))
        return images, poses.sample_indices(count, samples, rng).flatten()

    monkeypatch.setattr(read_config(RunDirectory(run)).recipe, "sample_identities", sample_identities)
    result = generate(run, tmp_path, 2, 2, render="close-up")
    assert result.dropped == {"too near a training eye": 1}
    assert read_image(tmp_path / "000000/00.png").shape == (240, 320)
    strip = irisfast.encode([simulate_strip(101, 0)[0]], polar=True)
    is_match = irisfast.distances(strip, irisfast.encode(tmp_path))[0] < 0.33
    assert is_match.tolist() == [False, False, True, True]


def test_generate_from_matcher_run_raises(run, tmp_path):
    with pytest.raises(InputError, match="matcher run does not make new eyes"):
        generate(shutil.copytree(run / "helpers/matcher", tmp_path / "run"), tmp_path / "out", 1)
