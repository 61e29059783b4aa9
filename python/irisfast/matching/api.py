"""The public matching functions, which share the keyword arguments of `matcher.Options`.

Results are NumPy arrays. If either set is on a GPU and `device` is not "cpu", they are torch or CuPy arrays
on that GPU.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from irisfast.errors import InputError, require_integer
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.config import Shifts
from irisfast.matching.matcher import Matcher, Options
from irisfast.matching.reductions import MATCH_DTYPE, MAX_HITS, ReductionSpec
from irisfast.runtime.arrays import Array, DeviceArray, get_device_index, move_to_device_of, to_host
from irisfast.runtime.resources import check_memory

BYTES_PER_NEIGHBOUR = 100  # for the key, the copies made while merging, and the alignment

IndexPairs = ArrayLike | Iterable[Sequence[int]]  # (L, 2): probe index, gallery index


@dataclass(frozen=True)
class Matches:
    """The best alignment of each pair. Without a valid alignment, `distance` is NaN and the rest is 0."""

    distance: NDArray[np.float32] | DeviceArray  # at the best alignment
    shift: NDArray[np.int32] | DeviceArray  # Gallery column c is compared with probe column c − shift.
    bits: NDArray[np.int32] | DeviceArray  # the number of compared bits
    mirrored: NDArray[np.bool_] | DeviceArray  # whether the best alignment uses the probe's mirror image


@dataclass(frozen=True)
class Neighbours(Matches):
    """The k nearest gallery templates of each probe. Each field is (N, k), nearest first."""

    index: NDArray[np.int64] | DeviceArray  # gallery indices; −1 where there are fewer than k neighbours


@dataclass(frozen=True)
class Hits(Matches):
    """The pairs within a threshold. Each field has one entry per pair, sorted by probe and gallery index."""

    pairs: NDArray[np.int64] | DeviceArray  # (L, 2): probe index, gallery index

    @property
    def probe(self) -> NDArray[np.int64] | DeviceArray:
        """The probe index of each pair."""
        return self.pairs[:, 0]

    @property
    def index(self) -> NDArray[np.int64] | DeviceArray:
        """The gallery index of each pair."""
        return self.pairs[:, 1]

    def __len__(self) -> int:
        return len(self.pairs)


def distances(
    probes: Gallery,
    gallery: Gallery,
    shifts: Shifts = None,
    score: str = "hamming",
    **options: Unpack[Options],
) -> NDArray[np.float32] | DeviceArray:
    """Return the (N, M) matrix of distances between N probes and M gallery templates.

    A distance is the minimum score over `shifts` columns in each direction (by default 15), or over "all".
    """
    return Matcher.from_call(score, shifts, **options).compute_matrix(probes, gallery)


def compare(
    probes: Gallery,
    gallery: Gallery,
    pairs: IndexPairs,
    shifts: Shifts = None,
    score: str = "hamming",
    **options: Unpack[Options],
) -> Matches:
    """Return the distance and the best alignment of each (probe index, gallery index) in `pairs`."""
    matcher = Matcher.from_call(score, shifts, **options)
    matcher.create_config(probes, gallery)  # Validates the arguments.
    matches = matcher.match_pairs(probes, gallery, _validate_pairs(pairs, len(probes), len(gallery)))
    return Matches(*_create_result_fields(matcher, probes, gallery, matches))


def search(
    probes: Gallery,
    gallery: Gallery,
    k: int = 1,
    shifts: Shifts = None,
    score: str = "hamming",
    **options: Unpack[Options],
) -> Neighbours:
    """Return the `k` nearest gallery templates of each probe.

    If `probes` and `gallery` are the same set, a template is not its own neighbour.
    """
    matcher = Matcher.from_call(score, shifts, **options)
    config = matcher.create_config(probes, gallery)
    k = require_integer(k, "k", 1)
    description = f"a search for {k:,} neighbours of {len(probes):,} probes"
    check_memory(BYTES_PER_NEIGHBOUR * len(probes) * k, description, "lower k")
    is_self_search = is_same_set(probes, gallery)
    spec = ReductionSpec(k=max(min(k, len(gallery)), 1))
    index = matcher.reduce_pairs(probes, None if is_self_search else gallery, spec).index
    index = np.pad(index, ((0, 0), (0, k - index.shape[1])), constant_values=-1)

    is_present = index >= 0
    pairs = np.stack([np.nonzero(is_present)[0], index[is_present]], axis=1)
    # Within one set, an asymmetric score takes the template with the lower index as the probe.
    is_swapped = (pairs[:, 0] > pairs[:, 1]) & (is_self_search and not config.score_spec.is_symmetric)
    ordered_pairs = np.where(is_swapped[:, None], pairs[:, ::-1], pairs)
    alignments = matcher.to_local().match_pairs(probes, gallery, ordered_pairs)
    alignments["shift"][is_swapped & (alignments["mirrored"] == 0)] *= -1
    matches = np.zeros(index.shape, MATCH_DTYPE)
    matches["distance"] = np.nan
    matches[is_present] = alignments
    return Neighbours(*_create_result_fields(matcher, probes, gallery, matches, index))


def within(
    probes: Gallery,
    gallery: Gallery,
    threshold: float,
    shifts: Shifts = None,
    score: str = "hamming",
    *,
    max_hits: int = MAX_HITS,
    **options: Unpack[Options],
) -> Hits:
    """Return all pairs whose distance is at or below `threshold`.

    If `probes` and `gallery` are the same set, each pair of different templates is returned once. More than
    `max_hits` pairs raise InputError.
    """
    matcher = Matcher.from_call(score, shifts, **options)
    matcher.create_config(probes, gallery)  # Validates the arguments.
    if not isinstance(threshold, int | float | np.number) or not 0 <= threshold <= 1:
        raise InputError(f"threshold must be a distance from 0 to 1, not {threshold!r}")
    spec = ReductionSpec(threshold=float(threshold), max_hits=require_integer(max_hits, "max_hits", 0))
    hits = matcher.reduce_pairs(probes, None if is_same_set(probes, gallery) else gallery, spec).hits
    pairs = np.stack([hits["probe"], hits["gallery"]], axis=1).astype(np.int64)
    matches = matcher.to_local().match_pairs(probes, gallery, pairs)
    return Hits(*_create_result_fields(matcher, probes, gallery, matches, pairs))


def is_same_set(probes: Gallery, gallery: Gallery) -> bool:
    """Return whether the sets are one object, come from one file, or are equal encodings of a directory."""
    if probes.templates is gallery.templates:
        return True
    if probes.templates.origin is not None and probes.templates.origin == gallery.templates.origin:
        return len(probes) == len(gallery)
    has_same_files = (
        probes.source is not None and probes.source == gallery.source and probes.names == gallery.names
    )
    # The images or their masks may have changed between the two encodings.
    return has_same_files and probes.templates.digest == gallery.templates.digest


def _validate_pairs(pairs: IndexPairs, probe_count: int, gallery_count: int) -> np.ndarray:
    try:
        array = to_host(pairs if hasattr(pairs, "shape") else list(pairs))  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise InputError("pairs must be a list of (probe index, gallery index)") from error
    if array.size == 0:
        return np.empty((0, 2), np.int64)
    if array.ndim != 2 or array.shape[1] != 2 or array.dtype.kind not in "iu":
        raise InputError(f"pairs must be integers of shape (L, 2), not {array.dtype} {array.shape}")
    invalid_rows = np.flatnonzero(((array < 0) | (array >= [probe_count, gallery_count])).any(axis=1))
    if len(invalid_rows):
        raise InputError(
            f"pair {tuple(array[invalid_rows[0]].tolist())} is out of range for {probe_count} probes and "
            f"{gallery_count} gallery templates"
        )
    return array.astype(np.int64, copy=False)


def _create_result_fields(
    matcher: Matcher, probes: Gallery, gallery: Gallery, matches: np.ndarray, *extra_arrays: np.ndarray
) -> list[Array]:
    """Return the fields of `Matches` and then `extra_arrays`, on the device that holds the templates."""
    arrays = [
        matches["distance"].copy(),
        matches["shift"].copy(),
        matches["bits"].copy(),
        matches["mirrored"] != 0,
        *extra_arrays,
    ]
    for like in (gallery.templates.chunks[0], probes.templates.chunks[0]):
        if get_device_index(like) is not None and matcher.execution.device != "cpu":
            return [move_to_device_of(array, like) for array in arrays]
    return arrays
