"""The reductions of pairwise distances (neighbours, histograms and hits), and their merging across tiles."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from irisfast import _core
from irisfast.errors import InputError
from irisfast.runtime.arrays import Array

# With n bins, bin b counts the distances in ((b − 1) / n, b / n], and bin n + 1 the pairs without a distance.
BIN_COUNT: int = _core.BIN_COUNT
MAX_HITS = 20_000_000

HIT_DTYPE = np.dtype([("probe", np.uint32), ("gallery", np.uint32), ("distance", np.float32)])
MATCH_DTYPE = np.dtype(
    [("distance", np.float32), ("shift", np.int32), ("bits", np.int32), ("mirrored", np.int32)]
)
# A neighbour key is a uint64 with the float32 distance in its high half and the index in its low half, so
# keys sort by distance and then by index.
NO_NEIGHBOUR = np.iinfo(np.uint64).max

_FIXED_SIZE_FIELDS = ("probe_neighbours", "gallery_neighbours", "histograms")


class TooManyHitsError(InputError):
    """More than `max_hits` pairs are within the threshold."""


@dataclass(frozen=True)
class ReductionSpec:
    """Selects the reductions that one pass over all pairs computes."""

    k: int = 0  # the number of nearest gallery templates of each probe
    bidirectional: bool = False  # Also find each gallery template's k nearest probes, as a triangle requires.
    histograms: bool = False  # of impostor and genuine distances
    threshold: float | None = None  # Pairs at or below it are hits.
    max_hits: int = MAX_HITS
    impostors_only: bool = False  # Exclude genuine pairs from neighbours and hits.


@dataclass(frozen=True)
class BlockReductions:
    """The settings and output buffers of one native call, as in csrc/common/reductions.h.

    The native bindings read the fields by name.
    """

    first_probe: int
    first_gallery: int
    triangle: bool
    probe_labels: np.ndarray | None
    gallery_labels: np.ndarray | None
    impostors_only: bool
    matrix: Array | None
    k: int
    probe_neighbours: np.ndarray | None
    gallery_neighbours: np.ndarray | None
    histograms: np.ndarray | None
    threshold: float
    hits: np.ndarray | None


@dataclass
class ReductionState:
    """Accumulates the reductions of a range of probes (`rows`) and of gallery templates (`columns`)."""

    spec: ReductionSpec
    rows: range
    columns: range
    probe_neighbours: np.ndarray | None  # uint64 (rows, k): unsorted neighbour keys
    gallery_neighbours: np.ndarray | None  # uint64 (columns, k)
    histograms: np.ndarray | None  # int64 (2, bin count + 2): impostor, genuine
    hit_chunks: list[np.ndarray] = field(default_factory=list)
    hit_count: int = 0

    @classmethod
    def create_empty(cls, spec: ReductionSpec, rows: range, columns: range) -> Self:
        def allocate_keys(count: int) -> np.ndarray | None:
            return np.full((count, spec.k), NO_NEIGHBOUR, np.uint64) if spec.k else None

        return cls(
            spec,
            rows,
            columns,
            probe_neighbours=allocate_keys(len(rows)),
            gallery_neighbours=allocate_keys(len(columns)) if spec.bidirectional else None,
            histograms=np.zeros((2, BIN_COUNT + 2), np.int64) if spec.histograms else None,
        )

    def merge(self, other: "ReductionState") -> None:
        """Add the reductions of `other`, whose rows and columns must be within those of this state."""
        for keys, other_keys, offset in (
            (self.probe_neighbours, other.probe_neighbours, other.rows.start - self.rows.start),
            (self.gallery_neighbours, other.gallery_neighbours, other.columns.start - self.columns.start),
        ):
            if keys is not None and other_keys is not None:
                merge_neighbours(keys[offset : offset + len(other_keys)], other_keys)
        if self.histograms is not None and other.histograms is not None:
            self.histograms += other.histograms
        for hits in other.hit_chunks:
            self.add_hits(hits)

    def add_hits(self, hits: np.ndarray) -> None:
        self.hit_count += len(hits)
        if self.hit_count > self.spec.max_hits:
            raise TooManyHitsError(
                f"more than {self.spec.max_hits:,} pairs are at or below the threshold "
                f"{self.spec.threshold:.4g}: lower it, search for the k nearest instead, or raise max_hits"
            )
        if len(hits):
            self.hit_chunks.append(hits)

    def concatenate_hits(self) -> np.ndarray:
        return np.concatenate([np.empty(0, HIT_DTYPE), *self.hit_chunks])

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: array for name in _FIXED_SIZE_FIELDS if (array := getattr(self, name)) is not None}
        return arrays | {"hits": self.concatenate_hits()}

    def merge_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        """Add the result of `to_arrays` of a state with the same rows and columns."""
        fields: dict[str, Any] = {name: arrays.get(name) for name in _FIXED_SIZE_FIELDS}
        self.merge(replace(self, hit_chunks=[arrays["hits"]], **fields))


def merge_neighbours(keys: np.ndarray, other_keys: np.ndarray) -> None:
    """Replace each row of `keys`, in place, with the k smallest of that row in `keys` and `other_keys`."""
    k = keys.shape[1]
    if k == 1:
        np.minimum(keys, other_keys, out=keys)
    else:
        keys[:] = np.partition(np.concatenate([keys, other_keys], axis=1), k - 1, axis=1)[:, :k]


def unpack_neighbours(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 indices and float32 distances, nearest first. A missing neighbour is −1 and NaN."""
    sorted_keys = np.sort(keys, axis=1)
    is_missing = sorted_keys == NO_NEIGHBOUR
    distance = (sorted_keys >> np.uint64(32)).astype(np.uint32).view(np.float32)
    index = sorted_keys.astype(np.uint32).astype(np.int64)
    index[is_missing] = -1
    distance[is_missing] = np.nan
    return index, distance
