"""StyleGAN's layers with an equalised learning rate.

Weights are stored at unit variance and scaled at run time, so all layers have one effective learning rate.
"""

import math

import torch
from torch import Tensor, nn

from irisfast.nn.ops.convolution import conv2d_same
from irisfast.nn.ops.normalization import EPSILON


class EqualizedLinear(nn.Module):
    """Computes y = gain · W x / √in_features + b.

    `lr_multiplier` scales this layer's effective learning rate without changing its initial output.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        gain: float = 1,
        bias_init: float = 0,
        lr_multiplier: float = 1,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(out_features, in_features) / lr_multiplier)
        self.bias = nn.Parameter(torch.full((out_features,), bias_init / lr_multiplier))
        self.weight_gain = gain * lr_multiplier / math.sqrt(in_features)
        self.bias_gain = lr_multiplier

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight.T, beta=self.bias_gain, alpha=self.weight_gain)


class EqualizedConv2d(nn.Module):
    """Computes y = gain · W * x / √fan_in + b."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, periodic: bool, gain: float = 1
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(out_channels, in_channels, kernel_size, kernel_size))
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.weight_gain = gain / math.sqrt(in_channels * kernel_size**2)
        self.periodic = periodic

    def forward(self, x: Tensor, stride: int = 1) -> Tensor:
        return conv2d_same(x, self.weight * self.weight_gain, self.bias, self.periodic, stride)


class ModulatedConv2d(nn.Module):
    """Computes yⱼ = Σᵢ (sᵢ Wⱼᵢ) * xᵢ / σⱼ + bⱼ, with a style s for each image and σⱼ² = Σ (sᵢ Wⱼᵢ)².

    The input is first divided by an EMA of its magnitude. Without `demodulate`, σ is √fan_in. Scaling the
    activations instead of the weights lets the whole batch share one convolution.
    """

    MAGNITUDE_EMA_RATE = 0.001
    mean_square: Tensor  # The EMA of the input's mean square: StyleGAN3's `magnitude_ema`.

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        w_dim: int,
        periodic: bool,
        demodulate: bool = True,
    ) -> None:
        super().__init__()
        self.style = EqualizedLinear(w_dim, in_channels, bias_init=1)  # StyleGAN3's `affine`.
        self.weight = nn.Parameter(torch.randn(out_channels, in_channels, kernel_size, kernel_size))
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.register_buffer("mean_square", torch.ones(()))
        self.periodic = periodic
        self.demodulate = demodulate

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        if self.training:
            norm = torch.linalg.vector_norm(x.detach(), dtype=torch.float32)
            self.mean_square.lerp_(norm.square() / x.numel(), self.MAGNITUDE_EMA_RATE)
        styles = self.style(w).float()
        input_scales = (styles * self.mean_square.rsqrt()).to(x.dtype)
        y = conv2d_same(x * input_scales[..., None, None], self.weight, None, self.periodic)
        bias = self.bias.to(y.dtype)[:, None, None]
        if not self.demodulate:
            return bias.add(y, alpha=self.weight[0].numel() ** -0.5)
        variance = styles.square() @ self.weight.square().sum(dim=(2, 3)).T
        return torch.addcmul(bias, y, (variance + EPSILON).rsqrt().to(y.dtype)[..., None, None])
