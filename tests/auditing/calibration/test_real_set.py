from dataclasses import replace

import irisfast
import numpy as np
import pytest
from irisfast import Gallery
from irisfast.auditing.calibration.real_set import calibrate
from irisfast.matching.reductions import ReductionSpec
from support.synthetic_codes import make_gallery


@pytest.fixture(scope="module")
def real():
    return make_gallery(range(100), samples=3)


@pytest.fixture(scope="module")
def calibration(real):
    return calibrate(real)


def test_release_threshold_withholds_about_1_percent_of_impostors(real, calibration):
    nearest = calibration.matcher.reduce_pairs(
        make_gallery(range(1000, 2500)), real, ReductionSpec(k=1)
    ).distance[:, 0]
    assert 0.002 < (nearest <= calibration.thresholds.release_threshold).mean() < 0.04
    assert nearest.min() > calibration.compute_leak_threshold(len(nearest))


def test_leak_threshold_with_more_probes_is_lower_and_has_interval(calibration):
    assert (
        calibration.compute_leak_threshold(10**6)
        < calibration.compute_leak_threshold(100)
        < calibration.thresholds.release_threshold
    )
    assert all(0 < error < 0.03 for error in calibration.bootstrap_threshold_errors(10**5, 0.01))


def test_calibrate_with_eyes_enrolled_twice_lists_suspects_and_keeps_thresholds(real, calibration):
    duplicates = replace(make_gallery([3, 7], samples=3, seed=1), identities=["x"] * 3 + ["y"] * 3)
    actual = calibrate(Gallery.concatenate([real, duplicates]))
    assert {suspect[:2] for suspect in actual.suspect_labels} == {("3", "x"), ("7", "y")}
    assert actual.eye_count == 100
    assert actual.compute_leak_threshold(1000) == pytest.approx(
        calibration.compute_leak_threshold(1000), abs=0.003
    )
    assert actual.thresholds.release_threshold == pytest.approx(
        calibration.thresholds.release_threshold, abs=0.002
    )
    assert not calibration.suspect_labels


@pytest.mark.parametrize("labels", ["none", "some", "directories"])
def test_calibrate_with_missing_labels_recovers_eyes_by_matching(real, calibration, labels):
    identities = {
        "none": [None] * 300,
        "some": [None if index % 2 else identity for index, identity in enumerate(real.identities)],
        "directories": ["train"] * 240 + ["test"] * 60,
    }
    actual = calibrate(replace(real, identities=identities[labels]))
    assert actual.is_estimated and not calibration.is_estimated and not actual.suspect_labels
    assert np.array_equal(actual.eyes, calibration.eyes)
    assert actual.tail == calibration.tail


@pytest.mark.parametrize("eye_count", [1, 4, 14])
def test_calibrate_with_few_eyes_gives_conservative_thresholds(calibration, eye_count):
    actual = calibrate(make_gallery(range(eye_count), samples=3))
    assert not actual.thresholds.is_calibrated
    assert (
        -0.05
        < actual.tail.compute_threshold(1e4, 0.01) - calibration.tail.compute_threshold(1e4, 0.01)
        < 0.005
    )


@pytest.mark.parametrize(("matches_mates", "expected_count"), [(True, 0), (False, 6)])
def test_audit_low_confidence_real_templates_are_unchecked_unless_they_match_a_mate(
    matches_mates, expected_count
):
    real = make_gallery(range(30), samples=3)
    if not matches_mates:
        impostors = replace(make_gallery(range(500, 506)), identities=real.identities[:6])
        real = Gallery.concatenate([impostors, real.take(slice(6, None))])
    real = replace(real, attributes={"confidence": np.where(np.arange(90) < 6, 0.1, 1)})
    leak_test = irisfast.audit(make_gallery(range(1000, 1010)), real).leak_test
    assert leak_test.real_unchecked_count == expected_count
