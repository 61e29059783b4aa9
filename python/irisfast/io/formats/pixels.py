"""Converts the current frame of a Pillow image to upright uint8 channels."""

import re
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from irisfast.errors import InputError

GREY_MODES = frozenset(["1", "L", "I", "F", "I;16", "I;16L", "I;16B", "I;16N"])

_DIRECT_MODES = (GREY_MODES - {"1"}) | {"LA", "RGB", "RGBA"}
_DEEP_RAW_MODE = re.compile(r"(?P<bands>RGB[AX]?|LA|[RGBA]);16(?P<byte_order>[BLN])")
_SWAPPED_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_JPEG2000_START = b"\xff\x4f\xff\x51"  # the SOC and SIZ markers
_JPEG2000_DEPTH_OFFSET = 42  # from there to the first component's bit depth minus 1
_WHITE_IS_ZERO = 0  # TIFF PhotometricInterpretation
_MAX_UNIT_RANGE_VALUE = 2.0  # floats up to this are in [0, 1] or [-1, 1], with some overshoot
_MIN_UNSIGNED_FRACTION = -0.25  # of full scale; values above it are undershoot, and are clipped to 0
# EXIF orientation: whether to transpose, and then the step along rows and along columns.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def decode_channels(
    image: Any, reopen: Callable[[], Any], max_channel_count: int | None = None
) -> list[np.ndarray]:
    """Return uint8 (H, W) channels: grey or red, green and blue, followed by alpha if there is one.

    `reopen` returns a second, undecoded instance of the same frame, which 16-bit colour needs.
    """
    samples = _decode_samples(image, reopen, max_channel_count == 1)
    channels = [samples] if samples.ndim == 2 else list(np.moveaxis(samples, 2, 0))
    transpose, row_step, column_step = _ORIENTATIONS.get(_get_orientation(image), (False, 1, 1))
    return [
        np.array(_scale_to_uint8(channel.T if transpose else channel)[::row_step, ::column_step], order="C")
        for channel in channels[:max_channel_count]
    ]


def _decode_samples(image: Any, reopen: Callable[[], Any], is_single_channel: bool) -> np.ndarray:
    """Return (H, W) or (H, W, channels) samples at the file's own bit depth."""
    if image.format == "PPM" and image.tile[0][0] == "ppm":
        return _read_netpbm_samples(image)
    if image.format == "JPEG2000" and image.mode in ("RGB", "RGBA"):
        image.fp.seek(0)
        data = image.fp.read()
        # Pillow rounds deeper JPEG 2000 colour to 8 bits, and overflows: 16-bit white becomes black.
        if data[data.index(_JPEG2000_START) + _JPEG2000_DEPTH_OFFSET] >= 8:
            samples: Any = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
            if samples is None:
                raise InputError("unreadable: the JPEG 2000 data is truncated or damaged")
            return np.dstack([samples[..., 2::-1], samples[..., 3:]])
    if image.mode in ("RGB", "RGBA") and image.tile and _match_deep_raw_mode(image, image.tile[0]):
        return _decode_deep_colour(image, reopen())
    if is_single_channel and image.mode in ("RGB", "RGBA"):  # This avoids copying the other channels twice.
        return np.asarray(image.getchannel(0))
    if image.mode not in _DIRECT_MODES:
        mode = "L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB"
        return np.asarray(image.convert(mode))
    samples = np.asarray(image)
    photometric = (
        image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) if image.format == "TIFF" else None
    )
    if photometric == _WHITE_IS_ZERO and samples.dtype != np.uint8:  # Pillow inverts only up to 8 bits.
        if samples.dtype.kind == "f":
            return 255 - _scale_to_uint8(samples)
        return (1 << int(samples.max()).bit_length()) - 1 - samples
    return samples


def _read_netpbm_samples(image: Any) -> np.ndarray:
    """Read a binary PGM or PPM with an unusual maxval, which Pillow would rescale one pixel at a time."""
    _, _, offset, (_, max_value) = image.tile[0]
    dtype = np.dtype(np.uint8 if max_value < 256 else ">u2")
    shape = (image.height, image.width, len(image.getbands()))
    image.fp.seek(offset)
    return np.frombuffer(image.fp.read(), dtype, np.prod(shape)).reshape(shape)


def _match_deep_raw_mode(image: Any, tile: Any) -> re.Match[str] | None:
    if image.format not in ("PNG", "TIFF"):
        return None
    raw_mode = tile.args if isinstance(tile.args, str) else tile.args[0]
    if image.format == "TIFF" and len(raw_mode) == 1 and 16 in image.tag_v2[ExifTags.Base.BitsPerSample]:
        raw_mode += ";16L" if image.tag_v2.prefix == b"II" else ";16B"  # Pillow omits it for planar files.
    return _DEEP_RAW_MODE.fullmatch(raw_mode)


def _decode_deep_colour(image: Any, duplicate: Any) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour. The other byte order gives the low byte."""

    def decode_bytes(target: Any, is_low_byte: bool) -> np.ndarray:
        for index, tile in enumerate(target.tile):
            if match := _match_deep_raw_mode(target, tile):
                byte_order = _SWAPPED_BYTE_ORDER[match["byte_order"]] if is_low_byte else match["byte_order"]
                raw_mode = "RGBA" if match["bands"] == "LA" else f"{match['bands']};16{byte_order}"
                arguments = raw_mode if isinstance(tile.args, str) else (raw_mode, *tile.args[1:])
                target.tile[index] = tile._replace(args=arguments)
        return np.asarray(target)

    if image.tile[0].args == "LA;16B":  # Its four bytes fit into one RGBA pixel.
        return decode_bytes(image, False).view(">u2")
    return decode_bytes(image, False).astype(np.uint16) << 8 | decode_bytes(duplicate, True)


def _get_orientation(image: Any) -> Any:
    """Return the EXIF orientation that is still to be applied. Pillow applies a TIFF's while decoding."""
    if image.format != "TIFF" and "exif" in image.info:
        with suppress(SyntaxError, ValueError, TypeError, struct.error):  # The pixels are still valid.
            exif = Image.Exif()
            exif.load(image.info["exif"])
            return exif.get(ExifTags.Base.Orientation)
    return None


def _scale_to_uint8(samples: np.ndarray) -> np.ndarray:
    """Files seldom state how many bits the camera used, so the range of the values decides."""
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype.kind in "fi":
        values = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
        minimum = float(values.min())
        maximum = float(values.max())
        if samples.dtype.kind == "f" and max(maximum, -minimum) <= _MAX_UNIT_RANGE_VALUE:
            unit_values = (values + 1) / 2 if minimum < _MIN_UNSIGNED_FRACTION else values
            return np.rint(255 * unit_values.clip(0, 1)).astype(np.uint8)
        if minimum < _MIN_UNSIGNED_FRACTION * maximum or maximum > 0xFFFF:
            raise InputError(
                f"unsupported pixel range: {minimum:g} to {maximum:g}; "
                "save the image with 8 or 16 unsigned bits, or as floats from 0 to 1"
            )
        samples = np.rint(values.clip(0))
    samples = np.ascontiguousarray(samples, np.uint16)
    return np.minimum(samples >> max(_estimate_bit_depth(samples) - 8, 0), 255).astype(np.uint8)


def _estimate_bit_depth(samples: np.ndarray) -> int:
    """Return the bit length of the brightest pixel, ignoring isolated hot pixels and defective lines."""
    bit_depth = int(samples.max()).bit_length()
    if bit_depth <= 8 or min(samples.shape) < 3:
        return bit_depth
    # One extra bit keeps small specular highlights, which the median removes too.
    max_bit_depth = max(int(cv2.medianBlur(samples, 3)[1:-1, 1:-1].max()).bit_length(), 7) + 1
    if bit_depth <= max_bit_depth:
        return bit_depth
    return int(samples[samples < 1 << max_bit_depth].max()).bit_length()
