"""Components shared by the multi-domain image translators. `domains` holds int64 domain indices (B,)."""

import itertools
import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.layers.equalized import EqualizedConv2d, EqualizedLinear
from irisfast.nn.models.stylegan3 import Capacity
from irisfast.nn.ops.activation import LEAKY_RELU_GAIN, leaky_relu
from irisfast.nn.ops.convolution import pad_circular

HIGHPASS_GAIN = 4.0
MIN_CHANNELS = 32
LAYERS_PER_BLOCK = 7  # Each resolution gets one residual block per this many of `Capacity.num_layers`.


class Translator(nn.Module, ABC):
    """Translates images between domains. A style code (B, style_dim) sets the appearance within a domain."""

    @abstractmethod
    def encode_style(self, references: Tensor, domains: Tensor) -> Tensor:
        """Return the style codes of reference images that belong to `domains`."""

    @abstractmethod
    def forward(
        self, images: Tensor, source_domains: Tensor, target_domains: Tensor, styles: Tensor
    ) -> Tensor:
        """Translate images (B, 1, H, W) to `target_domains`. `source_domains` is −1 where unknown."""

    def sample_style(self, domains: Tensor, rng: torch.Generator | None = None) -> Tensor | None:
        """Sample style codes from noise, or return None if the translator has no mapping network."""
        return None


class PyramidEncoder(nn.Module):
    """Maps images to feature maps at full resolution and after each of `num_downsamples` 2× reductions.

    `widths` lists their channel counts. The first map holds the image and its amplified high-pass residual:
    domains differ mostly in low-contrast texture, which a network learns slowly next to the eye's outline.
    """

    def __init__(self, geometry: ImageGeometry, capacity: Capacity, num_downsamples: int) -> None:
        super().__init__()
        areas = [math.prod(geometry.get_shape_at(level + 1)) for level in range(num_downsamples)]
        self.widths = [2, *(max(MIN_CHANNELS, capacity.compute_channels(area)) for area in areas)]
        self.periodic = geometry.periodic
        depth = capacity.num_layers // LAYERS_PER_BLOCK
        self.halvings = nn.ModuleList(  # The stored key of the downsampling convolutions.
            EqualizedConv2d(*pair, 4, geometry.periodic, LEAKY_RELU_GAIN)
            for pair in itertools.pairwise(self.widths)
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(*(_ResidualConv(width, geometry.periodic) for _ in range(depth)))
            for width in self.widths[1:]
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        padded_y = torch.cat([images[:, :, :1], images, images[:, :, -1:]], dim=2)
        if self.periodic:
            padded_x = pad_circular(images)
        else:
            padded_x = torch.cat([images[..., :1], images, images[..., -1:]], dim=3)
        neighbour_sum = padded_y[:, :, 2:] + padded_y[:, :, :-2] + padded_x[..., 2:] + padded_x[..., :-2]
        highpass = images - neighbour_sum / 4
        x = torch.cat([images, HIGHPASS_GAIN * highpass], 1).contiguous(memory_format=torch.channels_last)
        feature_maps = [x]
        for downsample, blocks in zip(self.halvings, self.blocks, strict=True):
            x = blocks(leaky_relu(downsample(x, stride=2)))
            feature_maps.append(x)
        return feature_maps


class _ResidualConv(EqualizedConv2d):
    def __init__(self, channels: int, periodic: bool) -> None:
        super().__init__(channels, channels, 3, periodic, LEAKY_RELU_GAIN)

    def forward(self, x: Tensor, stride: int = 1) -> Tensor:
        return (x + leaky_relu(super().forward(x))) * math.sqrt(0.5)


class DomainHeads(nn.Module):
    """One linear head per domain. Each sample (B, ..., in_features) passes through its domain's head."""

    def __init__(self, in_features: int, out_features: int, num_domains: int) -> None:
        super().__init__()
        self.dense = EqualizedLinear(in_features, num_domains * out_features)
        self.num_domains = num_domains

    def forward(self, features: Tensor, domains: Tensor) -> Tensor:
        all_heads = self.dense(features.flatten(0, -2)).view(*features.shape[:-1], self.num_domains, -1)
        return all_heads[torch.arange(len(domains), device=domains.device), ..., domains, :].float()


class DomainDiscriminator(nn.Module):
    """A patch discriminator with one real/fake head per domain, or one shared head if `num_heads` is 1.

    It optionally takes a condition (B, condition_dim), and classifies the domain among `num_classes`.
    """

    def __init__(
        self,
        geometry: ImageGeometry,
        capacity: Capacity,
        num_heads: int,
        condition_dim: int = 0,
        num_classes: int = 0,
    ) -> None:
        super().__init__()
        self.pyramid = PyramidEncoder(geometry, capacity, geometry.num_downsamples)
        num_features = self.pyramid.widths[-1]
        self.branches = DomainHeads(num_features, 1, num_heads)
        self.embed = EqualizedLinear(condition_dim, num_features) if condition_dim else None
        self.classifier = EqualizedLinear(num_features, num_classes) if num_classes else None

    def forward(
        self, images: Tensor, domains: Tensor, condition: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the patch logits (B, patches), and the class logits (B, num_classes) or None."""
        patches = self.pyramid(images)[-1].flatten(2).mT
        if self.embed is not None:
            patches = patches * (1 + self.embed(condition)[:, None])
        class_logits = None if self.classifier is None else self.classifier(patches.mean(dim=1)).float()
        return self.branches(patches, domains % self.branches.num_domains)[..., 0], class_logits
