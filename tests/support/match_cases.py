"""Matching test cases, each (probes, gallery, options, expected result of the reference implementation)."""

from functools import cache

from irisfast.io.gallery.templates import CodeShape
from irisfast.matching.config import create_match_config
from irisfast.reference.matching import match_all_pairs
from support.seeded_inputs import DEFAULT_SHAPE, make_adversarial_codes, make_random_codes

# Each case is (probe count, gallery size, code shape, options).
CASES = {
    "default": (37, 71, DEFAULT_SHAPE, {}),
    "normalized": (66, 9, DEFAULT_SHAPE, {"score": "normalized"}),
    "no-shifts": (5, 33, DEFAULT_SHAPE, {"shifts": 0}),
    "past-the-window": (5, 33, DEFAULT_SHAPE, {"shifts": 16}),
    "circle-mirrored": (7, 13, DEFAULT_SHAPE, {"shifts": "all", "mirror": True, "score": "normalized"}),
    "high-min-bits": (9, 11, DEFAULT_SHAPE, {"min_bits": 7000}),
    "200-columns": (9, 35, (16, 200, 4), {"mirror": True}),
    "200-columns-widest": (3, 5, (16, 200, 4), {"shifts": 28}),
    "200-columns-circle": (3, 5, (16, 200, 4), {"shifts": "all"}),
    "few-channels": (9, 35, (3, 256, 2), {"score": "normalized"}),
    "three-planes": (4, 5, (23, 61, 6), {"shifts": 9}),
    "one-bit": (3, 4, (1, 1, 1), {}),
    "open-iris": (6, 9, DEFAULT_SHAPE, {"score": "open-iris", "mirror": True}),
}


def compute_expected(probes, gallery, options):
    return match_all_pairs(probes, gallery, create_match_config(CodeShape(*probes[0].shape[1:]), **options))


@cache
def make_case(name):
    probe_count, gallery_size, shape, options = CASES[name]
    probes = make_random_codes(probe_count, 1, shape)
    gallery = make_random_codes(gallery_size, 2, shape)
    # Include empty masks, and masks that hide one half of the iris.
    probes[1][0] = gallery[1][-1] = False
    gallery[1][1, :, shape[1] // 2 :] = gallery[1][2, :, : shape[1] // 2] = False
    return probes, gallery, options, compute_expected(probes, gallery, options)


@cache
def make_adversarial_case(shifts):
    arrays = make_adversarial_codes()
    probes = tuple(array[:: 1 if shifts == 15 else 11] for array in arrays)
    return probes, arrays, {"shifts": shifts}, compute_expected(probes, arrays, {"shifts": shifts})
