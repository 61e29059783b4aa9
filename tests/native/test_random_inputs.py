"""Native code on random inputs. These tests are most effective under `make test-sanitized`."""

from dataclasses import replace

import cv2
import irisfast
import numpy as np
import pytest
from irisfast import Gallery, _core
from irisfast.matching.matcher import Matcher
from irisfast.simulation import simulate_eye
from numpy.testing import assert_array_equal
from support.match_cases import compute_expected
from support.seeded_inputs import make_random_codes
from support.trials import TRIALS

EYE_IMAGE = simulate_eye(0, 0).image


def sample_sizes(rng, min_size, max_size, count=2):
    return np.exp(rng.uniform(np.log(min_size), np.log(max_size + 1), count)).astype(int).tolist()


def make_random_image(rng):
    """Return a resized eye crop, noise or a constant image, with random ellipses and a random border."""
    width, height = sample_sizes(rng, 2, 500) if rng.random() < 0.5 else sample_sizes(rng, 40, 300)
    top, left = rng.integers(0, (120, 160))
    backgrounds = [
        EYE_IMAGE[top : top + rng.integers(2, 240), left : left + rng.integers(2, 320)],
        rng.integers(0, rng.choice([2, 8, 256]), sample_sizes(rng, 1, 200), np.uint8),
        np.full((1, 1), rng.choice([0, 128, 255]), np.uint8),
    ]
    image = cv2.resize(backgrounds[rng.integers(3)], (width, height), interpolation=rng.integers(2))
    for _ in range(rng.integers(5)):
        centre = rng.integers(-5, (width + 5, height + 5)).tolist()
        grey = int(rng.choice([0, 40, 120, 255]))
        axes = (
            sample_sizes(rng, 1, max(width, height))
            if rng.random() < 0.5
            else sample_sizes(rng, 1, min(width, height), 1) * 2
        )
        cv2.ellipse(image, centre, axes, rng.uniform(0, 180), 0, 360, grey, int(rng.choice([-1, -1, 1, 5])))
    return np.pad(image, rng.integers(0, 20, (2, 2)) * (rng.random() < 0.2))


def test_segmentation_and_statistics_random_images_return_valid_values():
    rng = np.random.default_rng(0)
    segmented_count = 0
    for _ in range(150 * TRIALS):
        image = make_random_image(rng)
        measurements, mask = _core.segment_eye(image)
        texture, usable = _core.segment_strip(image)
        assert np.isfinite(texture) and max(mask.view(np.uint8).max(), usable.view(np.uint8).max()) <= 1
        if measurements is not None:
            segmented_count += 1
            assert np.abs(measurements.boundaries).max() < 10 * max(image.shape)
            assert np.isfinite([measurements.blur, measurements.texture, measurements.limbus_support]).all()
        circles = rng.uniform(-0.5, 1.5, (2, 3)) * max(image.shape)
        usable_pixels, ring_pixels, *_ = _core.compute_eye_statistics(image, usable, *circles.tolist())
        assert usable_pixels <= ring_pixels
        assert not _core.compute_strip_statistics(image, usable)[1] > 1
    assert segmented_count > 30 * TRIALS


@pytest.mark.parametrize("preset", ["default", "open-iris", "osiris"])
def test_encoding_random_boundaries_fused_equals_separate_steps(device, preset):
    rng = np.random.default_rng(1)
    for _ in range(2 * TRIALS):
        images = rng.integers(0, 256, (1, *sample_sizes(rng, 1, 60)), np.uint8)
        boundaries = rng.normal(size=(1, 2, rng.integers(3, 9), 2)) * 10.0 ** rng.choice([0, 1, 1, 2, 10, 37])
        strips = irisfast.unwrap(images, boundaries, preset=preset, device=device)
        fused = irisfast.encode_segmented(images, boundaries, preset=preset, device=device)
        separate = irisfast.encode_strips(strips.images, strips.masks, preset, device=device)
        assert fused.templates.digest == separate.templates.digest

        strip = rng.integers(0, 256, (1, *sample_sizes(rng, 8, 700)), np.uint8)
        fully_masked = irisfast.encode_strips(strip, np.zeros(strip.shape, bool), preset, device=device)
        assert not fully_masked.to_arrays()[1].any()


def test_matching_random_shapes_and_algorithms_equals_reference(device):
    algorithm_type = _core.CudaAlgorithm if device == "cuda" else _core.CpuAlgorithm
    algorithms = [None, *algorithm_type.__members__.values()]
    rng = np.random.default_rng(2)
    for _ in range(6 * TRIALS):
        shape = (
            *sample_sizes(rng, 1, 20, 1),
            2 * sample_sizes(rng, 1, 150, 1)[0],
            int(rng.choice([2, 4, 6])),
        )
        arrays = [make_random_codes(count, rng.integers(99), shape) for count in sample_sizes(rng, 1, 9)]
        scores = ["hamming", "normalized", "open-iris", *["osiris"] * (device == "cpu")]
        options = {
            "shifts": sample_sizes(rng, 1, 40, 1)[0],
            "score": rng.choice(scores),
            "mirror": rng.random() < 0.5,
        }
        algorithm = algorithms[rng.integers(len(algorithms))]
        matcher = replace(Matcher.from_call(device=device, **options), algorithm=algorithm)
        actual = matcher.compute_matrix(*(Gallery.from_arrays(*pair) for pair in arrays))
        assert_array_equal(actual, compute_expected(*arrays, options)[0])
