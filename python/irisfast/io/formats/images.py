"""Reads and writes image files as greyscale uint8 arrays. Pillow identifies and decodes them."""

import hashlib
import io
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from irisfast.errors import InputError, get_first_line
from irisfast.io.formats.pixels import GREY_MODES, decode_channels
from irisfast.runtime.files import atomic_write
from irisfast.runtime.memory import convert_memory_errors

MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 1 << 29  # the largest image, uncompressed, in 16-bit RGBA
MAX_FURTHER_FRAMES = 16

# Files with these suffixes are inputs without being opened. Any other file is identified by its content.
IMAGE_SUFFIXES = frozenset(
    [
        *(".bmp", ".dib", ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".pgm", ".ppm", ".pnm", ".pbm"),
        *(".jp2", ".j2k", ".tif", ".tiff", ".webp", ".gif", ".avif"),
    ]
)
# Pillow identifies these but has no decoder for them, or runs an external program.
_EXCLUDED_FORMATS = frozenset(["BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"])
_PILLOW_MEMORY_MESSAGE = "out of memory"  # Its C decoders raise OSError for a failed allocation.
_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_JPEG_LOOKAHEAD = bytes(8)  # libjpeg reads this far past the last block
_MIN_BINARY_FRACTION = 0.9  # of the pixels of a mask, as opposed to a photograph, that are dark or bright


@dataclass(frozen=True)
class FurtherPlanes:
    """The content of an image file that `read_image` does not return, as uint8 (H, W) arrays."""

    frames: list[np.ndarray]  # frames after the first
    channels: list[np.ndarray]  # colour and alpha channels that are neither constant nor the one that is read
    omitted_frame_count: int  # frames past MAX_FURTHER_FRAMES, and frames that do not decode


def read_image(path: str | Path) -> np.ndarray:
    """Return the file as uint8 (H, W). An InputError states only the cause: the caller names the file."""
    return decode_image(read_image_bytes(path))


def read_mask(path: str | Path) -> np.ndarray:
    """Return True where the file is brighter than half its brightest pixel, in any colour or in alpha."""
    channels = _decode_first_frame(read_image_bytes(path))
    alpha = channels.pop() if len(channels) in (2, 4) else None
    ranges = [int(np.ptp(channel)) for channel in channels]
    colour = next(channel for channel, size in zip(channels, ranges, strict=True) if 2 * size >= max(ranges))
    peak = int(colour.max())
    bright = colour > peak // 2
    if alpha is None or not np.ptp(alpha):
        return bright
    opaque = alpha > alpha.max() // 2
    is_binary = ((colour <= peak // 8) | (colour >= peak - peak // 8)).mean() >= _MIN_BINARY_FRACTION
    if not (max(ranges) and is_binary):
        return opaque
    return bright & opaque if (bright & opaque).any() else bright


def read_further_planes(path: str | Path) -> FurtherPlanes:
    """Return the frames and channels that `read_image` omits. Raises InputError as it does."""
    with _open_file(path) as file:
        image = _open_image(file)
        if image.mode in GREY_MODES and not getattr(image, "is_animated", False):
            return FurtherPlanes([], [], 0)
        file.seek(0)
        data = file.read()
        channels = _select_distinct_channels(_decode_first_frame(data))
        image = _open_frame(data, 0)
        frame_count = _count_frames(data)
    frames = []
    for index in range(1, min(frame_count, 1 + MAX_FURTHER_FRAMES)):
        try:
            with _translate_errors():
                image.seek(index)
                _check_size(*image.size)
                frame_channels = decode_channels(image, partial(_open_frame, data, index))
        except InputError:
            continue
        frames.append(frame_channels[0])
        channels += _select_distinct_channels(frame_channels)
    return FurtherPlanes(frames, channels, frame_count - 1 - len(frames))


def has_image_header(path: str | Path) -> bool:
    """Return whether the file starts like an image in a format that can be decoded, whatever its size."""
    try:
        with _open_file(path, check_size=False) as file:
            _identify_image(file)
    except InputError as error:
        return isinstance(error.__cause__, Image.DecompressionBombError)
    return True


def read_image_bytes(path: str | Path) -> bytes:
    """Return the file's bytes, after checking from its header that it is an image within the limits."""
    with _open_file(path) as file:
        _open_image(file)
        file.seek(0)
        return file.read()


def decode_image(data: bytes) -> np.ndarray:
    """Return the first frame as uint8 (H, W)."""
    # Melanin absorbs red least, so that channel of a photograph is the nearest to near infrared.
    return _decode_first_frame(data, max_channel_count=1)[0]


def write_png(path: Path, image: np.ndarray) -> None:
    with atomic_write(path, durable=False) as file:
        file.write(encode_png(image))


def encode_png(image: np.ndarray) -> bytes:
    """Encode a greyscale or RGB uint8 image, or a bool mask as 0 and 255."""
    if image.dtype == bool:
        image = image * np.uint8(255)
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", image)[1].tobytes()


def compute_content_digest(data: bytes | np.ndarray) -> int:
    """Return the first 64 bits of SHA-256. One in 370,000 sets of ten million files has a collision."""
    content = np.ascontiguousarray(data).data if isinstance(data, np.ndarray) else data
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Convert a decoder's errors to InputError, except for failed allocations: the file may be valid."""
    try:
        with convert_memory_errors():
            yield
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"too large: the limit is {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise InputError(
            "unreadable: not a PNG, BMP, JPEG, TIFF or other supported image, or its pixel type is not "
            "supported; save it as an 8-bit or 16-bit PNG"
        ) from error
    except Exception as error:  # Pillow's plugins raise many exception types on damaged files.
        if isinstance(error, OSError) and str(error).startswith(_PILLOW_MEMORY_MESSAGE):
            raise MemoryError(str(error)) from error
        raise InputError(
            f"unreadable: {getattr(error, 'strerror', None) or get_first_line(error)}"
        ) from error


@contextmanager
def _open_file(path: str | Path, check_size: bool = True) -> Iterator[IO[bytes]]:
    path = Path(path)
    with _translate_errors():
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError("not a regular file")
        if not status.st_size:
            raise InputError("empty file")
        if check_size and status.st_size > MAX_FILE_BYTES:
            raise InputError(f"too large: the limit for a file is {MAX_FILE_BYTES >> 20} MiB")
        with path.open("rb") as file:
            yield file


def _identify_image(file: IO[bytes]) -> Any:
    image = Image.open(file)
    if image.format in _EXCLUDED_FORMATS:
        raise UnidentifiedImageError(image.format)
    return image


def _open_image(file: IO[bytes]) -> Any:
    image = _identify_image(file)
    _check_size(*image.size)
    return image


def _open_frame(data: bytes, index: int) -> Any:
    # Padding, unlike an end marker, lets a complete scan decode while a truncated one still fails.
    is_unterminated = data.startswith(_JPEG_START) and not data.endswith(_JPEG_END)
    image = _open_image(io.BytesIO(data + _JPEG_LOOKAHEAD if is_unterminated else data))
    if index:
        image.seek(index)
    return image


def _decode_first_frame(data: bytes, max_channel_count: int | None = None) -> list[np.ndarray]:
    with _translate_errors():
        return decode_channels(_open_frame(data, 0), partial(_open_frame, data, 0), max_channel_count)


def _count_frames(data: bytes) -> int:
    """Return the number of frames. A damaged frame header counts as the last frame."""
    try:
        with _translate_errors():
            return getattr(_open_frame(data, 0), "n_frames", 1)
    except InputError:
        image = _open_frame(data, 0)
    for index in range(1, 2 + MAX_FURTHER_FRAMES):
        try:
            with _translate_errors():
                image.seek(index)
        except InputError:
            break
    return index + 1


def _select_distinct_channels(channels: list[np.ndarray]) -> list[np.ndarray]:
    return [
        channel for channel in channels[1:] if np.ptp(channel) and not np.array_equal(channel, channels[0])
    ]


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"too large: {width}×{height}, and the limit is {MAX_PIXELS:,} pixels")
