"""A deep iris matcher, trained on batch-hard triplets (Hermans et al., 2017)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from irisfast.errors import InputError
from irisfast.metrics.features import compute_feature_distances, verify_features
from irisfast.nn import losses
from irisfast.nn.augment.adaptive import apply_capture_jitter
from irisfast.nn.matcher import MatcherNetwork, run_inference
from irisfast.training.datasets.base import PreparedDataset
from irisfast.training.datasets.images import ImageDataset
from irisfast.training.datasets.splits import fill_unknown_labels, split_identities
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.engine.batches import Batch, sample_epoch_rows
from irisfast.training.engine.evaluator import EvaluationMetrics, EvaluationOutput, Evaluator
from irisfast.training.engine.recipe import OptimizationTask, Recipe
from irisfast.training.random_streams import RandomStream
from irisfast.training.settings import Settings, define_setting

MAX_VALIDATION_IMAGES = 4000


@dataclass(frozen=True, kw_only=True)
class MatcherSettings(Settings):
    MIN_BATCH_PER_PROCESS = 4  # two samples of two identities

    batch: int = define_setting(32, minimum=4)
    steps: int = 20_000
    average_images: int = 1000
    backbone: str = "resnet101"  # the name of a timm model
    pretrained: bool = False  # whether to start from the backbone's pretrained weights
    features: int = define_setting(1024, minimum=1)  # the dimension of the embedding
    samples: int = define_setting(2, minimum=2)  # of each identity in a batch
    margin: float = define_setting(0.2, maximum=1)  # of the triplet loss
    validation: float = define_setting(0.2, maximum=0.9)  # the fraction of identities that are held out
    learning_rate: float = define_setting(1e-3, mutable=True)  # the optimizer's learning rate

    @classmethod
    def get_cpu_defaults(cls, polar: bool) -> dict[str, Any]:
        return {"backbone": "resnet10t", "steps": 1000}


@dataclass(frozen=True)
class MatcherMetrics(EvaluationMetrics):
    """Measured on the validation identities. NaN if there are fewer than two."""

    eer: float
    d_prime: float
    judged_identities: int

    def describe(self) -> str:
        if math.isnan(self.eer):
            return "not evaluated, because too few identities are held out"
        return f"EER {self.eer:.2%} and d′ {self.d_prime:.2f} on {self.judged_identities:,} unseen identities"

    def get_selection_score(self) -> tuple[list[Any], float]:
        return ["d_prime"], -self.d_prime


class MatcherEvaluator(Evaluator):
    metrics_type = MatcherMetrics

    def evaluate_model(self, model: nn.Module, step: int) -> EvaluationOutput:
        rows = self.recipe.validation_rows[:MAX_VALIDATION_IMAGES]
        if not len(rows):
            return EvaluationOutput(MatcherMetrics(math.nan, math.nan, 0))
        labels = self.data.labels[0, rows]
        scores = verify_features(run_inference(model, self.data.images[rows]).cpu().numpy(), labels)
        return EvaluationOutput(MatcherMetrics(scores.eer, scores.d_prime, len(np.unique(labels))))


class MatcherRecipe(Recipe):
    """An image without a label is an identity of its own, whose samples differ only by augmentation."""

    name = "matcher"
    settings_type = MatcherSettings
    data_type: ClassVar[type[PreparedDataset]] = TemplateDataset
    evaluator_type = MatcherEvaluator
    warmup_steps = 50
    settings: MatcherSettings
    data: PreparedDataset

    def build_networks(self) -> None:
        self.network = MatcherNetwork(self.settings.geometry, self.settings.backbone, self.settings.features)

    @property
    def model(self) -> MatcherNetwork:
        return self.network

    @property
    def validation_rows(self) -> np.ndarray:
        return self._split[1]

    @cached_property
    def _labels(self) -> np.ndarray:
        return fill_unknown_labels(self.data.labels[0])

    @cached_property
    def _split(self) -> tuple[list[np.ndarray], np.ndarray]:
        return split_identities(self._labels, self.settings.validation, self.settings.seed)

    @classmethod
    def resolve_settings(cls, settings: MatcherSettings, data: PreparedDataset) -> MatcherSettings:
        if len(np.unique(fill_unknown_labels(data.labels[0]))) < 2:
            raise InputError("a matcher needs two or more identities, and this set has one")
        return settings

    def initialize_weights(self) -> None:
        settings = self.settings
        if settings.pretrained:
            pretrained = MatcherNetwork(
                settings.geometry, settings.backbone, settings.features, pretrained=True
            )
            self.network.backbone.load_state_dict(pretrained.backbone.state_dict())

    def sample_rows(self, step: int) -> np.ndarray:
        """Sample identities in shuffled epochs, and `samples` images of each."""
        settings = self.settings
        groups = self._split[0]
        rng = np.random.default_rng([settings.seed, step, RandomStream.MATCHER_BATCH])
        identities = sample_epoch_rows(
            len(groups), -(-settings.batch // settings.samples), step, settings.seed
        )
        rows = [np.resize(rng.permutation(groups[identity]), settings.samples) for identity in identities]
        return np.concatenate(rows)[: settings.batch]

    def create_tasks(self) -> list[OptimizationTask]:
        learning_rate = self.settings.learning_rate
        return [OptimizationTask("matcher", [self.network], self.compute_loss, learning_rate, (0.9, 0.999))]

    def compute_loss(self, batch: Batch) -> Tensor:
        labels = torch.from_numpy(self._labels[batch.rows]).to(batch.images.device)
        features = self.network(apply_capture_jitter(batch.images, labels, self.settings.geometry))
        with torch.autocast(features.device.type, enabled=False):
            distances = compute_feature_distances(features, features)
        return losses.compute_batch_hard_triplet_loss(distances, labels, self.settings.margin)


class AllImagesMatcherRecipe(MatcherRecipe):
    """Trains on every readable image: attacks that give no template, or eyes and strips together."""

    data_type = ImageDataset
