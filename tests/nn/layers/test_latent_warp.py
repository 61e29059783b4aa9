import math

import pytest

pytest.importorskip("torch")

import torch
from irisfast.nn.layers.latent_warp import WarpingNetwork, compute_reconstructor_loss
from torch.nn.functional import normalize


def test_warping_network_one_step_rotates_along_gradient_by_magnitude(seed_torch):
    warp = WarpingNetwork(32, num_paths=3, num_centres=8)
    z = normalize(torch.randn(6, 32)).requires_grad_()
    path = torch.arange(6) % 3
    magnitude = torch.linspace(-1.5, 1.5, 6)
    squared_distances = (z[:, None] - warp.centres[path]).square().sum(dim=2)
    f = (warp.weights[path] * torch.exp(-warp.log_scales[path].exp() * squared_distances)).sum()
    (gradient,) = torch.autograd.grad(f, z)
    tangent = normalize(gradient - z * (gradient * z).sum(dim=1, keepdim=True))
    expected = z * magnitude.cos()[:, None] + tangent * magnitude.sin()[:, None]
    torch.testing.assert_close(warp(z, path[:, None], magnitude[:, None]), expected, atol=1e-5, rtol=0)


def test_warping_network_same_path_keeps_codes_distinct(seed_torch):
    z = normalize(torch.randn(64, 128))
    right_angle = torch.full((64, 1), math.pi / 2)
    warped = WarpingNetwork(128, 1, 64)(z, torch.zeros(64, 1, dtype=torch.long), right_angle)
    assert (warped @ warped.T).median() < 0.4


def test_reconstructor_loss_known_inputs_matches_formula():
    logits = torch.tensor([[math.log(3), 0], [0, 0]])
    predicted = torch.tensor([1.0, 0.0])
    loss = compute_reconstructor_loss(logits, predicted, torch.tensor([0, 1]), torch.tensor([0.5, -1.0]))
    assert loss.item() == pytest.approx((math.log(4 / 3) + math.log(2)) / 2 + 0.25 * 0.75)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU that torch can use")
def test_warping_network_gpu_without_native_kernels_matches_cpu(monkeypatch):
    monkeypatch.setattr("irisfast._core.count_devices", lambda: (0, "built without CUDA"))
    warp = WarpingNetwork(32, num_paths=3, num_centres=8)
    inputs = normalize(torch.randn(6, 32)), torch.randint(3, (6, 2)), torch.rand(6, 2)
    expected = warp(*inputs).detach()
    actual = warp.cuda()(*(x.cuda() for x in inputs))
    actual.sum().backward()
    torch.testing.assert_close(actual, expected.cuda(), atol=1e-4, rtol=0)
    assert warp.centres.grad.is_cuda and warp.centres.grad.any()
