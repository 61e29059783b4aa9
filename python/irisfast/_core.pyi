# The interface of the extension module that csrc/bindings/ defines.

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np

# A C-contiguous NumPy array, or a DLPack tensor on the call's device. Its dtype and shape are checked
# at run time.
_Array: TypeAlias = Any

class _DeviceStream(Protocol):
    @property
    def device_index(self) -> int: ...
    @property
    def stream(self) -> int: ...

class _BlockReductions(Protocol):
    @property
    def first_probe(self) -> int: ...
    @property
    def first_gallery(self) -> int: ...
    @property
    def triangle(self) -> bool: ...
    @property
    def probe_labels(self) -> np.ndarray | None: ...
    @property
    def gallery_labels(self) -> np.ndarray | None: ...
    @property
    def impostors_only(self) -> bool: ...
    @property
    def matrix(self) -> _Array | None: ...
    @property
    def k(self) -> int: ...
    @property
    def probe_neighbours(self) -> np.ndarray | None: ...
    @property
    def gallery_neighbours(self) -> np.ndarray | None: ...
    @property
    def histograms(self) -> np.ndarray | None: ...
    @property
    def threshold(self) -> float: ...
    @property
    def hits(self) -> np.ndarray | None: ...

class _NativeEnum:
    @property
    def name(self) -> str: ...
    @property
    def value(self) -> int: ...
    def __int__(self) -> int: ...

# Instruction sets and devices

cuda_built: bool

def get_isa() -> str: ...
def select_isa(name: str) -> None: ...
def list_supported_isas() -> list[str]: ...
def count_devices() -> tuple[int, str]: ...
def get_device_name(device_index: int) -> str: ...

# Matching

BIN_COUNT: int

class ScoreKind(_NativeEnum):
    HAMMING: ClassVar[ScoreKind]
    NORMALIZED: ClassVar[ScoreKind]
    OPEN_IRIS: ClassVar[ScoreKind]
    OSIRIS: ClassVar[ScoreKind]
    __members__: ClassVar[dict[str, ScoreKind]]

class CpuAlgorithm(_NativeEnum):
    POPCOUNT: ClassVar[CpuAlgorithm]
    TRANSFORM: ClassVar[CpuAlgorithm]
    __members__: ClassVar[dict[str, CpuAlgorithm]]

class CudaAlgorithm(_NativeEnum):
    POPCOUNT: ClassVar[CudaAlgorithm]
    BIT_MMA: ClassVar[CudaAlgorithm]
    BYTE_MMA: ClassVar[CudaAlgorithm]
    WARPGROUP_MMA: ClassVar[CudaAlgorithm]
    __members__: ClassVar[dict[str, CudaAlgorithm]]

class NativeMatchConfig:
    def __init__(
        self,
        shape: tuple[int, int, int],
        score: ScoreKind,
        min_shift: int,
        max_shift: int,
        min_bits: int,
        mirror: bool,
    ) -> None: ...

def match_block(
    config: NativeMatchConfig,
    probes: list[_Array],
    gallery: list[_Array],
    block: _BlockReductions,
    device_stream: _DeviceStream,
    algorithm: CpuAlgorithm | CudaAlgorithm | None,
    stop: np.ndarray,
) -> int: ...
def match_pairs(
    config: NativeMatchConfig,
    probes: list[_Array],
    gallery: list[_Array],
    pairs: np.ndarray,
    out: np.ndarray,
    device_stream: _DeviceStream,
) -> None: ...

# Encoding

class RubberSheet:
    def __init__(
        self,
        radii: Sequence[float] | np.ndarray,
        columns: int,
        bilinear: bool,
        clockwise: bool,
        saturation: int,
    ) -> None: ...

class FilterBank:
    def __init__(
        self,
        shape: tuple[int, int, int],
        height: int,
        width: int,
        centres: Sequence[int],
        min_coverage_fraction: float,
        weak_fraction: float,
        amplitude_range: Sequence[float],
        phase_cosine: float,
    ) -> None: ...
    def add_band(self, first_row: int, taps: np.ndarray, norms: Sequence[float]) -> None: ...

def pack_templates(codes: _Array, masks: _Array, out: _Array, device_stream: _DeviceStream) -> None: ...
def unwrap_eyes(
    sheet: RubberSheet,
    images: _Array,
    masks: _Array | None,
    boundaries: _Array,
    out_strips: _Array,
    out_masks: _Array,
    device_stream: _DeviceStream,
) -> None: ...
def encode_strips(
    bank: FilterBank, strips: _Array, masks: _Array | None, out: _Array, device_stream: _DeviceStream
) -> None: ...
def encode_eyes(
    sheet: RubberSheet,
    bank: FilterBank,
    images: _Array,
    masks: _Array | None,
    boundaries: _Array,
    out: _Array,
    device_stream: _DeviceStream,
) -> None: ...

# Segmentation and quality

class EyeMeasurements:
    @property
    def boundaries(self) -> np.ndarray: ...
    @property
    def iris_radius(self) -> float: ...
    @property
    def pupil_support(self) -> float: ...
    @property
    def pupil_uniformity(self) -> float: ...
    @property
    def limbus_support(self) -> float: ...
    @property
    def usable_fraction(self) -> float: ...
    @property
    def blur(self) -> float: ...
    @property
    def texture(self) -> float: ...
    @property
    def shading_residual(self) -> float: ...
    @property
    def intensity_range(self) -> float: ...

def segment_eye(image: np.ndarray) -> tuple[EyeMeasurements | None, np.ndarray]: ...
def segment_strip(strip: np.ndarray) -> tuple[float, np.ndarray]: ...
def compute_eye_statistics(
    image: np.ndarray, mask: np.ndarray, pupil: Sequence[float], iris: Sequence[float]
) -> list[float]: ...
def compute_strip_statistics(image: np.ndarray, mask: np.ndarray) -> list[float]: ...

# The RBF warp

def warp_forward_float32(
    arrays: tuple[_Array, ...], shift: _Array, rows: np.ndarray | None, device_stream: _DeviceStream
) -> None: ...
def warp_forward_float64(
    arrays: tuple[_Array, ...], shift: _Array, rows: np.ndarray | None, device_stream: _DeviceStream
) -> None: ...
def warp_backward_float32(
    arrays: tuple[_Array, ...],
    gradients: tuple[_Array | None, ...],
    rows: np.ndarray | None,
    device_stream: _DeviceStream,
) -> None: ...
def warp_backward_float64(
    arrays: tuple[_Array, ...],
    gradients: tuple[_Array | None, ...],
    rows: np.ndarray | None,
    device_stream: _DeviceStream,
) -> None: ...
