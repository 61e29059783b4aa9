"""The iris-code detector, on imported codes."""

import irisfast
import numpy as np
import pytest
from irisfast import Gallery
from irisfast.reference.matching import mirror_codes
from support.audit_galleries import join_galleries, list_statuses
from support.synthetic_codes import SHAPE, make_captures, make_gallery


def test_check_images_of_rotated_and_mirrored_captures_finds_alignment(code_detector, impostor_codes):
    codes, masks = make_captures([4, 9], seed=5)
    codes[1:], masks[1:] = mirror_codes(codes[1:], masks[1:])
    codes[0], masks[0] = np.roll([codes[0], masks[0]], -64, axis=2)
    findings = code_detector.check_images(join_galleries(Gallery.from_arrays(codes, masks), impostor_codes))
    assert list_statuses(findings) == ["leak"] * 2 + ["clean"] * 200
    alignments = [(int(each.nearest_real) // 3, each.rotation, each.mirrored) for each in findings[:2]]
    assert alignments == [(4, 90, False), (9, 0, True)]


@pytest.mark.parametrize("inverted_bits", ["0101", "1010", "0011", "0000"])
def test_check_images_under_each_mirror_convention_finds_leak(code_detector, inverted_bits):
    codes, masks = make_captures([4], seed=5)
    mirrored_codes = codes[:, :, ::-1] ^ np.array([bit == "1" for bit in inverted_bits])
    (finding,) = code_detector.check_images(Gallery.from_arrays(mirrored_codes, masks[:, :, ::-1]))
    assert (finding.status, finding.mirrored, int(finding.nearest_real) // 3) == ("leak", True, 4)


@pytest.mark.parametrize("shape", [(512, 1, 1), (256, 2, 1), (64, 4, 2), (1, 1, 64), (4, 127, 1), (7, 33, 3)])
def test_audit_of_codes_with_unusual_shape_releases_no_plant(shape):
    rng = np.random.default_rng(0)
    eye_codes = rng.random((100, *shape)) < 0.5

    def create_gallery(eyes):
        codes = eye_codes[eyes] ^ (rng.random((len(eyes), *shape)) < 0.08)
        return Gallery.from_arrays(codes, np.ones_like(codes), eyes)

    audit = irisfast.audit(create_gallery(np.arange(30, 100)), create_gallery(np.arange(80) // 2))
    assert not audit.images.releasable[:10].any()
    if np.prod(shape) > 64:  # With 64 bits the threshold collapses.
        assert list_statuses(audit.images) == ["leak"] * 10 + ["clean"] * 60


def test_audit_of_copy_among_tied_captures_names_its_original():
    real = make_gallery(range(20), samples=4, flip_rate=0.02)
    audit = irisfast.audit(real.take([6, 7, 40]), real)
    assert irisfast.distances(real.take([7]), real.take([4]), score="normalized") == 0
    assert [(each.nearest_real, each.distance) for each in audit.images] == [("6", 0), ("7", 0), ("40", 0)]


def test_audit_of_periodic_or_masked_codes_leaves_them_unchecked(real_codes, impostor_codes):
    stripes = np.broadcast_to((np.arange(256) // 16 % 2 == 0)[:, None], SHAPE)
    periodic_codes = stripes ^ (np.random.default_rng(0).random((2, *SHAPE)) < 0.1)
    codes, masks = impostor_codes.take(slice(3)).to_arrays()
    codes[0] = periodic_codes[0]
    masks[1] = False
    masks[2, 1:] = False
    periodic_real = Gallery.from_arrays(periodic_codes[1:], np.ones_like(periodic_codes[1:]), ["ring"])
    audit = irisfast.audit(Gallery.from_arrays(codes, masks), join_galleries(real_codes, periodic_real))
    assert audit.images[0].distance < audit.threshold
    assert list_statuses(audit.images) == ["unchecked"] * 3
