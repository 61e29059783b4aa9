"""iWarpGAN's generator, which decodes the warped identity code of one image and the style code of another."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.layers.latent_warp import WarpingNetwork
from irisfast.nn.models.attributes import ATTRIBUTE_DIM
from irisfast.nn.models.dcgan import ConvEncoder, ConvGenerator

CONTRAST_WINDOW_SIZE = 5  # pixels
NOISE_FLOOR = 0.01


class LocalContrastNorm(nn.Module):
    """High-pass filters images and normalises their local contrast.

    Without it, eyelids and illumination dominate, and the codes have a low effective dimension.
    """

    def forward(self, images: Tensor) -> Tensor:
        highpass = images - _apply_box_blur(images)
        return highpass / (_apply_box_blur(highpass.abs()) + NOISE_FLOOR)


def _apply_box_blur(x: Tensor) -> Tensor:
    padding = CONTRAST_WINDOW_SIZE // 2
    return functional.avg_pool2d(x, CONTRAST_WINDOW_SIZE, 1, padding, count_include_pad=False)


class StandardizedEncoder(nn.Module):
    """Maps images to codes (B, code_dim) of zero mean and unit variance, so no loss can collapse them."""

    def __init__(
        self, geometry: ImageGeometry, channels: int, code_dim: int, preprocessing: nn.Module
    ) -> None:
        super().__init__()
        self.encoder = nn.Sequential(preprocessing, ConvEncoder(geometry, channels, code_dim))
        self.whiten = nn.BatchNorm1d(code_dim, affine=False)  # A stored key: it does not decorrelate.

    def forward(self, images: Tensor) -> Tensor:
        return self.whiten(self.encoder(images))

    def encode_generated(self, images: Tensor) -> Tensor:
        """Encode generated images with batch statistics. The running statistics describe only real images."""
        return functional.batch_norm(self.encoder(images), None, None, training=True)


class IwarpganGenerator(nn.Module):
    def __init__(
        self,
        geometry: ImageGeometry,
        channels: int,
        identity_dim: int,
        style_dim: int,
        num_paths: int,
        num_centres: int,
    ) -> None:
        super().__init__()
        self.identity_encoder = StandardizedEncoder(
            geometry, channels // 2, identity_dim, LocalContrastNorm()
        )
        self.style_encoder = StandardizedEncoder(geometry, channels // 2, style_dim, nn.Identity())
        self.warp = WarpingNetwork(identity_dim, num_paths, num_centres)
        self.decoder = ConvGenerator(geometry, identity_dim + style_dim + ATTRIBUTE_DIM, channels)

    def warp_identities(self, source_images: Tensor, paths: Tensor, magnitudes: Tensor) -> Tensor:
        """Encode the images' identities as unit vectors, and warp them along `paths`."""
        return self.warp(functional.normalize(self.identity_encoder(source_images)), paths, magnitudes)

    def render_images(self, identities: Tensor, references: Tensor, attributes: Tensor) -> Tensor:
        """Decode identity codes in the styles of the reference images."""
        return self.decode(identities, self.style_encoder(references), attributes)

    def decode(self, identities: Tensor, styles: Tensor, attributes: Tensor) -> Tensor:
        """Return upright images. Each entry of the concatenated code has about unit variance."""
        z = torch.cat([identities * math.sqrt(identities.shape[1]), styles, attributes], dim=1)
        return self.decoder(z)
