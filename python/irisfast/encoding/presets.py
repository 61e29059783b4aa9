"""Encoders as data: the sampling of a strip, integer taps, a grid, an edge rule and mask rules.

`Preset.fingerprint` hashes the order and the values of all fields here, and galleries store it.
"""

import hashlib
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from irisfast.errors import InputError
from irisfast.io.gallery.templates import CodeShape

Taps = tuple[tuple[int, ...], ...]  # (rows, columns), both odd
GABOR_PEAK = 50  # Taps then fit int8, even where several kernel rows are summed at the strip's edge.


@dataclass(frozen=True)
class Sampling:
    """The rubber-sheet grid. Row r is at the fraction `radii[r]` of the way from the pupil to the limbus."""

    radii: tuple[float, ...]
    columns: int = 512
    bilinear: bool = True  # False selects nearest-neighbour interpolation.
    clockwise: bool = True  # as seen on screen, from 3 o'clock
    saturation: int = 256  # Pixels at or above this grey level are masked.


@dataclass(frozen=True)
class QuadratureFilter:
    """An even and an odd kernel, which give a real and an imaginary bit."""

    even: Taps
    odd: Taps


@dataclass(frozen=True)
class MaskRules:
    """A bit is usable if it passes every rule. The defaults accept every bit."""

    min_coverage_fraction: float = (
        0.0  # the minimum fraction of the kernel's weight, Σ|tap|, on usable pixels
    )
    centre_only: bool = False  # measure coverage only at the kernel's centre pixel
    weak_fraction: float | None = (
        None  # mask responses up to this fraction of the mean of their row, filter and part
    )
    amplitude_range: tuple[float, float] | None = None  # limits on |z|, z = response / (window area × ‖taps‖)
    phase_margin: float = 0.0  # with `amplitude_range`: mask a bit within this many degrees of a sign change


@dataclass(frozen=True)
class Preset:
    """The complete definition of an encoder."""

    name: str
    sampling: Sampling
    filters: tuple[QuadratureFilter, ...]
    rows: tuple[float, ...]  # the positions of the code's rows, as fractions of the strip's height
    columns: int  # the number of evenly spaced code columns
    # At the strip's edge, either the border row is replicated or the kernel loses rows at both ends.
    edge: Literal["repeat", "trim"]
    rules: MaskRules

    @property
    def shape(self) -> CodeShape:
        return CodeShape(len(self.rows), self.columns, 2 * len(self.filters))

    @property
    def strip_shape(self) -> tuple[int, int]:
        return len(self.sampling.radii), self.sampling.columns

    @cached_property
    def fingerprint(self) -> str:
        """The name, and a hash of every value that affects a code."""
        return f"{self.name}-{hashlib.sha256(repr(astuple(self)).encode()).hexdigest()[:8]}"

    def __hash__(self) -> int:
        return hash(self.fingerprint)


def _round_taps(values: np.ndarray) -> Taps:
    return tuple(map(tuple, np.rint(values).astype(int).tolist()))


def _compute_gabor_kernels(
    height: int, width: int, sigma_rho: float, sigma_phi: float, wavelength: float
) -> np.ndarray:
    """Return the envelope's exponent, and the even and odd Gabor kernels. The carrier runs along rows."""
    v, u = np.mgrid[-(height // 2) : height // 2 + 1, -(width // 2) : width // 2 + 1]
    exponent = -(u**2 / sigma_phi**2 + v**2 / sigma_rho**2) / 2
    phase = 2 * np.pi * u / wavelength
    return np.stack([exponent, np.exp(exponent) * np.cos(phase), np.exp(exponent) * np.sin(phase)])


def make_zero_sum_gabor(
    height: int, width: int, sigma_rho: float, sigma_phi: float, wavelength: float
) -> QuadratureFilter:
    """Return a Gabor filter whose rows sum to exactly zero, so that its bits are invariant to brightness."""
    exponent, even, odd = _compute_gabor_kernels(height, width, sigma_rho, sigma_phi, wavelength)
    envelope = np.exp(exponent)
    even = np.rint(GABOR_PEAK * (even - envelope * even.sum() / envelope.sum()))
    even[:, width // 2] -= even.sum(axis=1)
    return QuadratureFilter(_round_taps(even), _round_taps(GABOR_PEAK * odd))


def _make_open_iris_gabor(
    height: int, width: int, sigma_rho: float, sigma_phi: float, wavelength: float
) -> QuadratureFilter:
    """Return open-iris's filter, which removes each row's mean in proportion to the envelope's exponent."""
    exponent, even, odd = _compute_gabor_kernels(height, width, sigma_rho, sigma_phi, wavelength)
    even = even - exponent * even.sum(axis=1, keepdims=True) / exponent.sum(axis=1, keepdims=True)
    return QuadratureFilter(
        _round_taps(32768 * even / np.linalg.norm(even)), _round_taps(32768 * odd / np.linalg.norm(odd))
    )


def _make_osiris_filter(lobe_width: int) -> QuadratureFilter:
    """Return OSIRIS's box filter, scaled by 4 to integers."""
    radial = np.repeat([1, 2, 1], 3)
    even = np.repeat([-1, 2, -1], lobe_width)
    odd = np.repeat([1, -2, 0, 2, -1], [lobe_width, lobe_width // 2, 1, lobe_width // 2, lobe_width])
    return QuadratureFilter(_round_taps(np.outer(radial, even)), _round_taps(np.outer(radial, odd)))


PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "default",
            Sampling(radii=tuple((row + 0.5) / 64 for row in range(64))),
            filters=(make_zero_sum_gabor(9, 47, 2.2, 9.8, 38.0), make_zero_sum_gabor(9, 29, 2.5, 6.0, 16.0)),
            # Rows are densest near the pupil: it has the most texture, and the least eyelid and limbus error.
            rows=tuple(round(1 + 55 * (row / 15) ** 1.25) / 64 for row in range(16)),
            columns=256,
            edge="repeat",
            rules=MaskRules(min_coverage_fraction=0.7, weak_fraction=0.2),
        ),
        Preset(
            "open-iris",
            Sampling(radii=tuple(row / 127 for row in range(128)), bilinear=False, saturation=254),
            filters=(
                _make_open_iris_gabor(21, 41, 6.13, 7.0, 28.0),
                _make_open_iris_gabor(21, 17, 5.86, 2.0, 8.0),
            ),
            rows=tuple(row / 16 for row in range(16)),
            columns=256,
            edge="trim",
            rules=MaskRules(min_coverage_fraction=0.93, amplitude_range=(0.0001, 0.275), phase_margin=5.0),
        ),
        Preset(
            "osiris",
            Sampling(radii=tuple(row / 64 for row in range(64)), bilinear=False, clockwise=False),
            filters=tuple(_make_osiris_filter(lobe_width) for lobe_width in (5, 9, 17)),
            rows=tuple(row / 64 for row in range(6, 49, 6)),
            columns=512,
            edge="repeat",
            rules=MaskRules(min_coverage_fraction=1.0, centre_only=True),
        ),
    )
}


# For computing only quality measures: the default strip, with a minimal code to compute and store.
MEASURES_ONLY = replace(PRESETS["default"], filters=PRESETS["default"].filters[1:], rows=(0.5,), columns=1)


def find_preset(fingerprint: str | None) -> Preset | None:
    """Return the built-in preset that has this fingerprint, or None."""
    return next((preset for preset in PRESETS.values() if preset.fingerprint == fingerprint), None)


def get_preset(preset: str | Preset) -> Preset:
    if isinstance(preset, Preset):
        return preset
    if preset not in PRESETS:
        raise InputError(f"preset must be one of {', '.join(PRESETS)}, not {preset!r}")
    return PRESETS[preset]
