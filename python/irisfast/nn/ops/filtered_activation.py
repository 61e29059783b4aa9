"""Band-limited feature maps, and the filtered leaky ReLU that keeps them band-limited.

After Karras et al., "Alias-free generative adversarial networks" (2021). Frequencies are in cycles per image
side. Each axis has its own bands, equal in cycles per pixel, so an image need not be square.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import signal
from torch import Tensor, nn
from torch.nn import functional

from irisfast.nn.ops.activation import LEAKY_RELU_GAIN, NEGATIVE_SLOPE

LAST_STOPBAND_RATIO = 2**0.3  # The last layers' stopband over their cutoff.
NUM_CRITICAL_LAYERS = 2  # The last layers are critically sampled, for sharp detail.
FILTER_SIZE = 6  # A filter's length in samples, at the lower of its two sampling rates.


@dataclass(frozen=True)
class FrequencyBand:
    """The sampling grid and bandwidth of one axis of a feature map."""

    sampling_rate: int  # Samples per image side.
    cutoff: float
    stopband: float
    margin_size: int  # Samples beyond each edge.
    periodic: bool

    @property
    def positions(self) -> np.ndarray:
        """The sample positions, in coordinates in which the image spans 0 to 1."""
        indices = np.arange(-self.margin_size, self.sampling_rate + self.margin_size)
        return (indices + 0.5) / self.sampling_rate


def compute_layer_bands(
    side: int,
    shorter_side: int,
    num_layers: int,
    first_band: tuple[float, float],
    margin_size: int,
    periodic: bool,
) -> list[FrequencyBand]:
    """Return the band of the input, followed by that of each layer, for an axis of `side` pixels.

    The cutoff and stopband increase geometrically from `first_band`.
    """
    first_cutoff, first_stopband = first_band
    last_cutoff = shorter_side / 2
    last_stopband = last_cutoff * LAST_STOPBAND_RATIO
    aspect_ratio = side // shorter_side
    bands = []
    for layer in range(num_layers):
        exponent = min(layer / (num_layers - NUM_CRITICAL_LAYERS), 1)
        cutoff = aspect_ratio * first_cutoff * (last_cutoff / first_cutoff) ** exponent
        stopband = aspect_ratio * first_stopband * (last_stopband / first_stopband) ** exponent
        sampling_rate = 2 ** math.ceil(math.log2(min(2 * stopband, side)))
        margin = 0 if periodic or layer == num_layers - 1 else margin_size
        bands.append(FrequencyBand(sampling_rate, cutoff, max(stopband, sampling_rate / 2), margin, periodic))
    return [bands[0], *bands]


def design_lowpass_matrix(band: FrequencyBand, upsampled: FrequencyBand) -> np.ndarray:
    """Return a Kaiser-windowed sinc filter as a matrix (samples of `band`, samples of `upsampled`)."""
    num_taps = FILTER_SIZE * upsampled.sampling_rate // band.sampling_rate
    transition_width = 2 * (band.stopband - band.cutoff)
    taps = signal.firwin(num_taps, band.cutoff, width=transition_width, fs=upsampled.sampling_rate)
    offsets = (upsampled.positions - band.positions[:, None]) * upsampled.sampling_rate
    tap_index = np.rint(offsets + (num_taps - 1) / 2).astype(int)
    if band.periodic:
        tap_index %= upsampled.sampling_rate
    return np.where((tap_index >= 0) & (tap_index < num_taps), taps[tap_index.clip(0, num_taps - 1)], 0)


def design_resampling_matrices(source: FrequencyBand, target: FrequencyBand) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices that upsample `source` to twice the rate of `target`, and downsample from there."""
    margin_size = 0 if target.periodic else max(target.margin_size, FILTER_SIZE // 2 + 1)
    upsampled = replace(target, sampling_rate=2 * target.sampling_rate, margin_size=2 * margin_size)
    up_factor = upsampled.sampling_rate / source.sampling_rate
    return design_lowpass_matrix(source, upsampled).T * up_factor, design_lowpass_matrix(target, upsampled)


class FilteredLeakyReLU(nn.Module):
    """Computes y = down(leaky_relu(up(x))), as StyleGAN3's `filtered_lrelu` does.

    The activation runs at twice the sampling rate, and its harmonics are then low-pass filtered. Each
    separable filter is a product with a banded matrix, which also applies the rate change, the margins and
    the circular padding. Unlike depthwise convolutions, that runs on BLAS and tensor cores.
    """

    up_rows: Tensor
    up_columns: Tensor
    down_rows: Tensor
    down_columns: Tensor

    def __init__(
        self, y_bands: tuple[FrequencyBand, FrequencyBand], x_bands: tuple[FrequencyBand, FrequencyBand]
    ) -> None:
        super().__init__()
        up_rows, down_rows = design_resampling_matrices(*y_bands)
        up_columns, down_columns = design_resampling_matrices(*x_bands)
        matrices = {
            "up_rows": up_rows,
            "up_columns": up_columns.T,
            "down_rows": down_rows * LEAKY_RELU_GAIN,
            "down_columns": down_columns.T,
        }
        for name, matrix in matrices.items():
            self.register_buffer(name, torch.tensor(matrix).float().contiguous(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        # A strip's long axis is filtered while the row count is at its lowest.
        upsampled = functional.leaky_relu_(self.up_rows @ (x @ self.up_columns), NEGATIVE_SLOPE)
        return (self.down_rows @ upsampled) @ self.down_columns
