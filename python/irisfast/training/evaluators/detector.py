"""Evaluates an attack detector on its validation subjects."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from irisfast.metrics.detection import Detection
from irisfast.training.datasets.detection import DetectionDataset
from irisfast.training.engine.evaluator import EvaluationMetrics, EvaluationOutput, Evaluator

REPORTED_FDR = 0.05


@dataclass(frozen=True)
class DetectorMetrics(EvaluationMetrics):
    """The rates are NaN unless the validation set has both bona fide images and attacks."""

    eer: float
    tdr: float  # at REPORTED_FDR
    judged_images: int
    simulated: bool

    def describe(self) -> str:
        if math.isnan(self.eer):
            return "not evaluated, because the validation set has no attacks or no bona fide images"
        return (
            f"EER {self.eer:.2%}, and TDR {self.tdr:.1%} at an FDR of {REPORTED_FDR:.0%}, "
            f"on {self.judged_images:,} held-out {'simulated ' * self.simulated}images"
        )

    def get_selection_score(self) -> tuple[list[Any], float]:
        return ["eer"], self.eer


class DetectorEvaluator(Evaluator):
    metrics_type = DetectorMetrics
    data: DetectionDataset

    def evaluate_model(self, model: nn.Module, step: int) -> EvaluationOutput:
        data = self.data
        rows = np.flatnonzero(data.is_validation & (data.is_bona_fide | data.is_attack))
        if not (data.is_attack[rows].any() and data.is_bona_fide[rows].any()):
            return EvaluationOutput(DetectorMetrics(math.nan, math.nan, 0, data.is_simulated))
        labels = np.where(data.is_attack[rows], "attack", "bona fide")
        detection = Detection.of(self.recipe.compute_scores(model, rows), labels, "bona fide")
        tdr = detection.tdr_at(REPORTED_FDR)
        return EvaluationOutput(DetectorMetrics(detection.eer, tdr, len(rows), data.is_simulated))
