"""Per-image and per-batch statistics."""

import math

import torch
from torch import Tensor

EPSILON = 1e-8


def standardize_images(images: Tensor) -> Tensor:
    """Return (x − μ) / σ for each image, which removes a camera's brightness and contrast."""
    std, mean = torch.std_mean(images, dim=(2, 3), keepdim=True)
    return (images - mean) / (std + EPSILON**0.25)


def append_minibatch_std(x: Tensor, group_size: int = 4) -> Tensor:
    """Append a channel with the mean standard deviation within each group, which exposes mode collapse."""
    groups = x.float().unflatten(0, (-1, math.gcd(group_size, len(x))))
    std = (groups.var(dim=1, correction=0, keepdim=True) + EPSILON).sqrt().mean((2, 3, 4), keepdim=True)
    channel = std.expand(*groups.shape[:2], 1, *x.shape[2:]).flatten(0, 1)
    return torch.cat([x, channel.to(x.dtype)], dim=1)
