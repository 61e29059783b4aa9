"""The reference implementation of the matching kernels, on bool (N, rows, columns, bits) codes and masks."""

import numpy as np

from irisfast.matching.config import MatchConfig

f32 = np.float32
ArrayPair = tuple[np.ndarray, np.ndarray]  # codes and masks, or two results


def mirror_codes(codes: np.ndarray, masks: np.ndarray) -> ArrayPair:
    """Return the left-right mirror images: column c maps to W/2 − c, and imaginary bits are inverted."""
    _, _, columns, bits = codes.shape
    source = (columns // 2 - np.arange(columns)) % columns
    return codes[:, :, source] ^ (np.arange(bits) % 2 == 1), masks[:, :, source]


def count_bits(probes: ArrayPair, gallery: ArrayPair, columns: slice) -> ArrayPair:
    """Return float64 (N, M) counts of the differing bits d and the jointly valid bits n in `columns`."""

    def count_common(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.tensordot(
            a[:, :, columns].astype(f32), b[:, :, columns].astype(f32), ((1, 2, 3), (1, 2, 3))
        ).astype(float)

    (a, a_valid), (b, b_valid) = probes, gallery
    return count_common(a & a_valid, ~b & b_valid) + count_common(~a & a_valid, b & b_valid), count_common(
        a_valid, b_valid
    )


def _score_open_iris(lower: ArrayPair, upper: ArrayPair) -> np.ndarray:
    def normalize(d: np.ndarray, n: np.ndarray) -> np.ndarray:
        return np.where(n == 0, 0, np.maximum(0, 0.45 - (0.45 - d / n) * (0.00005 * n + 0.5)))

    d_lower, n_lower, d_upper, n_upper = (2 * counts for counts in (*lower, *upper))
    half_scores = [
        np.where(n_upper == 0, 0.45, normalize(d, n)) * n for d, n in ((d_upper, n_upper), (d_lower, n_lower))
    ]
    n = n_lower + n_upper
    score = (normalize(d_lower + d_upper, n) + (half_scores[0] + half_scores[1]) / n) / 2
    return np.where(score < 1, score, np.nan)


def score_shift(probes: ArrayPair, gallery: ArrayPair, shift: int, config: MatchConfig) -> ArrayPair:
    """Return the (N, M) scores at `shift`, NaN where too few bits are valid, and the compared bit counts."""
    codes, masks = probes
    if config.score == "osiris":
        d, n = count_bits((np.roll(codes, shift, 2), masks), gallery, slice(7, None, 16))
    else:
        shifted = np.roll(codes, shift, 2), np.roll(masks, shift, 2)
        d, n = count_bits(shifted, gallery, slice(None))
    with np.errstate(invalid="ignore"):
        score = d.astype(f32) / n.astype(f32)
        if config.score == "normalized":
            overlap = np.sqrt(n.astype(f32) / f32(config.shape.size / 2))
            score = np.clip(f32(0.5) - (f32(0.5) - score) * overlap, 0, 1)
        if config.score == "open-iris":
            lower = count_bits(shifted, gallery, slice(config.shape.columns // 2))
            score = _score_open_iris(lower, (d - lower[0], n - lower[1]))
    return np.where(n >= config.min_bits, score, np.nan), n


def match_all_pairs(probes: ArrayPair, gallery: ArrayPair, config: MatchConfig) -> tuple[np.ndarray, ...]:
    """Return the (N, M) distances, and the shift, bit count and mirror flag of each best alignment."""
    shape = len(probes[0]), len(gallery[0])
    best = np.full(shape, np.inf)
    shifts = np.zeros(shape, int)
    bits = np.zeros(shape, int)
    mirrored = np.zeros(shape, bool)
    views = [probes, mirror_codes(*probes)] if config.mirror else [probes]
    for shift in sorted(range(config.min_shift, config.max_shift + 1), key=lambda s: (abs(s), s)):
        for is_mirrored, view in enumerate(views):
            score, n = score_shift(view, gallery, shift, config)
            is_better = score < best
            best[is_better] = score[is_better]
            bits[is_better] = n[is_better]
            shifts[is_better] = shift
            mirrored[is_better] = is_mirrored
    best[np.isinf(best)] = np.nan if config.score_spec.supports_min_bits else 1
    return best.astype(f32), shifts, bits, mirrored
