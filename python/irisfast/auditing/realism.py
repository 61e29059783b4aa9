"""Realism metrics of a synthetic set, next to those that a perfect generator would score."""

from dataclasses import dataclass, field

import numpy as np

from irisfast.auditing.calibration.real_set import Calibration
from irisfast.auditing.datasets import AuditDataset
from irisfast.errors import InputError
from irisfast.metrics.groups import sample_stratified
from irisfast.metrics.realism import Embedder, Realism, compute_realism, compute_realism_floor

MAX_EMBEDDED_IMAGES = 20_000  # per set


@dataclass(frozen=True)
class RealismCheck:
    extractor: str  # the feature extractor's name
    synthetic: Realism  # the synthetic set against the real set
    floor: Realism  # one half of the real set against the other
    unwrapped: bool  # whether eyes were unwrapped, to be compared with the other set's strips


@dataclass(frozen=True, eq=False)
class RealismEvaluator:
    """Extracts the real set's features once, for any number of synthetic sets."""

    embedder: Embedder
    real: AuditDataset
    calibration: Calibration
    _references: dict[bool, tuple[np.ndarray, Realism]] = field(default_factory=dict)  # by `unwrap`

    def evaluate(self, synthetic: AuditDataset) -> RealismCheck:
        """Compare strips with strips. Against whole eyes, the metrics would measure only the image shape."""
        is_mixed = len({part.is_polar for part in (*synthetic.parts, *self.real.parts)}) > 1
        unwrap_real = is_mixed and not all(part.is_polar for part in self.real.parts)
        unwrap_synthetic = is_mixed and not all(part.is_polar for part in synthetic.parts)
        if unwrap_real not in self._references:
            self._references[unwrap_real] = self._measure_real_set(unwrap_real)
        real_features, floor = self._references[unwrap_real]
        features, _ = self._extract_features(synthetic, unwrap_synthetic)
        return RealismCheck(self.embedder.name, compute_realism(features, real_features), floor, is_mixed)

    def _measure_real_set(self, unwrap: bool) -> tuple[np.ndarray, Realism]:
        features, rows = self._extract_features(self.real, unwrap)
        calibrated_rows = self.real.template_rows[self.calibration.template_indices].tolist()
        eyes = dict(zip(calibrated_rows, map(str, self.calibration.eyes), strict=True))
        return features, compute_realism_floor(features, [eyes.get(row) for row in rows])

    def _extract_features(self, dataset: AuditDataset, unwrap: bool) -> tuple[np.ndarray, list[int]]:
        def embed_block(rows: list[int], images: list[np.ndarray]) -> tuple[np.ndarray, list[int]]:
            return self.embedder(images), rows

        is_input = [np.arange(len(part)) < len(part) - len(part.skipped) for part in dataset.parts]
        input_rows = np.flatnonzero(np.concatenate(is_input))
        sampled_rows = input_rows[sample_stratified(input_rows, MAX_EMBEDDED_IMAGES)]
        # The extractor has its own threads, so one thread feeds it.
        blocks = list(dataset.map_images(embed_block, sampled_rows, "extracting features", 1, unwrap))
        if not blocks:
            raise InputError("realism is measured on images, and those of a set cannot be read")
        features, row_blocks = zip(*blocks, strict=True)
        return np.concatenate(features), [row for block in row_blocks for row in block]
