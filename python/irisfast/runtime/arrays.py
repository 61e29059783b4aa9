"""One interface to NumPy, torch and CuPy arrays, which imports neither torch nor CuPy."""

import sys
from typing import Any, TypeAlias

import numpy as np

from irisfast.errors import InputError

# A torch or CuPy array on a GPU. Both libraries are optional, so their types cannot be named.
DeviceArray: TypeAlias = Any
# A NumPy array or a DeviceArray.
Array: TypeAlias = Any

DLPACK_CUDA = 2  # kDLCUDA in dlpack.h


def get_device_index(array: Array) -> int | None:
    """Return the index of the CUDA device that holds `array`, or None for host memory."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return None
    device_type, device_index = array.__dlpack_device__()
    return int(device_index) if device_type == DLPACK_CUDA else None


def _is_torch_tensor(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def _get_cupy_module(array: DeviceArray) -> Any:
    if not isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ())):
        raise InputError(f"device arrays must come from torch or CuPy, not {type(array).__module__}")
    return sys.modules["cupy"]


def to_host(array: Array) -> np.ndarray:
    if _is_torch_tensor(array):
        return array.detach().cpu().numpy()
    return np.asarray(array) if get_device_index(array) is None else _get_cupy_module(array).asnumpy(array)


def move_to_device_of(array: Array, like: Array) -> Array:
    """Return `array` in the library and on the device of `like`, without a copy if it is already there."""
    if get_device_index(like) is None:
        return to_host(array)
    if _is_torch_tensor(like):
        return sys.modules["torch"].as_tensor(array, device=like.device)
    with like.device:
        return _get_cupy_module(like).asarray(array)


def allocate_on_device_of(like: Array, shape: tuple[int, ...], dtype: str) -> Array:
    """Allocate an uninitialised array on the device of `like`, with the allocator of its library."""
    if get_device_index(like) is None:
        return np.empty(shape, dtype)
    if _is_torch_tensor(like):
        return like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    with like.device:
        return _get_cupy_module(like).empty(shape, dtype)


def get_current_stream(array: DeviceArray) -> int:
    """Return the handle of the current CUDA stream of the library and device of `array`."""
    if _is_torch_tensor(array):
        return sys.modules["torch"].cuda.current_stream(array.device).cuda_stream
    with array.device:
        return _get_cupy_module(array).cuda.get_current_stream().ptr


def to_dlpack(array: DeviceArray) -> Any:
    """Return a DLPack capsule of `array`. The native bindings call this function by name.

    It does not synchronise, because kernels are launched on the stream that `get_current_stream` returns.
    """
    if _is_torch_tensor(array):  # Tensor.__dlpack__ rejects every device but the current one.
        return sys.modules["torch"].utils.dlpack.to_dlpack(array)
    return array.__dlpack__(stream=-1)


def _get_dtype_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


def to_contiguous(array: Array, dtype: str) -> Array:
    """Return `array` aligned, C-contiguous and of `dtype` on the same device, copying only if necessary."""
    if get_device_index(array) is None:
        return np.require(to_host(array), dtype, ["C", "A"])
    if _is_torch_tensor(array):
        return array.detach().to(getattr(sys.modules["torch"], dtype)).contiguous()
    with array.device:
        return _get_cupy_module(array).ascontiguousarray(array, dtype)


def validate_array(array: Array, name: str, dtype: str, axes: str) -> Array:
    """Validate the array argument `name`, and return it in the layout that native code requires.

    `axes` lists the expected axes, such as "N, H, W". Integers that are all 0 or 1 are accepted as bool, and
    all integers and floats as float32.
    """
    if get_device_index(array) is None:
        try:
            array = to_host(array)
        except ValueError as error:
            raise InputError(f"{name} must be one array ({axes}), but its items differ in shape") from error
        except TypeError as error:  # The tensor has a dtype that NumPy lacks.
            raise InputError(f"{name} must be {dtype}, not {_get_dtype_name(array)}") from error
    if array.ndim != axes.count(",") + 1:
        raise InputError(f"{name} must have the shape ({axes}), not {tuple(array.shape)}")
    actual_dtype = _get_dtype_name(array)
    is_integer = "int" in actual_dtype
    is_convertible = (
        actual_dtype == dtype
        or (dtype == "bool" and is_integer and (0 in array.shape or 0 <= array.min() <= array.max() <= 1))
        or (dtype == "float32" and (is_integer or "float" in actual_dtype))
    )
    if not is_convertible:
        raise InputError(f"{name} must be {dtype}, not {actual_dtype}")
    can_view_as_bool = dtype == "bool" and isinstance(array, np.ndarray) and array.itemsize == 1
    return to_contiguous(array.view(bool) if can_view_as_bool else array, dtype)
