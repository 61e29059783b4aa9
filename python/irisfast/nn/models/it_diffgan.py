"""IT-diffGAN's generator: an encoder into a StyleGAN3's W+ space, whose identity layers are warped."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.layers.latent_warp import WarpingNetwork
from irisfast.nn.models.dcgan import ConvEncoder
from irisfast.nn.models.stylegan3 import AliasFreeGenerator

W_AVG_SAMPLE_COUNT = 4096


class ItDiffganGenerator(nn.Module):
    """Generates identities by warping standardised W+ latents (B, num_ws, w_dim): (w − w_avg) / w_std."""

    # These names are stored keys.
    centre: Tensor  # w_avg
    spread: Tensor  # w_std
    effects: Tensor  # (2, num_ws): how much swapping each layer's w changes the identity, and the attributes.

    def __init__(
        self,
        geometry: ImageGeometry,
        base: AliasFreeGenerator,
        channels: int,
        num_paths: int,
        num_centres: int,
        identity_fraction: float,
    ) -> None:
        super().__init__()
        self.base = base
        self.identity_fraction = identity_fraction
        self.code_shape = (base.synthesis.num_ws, base.latent_dim)
        self.encoder = ConvEncoder(geometry, channels, math.prod(self.code_shape))
        self.warp = WarpingNetwork(base.latent_dim, num_paths, num_centres)
        self.register_buffer("centre", torch.zeros(base.latent_dim))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("effects", torch.zeros(2, base.synthesis.num_ws))

    @torch.no_grad()
    def load_pretrained(self, pretrained: AliasFreeGenerator) -> None:
        """Copy the weights of a trained StyleGAN3, and estimate its w_avg and w_std."""
        self.base.load_state_dict(pretrained.state_dict())
        z = torch.randn(W_AVG_SAMPLE_COUNT, self.base.latent_dim, generator=torch.Generator().manual_seed(0))
        w = self.base.mapping(z.to(self.centre.device))
        self.centre.copy_(w.mean(dim=0))
        self.spread.copy_((w - self.centre).square().mean().sqrt())

    def select_identity_layers(self) -> Tensor:
        """Return a mask (num_ws,) of the fewest layers with `identity_fraction` of the effect on identity.

        At least one layer remains for the style.
        """
        effects, order = self.effects[0].sort(descending=True, stable=True)
        is_selected = effects.cumsum(dim=0) - effects <= self.identity_fraction * effects.sum()
        is_selected[-1] = False
        return torch.empty_like(is_selected).scatter_(0, order, is_selected)

    def sample_codes(self, batch_size: int) -> Tensor:
        w = self.base.mapping(torch.randn(batch_size, self.base.latent_dim, device=self.centre.device))
        return ((w - self.centre) / self.spread)[:, None].expand(-1, *self.code_shape)

    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(images).unflatten(1, self.code_shape)

    def decode(self, codes: Tensor) -> Tensor:
        return self.base.synthesis(self.centre + self.spread * codes)

    def warp_identities(self, source_images: Tensor, paths: Tensor, magnitudes: Tensor) -> Tensor:
        """Warp each layer's code along `paths`, and scale it to the distance of a typical w from w_avg."""
        num_ws, w_dim = self.code_shape
        directions = functional.normalize(self.encode(source_images), dim=2).flatten(0, 1)
        warped = self.warp(directions, *(x.repeat_interleave(num_ws, dim=0) for x in (paths, magnitudes)))
        return warped.unflatten(0, (-1, num_ws)) * math.sqrt(w_dim)

    def render_images(self, identities: Tensor, references: Tensor, attributes: Tensor) -> Tensor:
        """Decode the identity layers of `identities`, mixed with the other layers of the reference images."""
        return self.decode(
            torch.where(self.select_identity_layers()[:, None], identities, self.encode(references))
        )
