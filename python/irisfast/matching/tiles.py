"""Splits all pairs of two sets into tiles, and scores and reduces one tile in one native call."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from irisfast import _core
from irisfast.io.gallery.templates import MappedTemplatesHandle, Templates
from irisfast.matching.config import MatchConfig
from irisfast.matching.reductions import HIT_DTYPE, BlockReductions, ReductionSpec, ReductionState
from irisfast.runtime.arrays import Array, get_device_index, to_contiguous
from irisfast.runtime.devices import DeviceStream, get_device_stream, select_device_stream
from irisfast.runtime.executor import get_stop_flag

MIN_PAIRS_PER_TILE = 4096
MIN_TILES_PER_WORKER = 4
TILE_ALIGNMENT = 64  # Kernels process multiples of this many templates.
MIN_GPU_TILE_SIDE = 256  # A GPU that cannot hold a tile of this size is out of memory.

Algorithm = _core.CpuAlgorithm | _core.CudaAlgorithm


@dataclass(frozen=True)
class Tile:
    """A rectangle of pairs: the probes `rows` against the gallery templates `columns`."""

    rows: range
    columns: range
    triangle: bool = False  # Only pairs with row < column are included.

    @property
    def pair_count(self) -> int:
        if not self.triangle:
            return len(self.rows) * len(self.columns)
        return self._count_pairs_before(self.columns.stop) - self._count_pairs_before(self.columns.start)

    def _count_pairs_before(self, column: int) -> int:
        """Count the pairs of the triangle between these rows and all columns less than `column`."""
        diagonal_length = min(max(column - self.rows.start, 0), len(self.rows))
        full_column_count = max(column - self.rows.stop, 0)
        return diagonal_length * (diagonal_length - 1) // 2 + full_column_count * len(self.rows)

    def split_in_half(self) -> tuple[Self, Self]:
        if len(self.rows) >= len(self.columns):
            middle = len(self.rows) // 2
            return replace(self, rows=self.rows[:middle]), replace(self, rows=self.rows[middle:])
        middle = len(self.columns) // 2
        return replace(self, columns=self.columns[:middle]), replace(self, columns=self.columns[middle:])


@dataclass(frozen=True)
class TileGrid:
    """The tiles that cover all pairs. A `triangle` omits those that are entirely below the diagonal."""

    row_count: int
    column_count: int
    tile_height: int
    tile_width: int
    triangle: bool

    @classmethod
    def create(
        cls,
        row_count: int,
        column_count: int,
        triangle: bool,
        max_tile_shape: tuple[int, int],
        worker_count: int,
    ) -> Self:
        """Create equal tiles of at most `max_tile_shape`, or smaller ones if workers would be idle."""
        grid_rows = max(math.ceil(row_count / max_tile_shape[0]), 1)
        grid_columns = max(math.ceil(column_count / max_tile_shape[1]), 1)
        min_tile_count = min(
            1 if worker_count == 1 else MIN_TILES_PER_WORKER * worker_count,
            row_count * column_count // MIN_PAIRS_PER_TILE,
        )
        while grid_rows * grid_columns < min_tile_count:
            if row_count / grid_rows > column_count / grid_columns:
                grid_rows *= 2
            else:
                grid_columns *= 2
        tile_height = _align_tile_side(row_count / grid_rows)
        tile_width = _align_tile_side(column_count / grid_columns)
        return cls(row_count, column_count, tile_height, tile_width, triangle)

    @property
    def pair_count(self) -> int:
        return Tile(range(self.row_count), range(self.column_count), self.triangle).pair_count

    def __iter__(self) -> Iterator[Tile]:
        for top in range(0, self.row_count, self.tile_height):
            first_column = top - top % self.tile_width if self.triangle else 0
            for left in range(first_column, self.column_count, self.tile_width):
                yield Tile(
                    range(top, min(top + self.tile_height, self.row_count)),
                    range(left, min(left + self.tile_width, self.column_count)),
                    self.triangle,
                )


def _align_tile_side(length: float) -> int:
    return TILE_ALIGNMENT * max(math.ceil(length / TILE_ALIGNMENT), 1)


@dataclass(frozen=True)
class LabeledTemplates:
    """The templates of a tile's rows or columns, with their identity labels."""

    templates: Templates
    labels: np.ndarray | None = None

    def __reduce__(self) -> tuple:
        """Pickle memory-mapped templates as a reference to their file, which a worker maps itself."""
        origin = self.templates.origin
        return LabeledTemplates, (
            MappedTemplatesHandle(origin, len(self.templates)) if origin else self.templates,
            self.labels,
        )

    def get_slice(self, start: int, stop: int) -> "LabeledTemplates":
        labels = None if self.labels is None else self.labels[start:stop]
        return LabeledTemplates(self.templates.slice_rows(start, stop), labels)

    def materialize(self) -> "LabeledTemplates":
        """Open an unpickled file reference and align the labels, as native code requires."""
        templates = (
            self.templates.open() if isinstance(self.templates, MappedTemplatesHandle) else self.templates
        )
        return LabeledTemplates(
            templates, None if self.labels is None else to_contiguous(self.labels, "int32")
        )


@dataclass(frozen=True)
class TileTask:
    """The settings that all tiles of a job share: how pairs are scored, and on which device."""

    config: MatchConfig
    device: str
    prefer_gpu: bool
    algorithm: Algorithm | None = None

    def select_device(self, templates: Templates) -> DeviceStream:
        """Return the GPU that holds `templates`, or else the next device for host data."""
        if get_device_index(templates.chunks[0]) is not None:
            return get_device_stream(templates.chunks[0])
        return select_device_stream(self.device, self.prefer_gpu)


def match_tile(
    task: TileTask,
    tile: Tile,
    spec: ReductionSpec,
    probes: LabeledTemplates,
    gallery: LabeledTemplates,
    matrix: Array | None = None,
) -> ReductionState:
    """Score and reduce `tile`, and write its distances to `matrix` if that is given.

    A tile that does not fit in GPU memory is split recursively.
    """
    probes = probes.materialize()
    gallery = gallery.materialize()
    device_stream = task.select_device(probes.templates)
    try:
        return _match_block(task, tile, spec, probes, gallery, matrix, device_stream)
    except MemoryError:
        if device_stream.device_index < 0 or max(len(tile.rows), len(tile.columns)) <= MIN_GPU_TILE_SIDE:
            raise
    state = ReductionState.create_empty(spec, tile.rows, tile.columns)
    for half in tile.split_in_half():
        rows = half.rows.start - tile.rows.start, half.rows.stop - tile.rows.start
        columns = half.columns.start - tile.columns.start, half.columns.stop - tile.columns.start
        submatrix = None if matrix is None else matrix[slice(*rows), slice(*columns)]
        state.merge(
            match_tile(task, half, spec, probes.get_slice(*rows), gallery.get_slice(*columns), submatrix)
        )
    return state


def _match_block(
    task: TileTask,
    tile: Tile,
    spec: ReductionSpec,
    probes: LabeledTemplates,
    gallery: LabeledTemplates,
    matrix: Array | None,
    device_stream: DeviceStream,
) -> ReductionState:
    state = ReductionState.create_empty(spec, tile.rows, tile.columns)
    hits = None if spec.threshold is None else np.empty(min(tile.pair_count, spec.max_hits + 1), HIT_DTYPE)
    block = BlockReductions(
        first_probe=tile.rows.start,
        first_gallery=tile.columns.start,
        triangle=tile.triangle,
        probe_labels=probes.labels,
        gallery_labels=gallery.labels,
        impostors_only=spec.impostors_only,
        matrix=matrix,
        k=spec.k,
        probe_neighbours=state.probe_neighbours,
        gallery_neighbours=state.gallery_neighbours,
        histograms=state.histograms,
        threshold=spec.threshold or 0.0,
        hits=hits,
    )
    hit_count = _core.match_block(
        task.config.to_native(),
        probes.templates.chunks,
        gallery.templates.chunks,
        block,
        device_stream,
        task.algorithm,
        get_stop_flag(),
    )
    if hits is not None:
        state.add_hits(hits[:hit_count].copy())
    return state
