"""Measures the fraction of genuine pairs that the audit would flag, peak test included."""

from dataclasses import dataclass

import cv2
import numpy as np

from irisfast.auditing.calibration.real_set import Calibration
from irisfast.auditing.datasets import AuditDataset
from irisfast.encoding.pipeline import encode_set
from irisfast.io.datasets.image_set import open_set
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.matcher import Matcher
from irisfast.matching.peak_test import confirm_pairs
from irisfast.metrics.groups import list_cyclic_pairs, sample_stratified
from irisfast.metrics.verification import Distribution

MAX_PEAK_TEST_PAIRS = 400
REAL_IMAGES_PER_DEGRADED_IMAGE = 25
MIN_DEGRADED_IMAGES = 40
MAX_DEGRADED_IMAGES = 400
RESIZE_FACTOR = 0.5
BLUR_SIGMA = 0.6  # pixels of the resized image
NOISE_SIGMA = 2.0  # grey levels
JPEG_QUALITY = 70


@dataclass(frozen=True)
class DetectionRates:
    """The fractions of genuine pairs that are flagged as leaks, and that are inside the release threshold."""

    pairs: int  # including pairs without a score, which count as missed
    leak: float
    release: float


@dataclass(frozen=True)
class Sensitivity:
    captures: DetectionRates | None  # the real genuine pairs
    degraded_captures: DetectionRates | None  # a sample of those, with one side degraded
    degraded_copies: DetectionRates | None  # degraded images against their originals

    @property
    def rate(self) -> float | None:
        """The rate that decides the verdict: that of the genuine pairs, or else of the degraded copies."""
        rates = self.captures or self.degraded_copies
        return None if rates is None else rates.leak


@dataclass(frozen=True, eq=False)
class GenuinePairs:
    """The distances of genuine pairs, and the peak test's result on a sample of them."""

    distances: Distribution
    sample_distances: np.ndarray
    sample_has_peak: np.ndarray

    def compute_rates(self, leak_threshold: float, release_threshold: float) -> DetectionRates | None:
        pair_count = self.distances.pairs + self.distances.unscored
        if not pair_count:
            return None
        has_peak = self.sample_has_peak[self.sample_distances <= leak_threshold]
        peak_rate = float(has_peak.mean()) if len(has_peak) else 1.0
        return DetectionRates(
            pair_count,
            peak_rate * self.distances.count_within(leak_threshold) / pair_count,
            self.distances.count_within(release_threshold) / pair_count,
        )


def match_genuine_pairs(real: AuditDataset, calibration: Calibration) -> tuple[GenuinePairs, ...]:
    """Return the pairs behind each field of `Sensitivity`. The degraded ones need the real images."""
    gallery = calibration.gallery
    matcher = calibration.matcher.to_local()
    max_distance = calibration.thresholds.release_threshold
    mate_pairs = list_cyclic_pairs(calibration.eyes, shuffle=True)
    sample = mate_pairs[sample_stratified(np.arange(len(mate_pairs)), MAX_PEAK_TEST_PAIRS)]
    captures = GenuinePairs(
        calibration.scores.genuine, *_test_pairs(gallery, gallery, sample, matcher, max_distance)
    )

    degraded, originals, probe_indices = _encode_degraded_images(real, calibration)
    mates = np.full(len(gallery), -1)
    mates[mate_pairs[:, 0]] = mate_pairs[:, 1]

    def match_degraded(references: np.ndarray) -> GenuinePairs:
        pairs = np.column_stack([probe_indices, references])[references >= 0]
        is_encoded = pairs[:, 0] >= 0
        distances, has_peak = _test_pairs(degraded, gallery, pairs[is_encoded], matcher, max_distance)
        all_distances = np.pad(distances, (0, int((~is_encoded).sum())), constant_values=np.nan)
        return GenuinePairs(Distribution.of(all_distances), distances, has_peak)

    return captures, match_degraded(mates[originals]), match_degraded(originals)


def degrade_image(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the image as a generator might emit it: mirrored, downsampled, blurred, noisy and compressed."""
    height, width = image.shape
    size = (max(round(width * RESIZE_FACTOR), 1), max(round(height * RESIZE_FACTOR), 1))
    resized = cv2.resize(image[:, ::-1], size, interpolation=cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(resized, (0, 0), BLUR_SIGMA)
    noisy = np.clip(blurred + rng.normal(0.5, NOISE_SIGMA, blurred.shape), 0, 255).astype(np.uint8)
    _, data = cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    decoded = np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))
    return cv2.resize(decoded, (width, height), interpolation=cv2.INTER_CUBIC)


def _test_pairs(
    probes: Gallery, gallery: Gallery, pairs: np.ndarray, matcher: Matcher, max_distance: float
) -> tuple[np.ndarray, np.ndarray]:
    distances = matcher.match_pairs(probes, gallery, pairs)["distance"]
    return distances, confirm_pairs(probes, gallery, pairs, distances, max_distance, matcher)


def _encode_degraded_images(
    real: AuditDataset, calibration: Calibration
) -> tuple[Gallery, np.ndarray, np.ndarray]:
    """Return the degraded templates, each original's template index, and its index among the degraded.

    The last is −1 if the degraded image gave no template.
    """
    image_count = len(calibration.gallery) // REAL_IMAGES_PER_DEGRADED_IMAGE
    sampled = sample_stratified(
        calibration.eyes, min(max(image_count, MIN_DEGRADED_IMAGES), MAX_DEGRADED_IMAGES)
    )
    rows = real.template_rows[calibration.template_indices[sampled]]
    galleries = [calibration.gallery.take(slice(0))]
    originals: list[int] = []
    probe_indices: list[int] = []
    for part in real.parts:
        images = {
            index: degrade_image(image, np.random.default_rng(index))
            for index, row in zip(sampled.tolist(), rows.tolist(), strict=True)
            if real.locate(row)[0] is part and (image := real.read_image(row)) is not None
        }
        if not images or part.preprocessing is None:
            continue
        degraded = encode_set(
            open_set(list(images.values())), part.preprocessing, calibration.matcher.execution.to_local()
        )
        indices = np.full(len(images), -1)
        indices[np.array(degraded.names, np.int64)] = sum(map(len, galleries)) + np.arange(len(degraded))
        galleries.append(degraded)
        originals += images
        probe_indices += indices.tolist()
    return Gallery.concatenate(galleries), np.array(originals, np.int64), np.array(probe_indices, np.int64)
