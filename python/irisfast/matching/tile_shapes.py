"""The maximum tile shape, as (probes, gallery templates), for CPU threads, a GPU and a Dask cluster."""

import math

from irisfast.matching.config import MatchConfig

# About a second of work, which amortises the transforms of the tile's rows.
CPU_TILE_SHAPE = (1024, 8192)
# The spectrum of a row takes 64 KB, which limits the rows of all threads' tiles together.
MAX_TOTAL_CPU_ROWS = 4096
MIN_CPU_TILE_ROWS = 512

# Large enough to overlap the copy to the GPU with computation.
GPU_TILE_SHAPE = (16384, 16384)
GPU_TILE_ALIGNMENT_COUNT = 128  # With more alignments a tile has fewer rows, so that Ctrl-C stays responsive.
MAX_GPU_WIDTH_FACTOR = 16  # With few probes, a tile has up to this many times the columns.
GPU_HALF_WEIGHTING_COST = 32  # A score that weights the halves cannot use tensor cores.

# Large enough that the Dask scheduler is not the bottleneck.
CLUSTER_TILE_SHAPE = (4096, 4096)
MAX_CLUSTER_TILE_COUNT = 10_000  # A job with more tiles uses GPU_TILE_SHAPE.
CLUSTER_TEMPLATE_BYTES = 4096  # the template size that a cluster's tile shapes assume


def compute_cpu_tile_shape(config: MatchConfig, thread_count: int) -> tuple[int, int]:
    rows_per_thread = max(MAX_TOTAL_CPU_ROWS // thread_count, MIN_CPU_TILE_ROWS)
    return min(CPU_TILE_SHAPE[0], rows_per_thread) // config.view_count, CPU_TILE_SHAPE[1]


def compute_gpu_tile_shape(config: MatchConfig, probe_count: int) -> tuple[int, int]:
    pair_cost = config.alignment_count * (GPU_HALF_WEIGHTING_COST if config.score_spec.weights_halves else 1)
    height = math.ceil(GPU_TILE_SHAPE[0] / math.ceil(pair_cost / GPU_TILE_ALIGNMENT_COUNT))
    width_factor = min(max(height // max(probe_count, 1), 1), MAX_GPU_WIDTH_FACTOR)
    return height, GPU_TILE_SHAPE[1] * width_factor


def compute_cluster_tile_shape(config: MatchConfig, pair_count: int, device: str) -> tuple[int, int]:
    is_large_job = pair_count > MAX_CLUSTER_TILE_COUNT * math.prod(CLUSTER_TILE_SHAPE)
    height, width = GPU_TILE_SHAPE if is_large_job or device == "cuda" else CLUSTER_TILE_SHAPE
    # A worker keeps a tile's templates resident, so larger templates get smaller tiles.
    divisor = math.ceil(8 * math.prod(config.shape.packed) / CLUSTER_TEMPLATE_BYTES)
    return math.ceil(height / divisor), math.ceil(width / divisor)
