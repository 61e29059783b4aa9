"""Every matching kernel gives exactly the results of the NumPy reference implementation."""

import irisfast
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from irisfast import Gallery
from irisfast.reference.matching import mirror_codes
from numpy.testing import assert_array_equal
from support.match_cases import CASES, compute_expected, make_adversarial_case, make_case
from support.seeded_inputs import make_random_codes


def check_distances(probes, gallery, options, expected, device):
    actual = irisfast.distances(
        Gallery.from_arrays(*probes), Gallery.from_arrays(*gallery), device=device, **options
    )
    assert_array_equal(actual, expected[0], strict=True)


def check_alignments(probes, gallery, options, expected, device):
    pairs = np.random.default_rng(0).permutation(np.argwhere(np.ones(expected[0].shape)))
    actual = irisfast.compare(
        Gallery.from_arrays(*probes), Gallery.from_arrays(*gallery), pairs, device=device, **options
    )
    for field, values in zip(("distance", "shift", "bits", "mirrored"), expected, strict=True):
        assert_array_equal(getattr(actual, field), values[*pairs.T], err_msg=field)


@pytest.mark.parametrize("name", CASES)
def test_distances_each_kernel_equals_reference(kernel, name):
    check_distances(*make_case(name), kernel)


@pytest.mark.parametrize("shifts", [15, "all"])
def test_distances_adversarial_codes_equal_reference(kernel, shifts):
    check_distances(*make_adversarial_case(shifts), kernel)


@pytest.mark.parametrize("name", CASES)
def test_compare_each_device_equals_reference(device, name):
    check_alignments(*make_case(name), device)


def test_compare_tied_alignments_equal_reference(device):
    check_alignments(*make_adversarial_case(15), device)


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 40).map(lambda n: 2 * n), st.sampled_from([2, 4, 6])),
    score=st.sampled_from(["hamming", "normalized", "open-iris"]),
    shifts=st.integers(0, 45),
    mirror=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_matching_random_shape_and_shifts_equals_reference(kernel, shape, score, shifts, mirror, seed):
    probes = make_random_codes(3, seed, shape, (0, 1))
    gallery = make_random_codes(4, seed + 1, shape, (0, 1))
    options = {"score": score, "shifts": shifts, "mirror": mirror}
    expected = compute_expected(probes, gallery, options)
    check_distances(probes, gallery, options, expected, kernel)
    check_alignments(probes, gallery, options, expected, kernel)


def test_matching_osiris_score_equals_reference():
    probes = make_random_codes(4, 1, (8, 512, 6))
    gallery = make_random_codes(5, 2, (8, 512, 6))
    gallery[1][0] = False
    expected = compute_expected(probes, gallery, {"score": "osiris"})
    assert_array_equal(expected[0][:, 0], 1)
    check_distances(probes, gallery, {"score": "osiris"}, expected, "cpu")
    check_alignments(probes, gallery, {"score": "osiris"}, expected, "cpu")


def test_compare_rotated_and_mirrored_copies_returns_their_shifts():
    codes, masks = make_random_codes(1, 3)
    mirrored = mirror_codes(codes, masks)
    gallery = Gallery.from_arrays(
        *(
            np.concatenate([np.roll(original, 7, 2), np.roll(reflected, -100, 2)])
            for original, reflected in zip((codes, masks), mirrored, strict=True)
        )
    )
    actual = irisfast.compare(
        Gallery.from_arrays(codes, masks), gallery, [(0, 0), (0, 1)], "all", mirror=True
    )
    assert actual.distance.tolist() == [0, 0]
    assert actual.shift.tolist() == [7, -100]
    assert actual.mirrored.tolist() == [False, True]
    assert actual.bits.tolist() == [masks.sum()] * 2
