import math

import pytest

pytest.importorskip("torch")

import torch
from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.models.dcgan import ConvDiscriminator, ConvGenerator
from irisfast.nn.models.stylegan3 import AliasFreeGenerator, Capacity, ResidualDiscriminator
from irisfast.nn.ops.activation import leaky_relu
from irisfast.nn.ops.filtered_activation import FilteredLeakyReLU

pytestmark = pytest.mark.usefixtures("seed_torch")

CAPACITY = Capacity(latent_dim=16, num_layers=8, channel_max=16, channel_base=1024)


@pytest.mark.parametrize(
    "geometry", [ImageGeometry(32, 32), ImageGeometry(128, 32), ImageGeometry(32, 256, periodic=True)]
)
def test_gan_networks_any_geometry_give_expected_shapes_and_gradients(geometry):
    network_pairs = [
        (ConvGenerator(geometry, 16, 4), ConvDiscriminator(geometry, 4)),
        (AliasFreeGenerator(geometry, CAPACITY), ResidualDiscriminator(geometry, CAPACITY)),
    ]
    for generator, discriminator in network_pairs:
        images = generator(torch.randn(3, 16))
        assert images.shape == (3, 1, geometry.height, geometry.width)
        logits = discriminator(images)
        assert logits.shape == (3,)
        logits.sum().backward()
        assert all(p.grad is not None for p in [*generator.parameters(), *discriminator.parameters()])


def test_residual_discriminator_different_condition_changes_logits():
    discriminator = ResidualDiscriminator(ImageGeometry(32, 32), CAPACITY, condition_dim=1)
    images = torch.randn(4, 1, 32, 32)
    assert (discriminator(images, torch.zeros(4, 1)) != discriminator(images, torch.ones(4, 1))).all()


@torch.no_grad()
def measure_equivariance(generator, geometry, shift_x, shift_y):
    """Return the SNR in decibels between translating the input and the output, excluding the edges."""
    z = torch.randn(4, CAPACITY.latent_dim)
    original = generator.eval()(z)
    translated = generator(z, torch.tensor([shift_x / geometry.width, shift_y / geometry.height]))
    rows = slice(4 + shift_y, -4)
    columns = slice(None) if geometry.periodic else slice(4 + shift_x, -4)
    error = (original.roll((shift_y, shift_x), (-2, -1)) - translated)[..., rows, columns]
    return 10 * math.log10(original.var(dim=(2, 3)).mean() / error.square().mean())


@pytest.mark.parametrize("geometry", [ImageGeometry(64, 64), ImageGeometry(32, 128, periodic=True)])
def test_alias_free_generator_translated_input_is_equivariant(geometry):
    """One pixel is a fraction of a sample in the early layers, where aliasing would appear."""
    generator = AliasFreeGenerator(geometry, CAPACITY)
    for shift_x, shift_y in [(1, 0), (3, 1), (10, 5)]:
        assert measure_equivariance(generator, geometry, shift_x, shift_y) > 45


def test_alias_free_generator_unfiltered_activation_is_not_equivariant(monkeypatch):
    def apply_pointwise_activation(self, x):
        resample_rows = self.down_rows @ self.up_rows
        resample_columns = self.up_columns @ self.down_columns
        return leaky_relu(resample_rows @ x @ resample_columns)

    monkeypatch.setattr(FilteredLeakyReLU, "forward", apply_pointwise_activation)
    geometry = ImageGeometry(64, 64)
    assert measure_equivariance(AliasFreeGenerator(geometry, CAPACITY), geometry, 3, 1) < 42
