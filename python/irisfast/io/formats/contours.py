"""Reads user-supplied boundaries: circles, polygons, open-iris's geometry and OSIRIS's contour files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from irisfast.errors import InputError
from irisfast.io.formats.manifests import decode_text
from irisfast.runtime.files import atomic_write
from irisfast.runtime.memory import convert_memory_errors

CONTOUR_SUFFIXES = frozenset([".json", ".txt"])
MAX_CONTOUR_BYTES = 1 << 22
MAX_COORDINATE = 100_000
RAY_COUNT = 64  # points on a circle, and on the boundaries that a gallery stores

_RESAMPLED_POINT_COUNT = 512  # points on a polygon that has to be resampled
_ANGLE_TOLERANCE = np.radians(15)
_RANGE_MESSAGE = f"coordinates must be numbers within ±{MAX_COORDINATE:,}"


@dataclass(frozen=True)
class Contours:
    """The geometry of one eye, in image pixels."""

    boundaries: np.ndarray  # float32 (2, P, 2): pupil and limbus, clockwise from 3 o'clock, as (x, y)
    eyeball: np.ndarray | None = None  # float32 (K, 2): the opening between the lids
    angle: float = 0.0  # radians by which the eye is rotated clockwise


@convert_memory_errors()
def load_contours(source: Any) -> Contours:
    """Load contours from a file, a mapping with the keys of the JSON file, or a (pupil, limbus) pair."""
    if isinstance(source, Contours):
        return source
    try:
        fields = _read_file(Path(source)) if isinstance(source, str | Path) else source
        if not isinstance(fields, Mapping):
            fields = dict(zip(("pupil", "limbus"), fields, strict=True))
        return _parse_fields(fields)
    except KeyError as error:
        raise InputError(f"bad boundaries: {error} is missing") from error
    except (OSError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"bad boundaries: {getattr(error, 'strerror', None) or error}") from error


def write_contours(path: Path, contours: Contours) -> None:
    """Write a JSON file that `load_contours` reads back exactly."""
    fields = dict(zip(("pupil", "limbus"), contours.boundaries.tolist(), strict=True))
    with atomic_write(path, durable=False) as file:
        file.write(json.dumps({**fields, "angle": contours.angle}).encode())


def resample_rays(boundaries: np.ndarray, ray_count: int = RAY_COUNT) -> np.ndarray:
    """Resample boundaries (2, P, 2) to `ray_count` evenly spaced points each."""
    point_count = boundaries.shape[1]
    if point_count == ray_count:
        return boundaries
    return np.stack(
        [
            _interpolate_contour(contour, np.arange(point_count) / point_count, ray_count)
            for contour in boundaries
        ]
    )


def _parse_fields(fields: Mapping[str, Any]) -> Contours:
    limbus_key = "iris" if "iris" in fields else "limbus"
    pupil = _parse_contour(fields["pupil"])
    limbus = _parse_contour(fields[limbus_key])
    eyeball = None if fields.get("eyeball") is None else _parse_contour(fields["eyeball"])
    # An eyeball marks open-iris's geometry, whose points that library pairs by index.
    is_paired = eyeball is not None or (_has_standard_order(pupil) and _has_standard_order(limbus))
    if len(pupil) != len(limbus) or not is_paired:
        pupil, limbus = (
            _interpolate_contour(points, _compute_revolutions(points), _RESAMPLED_POINT_COUNT)
            for points in (pupil, limbus)
        )
    if not 0 < _compute_signed_area(pupil) < _compute_signed_area(limbus):
        raise ValueError("the pupil must come first, and be smaller than the limbus")
    angle = float(fields.get("angle", 0))
    if not abs(angle) <= 2 * np.pi:
        raise ValueError(f"angle must be in radians, from -2π to 2π, not {angle}")
    return Contours(np.stack([pupil, limbus]), eyeball, angle)


def _parse_contour(shape: Any) -> np.ndarray:
    values = np.asarray(shape, np.float64)
    if not (np.abs(values) <= MAX_COORDINATE).all():
        raise ValueError(_RANGE_MESSAGE)
    if values.shape == (3,) and values[2] > 0:
        angles = 2 * np.pi * np.arange(RAY_COUNT) / RAY_COUNT
        values = values[:2] + values[2] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    if values.ndim != 2 or values.shape[1] != 2 or len(values) < 3:
        raise ValueError("a contour must be a circle [x, y, radius], or three or more points [[x, y], ...]")
    return values.astype(np.float32)


def _compute_signed_area(points: np.ndarray) -> float:
    """Return a polygon's area, which is positive if it runs clockwise on screen."""
    x, y = points.T.astype(np.float64)
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def _compute_revolutions(points: np.ndarray) -> np.ndarray:
    """Return each point's angle about the centre of the bounding box, in revolutions from 3 o'clock."""
    x, y = (points - (points.min(axis=0) + points.max(axis=0)) / 2).T
    return np.arctan2(y, x) / (2 * np.pi)


def _has_standard_order(points: np.ndarray) -> bool:
    """Return whether the points run clockwise from 3 o'clock in approximately equal steps."""
    error = (_compute_revolutions(points) - np.arange(len(points)) / len(points) + 0.5) % 1 - 0.5
    return bool(2 * np.pi * np.abs(error).max() < _ANGLE_TOLERANCE)


def _interpolate_contour(points: np.ndarray, revolutions: np.ndarray, ray_count: int) -> np.ndarray:
    targets = np.arange(ray_count) / ray_count
    return np.stack([np.interp(targets, revolutions, axis, period=1) for axis in points.T], axis=-1).astype(
        np.float32
    )


def _read_file(path: Path) -> Any:
    if not path.is_file():
        raise ValueError("no such file")
    if path.stat().st_size > MAX_CONTOUR_BYTES:
        raise ValueError(f"the file exceeds the limit of {MAX_CONTOUR_BYTES >> 20} MiB")
    text = decode_text(path.read_bytes())
    return json.loads(text) if path.suffix.lower() == ".json" else _parse_osiris(text)


def _parse_osiris(text: str) -> list[np.ndarray]:
    """Parse `_para.txt`: two counts, then (x, y, angle) for each point of the pupil and of the limbus."""
    numbers = np.array(text.split(), np.float64)
    if not (np.abs(numbers) <= MAX_COORDINATE).all():
        raise ValueError(_RANGE_MESSAGE)
    counts = numbers[:2]
    if len(numbers) < 2 or (counts < 3).any() or (counts % 1).any() or len(numbers) != 2 + 3 * counts.sum():
        raise ValueError("not an OSIRIS contour file: its two counts do not match the numbers that follow")
    contours = np.split(numbers[2:].reshape(-1, 3), [int(counts[0])])
    # OSIRIS's angles run anticlockwise on screen, and it interpolates linearly between them.
    return [
        _interpolate_contour(triples[:, :2], -triples[:, 2] / (2 * np.pi), _RESAMPLED_POINT_COUNT)
        for triples in contours
    ]
