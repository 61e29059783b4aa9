"""The translator of MID-StyleGAN: an encoder conditioned on the source domain, and a StyleGAN3 decoder."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.layers.domain_conditioning import PyramidEncoder, Translator
from irisfast.nn.layers.equalized import EqualizedConv2d, EqualizedLinear
from irisfast.nn.models.stylegan3 import Capacity, MappingNetwork, SynthesisNetwork

RESIDUAL_SCALE = 0.5


class SkipSynthesisNetwork(SynthesisNetwork):
    """Adds the encoder's feature map of the same resolution to each layer, and outputs a residual image.

    A latent code is too small for an iris's texture, so without the skip connections the texture changes.
    """

    def __init__(self, geometry: ImageGeometry, capacity: Capacity, encoder_channels: list[int]) -> None:
        super().__init__(geometry, capacity)
        self.encoder_levels = [
            (geometry.height // y_band.sampling_rate).bit_length() - 1 for y_band, _ in self.bands[:-1]
        ]
        self.skip_padding = [band.margin_size for band in self.bands[0][::-1] for _ in range(2)]
        self.skips = nn.ModuleList(
            EqualizedConv2d(
                encoder_channels[level], len(convolution.get_parameter("bias")), 1, periodic=False
            )
            for level, convolution in zip(self.encoder_levels, self.convolutions, strict=True)
        )

    def forward_with_skips(self, ws: Tensor, feature_maps: list[Tensor]) -> Tensor:
        skip_inputs = [
            functional.pad(projection(feature_maps[level]), self.skip_padding)
            for projection, level in zip(self.skips, self.encoder_levels, strict=True)
        ]
        return feature_maps[0][:, :1] + RESIDUAL_SCALE * self(ws, skip_inputs=skip_inputs)


class MidStyleganTranslator(Translator):
    """Computes G(E(x, s), c). A style is another image's latent code, which sets the fine layers of W+."""

    def __init__(
        self,
        geometry: ImageGeometry,
        capacity: Capacity,
        num_domains: int,
        use_skips: bool,
        use_style_mixing: bool,
    ) -> None:
        super().__init__()
        w_dim = capacity.latent_dim
        self.use_style_mixing = use_style_mixing
        self.pyramid = PyramidEncoder(geometry, capacity, geometry.num_downsamples)
        widths = self.pyramid.widths
        final_area = math.prod(geometry.get_shape_at(geometry.num_downsamples))
        self.to_code = EqualizedLinear(widths[-1] * final_area, w_dim)
        # `sources` and `targets` are domain embeddings. The last source is for −1, an unknown domain.
        self.sources = nn.Parameter(torch.zeros(num_domains + 1, w_dim))
        self.targets = nn.Parameter(torch.randn(num_domains, w_dim))
        self.mapping = MappingNetwork(2 * w_dim, w_dim)
        self.synthesis = (
            SkipSynthesisNetwork(geometry, capacity, widths)
            if use_skips
            else SynthesisNetwork(geometry, capacity)
        )

    def encode(self, images: Tensor, source_domains: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the latent codes E(x, s), with the shape (B, w_dim), and the encoder's feature maps."""
        feature_maps = self.pyramid(images)
        codes = self.to_code(feature_maps[-1].flatten(1)).float() + self.sources[source_domains]
        return functional.rms_norm(codes, codes.shape[1:]), feature_maps

    def compute_ws(
        self, codes: Tensor, styles: Tensor, target_domains: Tensor, crossover: Tensor | int
    ) -> Tensor:
        """Return W+ latents (B, num_ws, w_dim): of `codes` below layer `crossover` (B, 1), then `styles`."""
        coarse_w, fine_w = (
            self.mapping(torch.cat([z, self.targets[target_domains]], 1)) for z in (codes, styles)
        )
        is_coarse = torch.arange(self.synthesis.num_ws, device=codes.device) < crossover
        return torch.where(is_coarse[..., None], coarse_w[:, None], fine_w[:, None]).float()

    def synthesize_images(self, ws: Tensor, feature_maps: list[Tensor]) -> Tensor:
        """Synthesise images from W+ latents. `feature_maps` is used only with skip connections."""
        if isinstance(self.synthesis, SkipSynthesisNetwork):
            return self.synthesis.forward_with_skips(ws, feature_maps)
        return self.synthesis(ws)

    def encode_style(self, references: Tensor, domains: Tensor) -> Tensor:
        return self.encode(references, domains)[0]

    def forward(
        self, images: Tensor, source_domains: Tensor, target_domains: Tensor, styles: Tensor
    ) -> Tensor:
        """Translate the images. `styles` has no effect if the model was trained without style mixing."""
        codes, feature_maps = self.encode(images, source_domains)
        crossover = self.synthesis.num_ws // 2 if self.use_style_mixing else self.synthesis.num_ws
        return self.synthesize_images(self.compute_ws(codes, styles, target_domains, crossover), feature_maps)
