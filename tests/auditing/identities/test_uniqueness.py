import irisfast
import numpy as np
import pytest
from irisfast.auditing.identities.grouping import create_audit_matcher
from irisfast.auditing.identities.uniqueness import compute_capacity, measure_uniqueness
from irisfast.simulation import simulate_strip
from support.synthetic_codes import make_captures


def test_measure_uniqueness_of_blends_of_few_eyes_counts_few_identities():
    """The distances form one wide distribution, which a fit to the set alone would take for impostors."""
    eyes = np.array([simulate_strip(identity, 0)[0] for identity in range(20)], float)
    weights = np.random.default_rng(0).standard_normal((300, len(eyes)))
    blends = np.tensordot(weights, eyes - eyes.mean(axis=(1, 2), keepdims=True), 1)
    gallery = irisfast.encode_strips(np.clip(128 + blends / 5, 0, 255).astype(np.uint8))
    assert measure_uniqueness(gallery, create_audit_matcher(gallery.shape), None).distinct < len(gallery) // 3
    grouping = irisfast.dedupe(gallery, shifts="all", mirror=True)
    assert grouping.floored and grouping.eyes < len(gallery) // 3


def test_audit_of_impostors_with_short_codes_counts_all_as_distinct():
    codes = np.random.default_rng(0).random((400, 2, 64, 2)) < 0.5
    gallery = irisfast.Gallery.from_arrays(codes, np.ones_like(codes))
    assert irisfast.audit(gallery).uniqueness.distinct == irisfast.dedupe(gallery).eyes == 400


def test_audit_of_sharded_set_ignores_shard_labels():
    codes = np.random.default_rng(0).random((1600, 8, 32, 4)) < 0.5
    gallery = irisfast.Gallery.from_arrays(codes, np.ones_like(codes), np.arange(1600) // 100)
    assert irisfast.audit(gallery).uniqueness.distinct == 1600


def test_audit_of_labelled_set_counts_duplicate_and_inconsistent_identities():
    eyes = [*np.repeat(range(30), 3), 0, 0, 0, 100, 101, 102, 1, 103, 103]
    uniqueness = irisfast.audit(
        irisfast.Gallery.from_arrays(*make_captures(eyes), np.repeat(range(33), 3))
    ).uniqueness
    assert (uniqueness.claimed, uniqueness.distinct, uniqueness.inconsistent) == (33, 32, 1)
    assert [group.tolist() for group in uniqueness.duplicate_groups] == [[0, 30]]


def test_audit_of_independent_bits_gives_their_count_as_degrees_of_freedom():
    codes = np.random.default_rng(0).random((150, 4, 64, 3)) < 0.5
    audit = irisfast.audit(irisfast.Gallery.from_arrays(codes, np.ones_like(codes)))
    assert audit.uniqueness.variety.degrees_of_freedom == pytest.approx(768, rel=0.05)
    assert "mirror" in audit.caveats[0]


def test_compute_capacity_gives_birthday_bound():
    assert compute_capacity(1 / 365) == pytest.approx(23, abs=0.1)
