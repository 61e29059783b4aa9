"""Strided convolutions that halve or double the resolution."""

from torch import Tensor, nn

from irisfast.nn.ops.convolution import conv2d_same, pad_circular


class DownsampleConv(nn.Conv2d):
    """A 4 × 4 convolution with stride 2."""

    def __init__(self, in_channels: int, out_channels: int, periodic: bool, bias: bool) -> None:
        super().__init__(in_channels, out_channels, 4, bias=bias)
        self.periodic = periodic

    def forward(self, x: Tensor) -> Tensor:
        return conv2d_same(x, self.weight, self.bias, self.periodic, stride=2)


class UpsampleConv(nn.ConvTranspose2d):
    """A transposed 4 × 4 convolution with stride 2."""

    def __init__(self, in_channels: int, out_channels: int, periodic: bool, bias: bool) -> None:
        # Each circularly padded input column adds two output columns, which `padding` crops.
        padding = (1, 3 if periodic else 1)
        super().__init__(in_channels, out_channels, 4, stride=2, padding=padding, bias=bias)
        self.periodic = periodic

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        return super().forward(pad_circular(x) if self.periodic else x, output_size)
