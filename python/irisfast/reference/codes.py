"""Reference implementations of the unwrapping and Gabor kernels, for one image at a time."""

import math

import numpy as np

from irisfast.encoding.filter_bank import FilterBand, compute_grid_columns, make_bands
from irisfast.encoding.presets import MaskRules, Preset, Sampling

f32 = np.float32
SUBPIXELS = 128


def unwrap(
    image: np.ndarray, boundaries: np.ndarray, mask: np.ndarray | None, sampling: Sampling
) -> tuple[np.ndarray, np.ndarray]:
    """Return the strip and its mask for a uint8 (H, W) `image` and float32 (2, P, 2) `boundaries`.

    Every floating-point operation rounds to float32, as in the kernel.
    """
    height, width = image.shape
    point_count = boundaries.shape[1]
    columns = sampling.columns
    angle_steps = np.arange(columns) if sampling.clockwise else -np.arange(columns) % columns
    point_index, remainder = np.divmod(angle_steps * point_count, columns)
    fraction = (remainder.astype(f32) / f32(columns))[:, None]
    start, end = boundaries[:, point_index], boundaries[:, (point_index + 1) % point_count]
    pupil, limbus = start + fraction * (end - start)
    x, y = (pupil + np.array(sampling.radii, f32)[:, None, None] * (limbus - pupil)).transpose(2, 0, 1)

    column, row = np.rint(x).astype(int), np.rint(y).astype(int)
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)

    def read_pixels(array: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return array[rows.clip(0, height - 1), columns.clip(0, width - 1)].astype(int)

    strip = read_pixels(image, row, column)
    usable = (
        inside
        & (strip < sampling.saturation)
        & (True if mask is None else read_pixels(mask, row, column) > 0)
    )
    if sampling.bilinear:
        left, x_weight = np.divmod(np.rint(x * SUBPIXELS).astype(int), SUBPIXELS)
        top, y_weight = np.divmod(np.rint(y * SUBPIXELS).astype(int), SUBPIXELS)
        upper, lower = (
            read_pixels(image, source_row, left) * (SUBPIXELS - x_weight)
            + read_pixels(image, source_row, left + 1) * x_weight
            for source_row in (top, top + 1)
        )
        strip = (upper * (SUBPIXELS - y_weight) + lower * y_weight + SUBPIXELS**2 // 2) // SUBPIXELS**2
    return (strip * inside).astype(np.uint8), usable


def encode_strip(strip: np.ndarray, mask: np.ndarray, preset: Preset) -> tuple[np.ndarray, np.ndarray]:
    """Return the bool (rows, columns, bits) code and mask of a uint8 (H, W) `strip` and its bool `mask`."""
    pixels = strip.astype(np.int64)
    centres = compute_grid_columns(preset, strip.shape[1])
    bands = [
        _encode_band(pixels, mask, band, centres, preset.rules) for band in make_bands(preset, len(strip))
    ]
    rows, columns, bits = preset.shape
    code, usable = np.array(bands).swapaxes(0, 1).reshape(2, rows, bits, columns).swapaxes(2, 3)
    return code, usable


def _encode_band(
    pixels: np.ndarray, mask: np.ndarray, band: FilterBand, centres: np.ndarray, rules: MaskRules
) -> tuple[np.ndarray, np.ndarray]:
    """Return the code bits and the mask bits of one band, each indexed by (filter part, column)."""
    _, height, width = band.taps.shape
    rows = slice(band.first_row, band.first_row + height)
    window = (centres[:, None] + np.arange(width) - width // 2) % pixels.shape[1]
    response = np.einsum("pvu,vcu->pc", band.taps, pixels[rows][:, window])
    covered = np.einsum("pvu,vcu->pc", band.weights, mask[rows][:, window].astype(np.int64))
    usable = (covered / band.weights.sum(axis=(1, 2))[:, None]).astype(f32) >= f32(
        rules.min_coverage_fraction
    )
    if rules.weak_fraction is not None:
        magnitude_sum = (abs(response) * usable).sum(axis=1)
        usable_count = np.maximum(usable.sum(axis=1), 1)
        usable &= (
            abs(response) > np.floor(float(f32(rules.weak_fraction)) * magnitude_sum / usable_count)[:, None]
        )
    if rules.amplitude_range is not None:
        mean_response = (response * (1 / height) * (1 / width)).astype(f32)
        z = (mean_response / band.norms.astype(f32)[:, None]).astype(float)
        amplitude = np.sqrt(z[0] * z[0] + z[1] * z[1])
        usable &= amplitude.astype(f32) >= f32(rules.amplitude_range[0])
        usable &= amplitude.astype(f32) <= f32(rules.amplitude_range[1])
        max_cosine = f32(math.cos(math.radians(rules.phase_margin)))
        with np.errstate(invalid="ignore"):
            usable &= (abs(z[::-1]) / amplitude).astype(f32) <= max_cosine
    return response > 0, usable
