import pytest

pytest.importorskip("torch")

from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.models.dcgan import ConvDiscriminator, ConvGenerator


@pytest.mark.parametrize(("side", "expected_depth"), [(64, 5), (256, 7)])
def test_dcgan_networks_each_size_have_published_depth(side, expected_depth):
    geometry = ImageGeometry(side, side)
    for network in ConvGenerator(geometry, 8, 2), ConvDiscriminator(geometry, 2):
        assert sum(parameter.ndim > 1 for parameter in network.parameters()) == expected_depth
