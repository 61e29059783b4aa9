"""The alias-free generator (StyleGAN3-T, translation-equivariant) and its residual discriminator."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.layers.equalized import EqualizedConv2d, EqualizedLinear, ModulatedConv2d
from irisfast.nn.ops.activation import LEAKY_RELU_GAIN, NEGATIVE_SLOPE, leaky_relu
from irisfast.nn.ops.filtered_activation import FilteredLeakyReLU, FrequencyBand, compute_layer_bands
from irisfast.nn.ops.normalization import append_minibatch_std

MAPPING_LR_MULTIPLIER = 0.01
OUTPUT_SCALE = 0.25


@dataclass(frozen=True)
class Capacity:
    """The hyperparameters that determine a network's size."""

    latent_dim: int  # The dimension of both z and w.
    num_layers: int
    channel_max: int
    channel_base: int  # Channels × the side of a square feature map of the same area.
    margin_size: int = 8  # Samples beyond each edge, so that padding does not reveal absolute positions.
    first_band: tuple[float, float] = (2.0, 2**2.1)  # Cutoff and stopband, in cycles per shorter side.
    fourier_channels: int | None = None  # By default, the first layer's channel count.

    def compute_channels(self, area: float) -> int:
        """Return the channel count for a feature map of `area` samples: a multiple of 8, for tensor cores."""
        return min(self.channel_max, 8 * math.ceil(self.channel_base / math.sqrt(area) / 8))


CAPACITIES = {
    "paper": Capacity(latent_dim=512, num_layers=14, channel_max=512, channel_base=32768),
    "small": Capacity(latent_dim=256, num_layers=8, channel_max=192, channel_base=4096),
    "slim": Capacity(latent_dim=128, num_layers=6, channel_max=48, channel_base=1024),
    # Four layers cannot build fine texture from a cutoff of two cycles, so the input has a higher bandwidth.
    "tiny": Capacity(
        latent_dim=128,
        num_layers=4,
        channel_max=48,
        channel_base=512,
        margin_size=2,
        first_band=(5.5, 8),
        fourier_channels=128,
    ),
}


class MappingNetwork(nn.Sequential):
    """Maps z (B, z_dim) to w (B, w_dim)."""

    def __init__(self, z_dim: int, w_dim: int) -> None:
        super().__init__(
            nn.RMSNorm(z_dim, elementwise_affine=False),
            EqualizedLinear(z_dim, w_dim, LEAKY_RELU_GAIN, lr_multiplier=MAPPING_LR_MULTIPLIER),
            nn.LeakyReLU(NEGATIVE_SLOPE),
            EqualizedLinear(w_dim, w_dim, LEAKY_RELU_GAIN, lr_multiplier=MAPPING_LR_MULTIPLIER),
            nn.LeakyReLU(NEGATIVE_SLOPE),
        )


class SynthesisInput(nn.Module):
    """A learned mix of fixed Fourier features, sin 2π(f · (p − t) + φ). The offset t depends on w."""

    frequencies: Tensor  # (channels, 2), as x and y
    phases: Tensor
    x: Tensor
    y: Tensor

    def __init__(self, y_band: FrequencyBand, x_band: FrequencyBand, channels: int, w_dim: int) -> None:
        super().__init__()
        radii = torch.rand(channels).sqrt()
        angles = 2 * math.pi * torch.rand(channels)
        frequency_x = x_band.cutoff * radii * angles.cos()
        frequency_y = y_band.cutoff * radii * angles.sin()
        if x_band.periodic:
            frequency_x = frequency_x.round()  # Only integer frequencies are continuous across the seam.
        self.register_buffer("frequencies", torch.stack([frequency_x, frequency_y], dim=1))
        self.register_buffer("phases", torch.rand(channels))
        self.register_buffer("x", torch.tensor(x_band.positions).float(), persistent=False)
        self.register_buffer("y", torch.tensor(y_band.positions).float()[:, None], persistent=False)
        self.offset = EqualizedLinear(w_dim, 2)
        nn.init.zeros_(self.offset.weight)
        self.mix = EqualizedConv2d(channels, channels, 1, periodic=False)

    def forward(self, w: Tensor, shift: Tensor | None) -> Tensor:
        offset = self.offset(w).float() if shift is None else self.offset(w) + shift
        frequency_x, frequency_y = self.frequencies.T[..., None, None]
        phases = self.phases - (offset[:, None] * self.frequencies).sum(dim=2)
        cycles = frequency_x * self.x + frequency_y * self.y + phases[..., None, None]
        return self.mix(torch.sin(2 * math.pi * cycles))


class SynthesisNetwork(nn.Module):
    """Maps W+ latents `ws` (B, num_ws, w_dim) to images (B, 1, H, W), approximately in [−1, 1].

    `shift` translates the image by (x, y), in fractions of its width and height. `skip_inputs` are feature
    maps that are added to each layer before its activation.
    """

    def __init__(self, geometry: ImageGeometry, capacity: Capacity) -> None:
        super().__init__()
        w_dim = capacity.latent_dim
        shorter_side = min(geometry.height, geometry.width)
        y_bands, x_bands = (
            compute_layer_bands(
                side, shorter_side, capacity.num_layers, capacity.first_band, capacity.margin_size, periodic
            )
            for side, periodic in ((geometry.height, False), (geometry.width, geometry.periodic))
        )
        self.bands = list(zip(y_bands, x_bands, strict=True))  # The input's, followed by each layer's.
        self.num_ws = capacity.num_layers + 2
        widths = [capacity.compute_channels(4 * y.cutoff * x.cutoff) for y, x in self.bands]
        widths[0] = capacity.fourier_channels or widths[0]
        # Stored keys: `features` is StyleGAN3's `input`, `rectifiers` its activations, `to_grey` its ToRGB.
        self.features = SynthesisInput(y_bands[0], x_bands[0], widths[0], w_dim)
        self.convolutions = nn.ModuleList(
            ModulatedConv2d(*pair, 3, w_dim, geometry.periodic) for pair in itertools.pairwise(widths)
        )
        self.rectifiers = nn.ModuleList(
            map(FilteredLeakyReLU, itertools.pairwise(y_bands), itertools.pairwise(x_bands))
        )
        self.to_grey = ModulatedConv2d(widths[-1], 1, 1, w_dim, geometry.periodic, demodulate=False)

    def forward(self, ws: Tensor, shift: Tensor | None = None, skip_inputs: Sequence[Tensor] = ()) -> Tensor:
        input_w, *layer_ws, output_w = ws.unbind(dim=1)
        x = self.features(input_w, shift)
        for layer, w in enumerate(layer_ws):
            x = self.convolutions[layer](x, w)
            x = self.rectifiers[layer](x + skip_inputs[layer] if skip_inputs else x)
        return self.to_grey(x, output_w).float() * OUTPUT_SCALE


class AliasFreeGenerator(nn.Module):
    """Maps z (B, latent_dim) to images (B, 1, H, W)."""

    def __init__(self, geometry: ImageGeometry, capacity: Capacity) -> None:
        super().__init__()
        self.latent_dim = capacity.latent_dim
        self.mapping = MappingNetwork(capacity.latent_dim, capacity.latent_dim)
        self.synthesis = SynthesisNetwork(geometry, capacity)

    def forward(self, z: Tensor, shift: Tensor | None = None) -> Tensor:
        return self.synthesis(self.mapping(z)[:, None].expand(-1, self.synthesis.num_ws, -1), shift)


class DiscriminatorBlock(nn.Module):
    """A residual downsampling block: y = (pool(conv(conv(x))) + skip(pool(x))) / √2."""

    def __init__(self, in_channels: int, out_channels: int, periodic: bool) -> None:
        super().__init__()
        self.first = EqualizedConv2d(in_channels, in_channels, 3, periodic, LEAKY_RELU_GAIN)
        # The gain of √2 for the second activation cancels the sum's 1 / √2.
        self.second = EqualizedConv2d(in_channels, out_channels, 3, periodic)
        self.skip = EqualizedConv2d(in_channels, out_channels, 1, periodic, math.sqrt(0.5))

    def forward(self, x: Tensor) -> Tensor:
        residual = leaky_relu(self.second(leaky_relu(self.first(x))))
        return functional.avg_pool2d(residual, 2) + self.skip(functional.avg_pool2d(x, 2))


class DiscriminatorBackbone(nn.Module):
    """Maps images (B, 1, H, W) to features (B, num_features)."""

    def __init__(self, geometry: ImageGeometry, capacity: Capacity) -> None:
        super().__init__()
        periodic = geometry.periodic
        areas = [math.prod(geometry.get_shape_at(level)) for level in range(geometry.num_downsamples + 1)]
        widths = [capacity.compute_channels(area) for area in areas]
        self.num_features = widths[-1]
        self.from_grey = EqualizedConv2d(1, widths[0], 1, periodic, LEAKY_RELU_GAIN)
        self.blocks = nn.Sequential(
            *(DiscriminatorBlock(*pair, periodic) for pair in itertools.pairwise(widths))
        )
        self.last = EqualizedConv2d(self.num_features + 1, self.num_features, 3, periodic, LEAKY_RELU_GAIN)
        self.dense = EqualizedLinear(self.num_features * areas[-1], self.num_features, LEAKY_RELU_GAIN)

    def forward(self, images: Tensor) -> Tensor:
        x = leaky_relu(self.from_grey(images)).contiguous(memory_format=torch.channels_last)
        x = leaky_relu(self.last(append_minibatch_std(self.blocks(x))))
        return leaky_relu(self.dense(x.flatten(1)))


class ResidualDiscriminator(nn.Module):
    """A projection discriminator: logit = a · h + h · embed(c) / √num_features.

    h is an image's feature vector, and c is an optional condition (B, condition_dim).
    """

    def __init__(self, geometry: ImageGeometry, capacity: Capacity, condition_dim: int = 0) -> None:
        super().__init__()
        self.trunk = DiscriminatorBackbone(geometry, capacity)
        num_features = self.trunk.num_features
        self.logit = EqualizedLinear(num_features, 1)
        if condition_dim:
            self.embed = nn.Sequential(
                EqualizedLinear(condition_dim, num_features),
                nn.LeakyReLU(NEGATIVE_SLOPE),
                EqualizedLinear(num_features, num_features, gain=num_features**-0.5),
            )

    def forward(self, images: Tensor, condition: Tensor | None = None) -> Tensor:
        features = self.trunk(images)
        logits = self.logit(features)[:, 0].float()
        return logits if condition is None else logits + (features * self.embed(condition)).float().sum(dim=1)
