import numpy as np
import pytest
from irisfast import Gallery, InputError, audit
from irisfast.auditing.identities.grouping import dedupe
from irisfast.reference.matching import mirror_codes
from support.synthetic_codes import SHAPE, make_captures, make_gallery


def test_dedupe_with_uneven_group_sizes_recovers_eyes():
    eyes = np.random.default_rng(0).permutation([*range(60), 0, 1, 1, *[2] * 5, *[3] * 40]).tolist()
    grouping = dedupe(Gallery.from_arrays(*make_captures(eyes)))
    assert grouping.eyes == len(set(zip(eyes, grouping.groups, strict=True))) == 60
    assert sorted(map(len, grouping.duplicates)) == [2, 3, 6, 41]


@pytest.mark.parametrize("eye_count", [1, 2, 10])
def test_dedupe_of_mode_collapsed_set_counts_its_eyes(eye_count):
    assert dedupe(make_gallery(range(eye_count), samples=300 // eye_count)).eyes == eye_count


def test_dedupe_with_saturated_neighbour_lists_keeps_eyes_whole():
    assert dedupe(make_gallery(range(5), samples=12).take(np.repeat(np.arange(60), 10))).eyes == 5


def test_dedupe_with_blend_of_two_eyes_keeps_them_apart():
    codes, masks = make_captures([0, 0, 0, 1, 1, 1, *range(2, 40)], flip_rate=0.08)
    codes[-1, :8] = codes[0, :8]
    codes[-1, 8:] = codes[3, 8:]
    grouping = dedupe(Gallery.from_arrays(codes, masks))
    assert grouping.distance[-1] < grouping.threshold
    assert grouping.groups[:6].tolist() == [0, 0, 0, 1, 1, 1]


def test_dedupe_of_periodic_codes_does_not_link_them():
    codes, masks = make_captures(list(range(40)))
    stripes = np.broadcast_to((np.arange(256) // 16 % 2 == 0)[:, None], SHAPE)
    codes[:3] = stripes ^ (np.random.default_rng(0).random((3, *SHAPE)) < 0.1)
    grouping = dedupe(Gallery.from_arrays(codes, masks))
    assert (grouping.distance[:3] < grouping.threshold).all()
    assert grouping.eyes == 40


def test_dedupe_with_more_chance_links_raises_threshold():
    gallery = make_gallery(range(300))
    strict = dedupe(gallery)
    loose = dedupe(gallery, chance_links=50)
    assert strict.threshold < loose.threshold
    assert strict.eyes == 300 and loose.eyes > 250
    assert dedupe(gallery, threshold=strict.threshold).chance_links == pytest.approx(0.01)
    with pytest.raises(InputError, match="chance links"):
        dedupe(gallery, chance_links=0)


def test_dedupe_with_mirrored_and_rotated_copies_counts_as_audit_does():
    codes, masks = make_captures([*range(30), 0, 1])
    codes[30:31], masks[30:31] = mirror_codes(codes[30:31], masks[30:31])
    codes[31], masks[31] = np.roll([codes[31], masks[31]], 100, axis=2)
    gallery = Gallery.from_arrays(codes, masks)
    assert dedupe(gallery).eyes == audit(gallery).uniqueness.distinct == 30
    assert dedupe(gallery, mirror=False).eyes == 31
