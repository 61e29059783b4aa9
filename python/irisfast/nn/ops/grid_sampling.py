"""Image resampling in normalised coordinates, in which an image spans −1 to 1 on each axis."""

import torch
from torch import Tensor
from torch.nn import functional

from irisfast.nn.ops.convolution import pad_circular


def make_pixel_centres(pixel_count: int, device: torch.device) -> Tensor:
    """Return the normalised coordinates of the pixel centres along one axis."""
    return torch.linspace(1 / pixel_count - 1, 1 - 1 / pixel_count, pixel_count, device=device)


def sample_grid(images: Tensor, x: Tensor, y: Tensor, periodic: bool, mode: str = "bilinear") -> Tensor:
    """Sample images at coordinates that broadcast to (B, H, W).

    Coordinates outside the image are reflected. With `periodic`, `x` wraps around instead.
    """
    if periodic:
        width = images.shape[-1]
        images = pad_circular(images, 2)
        x = ((x + 1) % 2 - 1) * (width / (width + 4))
    grid = torch.stack(torch.broadcast_tensors(x, y), dim=-1)
    return functional.grid_sample(images, grid, mode, padding_mode="reflection", align_corners=False)
