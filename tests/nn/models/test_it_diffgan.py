import pytest

pytest.importorskip("torch")

import torch
from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.models.it_diffgan import ItDiffganGenerator
from irisfast.nn.models.stylegan3 import CAPACITIES, AliasFreeGenerator


@pytest.mark.parametrize(
    ("identity_fraction", "expected_layers"),
    [(0.0, [4]), (0.6, [1, 4]), (0.8, [1, 2, 4]), (1.0, [1, 2, 3, 4, 5])],
)
def test_identity_layers_each_fraction_are_fewest_with_that_effect(identity_fraction, expected_layers):
    geometry = ImageGeometry(32, 32)
    base = AliasFreeGenerator(geometry, CAPACITIES["tiny"])
    generator = ItDiffganGenerator(geometry, base, 2, 2, 2, identity_fraction)
    generator.effects[0] = torch.tensor([1.0, 25, 15, 5, 50, 4])
    assert generator.select_identity_layers().nonzero()[:, 0].tolist() == expected_layers
