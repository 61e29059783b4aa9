"""Convolution with circular padding along the width, which is the angular axis of a polar strip."""

import torch
from torch import Tensor
from torch.nn import functional


def pad_circular(x: Tensor, padding: int = 1) -> Tensor:
    """Pad both ends of the last axis circularly."""
    return torch.cat([x[..., -padding:], x, x[..., :padding]], dim=-1)


def conv2d_same(x: Tensor, weight: Tensor, bias: Tensor | None, periodic: bool, stride: int = 1) -> Tensor:
    """Convolve to an output of the input size / `stride`. With `periodic`, the width is padded circularly."""
    padding = (weight.shape[-1] - 1) // 2
    if periodic and padding:
        return functional.conv2d(pad_circular(x, padding), weight, bias, stride, padding=(padding, 0))
    return functional.conv2d(x, weight, bias, stride, padding=padding)
