"""Selects the device and the CUDA stream of each native call."""

import itertools
from dataclasses import dataclass

from irisfast import _core
from irisfast.errors import InputError
from irisfast.runtime.arrays import Array, get_current_stream, get_device_index

DEVICES = ("auto", "cpu", "cuda")
PER_THREAD_STREAM = 2  # cudaStreamPerThread
THREADS_PER_GPU = 2  # One thread copies while the other computes.

_round_robin_counter = itertools.count()


@dataclass(frozen=True)
class DeviceStream:
    """The CPU (`device_index` −1), or one stream of a GPU. The native bindings read the fields by name."""

    device_index: int = -1
    stream: int = PER_THREAD_STREAM


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise InputError(f"device must be one of {', '.join(DEVICES)}, not {device!r}")


def count_devices(device: str, prefer_gpu: bool = True) -> int:
    """Return the number of GPUs to use. With `device` "auto", that is 0 unless the job prefers a GPU."""
    check_device(device)
    if device == "cpu" or (device == "auto" and not prefer_gpu):
        return 0
    gpu_count, reason = _core.count_devices()
    if gpu_count == 0 and device == "cuda":
        raise InputError(f"device 'cuda' was requested, but {reason}")
    return gpu_count


def select_device_stream(device: str, prefer_gpu: bool = True) -> DeviceStream:
    """Select the device for the next block of host data. GPUs are assigned round-robin."""
    gpu_count = count_devices(device, prefer_gpu)
    return DeviceStream(next(_round_robin_counter) % gpu_count) if gpu_count else DeviceStream()


def get_device_stream(array: Array) -> DeviceStream:
    """Return the device that holds `array` and, for a GPU, the caller's current stream on it."""
    device_index = get_device_index(array)
    if device_index is None:
        return DeviceStream()
    count_devices("cuda")  # Raises InputError if this build cannot use the GPU.
    return DeviceStream(device_index, get_current_stream(array))
