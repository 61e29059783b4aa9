"""Matching settings, and the operations on them: reducing all pairs, a distance matrix and a pair list."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, TypedDict

import numpy as np

from irisfast.errors import InputError
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.config import MatchConfig, Shifts, create_match_config
from irisfast.matching.reductions import ReductionSpec, merge_neighbours, unpack_neighbours
from irisfast.matching.scheduler import Labels, TileScheduler
from irisfast.matching.scores import SCORES
from irisfast.matching.tiles import Algorithm
from irisfast.runtime.arrays import Array
from irisfast.runtime.options import ExecutionOptions
from irisfast.runtime.resources import check_memory


@dataclass(frozen=True)
class ReductionResult:
    """The reductions of all pairs. A reduction that was not requested is an empty array."""

    index: np.ndarray  # int64 (probes, k): the nearest gallery templates; −1 where there is none
    distance: np.ndarray  # float32 (probes, k); NaN where there is no neighbour
    impostor_histogram: (
        np.ndarray
    )  # int64, with the bins of reductions.py; includes pairs with an unknown label
    genuine_histogram: np.ndarray  # int64, with the same bins
    hits: np.ndarray  # HIT_DTYPE records, sorted by probe and then by gallery template


class Options(TypedDict, total=False):
    """The keyword arguments of every matching function."""

    mirror: bool  # Also compare the left-right mirror image of each probe.
    min_bits: int | None  # A shift with fewer bits that are valid in both templates is skipped.
    device: str  # "auto", "cpu" or "cuda"
    threads: int | None  # None uses every available core.
    client: Any  # A Dask client. Distance matrices and pair lists are always computed locally.


@dataclass(frozen=True)
class Matcher:
    """How and where pairs are compared. The public functions of `matching.api` wrap its methods."""

    score: str = "hamming"
    shifts: Shifts = None
    mirror: bool = False
    min_bits: int | None = None
    execution: ExecutionOptions = field(default_factory=ExecutionOptions)
    # Forces a kernel wherever it applies, for tests and benchmarks. None selects the fastest.
    algorithm: Algorithm | None = None

    @classmethod
    def from_call(
        cls,
        score: str = "hamming",
        shifts: Shifts = None,
        *,
        mirror: bool = False,
        min_bits: int | None = None,
        device: str = "auto",
        threads: int | None = None,
        client: Any = None,
    ) -> Self:
        """Create a matcher from the arguments of a public function."""
        return cls(score, shifts, mirror, min_bits, ExecutionOptions.from_call(device, threads, client))

    def to_local(self) -> Self:
        """Return the same matcher for a job that is too small to benefit from a cluster or a GPU."""
        return replace(self, execution=self.execution.to_local())

    def create_config(self, probes: Gallery, gallery: Gallery) -> MatchConfig:
        """Return the configuration for these sets, or raise InputError if they cannot be compared."""
        for name, value in (("probes", probes), ("gallery", gallery)):
            if not isinstance(value, Gallery):
                raise InputError(
                    f"{name} must be a Gallery, not {type(value).__name__}: create one with irisfast.encode"
                )
        probes.check_fits(gallery)
        return create_match_config(probes.shape, self.score, self.shifts, self.mirror, self.min_bits)

    def reduce_pairs(
        self,
        probes: Gallery,
        gallery: Gallery | None,
        spec: ReductionSpec,
        labels: Labels | None = None,
        progress_label: str = "matching",
    ) -> ReductionResult:
        """Compute the reductions `spec` in one pass over all pairs.

        If `gallery` is None, each pair of different probes is compared once. `labels` are the integer
        identities of the probes and of the gallery, negative where unknown. Equal labels make a pair genuine.
        """
        triangle = gallery is None
        scheduler = self._create_scheduler(probes, probes if gallery is None else gallery, use_cluster=True)
        state = scheduler.reduce_tiles(
            replace(spec, bidirectional=triangle), triangle, labels, progress_label
        )
        keys = np.empty((0, 0), np.uint64) if state.probe_neighbours is None else state.probe_neighbours
        if state.gallery_neighbours is not None:
            merge_neighbours(keys, state.gallery_neighbours)
        impostor, genuine = np.empty((2, 0), np.int64) if state.histograms is None else state.histograms
        hits = state.concatenate_hits()
        order = np.argsort(hits["probe"].astype(np.uint64) << np.uint64(32) | hits["gallery"])
        return ReductionResult(*unpack_neighbours(keys), impostor, genuine, hits[order])

    def compute_matrix(self, probes: Gallery, gallery: Gallery) -> Array:
        """Return every distance as float32 (N, M), on the device that holds the templates."""
        scheduler = self._create_scheduler(probes, gallery)
        if not scheduler.is_gpu_resident:  # A GPU allocator does not overcommit, so it raises by itself.
            check_memory(
                4 * len(probes) * len(gallery),
                f"a {len(probes):,} × {len(gallery):,} distance matrix",
                "use search or within, which keep only the nearest pairs",
            )
        return scheduler.fill_matrix(is_symmetric=probes is gallery and SCORES[self.score].is_symmetric)

    def match_pairs(self, probes: Gallery, gallery: Gallery, pairs: np.ndarray) -> np.ndarray:
        """Return the distance and best alignment of each of the int64 (L, 2) `pairs`, as a record array."""
        return self._create_scheduler(probes, gallery, is_pair_list=True).match_pair_list(pairs)

    def _create_scheduler(
        self, probes: Gallery, gallery: Gallery, *, use_cluster: bool = False, is_pair_list: bool = False
    ) -> TileScheduler:
        return TileScheduler(
            self.create_config(probes, gallery),
            probes.templates,
            gallery.templates,
            self.execution if use_cluster else replace(self.execution, client=None),
            is_pair_list=is_pair_list,
            algorithm=self.algorithm,
        )
