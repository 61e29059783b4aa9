"""Instrumentation that times the matching kernels, and extrapolates long all-pairs jobs from two tiles."""

import threading
import time
from collections.abc import Callable
from typing import Any

from bench.scaling.case import Timing, replace_function

SCORED_TILE_COUNT = 2  # of an extrapolated job; the last of them gives the rate
DIAGONAL_BLOCK_SIZE = 16  # templates; no identity of `create_clustered_gallery` spans two such blocks


def time_kernels(timing: Timing) -> None:
    """Add the CPU time of every call of a matching kernel to `timing.kernel_seconds`."""
    from irisfast import _core

    lock = threading.Lock()

    def add_timer(kernel: Callable[..., Any]) -> Callable[..., Any]:
        def call_kernel(*arguments: Any) -> Any:
            start_time = time.thread_time()
            result = kernel(*arguments)
            with lock:
                timing.kernel_seconds = (timing.kernel_seconds or 0) + time.thread_time() - start_time
            return result

        return call_kernel

    timing.kernel_seconds = 0.0
    replace_function(_core, _core.match_block, add_timer(_core.match_block))
    replace_function(_core, _core.match_pairs, add_timer(_core.match_pairs))


def extrapolate_matching(timing: Timing, max_exact_count: int | None = None) -> None:
    """Time the kernels, and shorten a single-threaded match of a set against itself.

    Every tile is created and merged, but only the first SCORED_TILE_COUNT are scored. The others are charged
    at that rate. Their blocks on the diagonal are scored untimed, so that later stages still get each
    template's mates. With `max_exact_count`, all matches run in full except that of a larger set with itself.
    """
    from irisfast.matching import scheduler
    from irisfast.matching.reductions import ReductionSpec, ReductionState
    from irisfast.matching.tiles import LabeledTemplates, Tile, TileTask, match_tile

    time_kernels(timing)
    seconds_per_pair: list[float] = []

    def match_diagonal(
        task: TileTask, tile: Tile, spec: ReductionSpec, probes: LabeledTemplates, gallery: LabeledTemplates
    ) -> ReductionState:
        state = ReductionState.create_empty(spec, tile.rows, tile.columns)
        diagonal = range(max(tile.rows.start, tile.columns.start), min(tile.rows.stop, tile.columns.stop))
        for start in diagonal[::DIAGONAL_BLOCK_SIZE]:
            block = range(start, min(start + DIAGONAL_BLOCK_SIZE, diagonal.stop))
            block_probes = probes.get_slice(block.start - tile.rows.start, block.stop - tile.rows.start)
            block_gallery = gallery.get_slice(
                block.start - tile.columns.start, block.stop - tile.columns.start
            )
            state.merge(match_tile(task, Tile(block, block, True), spec, block_probes, block_gallery))
        return state

    def match_or_skip_tile(
        task: TileTask,
        tile: Tile,
        spec: ReductionSpec,
        probes: LabeledTemplates,
        gallery: LabeledTemplates,
        matrix: Any = None,
    ) -> ReductionState:
        is_exact = max_exact_count is not None and not (tile.triangle and tile.columns.stop > max_exact_count)
        if is_exact or matrix is not None:
            return match_tile(task, tile, spec, probes, gallery, matrix)
        start_time = time.thread_time()
        if len(seconds_per_pair) < SCORED_TILE_COUNT:
            state = match_tile(task, tile, spec, probes, gallery)
            seconds_per_pair.append((time.thread_time() - start_time) / max(tile.pair_count, 1))
            return state
        previous_kernel_seconds = timing.kernel_seconds or 0
        state = match_diagonal(task, tile, spec, probes, gallery)
        estimated_seconds = seconds_per_pair[-1] * tile.pair_count
        timing.kernel_seconds = previous_kernel_seconds + estimated_seconds
        timing.skipped_seconds += estimated_seconds - (time.thread_time() - start_time)
        timing.is_extrapolated = True
        return state

    replace_function(scheduler, match_tile, match_or_skip_tile)
