import errno
import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from irisfast import encode
from irisfast.errors import InputError
from irisfast.io.formats.images import encode_png, read_further_planes, read_image, read_mask
from irisfast.simulation import simulate_eye
from PIL import Image, ImageFile

EYE = simulate_eye(0, 0).image


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "a.tif", "a.TIFF", "a.pgm", "a.jp2", "虹彩 é.png"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_read_image_lossless_formats_give_same_pixels(tmp_path, name, mode):
    Image.fromarray(EYE).convert(mode).save(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name), EYE)


@pytest.mark.parametrize("mode", ["P", "LA"])
def test_read_image_palette_or_alpha_gives_same_pixels(tmp_path, mode):
    Image.fromarray(EYE).convert(mode).save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png"), EYE)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(("name", "channels"), [("a.png", 1), ("a.png", 3), ("a.tif", 3), ("a.pgm", 1)])
def test_read_image_high_bit_depth_is_scaled_to_8_bits(tmp_path, bits, name, channels):
    pixels = np.rint(EYE * ((2**bits - 1) / 255)).astype(np.uint16)
    cv2.imwrite(str(tmp_path / name), np.dstack([pixels] * channels))
    assert np.array_equal(read_image(tmp_path / name), EYE)


def test_read_image_colour_gives_red_channel(tmp_path):
    (tmp_path / "a.png").write_bytes(encode_png(np.dstack([EYE, EYE // 2, 255 - EYE])))
    assert np.array_equal(np.asarray(Image.open(tmp_path / "a.png"))[..., 0], EYE)
    assert np.array_equal(read_image(tmp_path / "a.png"), EYE)


def test_read_image_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(EYE)).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert np.abs(read_image(tmp_path / "a.jpg").astype(int) - EYE).mean() < 3


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".jpg", ".tif", ".pgm", ".jp2"])
def test_read_image_truncated_file_is_rejected(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(EYE).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="unreadable"):
        read_image(path)


@pytest.mark.parametrize("side", [8_100, 11_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_read_image_oversized_image_is_rejected_from_header(tmp_path, side):
    data = bytearray(encode_png(EYE))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match=r"too large.*64,000,000"):
        read_image(tmp_path / "a.png")


def test_read_image_invalid_file_names_cause(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("not a picture")
    os.mkfifo(tmp_path / "pipe.png")
    Image.fromarray(EYE.astype(np.float32) - 1000).save(tmp_path / "float.tif")
    causes = {"empty.png": "empty", "text.png": "not a PNG", "pipe.png": "regular", "float.tif": "range"}
    for name, cause in {**causes, "absent.png": "No such file"}.items():
        with pytest.raises(InputError, match=cause):
            read_image(tmp_path / name)


@pytest.mark.parametrize(("name", "level"), [("m.png", 1), ("m.png", 255), ("m.jpg", 255)])
def test_read_mask_any_white_level_gives_same_mask(tmp_path, name, level):
    mask = simulate_eye(0, 0).mask
    Image.fromarray(mask * np.uint8(level)).save(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name), mask)


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".png"])
def test_read_further_planes_many_frames_decodes_sixteen(tmp_path, suffix):
    frames = [np.roll(EYE[::8, ::8], shift, axis=1) for shift in range(20)]
    first, *others = map(Image.fromarray, frames)
    first.save(tmp_path / f"a{suffix}", save_all=True, append_images=others)
    planes = read_further_planes(tmp_path / f"a{suffix}")
    assert np.array_equal(planes.frames, frames[1:17])
    assert (planes.channels, planes.omitted_frame_count) == ([], 3)


@pytest.mark.parametrize("missing_byte_count", [100, EYE.size + 60])
@pytest.mark.filterwarnings("ignore:::PIL")
def test_read_further_planes_truncated_frame_is_omitted(tmp_path, missing_byte_count):
    path = tmp_path / "a.tif"
    Image.fromarray(EYE).save(path, save_all=True, append_images=[Image.fromarray(EYE)] * 2)
    path.write_bytes(path.read_bytes()[:-missing_byte_count])
    planes = read_further_planes(path)
    assert (len(planes.frames), planes.omitted_frame_count) == (1, 1)


def test_read_further_planes_returns_only_distinct_channels(tmp_path):
    Image.fromarray(np.dstack([EYE, EYE, np.zeros_like(EYE), EYE[::-1]])).save(tmp_path / "a.png")
    assert np.array_equal(read_further_planes(tmp_path / "a.png").channels, [EYE[::-1]])


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (np.dstack([EYE, EYE, EYE, EYE[::-1]]), {}),
        (EYE, {"compression": "zstd"}),
        (EYE / np.float32(255), {}),
        (EYE / np.float32(127.5) - 1, {}),
        (EYE.astype(np.float32), {}),
        (EYE.astype(np.int32) << 4, {}),
        (~(EYE * np.uint16(257)), {"tiffinfo": {262: 0}}),
    ],
    ids=["alpha", "zstd", "unit", "signed-unit", "float-255", "int32", "white-is-zero"],
)
def test_read_image_tiff_variants_give_same_pixels(tmp_path, pixels, options):
    Image.fromarray(pixels).save(tmp_path / "a.tif", **options)
    assert np.array_equal(read_image(tmp_path / "a.tif"), EYE)


@pytest.mark.parametrize("defect", [np.s_[5, 5], np.s_[0], np.s_[:, 9], np.s_[::50, ::50]])
def test_read_image_hot_pixels_do_not_set_bit_depth(tmp_path, defect):
    pixels = EYE.astype(np.uint16) << 2
    pixels[defect] = 0xFFFF
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png"), np.where(pixels == 0xFFFF, 255, EYE))


@pytest.mark.parametrize("bits", [10, 16])
def test_read_image_deep_jpeg2000_colour_is_scaled(tmp_path, bits):
    pixels = np.dstack([EYE // 2, EYE // 2, EYE]).astype(np.uint16) << bits - 8
    cv2.imwrite(str(tmp_path / "a.jp2"), pixels, [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000])
    assert np.array_equal(read_image(tmp_path / "a.jp2"), EYE)


def test_read_image_jpeg_without_end_marker_gives_same_pixels(tmp_path):
    Image.fromarray(EYE).save(tmp_path / "a.jpg")
    (tmp_path / "b.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-2])
    assert np.array_equal(read_image(tmp_path / "b.jpg"), read_image(tmp_path / "a.jpg"))


@pytest.mark.parametrize("style", ["green", "palette", "black-alpha", "white-alpha", "photograph-alpha"])
def test_read_mask_any_colour_or_alpha_gives_same_mask(tmp_path, style):
    mask = simulate_eye(0, 0).mask
    white = mask * np.uint8(255)
    black = np.zeros_like(white)
    channels = {"green": [black, white, black], "palette": [black, black, white // 2]}
    channels |= {
        "black-alpha": [black, white],
        "white-alpha": [~black, white],
        "photograph-alpha": [EYE, white],
    }
    image = Image.fromarray(np.dstack(channels[style]))
    (image.quantize(2) if style == "palette" else image).save(tmp_path / "mask.png")
    assert np.array_equal(read_mask(tmp_path / "mask.png"), mask)


def test_read_image_saturated_deep_jpeg2000_colour_stays_white(tmp_path):
    pixels = np.full((64, 64, 3), 0xFFFF, np.uint16)
    cv2.imwrite(str(tmp_path / "a.jp2"), pixels, [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000])
    assert (read_image(tmp_path / "a.jp2") == 255).all()


def test_read_image_postscript_is_rejected_without_interpreter(tmp_path):
    Image.fromarray(EYE).save(tmp_path / "a.png", "EPS")
    with pytest.raises(InputError, match="not a PNG"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOMEM, "Cannot allocate memory"),
        OSError("out of memory when reading image file"),
        cv2.error("Insufficient memory"),
    ],
)
def test_encode_failed_allocation_in_decoder_raises_memory_error(tmp_path, monkeypatch, error):
    def raise_error(image):
        raise error

    Image.fromarray(EYE).save(tmp_path / "a.png")
    monkeypatch.setattr(ImageFile.ImageFile, "load", raise_error)
    with pytest.raises(MemoryError):
        encode(tmp_path, threads=1)
