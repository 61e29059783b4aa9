import math

import pytest

pytest.importorskip("torch")

import torch
from irisfast.nn.augment.adaptive import AdaAugmentPipe, ForwardDiffusion
from irisfast.nn.geometry import ImageGeometry

pytestmark = pytest.mark.usefixtures("seed_torch")


@pytest.mark.parametrize("periodic", [False, True])
def test_ada_zero_strength_is_identity_and_high_strength_is_differentiable(periodic):
    augment = AdaAugmentPipe(ImageGeometry(32, 64, periodic), target=0.6)
    images = torch.randn(16, 1, 32, 64, requires_grad=True)
    torch.testing.assert_close(augment(images)[0], images, atol=1e-4, rtol=0)
    augment.strength.fill_(0.8)
    augmented = augment(images)[0]
    assert ((augmented - images).abs().mean(dim=(1, 2, 3)) > 0.1).sum() >= 14
    assert torch.autograd.grad(augmented.sum(), images)[0].abs().sum(dim=(1, 2, 3)).all()


def test_ada_translated_strip_wraps_circularly():
    augment = AdaAugmentPipe(ImageGeometry(32, 64, periodic=True), target=0.6)
    augment.strength.fill_(0.8)
    wave = torch.sin(torch.arange(64) * 2 * math.pi / 64).expand(16, 1, 32, 64)
    spectrum = torch.fft.rfft(augment(wave)[0]).abs()
    assert spectrum[..., 2:].max() < 1e-3 * spectrum[..., 1].min()


def test_forward_diffusion_max_timestep_follows_overfitting_sign():
    diffusion = ForwardDiffusion(target=0.6, t_min=5, t_max=105, noise_std=0.05)
    max_timesteps = []
    for error_count in [0, 1, 3, 3, 5]:  # Misclassified among ten real images: r = 1, 0.8, 0.4, 0.4, 0.
        diffusion.record_logits(torch.tensor([-2.0] * error_count + [0.1] * (10 - error_count)))
        diffusion.update_strength(0.1)
        max_timesteps.append(diffusion.get_max_timestep().item())
    assert max_timesteps == [15, 25, 15, 5, 5]


def test_add_noise_known_inputs_matches_formula():
    diffusion = ForwardDiffusion(target=0.6, t_min=1, t_max=3, noise_std=0.5)
    alpha_bar = (1 - 0.0001) * (1 - 0.01005)
    actual = diffusion.add_noise(torch.full((2, 1, 1, 1), 0.8), torch.tensor([0, 2]), torch.tensor(-2.0))
    assert actual.flatten().tolist() == pytest.approx(
        [0.8, math.sqrt(alpha_bar) * 0.8 - math.sqrt(1 - alpha_bar)], rel=1e-5
    )


def test_forward_diffusion_timesteps_are_half_zero_and_otherwise_proportional_to_t():
    diffusion = ForwardDiffusion(target=0.6, t_min=3, t_max=10, noise_std=0.05)
    _, condition = diffusion(torch.zeros(20_000, 1, 1, 1))
    frequencies = (condition[:, 0] * 10).round().long().bincount() / 20_000
    assert frequencies.tolist() == pytest.approx([6 / 12, 1 / 12, 2 / 12, 3 / 12], abs=0.01)
