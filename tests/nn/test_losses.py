"""Each expected value comes from the paper's equation in plain Python, or is a literal."""

from math import exp, log, sqrt
from statistics import mean

import pytest

pytest.importorskip("torch")

import torch
from irisfast.nn import losses

REAL = [2.0, -0.5, 0.25]
FAKE = [-1.0, 0.75, -3.0]
REAL_LOGITS = torch.tensor(REAL)
FAKE_LOGITS = torch.tensor(FAKE)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def test_logistic_losses_known_logits_match_formula():
    expected = -mean(log(sigmoid(x)) for x in REAL) - mean(log(1 - sigmoid(x)) for x in FAKE)
    assert losses.compute_logistic_discriminator_loss(REAL_LOGITS, FAKE_LOGITS).item() == pytest.approx(
        expected
    )
    assert losses.compute_logistic_generator_loss(FAKE_LOGITS).item() == pytest.approx(
        -mean(log(sigmoid(x)) for x in FAKE)
    )


def test_logistic_generator_loss_extreme_logit_is_finite():
    assert losses.compute_logistic_generator_loss(torch.tensor([-500.0])).item() == 500


def test_relativistic_average_loss_known_logits_matches_formula():
    real_probabilities = [sigmoid(x - mean(FAKE)) for x in REAL]
    fake_probabilities = [sigmoid(x - mean(REAL)) for x in FAKE]
    discriminator = -mean(map(log, real_probabilities)) - mean(log(1 - p) for p in fake_probabilities)
    generator = -mean(map(log, fake_probabilities)) - mean(log(1 - p) for p in real_probabilities)
    assert losses.compute_relativistic_average_loss(REAL_LOGITS, FAKE_LOGITS).item() == pytest.approx(
        discriminator
    )
    assert losses.compute_relativistic_average_loss(FAKE_LOGITS, REAL_LOGITS).item() == pytest.approx(
        generator
    )


def test_wasserstein_losses_known_logits_match_formula():
    assert losses.compute_wasserstein_critic_loss(REAL_LOGITS, FAKE_LOGITS).item() == pytest.approx(
        -3.25 / 3 - 1.75 / 3
    )
    assert losses.compute_wasserstein_generator_loss(FAKE_LOGITS).item() == pytest.approx(3.25 / 3)


def test_r1_penalty_quadratic_discriminator_matches_value_and_gradient():
    """D(x) = a·|x|² has the gradient 2ax, so R1 = 2a² E|x|² = 2 · 9 · 15, and dR1/da = 4 · 3 · 15."""
    a = torch.tensor(3.0, requires_grad=True)
    images = torch.tensor([[1.0, 2.0], [3.0, 4.0]]).view(2, 1, 1, 2).requires_grad_()
    penalty = losses.compute_r1_penalty(a * images.square().sum(dim=(1, 2, 3)), images)
    assert penalty.item() == 270
    assert torch.autograd.grad(penalty, a)[0].item() == 180


def test_gradient_penalty_quadratic_critic_matches_formula():
    """D(x) = |x|² / 2 has the gradient x, and the interpolated images are (3, 4) and (1, 1)."""
    real_images = torch.tensor([[6.0, 8.0], [4.0, 4.0]]).view(2, 1, 1, 2)
    penalty = losses.compute_gradient_penalty(
        lambda x: x.square().sum(dim=(1, 2, 3)) / 2,
        real_images,
        torch.zeros_like(real_images),
        torch.tensor([0.5, 0.25]),
    )
    assert penalty.item() == pytest.approx(((5 - 1) ** 2 + (sqrt(2) - 1) ** 2) / 2)


def test_hinge_loss_logit_beyond_margin_contributes_zero():
    real_logits = torch.tensor([2.0, 0.5])
    fake_logits = torch.tensor([-3.0, 0.0])
    assert losses.compute_hinge_critic_loss(real_logits, fake_logits).item() == pytest.approx(0.5 / 2 + 1 / 2)


def test_separation_loss_distance_beyond_margin_contributes_zero():
    first = torch.tensor([[1.0, 0.0]] * 3)
    second = torch.tensor([[1.0, 0.0], [0.6, 0.8], [-1.0, 0.0]])
    assert losses.compute_separation_loss(first, second, 0.5).item() == pytest.approx((0.5 + 0.3 + 0) / 3)


def test_batch_hard_triplet_loss_each_anchor_uses_hardest_pairs():
    positions = torch.tensor([0.0, 0.1, 0.3, 0.9])
    distances = (positions[:, None] - positions).abs()
    labels = torch.tensor([0, 0, 1, 1])
    expected = (0 + (0.15 + 0.1 - 0.2) + (0.15 + 0.6 - 0.2) + 0) / 4
    assert losses.compute_batch_hard_triplet_loss(distances, labels, 0.15).item() == pytest.approx(expected)


def test_decorrelation_loss_one_correlated_pair_averages_over_pairs():
    codes = torch.tensor([[1.0, -1, 1], [1, -1, -1], [-1, 1, 1], [-1, 1, -1]])
    assert losses.compute_decorrelation_loss(codes).item() == pytest.approx(1 / 3)
