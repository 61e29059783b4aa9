"""A fake of the CuPy functions that irisfast uses, over host memory that is reported as GPU 0.

With the emulated GPU, it tests the handling of device arrays and DLPack on machines without a GPU.
"""

import ctypes
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=0))


class ndarray:
    device = nullcontext()

    def __init__(self, values):
        self.values = values
        self.shape = values.shape
        self.ndim = values.ndim
        self.dtype = values.dtype

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return ndarray(self.values[index])

    def __array__(self, *_, **__):
        raise TypeError("a device array must be copied to the host explicitly")

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        capsule = self.values.__dlpack__()
        ctypes.c_int32.from_address(_get_capsule_pointer(capsule, b"dltensor") + 8).value = 2  # device_type
        return capsule


def empty(shape, dtype):
    return ndarray(np.empty(shape, dtype))


def asarray(array):
    return array if isinstance(array, ndarray) else ndarray(np.array(array))


def ascontiguousarray(array, dtype):
    return ndarray(np.ascontiguousarray(array.values, dtype))


def asnumpy(array):
    return array.values.copy()
