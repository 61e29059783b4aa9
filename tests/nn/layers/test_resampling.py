import pytest

pytest.importorskip("torch")

import torch
from irisfast.nn.layers.resampling import DownsampleConv, UpsampleConv


def test_resampling_convs_periodic_are_equivariant_to_circular_shifts(seed_torch):
    x = torch.randn(1, 2, 8, 16)
    downsample = DownsampleConv(2, 3, periodic=True, bias=True)
    upsample = UpsampleConv(2, 3, periodic=True, bias=True)
    torch.testing.assert_close(downsample(x.roll(6, -1)), downsample(x).roll(3, -1))
    torch.testing.assert_close(upsample(x.roll(3, -1)), upsample(x).roll(6, -1))
