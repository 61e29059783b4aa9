"""The interface of the periodic evaluation during training."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch


@dataclass(frozen=True)
class EvaluationMetrics(ABC):
    """The metrics of the EMA weights. Each field is a column of metrics.csv."""

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def get_selection_score(self) -> tuple[list[Any], float]:
        """Return the method of measurement, and a score that is lower for better weights.

        With a score of NaN, the newest weights count as the best.
        """


@dataclass(frozen=True)
class EvaluationOutput:
    metrics: EvaluationMetrics
    sample_grid: np.ndarray | None = None
    plots: Mapping[str, bytes] = field(default_factory=dict)  # PNG files for the run directory, by name
    stage: int = 0  # Weights of an earlier training stage are never the best.


class Evaluator(ABC):
    """Evaluates the models of one recipe."""

    metrics_type: ClassVar[type[EvaluationMetrics]]
    recipe: Any
    settings: Any
    data: Any

    def __init__(self, recipe: Any, device: torch.device) -> None:
        self.recipe = recipe
        self.settings = recipe.settings
        self.data = recipe.data
        self.device = device

    @classmethod
    def create_factory(cls, settings: Any, device: torch.device) -> "EvaluatorFactory":
        """Load whatever `settings` name, so that bad values fail before the data is prepared."""
        return partial(cls, device=device)

    @abstractmethod
    def evaluate_model(self, model: Any, step: int) -> EvaluationOutput:
        """Evaluate `model`, the EMA of the recipe's model after `step` steps."""


EvaluatorFactory = Callable[[Any], Evaluator]  # takes the recipe
