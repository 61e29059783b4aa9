"""Runs the tiles of one job on threads, GPUs or a Dask cluster, with progress and checkpoints."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import xxhash

from irisfast import _core
from irisfast.errors import InputError
from irisfast.io.gallery.templates import Templates
from irisfast.matching.config import MatchConfig
from irisfast.matching.reductions import MATCH_DTYPE, ReductionSpec, ReductionState
from irisfast.matching.tile_shapes import (
    compute_cluster_tile_shape,
    compute_cpu_tile_shape,
    compute_gpu_tile_shape,
)
from irisfast.matching.tiles import Algorithm, LabeledTemplates, Tile, TileGrid, TileTask, match_tile
from irisfast.runtime.arrays import Array, allocate_on_device_of, get_device_index
from irisfast.runtime.devices import THREADS_PER_GPU, count_devices
from irisfast.runtime.executor import Executor
from irisfast.runtime.memory import convert_memory_errors
from irisfast.runtime.options import ExecutionOptions
from irisfast.runtime.progress import Progress
from irisfast.runtime.resume import Checkpoint

MIN_GPU_PAIR_COUNT = 5_000_000  # Initialising CUDA takes about as long as this many pairs do on a CPU.
MIN_GPU_SET_SIZE = 32  # With fewer uses, copying a template to the GPU takes longer than matching it.
PAIR_LIST_WORK_PER_TASK = 2**31  # bits × alignments, about 2 ms on one core
PAIR_LIST_GPU_BATCH_FACTOR = 16

Labels = tuple[np.ndarray, np.ndarray]  # of the probes, and of the gallery
Result = TypeVar("Result")


class TileScheduler:
    """Selects the device and the executor for matching `probes` against `gallery`, and runs the job.

    `is_pair_list` marks a job that scores only some of the pairs, for which "auto" does not select a GPU.
    """

    def __init__(
        self,
        config: MatchConfig,
        probes: Templates,
        gallery: Templates,
        execution: ExecutionOptions,
        *,
        is_pair_list: bool = False,
        algorithm: Algorithm | None = None,
    ) -> None:
        device = execution.device
        if not config.score_spec.supports_gpu:
            if device == "cuda":
                raise InputError(f"score {config.score!r} runs only on the CPU: use device 'cpu' or 'auto'")
            device = "cpu"
        is_local = execution.client is None
        self._probes, self._gallery = _colocate_sets(probes, gallery, allow_gpu=is_local and device != "cpu")
        self.is_gpu_resident = get_device_index(self._probes.chunks[0]) is not None
        prefer_gpu = (
            not is_pair_list
            and len(probes) * len(gallery) >= MIN_GPU_PAIR_COUNT
            and min(len(probes), len(gallery)) >= MIN_GPU_SET_SIZE
        )
        self._task = TileTask(config, device, prefer_gpu, algorithm)
        if self.is_gpu_resident:
            self._gpu_count = 1
        else:  # Each worker of a cluster selects its own GPUs.
            self._gpu_count = count_devices(device, prefer_gpu) if is_local else 0
        self._executor = (
            Executor(THREADS_PER_GPU * self._gpu_count) if self._gpu_count else execution.create_executor()
        )
        self._checkpoint_directory = execution.checkpoint_directory

    @convert_memory_errors()
    def reduce_tiles(
        self, spec: ReductionSpec, triangle: bool, labels: Labels | None, progress_label: str
    ) -> ReductionState:
        """Merge the reductions of all tiles, resuming from a checkpoint if there is one."""
        grid = self._create_grid(triangle)
        probe_labels, gallery_labels = (
            (None, None) if labels is None else (np.ascontiguousarray(array, np.int32) for array in labels)
        )
        operands = (
            LabeledTemplates(self._probes, probe_labels),
            LabeledTemplates(self._gallery, gallery_labels),
        )
        state = ReductionState.create_empty(spec, range(grid.row_count), range(grid.column_count))
        directory = self._checkpoint_directory
        checkpoint = Checkpoint(directory, directory and self._compute_fingerprint(spec, triangle, operands))
        tile_count = 0
        pair_count = 0
        if (saved_arrays := checkpoint.load()) is not None:
            state.merge_arrays(saved_arrays)
            tile_count, pair_count, tile_height, tile_width = saved_arrays["position"].tolist()
            grid = replace(grid, tile_height=tile_height, tile_width=tile_width)

        @cache
        def broadcast_slice(operand_index: int, span: range) -> Any:
            return self._executor.broadcast(operands[operand_index].get_slice(span.start, span.stop))

        tasks = (
            (self._task, tile, spec, broadcast_slice(0, tile.rows), broadcast_slice(1, tile.columns))
            for tile in islice(grid, tile_count, None)
        )
        with (
            Progress(progress_label, grid.pair_count, "pairs", pair_count) as progress,
            closing(self._map_tasks(match_tile, tasks)) as tile_states,
        ):
            for tile_state in tile_states:
                state.merge(tile_state)
                tile_pair_count = Tile(tile_state.rows, tile_state.columns, triangle).pair_count
                tile_count += 1
                pair_count += tile_pair_count
                progress.advance(tile_pair_count)
                if checkpoint.is_due:
                    position = np.array([tile_count, pair_count, grid.tile_height, grid.tile_width])
                    checkpoint.save(state.to_arrays() | {"position": position})
        return state

    @convert_memory_errors()
    def fill_matrix(self, is_symmetric: bool) -> Array:
        """Return all distances. On the CPU, the lower triangle of a symmetric matrix is copied."""
        matrix = allocate_on_device_of(
            self._probes.chunks[0], (len(self._probes), len(self._gallery)), "float32"
        )
        triangle = is_symmetric and not self._gpu_count  # A GPU scores faster than the host transposes.
        grid = self._create_grid(triangle)

        def fill_tile(tile: Tile) -> int:
            top, bottom = tile.rows.start, tile.rows.stop
            left = max(tile.columns.start, top) if triangle else tile.columns.start
            right = tile.columns.stop
            probes = LabeledTemplates(self._probes).get_slice(top, bottom)
            gallery = LabeledTemplates(self._gallery).get_slice(left, right)
            rectangle = Tile(tile.rows, range(left, right))
            match_tile(
                self._task, rectangle, ReductionSpec(), probes, gallery, matrix[top:bottom, left:right]
            )
            if triangle:
                off_diagonal = slice(max(left, bottom), right)
                matrix[off_diagonal, top:bottom] = matrix[top:bottom, off_diagonal].T
            return tile.pair_count

        self._run_with_progress(fill_tile, ((tile,) for tile in grid), "matching", grid.pair_count)
        return matrix

    @convert_memory_errors()
    def match_pair_list(self, pairs: np.ndarray) -> np.ndarray:
        config = self._task.config
        batch_size = max(PAIR_LIST_WORK_PER_TASK // (config.shape.size * config.alignment_count), 1)
        if self._gpu_count:
            batch_size *= PAIR_LIST_GPU_BATCH_FACTOR
        # When pairs are sorted by probe, each probe is loaded and laid out once for all of its pairs.
        order = np.argsort(pairs[:, 0])
        matches = np.empty(len(pairs), MATCH_DTYPE)

        def match_batch(indices: np.ndarray) -> int:
            batch_matches = np.empty(len(indices), MATCH_DTYPE)
            _core.match_pairs(
                config.to_native(),
                self._probes.chunks,
                self._gallery.chunks,
                pairs[indices],
                batch_matches,
                self._task.select_device(self._probes),
            )
            matches[indices] = batch_matches
            return len(indices)

        tasks = ((order[start : start + batch_size],) for start in range(0, len(pairs), batch_size))
        self._run_with_progress(match_batch, tasks, "aligning", len(pairs))
        return matches

    def _create_grid(self, triangle: bool) -> TileGrid:
        config = self._task.config
        row_count = len(self._probes)
        column_count = len(self._gallery)
        if self._executor.client is not None:
            max_tile_shape = compute_cluster_tile_shape(config, row_count * column_count, self._task.device)
        elif self._gpu_count:
            max_tile_shape = compute_gpu_tile_shape(config, row_count)
        else:
            max_tile_shape = compute_cpu_tile_shape(config, self._executor.threads)
        worker_count = self._gpu_count or self._executor.worker_count
        return TileGrid.create(row_count, column_count, triangle, max_tile_shape, worker_count)

    def _run_with_progress(
        self, function: Callable[..., int], tasks: Iterator[tuple], label: str, total: int
    ) -> None:
        """Run `function`, which returns the number of pairs that it has scored, on each of `tasks`."""
        with Progress(label, total, "pairs") as progress, closing(self._map_tasks(function, tasks)) as counts:
            for count in counts:
                progress.advance(count)

    def _map_tasks(
        self, function: Callable[..., Result], tasks: Iterator[tuple]
    ) -> Generator[Result, None, None]:
        if self.is_gpu_resident:  # The calling thread's current stream must order the work.
            return (function(*task) for task in tasks)
        return self._executor.map(function, tasks)

    def _compute_fingerprint(
        self, spec: ReductionSpec, triangle: bool, operands: tuple[LabeledTemplates, LabeledTemplates]
    ) -> tuple:
        label_hashes = [
            None if operand.labels is None else xxhash.xxh3_128_hexdigest(operand.labels.data)
            for operand in operands
        ]
        return self._task.config, spec, triangle, self._probes.digest, self._gallery.digest, label_hashes


def _colocate_sets(probes: Templates, gallery: Templates, allow_gpu: bool) -> tuple[Templates, Templates]:
    """Move both sets to the GPU that holds any of their templates, or to the host if not `allow_gpu`."""
    gpu_chunks = [chunk for chunk in (*gallery.chunks, *probes.chunks) if get_device_index(chunk) is not None]
    if not gpu_chunks:
        return probes, gallery
    like = gpu_chunks[0] if allow_gpu else np.empty(0)
    return probes.to_device_of(like), gallery.to_device_of(like)
