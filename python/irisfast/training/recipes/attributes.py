"""The thesis's attribute predictor (5.3.2): from a posed crop or strip to its 12 bits."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from irisfast.nn.geometry import normalize_pixels
from irisfast.nn.models.attributes import (
    ATTRIBUTE_DIM,
    ATTRIBUTE_VALUES,
    ATTRIBUTE_VECTORS,
    POSES,
    apply_attributes,
    compute_attribute_loss,
    predict_pose_indices,
    sample_attributes,
)
from irisfast.nn.models.dcgan import ConvEncoder
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.engine.batches import Batch, sample_epoch_rows
from irisfast.training.engine.evaluator import EvaluationMetrics, EvaluationOutput, Evaluator
from irisfast.training.engine.recipe import OptimizationTask, Recipe
from irisfast.training.settings import Settings, define_setting

VALIDATION_FRACTION = 0.1  # The set's last rows, because it lists an identity's images consecutively.
VALIDATION_BATCH_COUNT = 8  # Each has every pose once.


@dataclass(frozen=True, kw_only=True)
class AttributeSettings(Settings):
    view: Literal["crop", "polar"] = "crop"
    steps: int = 2000
    average_images: int = 2000
    channels: int = define_setting(16, minimum=1)  # the base channel count of the network
    learning_rate: float = define_setting(5e-4, mutable=True)  # the optimizer's learning rate


@dataclass(frozen=True)
class AttributeMetrics(EvaluationMetrics):
    """The accuracy of each attribute on the validation images."""

    angle: float
    offset: float
    pupil: float

    def describe(self) -> str:
        return f"accuracy: angle {self.angle:.0%}, offset {self.offset:.0%}, pupil {self.pupil:.0%}"

    def get_selection_score(self) -> tuple[list[Any], float]:
        return ["right"], -(
            self.angle + self.offset + self.pupil
        )  # best.safetensors stores this method name.


class AttributeEvaluator(Evaluator):
    metrics_type = AttributeMetrics
    settings: AttributeSettings

    @torch.inference_mode()
    def evaluate_model(self, model: nn.Module, step: int) -> EvaluationOutput:
        attributes = ATTRIBUTE_VECTORS.to(self.device)
        expected = torch.cartesian_prod(*(torch.arange(len(kind)) for kind in ATTRIBUTE_VALUES))
        images = self.data.images[self.recipe.training_row_count :]
        is_correct = []
        for index in range(VALIDATION_BATCH_COUNT):
            pixels = torch.from_numpy(images[sample_epoch_rows(len(images), len(POSES), index, 0)][:, None])
            posed = apply_attributes(
                normalize_pixels(pixels.to(self.device)), attributes, self.settings.geometry
            )
            is_correct.append(predict_pose_indices(model(posed)).cpu() == expected)
        return EvaluationOutput(AttributeMetrics(*torch.cat(is_correct).float().mean(dim=0).tolist()))


class AttributeRecipe(Recipe):
    name = "attributes"
    settings_type = AttributeSettings
    data_type = TemplateDataset
    evaluator_type = AttributeEvaluator
    settings: AttributeSettings

    def build_networks(self) -> None:
        self.predictor = ConvEncoder(self.settings.geometry, self.settings.channels, ATTRIBUTE_DIM)

    @property
    def model(self) -> nn.Module:
        return self.predictor

    @property
    def training_row_count(self) -> int:
        return int((1 - VALIDATION_FRACTION) * len(self.data.images))

    def sample_rows(self, step: int) -> np.ndarray:
        return sample_epoch_rows(self.training_row_count, self.settings.batch, step, self.settings.seed)

    def create_tasks(self) -> list[OptimizationTask]:
        learning_rate = self.settings.learning_rate
        return [
            OptimizationTask("predictor", [self.predictor], self.compute_loss, learning_rate, (0.9, 0.999))
        ]

    def compute_loss(self, batch: Batch) -> Tensor:
        attributes = sample_attributes(len(batch), batch.images.device)
        posed = apply_attributes(batch.images, attributes, self.settings.geometry)
        return compute_attribute_loss(self.predictor(posed), attributes)
