"""DCGAN's generator and discriminator: 5 layers each at 64 pixels, and one more per doubling of the size."""

import itertools
import math

from torch import Tensor, nn

from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.layers.resampling import DownsampleConv, UpsampleConv
from irisfast.nn.ops.activation import NEGATIVE_SLOPE

WEIGHT_INIT_STD = 0.02
MAX_CHANNEL_DOUBLINGS = 3


class ConvGenerator(nn.Module):
    """Maps z (B, z_dim) to images (B, 1, H, W) in [−1, 1]."""

    def __init__(self, geometry: ImageGeometry, z_dim: int, channels: int) -> None:
        super().__init__()
        widths = _compute_stage_channels(geometry, channels)[::-1]
        initial_shape = (widths[0], *geometry.get_shape_at(geometry.num_downsamples))
        # On a 1 × 1 input, the first transposed convolution is a linear layer.
        self.layers = nn.Sequential(
            nn.Linear(z_dim, math.prod(initial_shape), bias=False), nn.Unflatten(1, initial_shape)
        )
        for in_channels, out_channels in itertools.pairwise([*widths, 1]):
            upsample = UpsampleConv(in_channels, out_channels, geometry.periodic, bias=out_channels == 1)
            self.layers.extend([nn.BatchNorm2d(in_channels), nn.ReLU(inplace=True), upsample])
        self.apply(_init_weights)

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(z).float().tanh()


class ConvDiscriminator(nn.Module):
    """Maps images (B, 1, H, W) to logits (B,). A per-image gradient penalty requires `batch_norm=False`."""

    def __init__(
        self, geometry: ImageGeometry, channels: int, batch_norm: bool = True, num_outputs: int = 1
    ) -> None:
        super().__init__()
        widths = _compute_stage_channels(geometry, channels)
        final_area = math.prod(geometry.get_shape_at(geometry.num_downsamples))
        self.layers = nn.Sequential()
        for in_channels, out_channels in itertools.pairwise([1, *widths]):
            use_norm = batch_norm and in_channels > 1
            self.layers.append(
                DownsampleConv(in_channels, out_channels, geometry.periodic, bias=not use_norm)
            )
            if use_norm:
                self.layers.append(nn.BatchNorm2d(out_channels))
            self.layers.append(nn.LeakyReLU(NEGATIVE_SLOPE, inplace=True))
        self.layers.extend([nn.Flatten(), nn.Linear(widths[-1] * final_area, num_outputs)])
        self.apply(_init_weights)

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_heads(images)[:, 0]

    def forward_heads(self, images: Tensor) -> Tensor:
        """Return all outputs (B, num_outputs): the real/fake logit, followed by any auxiliary logits."""
        return self.layers(images).float()


class ConvEncoder(nn.Sequential):
    """Maps images (B, in_channels, H, W) to features (B, out_features).

    Kaiming initialisation preserves the variance, so it needs no batch normalisation.
    """

    def __init__(
        self, geometry: ImageGeometry, channels: int, out_features: int, in_channels: int = 1
    ) -> None:
        super().__init__()
        widths = _compute_stage_channels(geometry, channels)
        final_area = math.prod(geometry.get_shape_at(geometry.num_downsamples))
        for pair in itertools.pairwise([in_channels, *widths]):
            downsample = DownsampleConv(*pair, geometry.periodic, bias=True)
            nn.init.kaiming_normal_(downsample.weight, NEGATIVE_SLOPE)
            self.extend([downsample, nn.LeakyReLU(NEGATIVE_SLOPE, inplace=True)])
        self.extend([nn.Flatten(), nn.Linear(widths[-1] * final_area, out_features)])

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images).float()


def _compute_stage_channels(geometry: ImageGeometry, channels: int) -> list[int]:
    """Return each stage's channel count, from the highest resolution to the lowest."""
    return [channels << min(stage, MAX_CHANNEL_DOUBLINGS) for stage in range(geometry.num_downsamples)]


def _init_weights(layer: nn.Module) -> None:
    if isinstance(layer, DownsampleConv | UpsampleConv | nn.Linear):
        nn.init.normal_(layer.weight, std=WEIGHT_INIT_STD)
