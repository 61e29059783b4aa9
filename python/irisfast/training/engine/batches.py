"""Batches of training images. A step's batch depends only on the seed and the step number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from irisfast.nn.geometry import normalize_pixels
from irisfast.training.datasets.base import PreparedDataset
from irisfast.training.random_streams import RandomStream

STEPS_PER_TRANSFER = 20


@dataclass(frozen=True)
class Batch:
    """One process's shard of a step's training images."""

    images: Tensor  # (B, 1, H, W) in [−1, 1]
    identities: Tensor  # (B,), numbered from 0, and −1 where unknown
    domains: Tensor  # (B,), likewise
    step: int
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # (B,): indices into the dataset

    def __len__(self) -> int:
        return len(self.images)


def sample_epoch_rows(row_count: int, batch_size: int, step: int, seed: int) -> np.ndarray:
    """Return the step's slice of an endless sequence of shuffled epochs."""
    epochs, offsets = np.divmod(np.arange(step * batch_size, (step + 1) * batch_size), row_count)
    orders = np.stack(
        [_shuffle_epoch(row_count, epoch, seed)[offsets] for epoch in range(epochs[0], epochs[-1] + 1)]
    )
    return orders[epochs - epochs[0], np.arange(batch_size)]


def iterate_batches(
    data: PreparedDataset, sample_rows: Callable[[int], np.ndarray], steps: range, accelerator: Accelerator
) -> Iterator[Batch]:
    """Yield this process's contiguous shard of each step's rows. One transfer serves several steps."""
    for start in range(0, len(steps), STEPS_PER_TRANSFER):
        chunk = steps[start : start + STEPS_PER_TRANSFER]
        shards = np.stack(list(map(sample_rows, chunk))).reshape(len(chunk), accelerator.num_processes, -1)
        rows = shards[:, accelerator.process_index]
        images = _copy_to_device(data.images[rows][:, :, None], accelerator.device)
        identities, domains = _copy_to_device(data.labels[:, rows], accelerator.device)
        for index, step in enumerate(chunk):
            yield Batch(normalize_pixels(images[index]), identities[index], domains[index], step, rows[index])


@lru_cache(maxsize=8)
def _shuffle_epoch(row_count: int, epoch: int, seed: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, RandomStream.EPOCH_ORDER]).permutation(row_count)


def _copy_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy through pinned memory, which does not wait for the GPU's queued kernels."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)
