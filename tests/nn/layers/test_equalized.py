import pytest

pytest.importorskip("torch")

import torch
from irisfast.nn.layers.equalized import ModulatedConv2d
from torch.nn import functional


def test_modulated_conv2d_batch_equals_per_image_demodulated_weights(seed_torch):
    layer = ModulatedConv2d(3, 4, 3, w_dim=5, periodic=False).eval()
    x = torch.randn(2, 3, 6, 6)
    w = torch.randn(2, 5)
    for image, style, actual in zip(x, layer.style(w), layer(x, w), strict=True):
        weight = layer.weight * style[:, None, None]
        weight = weight / weight.square().sum(dim=(1, 2, 3), keepdim=True).sqrt()
        torch.testing.assert_close(actual, functional.conv2d(image, weight, padding=1))
