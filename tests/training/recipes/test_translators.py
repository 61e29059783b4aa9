"""The translators' losses against the thesis's equations, and their training."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("accelerate")

import torch
from irisfast.errors import InputError
from irisfast.nn import losses
from irisfast.nn.layers.domain_conditioning import DomainHeads
from irisfast.training.config import RunConfig, read_config
from irisfast.training.engine.batches import Batch
from irisfast.training.recipes import find_recipe
from irisfast.training.recipes.base.translator import DomainDataset
from irisfast.training.run_directory import RunDirectory
from irisfast.training.trainer import train
from support.tiny_runs import are_tensors_equal, load_newest_checkpoint, make_tiny_translator_settings
from torch.nn.functional import normalize
from torch.testing import assert_close

DOMAINS = torch.tensor([0, 1, 1, 2])
TARGETS = torch.tensor([2, 0, 1, 1])
REFERENCES = [3, 0, 1, 2]
ROWS = torch.arange(4)


def extract_features(images):
    return normalize(images.flatten(1)[:, ::7])


def build_recipe(name, **changes):
    recipe_type = find_recipe(name)
    settings = recipe_type.settings_type.from_values(
        make_tiny_translator_settings(domains="a b c", **changes)
    )
    return (
        RunConfig(recipe_type, settings)
        .build_recipe(None, {"matcher": SimpleNamespace(model=extract_features)})
        .eval()
    )


def make_batch(step):
    pixels = torch.rand(4, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    return Batch(2 * pixels - 1, ROWS, DOMAINS, step)


def call_seeded(function, *arguments):
    torch.manual_seed(1)
    return function(*arguments)


def compute_log_likelihood(logits, domains):
    return logits.softmax(dim=1)[ROWS, domains].log().mean()


def test_branches_select_the_output_of_each_domain():
    branches = DomainHeads(5, 2, num_domains=3)
    patches = torch.randn(4, 6, 5)
    all_outputs = branches.dense(patches.flatten(0, 1)).view(4, 6, 3, 2)
    assert_close(
        branches(patches, DOMAINS), torch.stack([all_outputs[i, :, d] for i, d in enumerate(DOMAINS)])
    )


def test_citgan_losses_equal_the_equations():
    recipe = build_recipe("citgan", style=2, cycle=3, classification=5, gamma=0.5)
    batch = make_batch(1)
    x = batch.images
    generator = recipe.translator.generator
    styling = recipe.translator.styling
    source_styles, class_logits = styling(x, DOMAINS)
    target_styles = styling(x[REFERENCES], TARGETS)[0]
    y = generator(x, target_styles)
    real, fake = (recipe.discriminator(*pair)[0].sigmoid() for pair in [(x, DOMAINS), (y, TARGETS)])
    adversarial = -real.log().mean() - (1 - fake).log().mean()
    assert_close(recipe.compute_discriminator_loss(batch), adversarial)
    style = (target_styles - styling(y, TARGETS)[0]).abs().mean()
    cycle = (x - generator(y, source_styles)).abs().mean()
    total = -fake.log().mean() + 2 * style + 3 * cycle - 5 * compute_log_likelihood(class_logits, DOMAINS)
    assert_close(recipe.compute_generator_loss(batch), total)

    gradients = torch.func.grad(lambda x: recipe.discriminator(x, DOMAINS)[0].mean(dim=1).sum())(x)
    assert_close(
        recipe.compute_discriminator_loss(make_batch(0)),
        adversarial + 2 * 0.5 / 2 * gradients.square().sum() / 4,
    )


def test_citgan_recover_styles_gives_no_parameter_gradient():
    recipe = build_recipe("citgan")
    images = make_batch(0).images.requires_grad_()
    recipe.recover_styles(images, DOMAINS)[:, 0].sum().backward()
    assert images.grad.any() and all(weight.grad is None for weight in recipe.parameters())


def test_stargan2_diversity_weight_decays_to_zero():
    recipe = build_recipe("stargan2", diversity_steps=4)
    batch = make_batch(1)
    translator = recipe.translator
    torch.manual_seed(1)
    first = translator.sample_style(TARGETS)
    second = translator.sample_style(TARGETS)
    first[1::2] = translator.encode_style(batch.images[REFERENCES], TARGETS)[1::2]
    difference = (
        translator.generator(batch.images, first) - translator.generator(batch.images, second)
    ).abs()
    terms = call_seeded(recipe.compute_generator_terms, batch)[1]
    assert terms.keys() == {"style", "cycle", "diversity"}
    assert_close(terms["diversity"](), -0.75 * difference.mean())
    assert recipe.compute_generator_terms(make_batch(5))[1]["diversity"]() == 0


def test_mid_stylegan_losses_equal_the_equations():
    recipe = build_recipe("mid-stylegan", domain=2, reconstruction=3, perceptual=5, identity=7)
    batch = make_batch(1)
    x = batch.images
    y = call_seeded(recipe.translate_batch, batch)[0]
    diffused, t = recipe.augmentation.transform(y)
    fake, class_logits = recipe.discriminator(diffused, TARGETS, t)
    content = 3 * (y - x).square().mean() + 5 * (extract_features(y) - extract_features(x)).square().sum() / 4
    total = -fake.sigmoid().log().mean() - 2 * compute_log_likelihood(class_logits, TARGETS) + content
    assert_close(call_seeded(recipe.compute_generator_loss, batch), total + 7 * (y[2] - x[2]).square().mean())

    call_seeded(recipe.translate_batch, batch)
    real_diffused, real_t = recipe.augmentation.transform(x)
    diffused, t = recipe.augmentation.transform(y)
    real, class_logits = recipe.discriminator(real_diffused, DOMAINS, real_t)
    fake = recipe.discriminator(diffused, TARGETS, t)[0]
    adversarial = -real.sigmoid().log().mean() - (1 - fake.sigmoid()).log().mean()
    assert_close(
        call_seeded(recipe.compute_discriminator_loss, batch),
        adversarial - 2 * compute_log_likelihood(class_logits, DOMAINS),
    )


def test_path_lengths_equal_jacobian_norms():
    rows = torch.randn(2, 3, 5).requires_grad_()
    matrix = torch.randn(15, 16)
    noise = torch.randn(2, 1, 4, 4)
    lengths = losses.compute_path_lengths((rows.flatten(1) @ matrix).view(2, 1, 4, 4), rows, noise)
    assert_close(lengths, ((noise.flatten(1) / 4 @ matrix.T).square().sum(dim=1) / 3).sqrt())

    recipe = build_recipe("mid-stylegan")
    y, rows, _ = call_seeded(recipe.translate_batch, make_batch(0))
    recipe.augmentation.transform(y)
    lengths = losses.compute_path_lengths(y, rows, torch.randn_like(y))
    term = call_seeded(recipe.compute_generator_terms, make_batch(0))[1]["path_length"]()
    assert_close(term, recipe.settings.path_every * (lengths - 0.05 * lengths.mean()).square().mean())


@pytest.mark.parametrize(("mixing", "mixed"), [(0, [False] * 4), (1, [True, True, False, True])])
def test_translate_batch_mixes_only_images_that_change_domain(mixing, mixed):
    rows = build_recipe("mid-stylegan", mixing=mixing).translate_batch(make_batch(0))[1]
    assert (rows[:, 0] != rows[:, -1]).any(dim=1).tolist() == mixed


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("citgan", {}),
        ("citgan", {"style": 0, "cycle": 0, "classification": 0}),
        ("stargan2", {"style": 0, "cycle": 0, "diversity": 0}),
        ("mid-stylegan", {}),
        ("mid-stylegan", {"domain": 0, "mixing": 0, "path_length": 0, "noise": 0, "identity": 0}),
        ("mid-stylegan", {"multi_domain": False, "skips": False, "reconstruction": 0, "perceptual": 0}),
    ],
)
def test_ablation_gives_a_gradient_for_every_parameter(name, changes):
    recipe = build_recipe(name, **changes)
    for task in recipe.create_tasks():
        with torch.autocast("cpu"):
            loss = task.loss(make_batch(0))
        gradients = torch.autograd.grad(loss, list(task.networks[0].parameters()))
        assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize(
    ("name", "view"), [("citgan", "crop"), ("stargan2", "polar"), ("mid-stylegan", "eye")]
)
def test_train_when_resumed_gives_identical_weights(name, view, attacks, tmp_path):
    settings = make_tiny_translator_settings(view=view, height=32, size=64 if view == "polar" else 32)
    if name == "mid-stylegan":
        settings |= {"matcher_steps": 1, "adapt_images": 50, "overfit_target": 0, "path_every": 2}
    train(name, attacks, tmp_path / "uninterrupted", settings, steps=5)
    train(name, attacks, tmp_path / "resumed", settings, steps=3)
    halfway = load_newest_checkpoint(tmp_path / "resumed")
    train(name, attacks, tmp_path / "resumed", steps=5, device="cpu", threads=1)
    assert are_tensors_equal(
        load_newest_checkpoint(tmp_path / "uninterrupted"), load_newest_checkpoint(tmp_path / "resumed")
    )
    assert not are_tensors_equal(halfway, load_newest_checkpoint(tmp_path / "resumed"))
    stored = json.loads((tmp_path / "resumed" / "config.json").read_text())
    assert stored["settings"]["domains"] == "bona-fide lens print"


def test_sample_rows_samples_domains_uniformly(attacks, tmp_path):
    train("citgan", attacks, tmp_path, make_tiny_translator_settings(steps=1))
    config = read_config(RunDirectory(tmp_path))
    data = DomainDataset.load(RunDirectory(tmp_path), config.settings)
    recipe = config.build_recipe(data)
    domains = data.labels[1, np.concatenate([recipe.sample_rows(step) for step in range(200)])]
    assert np.abs(np.bincount(domains) / len(domains) - 1 / 3).max() < 0.06


def test_train_on_set_without_domains_raises(eyes, attacks, tmp_path):
    with pytest.raises(InputError, match="look like identities"):
        train("citgan", eyes, tmp_path / "run", make_tiny_translator_settings())
    with pytest.raises(InputError, match=r"two or more domains.* 3 without one"):
        train(
            "citgan", [attacks / "print/0000/00.png"] * 3, tmp_path / "run", make_tiny_translator_settings()
        )
