"""Differentiable unwrapping and Gabor codes. Thresholded at zero, the codes equal the native encoder's."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.encoding.filter_bank import compute_grid_columns, make_bands
from irisfast.encoding.presets import Preset, get_preset
from irisfast.errors import InputError
from irisfast.nn.ops.normalization import EPSILON

TEMPERATURE = 0.5  # The response at which a soft bit is tanh(1), relative to its row's mean magnitude.


def soft_unwrap(images: Tensor, boundaries: Tensor, preset: str | Preset = "default") -> Tensor:
    """Unwrap images to polar strips (B, 1, rows, columns), differentiably in the images and the boundaries.

    `images` is (B, 1, H, W), and `boundaries` is (B, 2, P, 2) as for `irisfast.unwrap`. A preset with
    nearest-neighbour sampling passes no gradient to the boundaries. The image's edge is replicated.
    """
    if images.ndim != 4 or boundaries.ndim != 4 or boundaries.shape[:2] != (len(images), 2):
        raise InputError(
            f"images must be (B, 1, H, W) and boundaries (B, 2, P, 2), not {tuple(images.shape)} "
            f"and {tuple(boundaries.shape)}"
        )
    sampling = get_preset(preset).sampling
    point_count = boundaries.shape[2]
    columns = torch.arange(sampling.columns, device=boundaries.device)
    scaled_index = (columns if sampling.clockwise else -columns % sampling.columns) * point_count
    point_index = scaled_index // sampling.columns
    fraction = scaled_index % sampling.columns / sampling.columns
    start = boundaries[:, :, point_index]
    end = boundaries[:, :, (point_index + 1) % point_count]
    pupil, limbus = (start + fraction[:, None] * (end - start)).split(1, dim=1)
    positions = pupil + boundaries.new_tensor(sampling.radii)[:, None, None] * (limbus - pupil)
    grid = (2 * positions + 1) / positions.new_tensor(images.shape[:1:-1]) - 1
    mode = "bilinear" if sampling.bilinear else "nearest"
    return functional.grid_sample(images, grid.to(images.dtype), mode, "border", align_corners=False)


class SoftGabor(nn.Module):
    """Maps strips (B, 1, H, W) to soft bits (B, rows, columns, bits) in [−1, 1], positive for a set bit.

    The strips are encoded without resizing, as by `irisfast.encode_strips`. The convolution is circular in
    the angle, so it is computed in the frequency domain.
    """

    spectra: Tensor  # (frequencies, H, filters, 2): the filters' real and imaginary spectra
    columns: Tensor  # the strip column of each code column

    def __init__(self, preset: str | Preset = "default", shape: tuple[int, int] | None = None) -> None:
        super().__init__()
        self.preset = get_preset(preset)
        self.shape = shape or self.preset.strip_shape
        height, width = self.shape
        bands = make_bands(self.preset, height)
        kernels = np.zeros((len(bands), 2, height, width))
        for kernel, band in zip(kernels, bands, strict=True):
            _, row_count, tap_count = band.taps.shape
            for tap in range(tap_count):
                column = (tap_count // 2 - tap) % width
                kernel[:, band.first_row :, column][:, :row_count] += band.taps[..., tap]
        spectra = torch.fft.rfft(torch.from_numpy(kernels)).flatten(0, 1).permute(2, 1, 0)
        self.register_buffer("spectra", torch.view_as_real(spectra).float().contiguous(), persistent=False)
        columns = torch.from_numpy(compute_grid_columns(self.preset, width)).long()
        self.register_buffer("columns", columns, persistent=False)

    def responses(self, strips: Tensor) -> Tensor:
        """Return the filter responses (B, rows, columns, bits), in float32 also under autocast."""
        if strips.shape[1:] != (1, *self.shape):
            raise InputError(
                f"strips must be (B, 1, {self.shape[0]}, {self.shape[1]}), not {tuple(strips.shape)}"
            )
        row_count, _, bit_count = self.preset.shape
        with torch.autocast(strips.device.type, enabled=False):
            strip_spectra = torch.fft.rfft(strips[:, 0].float()).permute(2, 0, 1).contiguous()
            filtered = (strip_spectra @ torch.view_as_complex(self.spectra)).permute(1, 2, 0)
            responses = torch.fft.irfft(filtered, self.shape[1]).index_select(2, self.columns)
        return responses.unflatten(1, (row_count, bit_count)).transpose(2, 3)

    def forward(self, strips: Tensor) -> Tensor:
        """Return the soft bits (B, rows, columns, bits)."""
        responses = self.responses(strips)
        return torch.tanh(responses / (TEMPERATURE * responses.abs().mean(dim=2, keepdim=True) + EPSILON))


def soft_hamming(first: Tensor, second: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return (1 − cosine similarity) / 2 of aligned soft codes (B, rows, columns, bits), within `mask`.

    For bits of ±1 it equals the fractional Hamming distance. If the mask is empty, it is 0.5.
    """
    a, b = ((codes if mask is None else codes * mask).flatten(1) for codes in (first, second))
    return (1 - (a * b).sum(dim=1) * (a.square().sum(dim=1) * b.square().sum(dim=1) + EPSILON).rsqrt()) / 2


def align_soft_codes(probe_codes: Tensor, shift: Tensor, mirrored: Tensor) -> Tensor:
    """Align the probes' soft codes to their references, by each match's `shift` and `mirrored` (B,)."""
    _, _, column_count, bit_count = probe_codes.shape
    source_columns = torch.arange(column_count, device=probe_codes.device) - shift[:, None]
    mirrored_columns = column_count // 2 - source_columns
    source_columns = torch.where(mirrored[:, None], mirrored_columns, source_columns) % column_count
    is_inverted = mirrored[:, None] & (torch.arange(bit_count, device=probe_codes.device) % 2 == 1)
    aligned = probe_codes.take_along_dim(source_columns[:, None, :, None], dim=2)
    return aligned * (1 - 2 * is_inverted[:, None, None])
