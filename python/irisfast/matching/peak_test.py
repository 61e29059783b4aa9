"""The peak test: two images of one eye are close at one rotation only.

A wrong segmentation can encode a ring of lights or a shadow instead of an iris. Two such codes can be very
close, but then they are also close, or complementary, at many other rotations.
"""

import numpy as np

from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.config import MatchConfig
from irisfast.matching.matcher import Matcher, ReductionResult

# Peak heights, in standard deviations of the pair's other rotations. Codes without an iris reach about 4,
# and two images of one eye 6 to 20.
MIN_PEAK = 5.0
MIN_COARSE_PEAK = 9.0  # a peak this high over COARSE_ROTATION_COUNT rotations needs no finer estimate
COARSE_ROTATION_COUNT = 8
FINE_ROTATION_COUNT = 96
MIN_COLUMN_COUNT = 32  # with fewer columns, the peak itself is too large a part of the rotations
MAX_COPY_HAMMING_DISTANCE = 0.05  # up to this distance a code is a copy, whatever it encodes
WORDS_PER_CHUNK = 1 << 16
TEMPLATES_PER_CHUNK = 1024

_TRIMMED_FRACTION = 7 / 8  # of the rotations; dropping the closest ones drops a true peak
_TRIMMED_MEAN = 0.6306  # the mean of that fraction of a standard normal's magnitudes
_IMAGINARY_BITS = np.uint64(0xAAAA_AAAA_AAAA_AAAA)


def find_confirmed_matches(
    probes: Gallery,
    gallery: Gallery,
    neighbours: ReductionResult,
    threshold: float | np.ndarray,
    matcher: Matcher,
) -> np.ndarray:
    """Return bool (N,): whether each probe's nearest neighbour is within `threshold` and has a peak."""
    pairs = np.column_stack([np.arange(len(probes)), neighbours.index[:, 0]])
    return confirm_pairs(probes, gallery, pairs, neighbours.distance[:, 0], threshold, matcher)


def confirm_pairs(
    probes: Gallery,
    gallery: Gallery,
    pairs: np.ndarray,
    distances: np.ndarray,
    threshold: float | np.ndarray,
    matcher: Matcher,
) -> np.ndarray:
    """Return bool (L,): whether each of the (L, 2) `pairs` is within `threshold` and passes the peak test.

    `distances` are the pairs' normalized scores. Codes that have too few rotations to test always pass.
    """
    is_confirmed = distances <= threshold
    if probes.shape.columns >= MIN_COLUMN_COUNT:
        comparison = matcher.create_config(probes, gallery)
        indices = np.flatnonzero(is_confirmed)
        is_confirmed[indices] = _test_peaks(probes, gallery, pairs[indices], distances[indices], comparison)
    return is_confirmed


def estimate_rotation_deviation(
    probes: Gallery,
    gallery: Gallery,
    pairs: np.ndarray,
    comparison: MatchConfig,
    rotation_count: int = FINE_ROTATION_COUNT,
) -> np.ndarray:
    """Return each pair's standard deviation of the normalized score about 0.5, over random rotations."""
    _, planes, columns = comparison.shape.packed
    # Evenly spaced shifts could miss a periodic code.
    shifts = np.random.default_rng(0).permutation(columns)[:rotation_count]
    chunk_size = max(1, WORDS_PER_CHUNK // (len(shifts) * planes * columns))
    deviations = [np.empty(0)]
    for start in range(0, len(pairs), chunk_size):
        probe_indices, gallery_indices = pairs[start : start + chunk_size].T
        probe_words = probes.templates.take(probe_indices)
        gallery_words = gallery.templates.take(gallery_indices)
        views = [probe_words, _mirror_words(probe_words)] if comparison.mirror else [probe_words]
        offsets = np.sort(
            np.hstack([_compute_score_offsets(view, gallery_words, shifts, comparison) for view in views])
        )
        trimmed_count = max(1, int(_TRIMMED_FRACTION * offsets.shape[1]))
        deviations.append(offsets[:, :trimmed_count].mean(axis=1) / _TRIMMED_MEAN)
    return np.concatenate(deviations)


def normalize_distance(
    hamming_distance: np.ndarray | float, bit_count: np.ndarray, comparison: MatchConfig
) -> np.ndarray:
    """Return the unclamped normalized score of pairs that have `bit_count` usable bits in common."""
    return 0.5 - (0.5 - hamming_distance) * np.sqrt(bit_count / (comparison.shape.size / 2))


def count_usable_bits(gallery: Gallery) -> np.ndarray:
    starts = range(0, max(len(gallery), 1), TEMPLATES_PER_CHUNK)
    chunks = (gallery.templates.slice_rows(start, start + TEMPLATES_PER_CHUNK) for start in starts)
    return np.concatenate([_count_bits(chunk.to_numpy()[:, 1], (1, 2)) for chunk in chunks])


def _test_peaks(
    probes: Gallery, gallery: Gallery, pairs: np.ndarray, distances: np.ndarray, comparison: MatchConfig
) -> np.ndarray:
    heights = 0.5 - distances
    coarse_deviations = estimate_rotation_deviation(probes, gallery, pairs, comparison, COARSE_ROTATION_COUNT)
    has_peak = heights >= MIN_COARSE_PEAK * coarse_deviations
    undecided = np.flatnonzero(~has_peak)
    deviations = estimate_rotation_deviation(probes, gallery, pairs[undecided], comparison)
    bit_counts = np.minimum(
        count_usable_bits(probes.take(pairs[undecided, 0])),
        count_usable_bits(gallery.take(pairs[undecided, 1])),
    )
    max_copy_distances = np.maximum(normalize_distance(MAX_COPY_HAMMING_DISTANCE, bit_counts, comparison), 0)
    is_copy = distances[undecided] <= max_copy_distances
    has_peak[undecided] = is_copy | (heights[undecided] >= MIN_PEAK * deviations)
    return has_peak


def _mirror_words(words: np.ndarray) -> np.ndarray:
    """Return the mirror images of packed templates, up to a rotation."""
    mirrored = words[..., ::-1].copy()
    mirrored[:, 0] ^= _IMAGINARY_BITS
    return mirrored


def _compute_score_offsets(
    probe_words: np.ndarray, gallery_words: np.ndarray, shifts: np.ndarray, comparison: MatchConfig
) -> np.ndarray:
    """Return |score − 0.5| of L pairs of packed templates at each shift, as (L, shifts)."""
    column_count = probe_words.shape[-1]
    windows = np.lib.stride_tricks.sliding_window_view(np.tile(probe_words, 2), column_count, axis=-1)
    shifted = windows[:, :, :, shifts]  # (L, code and mask, planes, shifts, columns)
    common_mask = shifted[:, 1] & gallery_words[:, 1, :, None]
    bit_counts = _count_bits(common_mask, (1, 3))
    differing_counts = _count_bits((shifted[:, 0] ^ gallery_words[:, 0, :, None]) & common_mask, (1, 3))
    hamming_distances = differing_counts / np.maximum(bit_counts, 1)
    return np.abs(normalize_distance(hamming_distances, bit_counts, comparison) - 0.5)


def _count_bits(words: np.ndarray, axes: tuple[int, int]) -> np.ndarray:
    return np.bitwise_count(words).sum(axis=axes, dtype=np.int32)
