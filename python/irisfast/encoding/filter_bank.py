"""Specialises a preset for one strip size, so that the kernels need no edge handling or sampling grid."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from irisfast import _core
from irisfast.encoding.presets import Preset, QuadratureFilter
from irisfast.errors import InputError

MIN_STRIP_SIDE = 8
MAX_STRIP_SIDE = 4096


@dataclass(frozen=True)
class FilterBand:
    """One filter at one row of the code. Its taps apply to the strip's rows from `first_row` on."""

    first_row: int
    taps: np.ndarray  # (2, rows, width): even, odd
    weights: np.ndarray  # (2, rows, width): each pixel's contribution to the coverage
    norms: np.ndarray  # (2,): of the untrimmed kernels


def compute_grid_columns(preset: Preset, width: int) -> np.ndarray:
    """Return the strip column at which each code column is sampled."""
    return np.minimum(np.rint(width * np.arange(preset.columns) / preset.columns), width - 1).astype(np.int32)


def make_bands(preset: Preset, height: int) -> list[FilterBand]:
    """Return the bands ordered by code row, then by filter."""
    centres = [min(round(height * fraction), height - 1) for fraction in preset.rows]
    return [_make_band(preset, filter_pair, row, height) for row in centres for filter_pair in preset.filters]


def _make_band(preset: Preset, filter_pair: QuadratureFilter, centre: int, height: int) -> FilterBand:
    kernel = np.array([filter_pair.even, filter_pair.odd], np.int64)
    radius = kernel.shape[1] // 2
    first_row = max(centre - radius, 0)
    stop_row = min(centre + radius + 1, height)
    if preset.edge == "trim":
        trimmed_row_count = radius - (stop_row - first_row) // 2
        taps = kernel[:, trimmed_row_count : trimmed_row_count + stop_row - first_row]
    else:
        taps = np.zeros((2, stop_row - first_row, kernel.shape[2]), np.int64)
        target_rows = (
            np.clip(np.arange(centre - radius, centre + radius + 1), first_row, stop_row - 1) - first_row
        )
        np.add.at(taps.swapaxes(0, 1), target_rows, kernel.swapaxes(0, 1))
    weights = np.abs(taps)
    if preset.rules.centre_only:
        weights = np.zeros_like(taps)
        weights[:, centre - first_row, kernel.shape[2] // 2] = 1
    if np.abs(taps).max() >= 2**15 or 255 * np.abs(taps).sum(axis=(1, 2)).max() >= 2**31:
        raise InputError(f"the taps of preset {preset.name!r} must fit int16, and its responses int32")
    return FilterBand(first_row, taps, weights, np.sqrt((kernel**2).sum(axis=(1, 2))))


@lru_cache(maxsize=16)
def get_native_filter_bank(preset: Preset, height: int, width: int) -> "_core.FilterBank":
    """Return the preset's native filter bank for strips of `height` × `width`."""
    if min(height, width) < MIN_STRIP_SIDE or max(height, width) > MAX_STRIP_SIDE:
        raise InputError(
            f"a strip's width and height must be {MIN_STRIP_SIDE} to {MAX_STRIP_SIDE} pixels, not {width} × "
            f"{height}"
        )
    rules = preset.rules
    bank = _core.FilterBank(
        preset.shape,
        height,
        width,
        compute_grid_columns(preset, width).tolist(),
        min_coverage_fraction=rules.min_coverage_fraction,
        weak_fraction=-1.0 if rules.weak_fraction is None else rules.weak_fraction,
        amplitude_range=rules.amplitude_range or (0.0, 0.0),
        phase_cosine=math.cos(math.radians(rules.phase_margin)),
    )
    for band in make_bands(preset, height):
        taps = np.concatenate([band.taps, band.weights]).astype(np.int16)
        bank.add_band(band.first_row, taps, band.norms.tolist())
    return bank
