"""What the evaluators that measure FID share: their metrics and their feature extractor."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from irisfast.nn.extractors import load_extractor
from irisfast.training.engine.evaluator import EvaluationMetrics, Evaluator, EvaluatorFactory


@dataclass(frozen=True)
class FidMetrics(EvaluationMetrics):
    fid: float
    fid_extractor: str
    fid_images: int  # real images, and as many generated ones

    def describe(self) -> str:
        return f"FID {self.fid:.4g} ({self.fid_extractor}, {self.fid_images:,} images)"

    def get_selection_score(self) -> tuple[list[Any], float]:
        return [self.fid_extractor, self.fid_images], self.fid


class FidEvaluator(Evaluator):
    def __init__(self, recipe: Any, device: torch.device, extractor: Any) -> None:
        super().__init__(recipe, device)
        self.extractor = extractor

    @classmethod
    def create_factory(cls, settings: Any, device: torch.device) -> EvaluatorFactory:
        extractor = load_extractor(settings.extractor, settings.extractor_weights, device)
        return partial(cls, device=device, extractor=extractor)
