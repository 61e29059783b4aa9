"""Unwraps images to polar strips, and encodes strips as templates, on the CPU or a GPU."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from irisfast import _core
from irisfast.encoding.filter_bank import get_native_filter_bank
from irisfast.encoding.presets import Preset, get_preset
from irisfast.errors import InputError
from irisfast.io.gallery.gallery import Gallery
from irisfast.runtime.arrays import (
    Array,
    allocate_on_device_of,
    get_device_index,
    move_to_device_of,
    to_host,
    validate_array,
)
from irisfast.runtime.devices import (
    THREADS_PER_GPU,
    DeviceStream,
    check_device,
    count_devices,
    get_device_stream,
    select_device_stream,
)
from irisfast.runtime.executor import Executor

CPU_BLOCK_SIZE = 32  # images per native call
GPU_BLOCK_SIZE = 1024


@dataclass(frozen=True)
class Strips:
    """Polar strips (normalised iris images) and their masks."""

    images: Array  # uint8 (N, rows, columns); row 0 is nearest the pupil
    masks: Array  # bool, true where usable


def unwrap(
    images: Array,
    boundaries: Array,
    masks: Array | None = None,
    preset: str | Preset = "default",
    *,
    device: str = "auto",
    threads: int | None = None,
) -> Strips:
    """Apply rubber-sheet normalisation to uint8 images (N, H, W), and to bool masks (N, H, W) if given.

    Boundaries are (N, 2, P, 2): the pupil's and the limbus's P points (x, y), clockwise from 3 o'clock.
    """
    preset = get_preset(preset)
    inputs = _validate_unwrap_inputs(images, boundaries, masks, device)
    shape = (len(inputs[0]), *preset.strip_shape)
    strips = Strips(
        allocate_on_device_of(inputs[0], shape, "uint8"), allocate_on_device_of(inputs[0], shape, "bool")
    )
    sheet = _get_rubber_sheet(preset)
    arrays = [*inputs, strips.images, strips.masks]
    _run_blocks(lambda *block: _core.unwrap_eyes(sheet, *block), arrays, device, threads)
    return strips


def encode_strips(
    strips: Array,
    masks: Array | None = None,
    preset: str | Preset = "default",
    *,
    identities: Iterable[object] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Gallery:
    """Encode uint8 polar strips (N, H, W) without resizing. Without bool `masks`, every pixel is usable."""
    preset = get_preset(preset)
    strips, masks = _validate_images_and_masks(strips, masks, "strips", device)
    bank = get_native_filter_bank(preset, *strips.shape[1:])
    packed = allocate_on_device_of(strips, (len(strips), *preset.shape.packed), "uint64")
    _run_blocks(lambda *block: _core.encode_strips(bank, *block), [strips, masks, packed], device, threads)
    return Gallery.from_packed([packed], preset.shape, identities, encoder=preset.fingerprint)


def encode_segmented(
    images: Array,
    boundaries: Array,
    masks: Array | None = None,
    preset: str | Preset = "default",
    *,
    identities: Iterable[object] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Gallery:
    """Return the result of `unwrap` followed by `encode_strips`, without storing the strips."""
    preset = get_preset(preset)
    inputs = _validate_unwrap_inputs(images, boundaries, masks, device)
    sheet = _get_rubber_sheet(preset)
    bank = get_native_filter_bank(preset, *preset.strip_shape)
    packed = allocate_on_device_of(inputs[0], (len(inputs[0]), *preset.shape.packed), "uint64")
    _run_blocks(lambda *block: _core.encode_eyes(sheet, bank, *block), [*inputs, packed], device, threads)
    return Gallery.from_packed([packed], preset.shape, identities, encoder=preset.fingerprint)


@lru_cache(maxsize=16)
def _get_rubber_sheet(preset: Preset) -> "_core.RubberSheet":
    sampling = preset.sampling
    return _core.RubberSheet(
        sampling.radii, sampling.columns, sampling.bilinear, sampling.clockwise, sampling.saturation
    )


def _validate_images_and_masks(
    images: Array, masks: Array | None, name: str, device: str
) -> tuple[Array, Array | None]:
    check_device(device)
    images = validate_array(
        to_host(images) if device == "cpu" and get_device_index(images) is not None else images,
        name,
        "uint8",
        "N, H, W",
    )
    if 0 in images.shape[1:]:
        raise InputError(f"{name} of shape {tuple(images.shape)} have no pixels")
    if masks is None:
        return images, None
    masks = move_to_device_of(validate_array(masks, "masks", "bool", "N, H, W"), images)
    if masks.shape != images.shape:
        raise InputError(f"{name} {tuple(images.shape)} and masks {tuple(masks.shape)} differ in shape")
    return images, masks


def _validate_unwrap_inputs(
    images: Array, boundaries: Array, masks: Array | None, device: str
) -> list[Array]:
    images, masks = _validate_images_and_masks(images, masks, "images", device)
    boundaries = validate_array(boundaries, "boundaries", "float32", "N, 2, P, 2")
    count, contour_count, point_count, axis_count = boundaries.shape
    if (count, contour_count, axis_count) != (len(images), 2, 2) or point_count < 3:
        raise InputError(
            f"boundaries must be ({len(images)}, 2, P, 2) with P ≥ 3, not {tuple(boundaries.shape)}"
        )
    if get_device_index(boundaries) is None and not np.isfinite(boundaries).all():
        raise InputError("boundaries must be finite")
    return [images, masks, move_to_device_of(boundaries, images)]


def _run_blocks(kernel: Callable[..., None], arrays: list, device: str, threads: int | None) -> None:
    """Call `kernel(*block of each array, device stream)` over the first axis.

    Host data stays on the CPU unless "cuda" is requested, because a GPU copy takes as long as the work.
    """
    executor = Executor(threads)
    if get_device_index(arrays[0]) is not None:
        return kernel(*arrays, get_device_stream(arrays[0]))
    gpu_count = count_devices(device, prefer_gpu=False)
    count = len(arrays[0])
    block_size = GPU_BLOCK_SIZE if gpu_count else CPU_BLOCK_SIZE

    def run_block(start: int) -> None:
        block = [None if array is None else array[start : start + block_size] for array in arrays]
        kernel(*block, select_device_stream("cuda") if gpu_count else DeviceStream())

    if count <= block_size:
        return run_block(0)
    if gpu_count:
        executor = Executor(THREADS_PER_GPU * gpu_count)
    for _ in executor.map(run_block, ((start,) for start in range(0, count, block_size))):
        pass
    return None
