"""The interface between the trainer and a paper: data, networks, optimization tasks and an evaluator."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from irisfast.training.datasets.base import PreparedDataset
from irisfast.training.engine.batches import Batch, sample_epoch_rows
from irisfast.training.engine.evaluator import Evaluator
from irisfast.training.settings import Settings


@dataclass(frozen=True)
class OptimizationTask:
    """Networks that minimise one loss together, with Adam. The loss must reach all of their parameters."""

    name: str  # Stored in checkpoint keys and in the columns of metrics.csv.
    networks: Sequence[nn.Module]
    loss: Callable[[Batch], Tensor]
    learning_rate: float
    betas: tuple[float, float]
    interval: int = 1  # The task runs on the steps whose remainder, divided by this interval, is `phase`.
    phase: int = 0
    active_steps: range = range(sys.maxsize)
    learning_rate_overrides: Mapping[nn.Module, float] = field(default_factory=dict)

    def is_active(self, step: int) -> bool:
        return step in self.active_steps and step % self.interval == self.phase


@dataclass(frozen=True)
class AuxiliaryRunSpec:
    """A run that a recipe needs first: the one at `source`, or else a new one on the same prepared data."""

    recipe: "type[Recipe]"
    source: str | None
    settings: Mapping[str, Any] = field(default_factory=dict)  # in addition to those that all runs share
    max_steps: int | None = None  # Caps the default length, unless `settings` has `steps`.
    all_networks: bool = False  # whether the networks outside its model are needed too
    requires_same_set: bool = False  # True if what it memorised can reach the parent's output
    matching_settings: tuple[str, ...] = ()  # those that must equal the parent's, besides view and size


class Recipe(nn.Module, ABC):
    """One paper's networks and losses.

    The trainer saves parameters and buffers, so all state lives in those, and their attribute names are
    checkpoint keys. It averages the buffers over the processes after each step. A network that belongs to no
    task stays frozen. Random numbers come from torch's global generator, which is reseeded for each step.
    """

    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    data_type: ClassVar[type[PreparedDataset]]
    evaluator_type: ClassVar[type[Evaluator]]
    warmup_steps: ClassVar[int] = 1  # over which the learning rates rise linearly

    def __init__(self, settings: Settings, data: Any, auxiliary_recipes: Mapping[str, Any]) -> None:
        """`data` is None, and `auxiliary_recipes` empty, if only the trained networks are needed."""
        super().__init__()
        self.settings = settings
        self.data = data
        self.auxiliary_recipes = dict(auxiliary_recipes)  # A plain dict stays out of checkpoints.
        self.build_networks()

    @abstractmethod
    def build_networks(self) -> None:
        """Create the submodules and buffers from the settings alone."""

    @property
    @abstractmethod
    def model(self) -> nn.Module:
        """All that is needed after training. Its EMA weights are the run's model."""

    @abstractmethod
    def create_tasks(self) -> list[OptimizationTask]:
        """Return the optimization tasks, in their order within a step."""

    @classmethod
    def resolve_settings(cls, settings: Any, data: Any) -> Settings:
        """Fill in the settings that follow from `data`. Raise InputError if it is unsuitable."""
        return settings

    @classmethod
    def list_auxiliary_runs(cls, settings: Any) -> dict[str, AuxiliaryRunSpec]:
        """Return the runs that must be trained first, by the name of their subdirectory."""
        return {}

    def initialize_weights(self) -> None:
        """Replace random weights by pretrained or fitted ones, on the training device."""

    def sample_rows(self, step: int) -> np.ndarray:
        """Return the rows of a step's batch over all processes, as a function of the seed and `step`."""
        return sample_epoch_rows(len(self.data.images), self.settings.batch, step, self.settings.seed)

    def finish_step(self, step: int) -> None:
        """Update adaptive state after the optimizers have run."""

    def get_schedule_values(self, step: int) -> dict[str, float]:
        """Return additional columns of metrics.csv."""
        return {}
