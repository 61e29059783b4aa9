"""The translator of CIT-GAN and StarGAN v2: a style encoder, and a generator conditioned on its codes."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.layers.domain_conditioning import LAYERS_PER_BLOCK, DomainHeads, PyramidEncoder, Translator
from irisfast.nn.layers.equalized import EqualizedConv2d, EqualizedLinear
from irisfast.nn.models.stylegan3 import Capacity, MappingNetwork
from irisfast.nn.ops.activation import leaky_relu

STYLE_DIM = 64
Z_DIM = 16
RESIDUAL_SCALE = 0.1  # Keeps an untrained generator close to the identity function.
MAX_FOURIER_FREQUENCY = 0.45  # cycles per sample
INSTANCE_NORM_EPSILON = 1e-5
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class StyleEncoder(nn.Module):
    """CIT-GAN's styling network: shared layers, then one head per domain. Codes have a mean square of 1."""

    def __init__(
        self, geometry: ImageGeometry, capacity: Capacity, num_domains: int, use_classifier: bool
    ) -> None:
        super().__init__()
        self.pyramid = PyramidEncoder(geometry, capacity, geometry.num_downsamples)
        num_features = self.pyramid.widths[-1]
        self.branches = DomainHeads(num_features, STYLE_DIM, num_domains)
        self.classifier = EqualizedLinear(num_features, num_domains) if use_classifier else None

    def forward(self, images: Tensor, domains: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the style codes, and the domain classifier's logits (B, num_domains) or None."""
        features = self.pyramid(images)[-1].mean(dim=(2, 3))
        class_logits = None if self.classifier is None else self.classifier(features).float()
        return _normalize_styles(self.branches(features, domains)), class_logits


class DomainMappingNetwork(nn.Module):
    """Maps z (B, Z_DIM) to style codes, with one head per domain."""

    def __init__(self, hidden_dim: int, num_domains: int) -> None:
        super().__init__()
        self.shared = MappingNetwork(Z_DIM, hidden_dim)
        self.branches = DomainHeads(hidden_dim, STYLE_DIM, num_domains)

    def forward(self, z: Tensor, domains: Tensor) -> Tensor:
        return _normalize_styles(self.branches(self.shared(z), domains))


class AdaINConv(nn.Module):
    """Computes y = conv(leaky_relu((1 + γ(s)) · (x − μ) / σ + β(s))), with μ and σ per image and channel."""

    def __init__(self, in_channels: int, out_channels: int, periodic: bool) -> None:
        super().__init__()
        self.affine = EqualizedLinear(STYLE_DIM, 2 * in_channels, gain=0.5)
        self.conv = EqualizedConv2d(in_channels, out_channels, 3, periodic)

    def forward(self, x: Tensor, styles: Tensor) -> Tensor:
        gamma, beta = self.affine(styles)[:, None, None].chunk(2, dim=3)
        # Computed explicitly in NHWC order, because torch's normalisations are slow with channels_last.
        x = x.permute(0, 2, 3, 1)
        centred = x - x.mean(dim=(1, 2), keepdim=True)
        variance = (centred * centred).mean(dim=(1, 2), keepdim=True).float()
        scale = ((1 + gamma) * (variance + INSTANCE_NORM_EPSILON).rsqrt()).to(x.dtype)
        return self.conv(leaky_relu(torch.addcmul(beta, centred, scale)).permute(0, 3, 1, 2))


class AdaINGenerator(nn.Module):
    """Computes G(x, s) = x + a residual, from an encoder and an AdaIN decoder with skips at every scale.

    The finest scale also receives Fourier features whose amplitudes depend on the style. Halftones and moiré
    are periodic, and nothing in an eye image would provide their phase.
    """

    fourier_features: Tensor

    def __init__(self, geometry: ImageGeometry, capacity: Capacity) -> None:
        super().__init__()
        periodic = geometry.periodic
        self.pyramid = PyramidEncoder(geometry, capacity, geometry.num_downsamples - 1)
        widths = self.pyramid.widths[:0:-1]
        depth = 1 + capacity.num_layers // LAYERS_PER_BLOCK
        self.stages = nn.ModuleList(
            nn.ModuleList(AdaINConv(width, width, periodic) for _ in range(depth)) for width in widths
        )
        # Stored keys: `lifts` are the projections before upsampling, and `to_change` is the output layer.
        self.lifts = nn.ModuleList(EqualizedConv2d(*pair, 1, periodic) for pair in itertools.pairwise(widths))
        fourier_features = make_fourier_features(widths[-1], *geometry.get_shape_at(1))
        self.register_buffer("fourier_features", fourier_features, persistent=False)
        self.amplitudes = EqualizedLinear(STYLE_DIM, widths[-1], gain=0.25)
        self.to_change = AdaINConv(widths[-1], 2 * 2, periodic)

    def forward(self, images: Tensor, styles: Tensor) -> Tensor:
        _, *skips, x = self.pyramid(images)
        fourier_features = self.fourier_features.to(x.dtype) * self.amplitudes(styles)[:, None, None]
        skips[0] = skips[0] + fourier_features.permute(0, 3, 1, 2)
        for stage, projection in itertools.zip_longest(self.stages, self.lifts):
            for block in stage.children():
                x = x + block(x, styles)
            if projection is not None:
                x = functional.interpolate(projection(x), scale_factor=2).to(x.dtype) + skips.pop()
        return images + RESIDUAL_SCALE * functional.pixel_shuffle(self.to_change(x, styles).float(), 2)


class CyclicTranslator(Translator):
    """A translator for cycle-consistent training.

    `use_mapping` adds StarGAN v2's mapping network, and `use_classifier` adds CIT-GAN's domain classifier.
    """

    def __init__(
        self,
        geometry: ImageGeometry,
        capacity: Capacity,
        num_domains: int,
        use_mapping: bool,
        use_classifier: bool,
    ) -> None:
        super().__init__()
        self.generator = AdaINGenerator(geometry, capacity)
        self.styling = StyleEncoder(geometry, capacity, num_domains, use_classifier)
        self.mapping = DomainMappingNetwork(capacity.latent_dim, num_domains) if use_mapping else None

    def encode_style(self, references: Tensor, domains: Tensor) -> Tensor:
        return self.styling(references, domains)[0]

    def forward(
        self, images: Tensor, source_domains: Tensor, target_domains: Tensor, styles: Tensor
    ) -> Tensor:
        """Translate the images. The domain indices are unused, because `styles` encodes the target domain."""
        return self.generator(images, styles)

    def sample_style(self, domains: Tensor, rng: torch.Generator | None = None) -> Tensor | None:
        if self.mapping is None:
            return None
        z = torch.randn(len(domains), Z_DIM, generator=rng, device=(rng or domains).device)
        return self.mapping(z.to(domains.device), domains)


def make_fourier_features(channels: int, height: int, width: int) -> Tensor:
    """Return plane waves (H, W, channels) whose frequencies cover a disc uniformly.

    Frequencies are integers in cycles per image, so the waves are continuous across a strip's seam.
    """
    indices = torch.arange(channels)[:, None, None]
    radii = MAX_FOURIER_FREQUENCY * ((indices + 0.5) / channels).sqrt()
    angles = GOLDEN_ANGLE * indices
    frequency_x = (radii * angles.cos() * width).round()
    frequency_y = (radii * angles.sin() * height).round()
    cycles = frequency_x * torch.arange(width) / width + frequency_y * torch.arange(height)[:, None] / height
    return torch.sin(2 * math.pi * cycles + angles).permute(1, 2, 0).contiguous()


def _normalize_styles(styles: Tensor) -> Tensor:
    """Scale to a mean square of 1. Unconstrained codes would minimise the style loss by shrinking."""
    return functional.rms_norm(styles, styles.shape[1:])
