"""Configures Accelerate: the device, the precision, and the process group under `torchrun`."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import DistributedDataParallelKwargs, InitProcessGroupKwargs

from irisfast.errors import InputError, RunError
from irisfast.nn.devices import resolve_torch_device, set_torch_threads
from irisfast.training.settings import Settings

# The other processes wait at a barrier while the main one prepares the data or evaluates.
PROCESS_GROUP_TIMEOUT = timedelta(hours=6)


@contextmanager
def create_accelerator(settings: Settings) -> Iterator[Accelerator]:
    """Yield an Accelerator, and afterwards restore the caller's random state and thread count."""
    uses_gpu = resolve_torch_device(settings.device).type == "cuda"
    # Accelerate keeps its first device and precision for the life of the process, unless it is reset.
    AcceleratorState._reset_state(reset_partial_state=True)
    accelerator = Accelerator(
        cpu=not uses_gpu,
        mixed_precision=_select_mixed_precision(settings, uses_gpu),
        kwargs_handlers=[
            DistributedDataParallelKwargs(broadcast_buffers=False),
            InitProcessGroupKwargs(timeout=PROCESS_GROUP_TIMEOUT),
        ],
    )
    process_count = accelerator.num_processes
    if settings.batch % process_count:
        raise InputError(f"batch must be a multiple of the {process_count} processes, not {settings.batch}")
    if settings.batch < settings.MIN_BATCH_PER_PROCESS * process_count:
        raise InputError(
            f"batch must be at least {settings.MIN_BATCH_PER_PROCESS} for each of the {process_count} "
            f"processes, not {settings.batch} in total"
        )
    gpu_indices = [torch.cuda.current_device()] if uses_gpu else []
    try:
        with set_torch_threads(settings.threads), torch.random.fork_rng(devices=gpu_indices):
            yield accelerator
    except torch.OutOfMemoryError as error:
        raise RunError(
            f"the GPU ran out of memory: reduce batch ({settings.batch}) or size ({settings.size}), "
            "or use more GPUs"
        ) from error


@atexit.register
def _destroy_process_group() -> None:
    """Runs only at exit, because a script may train several runs in one group."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def _select_mixed_precision(settings: Settings, uses_gpu: bool) -> str:
    """float16 is not supported: it needs loss scaling, which gradient penalties break."""
    use_bfloat16 = settings.precision == "bfloat16"
    if settings.precision == "auto":
        is_requested = os.environ.get("ACCELERATE_MIXED_PRECISION") == "bf16"
        use_bfloat16 = is_requested or (uses_gpu and torch.cuda.is_bf16_supported(including_emulation=False))
    return "bf16" if use_bfloat16 else "no"
