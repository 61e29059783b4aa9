"""Applies the library's `device` and `threads` options to torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from irisfast.errors import InputError
from irisfast.runtime.devices import check_device
from irisfast.runtime.executor import Executor


def resolve_torch_device(device: str | torch.device) -> torch.device:
    """Resolve "auto", "cpu" or "cuda" to a torch device.

    Networks need only torch's CUDA support, so the result does not depend on irisfast's own CUDA kernels.
    """
    if isinstance(device, torch.device):
        return device
    check_device(device)
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is 'cuda', but torch detects no CUDA GPU: use 'cpu' or 'auto'")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def set_torch_threads(threads: int | None) -> Iterator[None]:
    """Set torch's intra-op thread count inside the context. None keeps the current count."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(previous_count if threads is None else Executor(threads).threads)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def resolve_native_device(device: str) -> str:
    """Return the `device` option for encoding and matching while networks run on `device`.

    The result is never "cuda", because irisfast's kernels may have been built without CUDA.
    """
    return "cpu" if device == "cpu" else "auto"
