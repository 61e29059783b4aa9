"""Unwrapping and Gabor kernels against their NumPy reference implementations, bit for bit."""

from dataclasses import replace

import irisfast
import numpy as np
import pytest
from irisfast import InputError
from irisfast.encoding.presets import PRESETS, MaskRules
from irisfast.reference import codes as reference
from irisfast.reference.matching import mirror_codes
from numpy.testing import assert_array_equal
from support.seeded_inputs import make_eye_inputs

# Two planes, an uneven grid, and every mask rule at once.
IRREGULAR_PRESET = replace(
    PRESETS["open-iris"], name="irregular", rows=tuple(row / 19 for row in range(19)), columns=45,
    rules=MaskRules(min_coverage_fraction=0.6, weak_fraction=0.3,
                    amplitude_range=(0.001, 0.2), phase_margin=9),
)  # fmt: skip
ALL_PRESETS = {**PRESETS, "irregular": IRREGULAR_PRESET}


@pytest.mark.parametrize("name", ALL_PRESETS)
def test_encode_segmented_any_preset_matches_reference(device, name):
    preset = ALL_PRESETS[name]
    images, boundaries, masks = make_eye_inputs(2, point_count=512 if name == "open-iris" else 37)
    strips = irisfast.unwrap(images, boundaries, masks, preset, device=device)
    codes, usable = irisfast.encode_segmented(images, boundaries, masks, preset, device=device).to_arrays()
    for index in range(len(images)):
        expected = reference.unwrap(images[index], boundaries[index], masks[index], preset.sampling)
        assert_array_equal((strips.images[index], strips.masks[index]), expected)
        assert_array_equal((codes[index], usable[index]), reference.encode_strip(*expected, preset))
    assert usable.any()
    assert not strips.masks.all()


@pytest.mark.parametrize("name", ALL_PRESETS)
@pytest.mark.parametrize("size", [(8, 8), (33, 301)])
def test_encode_strips_any_size_matches_reference(device, name, size):
    rng = np.random.default_rng(size)
    strips = rng.integers(0, 256, (3, *size), np.uint8)
    strips[1] = 255
    masks = rng.random(strips.shape) < np.array([0.95, 1, 0])[:, None, None]
    actual = irisfast.encode_strips(strips, masks, ALL_PRESETS[name], device=device).to_arrays()
    for index in range(len(strips)):
        assert_array_equal(
            (actual[0][index], actual[1][index]),
            reference.encode_strip(strips[index], masks[index], ALL_PRESETS[name]),
        )
    unmasked = irisfast.encode_strips(strips[:1], None, ALL_PRESETS[name], device=device).to_arrays()
    assert_array_equal(
        np.array(unmasked)[:, 0], reference.encode_strip(strips[0], masks[1], ALL_PRESETS[name])
    )


def test_encode_strips_mirrored_strip_gives_mirrored_code():
    strips = np.random.default_rng(0).integers(0, 256, (1, 64, 512), np.uint8)
    codes, masks = irisfast.encode_strips(strips[:, :, (256 - np.arange(512)) % 512]).to_arrays()
    expected_codes, expected_masks = mirror_codes(*irisfast.encode_strips(strips).to_arrays())
    assert_array_equal(masks, expected_masks)
    assert_array_equal(codes[masks], expected_codes[masks])


def test_encode_segmented_any_threads_or_strides_give_same_templates():
    images, boundaries, masks = make_eye_inputs(70)
    expected = irisfast.encode_segmented(images, boundaries, masks, threads=3).templates.to_numpy()
    reversed_gallery = irisfast.encode_segmented(
        images[::-1], boundaries[::-1].astype(float), masks[::-1], threads=1
    )
    assert_array_equal(reversed_gallery.templates.to_numpy()[::-1], expected)


def test_encode_strips_empty_batch_gives_empty_gallery(device):
    assert len(irisfast.encode_strips(np.empty((0, 64, 512), np.uint8), device=device)) == 0


def test_encode_strips_and_unwrap_invalid_input_names_cause():
    images, boundaries, masks = make_eye_inputs(2)
    for cause, call in {
        "must be uint8, not float64": lambda: irisfast.encode_strips(images / 255),
        r"shape \(N, H, W\)": lambda: irisfast.encode_strips(images[0]),
        "differ in shape": lambda: irisfast.encode_strips(images, masks[:1]),
        "height must be 8 to": lambda: irisfast.encode_strips(images[:, :3]),
        "preset must be one of": lambda: irisfast.encode_strips(images, preset="none"),
        "must be finite": lambda: irisfast.unwrap(images, boundaries * np.nan),
        r"\(2, 2, P, 2\)": lambda: irisfast.unwrap(images, boundaries[:1]),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()
