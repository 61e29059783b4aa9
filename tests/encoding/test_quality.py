import cv2
import numpy as np
import pytest
from irisfast import _core
from irisfast.encoding.quality import compute_eye_measures, compute_eye_statistics, compute_strip_measures
from irisfast.reference import quality as reference
from irisfast.simulation import simulate_eye

ANGLES = 2 * np.pi * np.arange(64) / 64
RAYS = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=-1)
Y, X = np.indices((300, 400))


def compute_measures(image, boundaries, mask):
    measures = compute_eye_measures(
        np.array([compute_eye_statistics(image, boundaries, mask)]), boundaries[None]
    )
    return {name: values[0] for name, values in measures.items()}


def make_disc_image(centre=(200.3, 150.4), pupil_offset=0, levels=(20, 100, 180), ripple=0.0):
    """Return image, boundaries and mask of a uniform iris of radius 100 and a pupil of radius 40."""
    pupil_centre = np.add(centre, (pupil_offset, 0))
    in_pupil = np.hypot(X - pupil_centre[0], Y - pupil_centre[1]) <= 40
    in_iris = np.hypot(X - centre[0], Y - centre[1]) <= 100
    pupil = pupil_centre + (40 + ripple * np.cos(3 * ANGLES))[:, None] * RAYS
    image = np.select([in_pupil, in_iris], levels[:2], levels[2]).astype(np.uint8)
    return image, np.stack([pupil, centre + 100 * RAYS]).astype(np.float32), in_iris & ~in_pupil


def test_eye_measures_uniform_discs_give_known_values():
    image, boundaries, mask = make_disc_image(pupil_offset=5)
    fractions = np.array([0.4**2, 1 - 0.4**2, 0]) * np.pi * 100**2 / image.size
    fractions[2] = 1 - fractions.sum()
    expected = {
        "usable_area": 100,
        "iris_sclera_contrast": 100 * 80 / 240,
        "iris_pupil_contrast": 100 * 2 / 2.75,
        "pupil_circularity": 100,
        "grey_scale_use": -(fractions * np.log2(fractions)).sum(),
        "iris_radius": 100,
        "dilation": 40,
        "concentricity": 95,
        "margin_adequacy": 100,
    }
    measures = compute_measures(image, boundaries, mask)
    assert {name: measures[name] for name in expected} == pytest.approx(expected, rel=2e-3)
    assert measures["quality"] == pytest.approx(
        measures["grey_scale_use"] / 6 * measures["sharpness"], rel=1e-4
    )


def test_eye_measures_occlusion_lowers_area_but_not_contrast():
    image, boundaries, mask = make_disc_image()
    image[:175][image[:175] > 20] = 250
    mask[:175] = False
    measures = compute_measures(image, boundaries, mask)
    assert measures["usable_area"] == pytest.approx(100 * mask.sum() / (np.pi * (100**2 - 40**2)), rel=2e-3)
    assert measures["iris_sclera_contrast"] == pytest.approx(100 * 80 / 240)


@pytest.mark.parametrize(
    ("centre", "margin"),
    [((130, 150), 50), ((285, 150), 25), ((200, 115), 75), ((200, 198), 10), ((50, 150), 0)],
)
def test_margin_adequacy_each_side_gives_known_value(centre, margin):
    assert compute_measures(*make_disc_image(centre))["margin_adequacy"] == pytest.approx(margin, abs=0.01)


def test_pupil_circularity_third_harmonic_gives_known_value():
    # The third harmonic is 64 × 1.5 / 2 = 48, and 48² / 64 = 36.
    assert compute_measures(*make_disc_image(ripple=1.5))["pupil_circularity"] == pytest.approx(64, abs=0.01)


def test_eye_measures_bright_pupil_or_occluded_iris_gives_zero_contrast():
    assert compute_measures(*make_disc_image(levels=(120, 100, 180)))["iris_sclera_contrast"] == 0
    image, boundaries, mask = make_disc_image()
    occluded = compute_measures(image, boundaries, np.zeros_like(mask))
    assert occluded["iris_sclera_contrast"] == occluded["iris_pupil_contrast"] == occluded["quality"] == 0


def test_sharpness_known_pattern_matches_formula_and_falls_with_blur():
    _, boundaries, mask = make_disc_image()
    dots = np.zeros(mask.shape, np.uint8)
    assert compute_measures(dots + 77, boundaries, mask)["sharpness"] == 0
    dots[::4, ::4] = 50  # under the centre tap, −40, and four taps of 2
    power = (50 * (-40 + 4 * 2)) ** 2
    assert compute_measures(dots, boundaries, mask)["sharpness"] == pytest.approx(
        100 * power**2 / (power**2 + 1.8e6**2)
    )
    eye = simulate_eye(0, 0)
    blurred = [cv2.GaussianBlur(eye.image, (0, 0), sigma) for sigma in (0.1, 1, 2, 4)]
    assert (
        np.diff([compute_measures(image, eye.boundaries, eye.mask)["sharpness"] for image in blurred]) < 0
    ).all()


def test_strip_measures_bar_pattern_gives_known_values():
    mask = np.ones((32, 128), bool)
    bars = np.tile(np.repeat(np.uint8([50, 130]), 8), (32, 8))
    assert compute_strip_measures(bars, mask) == pytest.approx(
        (80 / 8, 1 / 8)
    )  # a step of 80 in every 8 columns
    assert compute_strip_measures(bars, mask, edge_detector=lambda strip: strip > 100)[1] == 0.5
    bars[16:] = 0
    mask[16:] = False
    assert compute_strip_measures(bars, mask) == pytest.approx((80 / 8, 1 / 8))
    assert np.isnan(compute_strip_measures(bars, np.zeros_like(mask))).all()


@pytest.mark.parametrize("seed", range(40))
def test_statistics_kernels_random_input_match_reference(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 12 if seed < 10 else 120, 2)
    image = (rng.integers(0, 256, shape) if seed % 2 else 255 * rng.integers(0, 2, shape)).astype(np.uint8)
    mask = rng.random(shape) < rng.choice([0, 0.5, 0.95, 1])
    centre = rng.uniform(-0.2, 1.2, 2) * shape[::-1]
    circles = np.array(
        [[*(centre + rng.normal(0, 6, 2)), rng.uniform(1, 20)], [*centre, rng.uniform(10, 60)]]
    )
    np.testing.assert_allclose(
        _core.compute_eye_statistics(image, mask, *circles.tolist()),
        reference.compute_eye_statistics(image, mask, circles),
        1e-12,
    )
    np.testing.assert_allclose(
        _core.compute_strip_statistics(image, mask), reference.compute_strip_statistics(image, mask), 1e-12
    )
