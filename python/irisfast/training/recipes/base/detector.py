"""The base class of the recipes of presentation attack detectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.nn.augment.adaptive import apply_affine_transform
from irisfast.nn.matcher import INFERENCE_BATCH_SIZE, run_inference
from irisfast.training.datasets.detection import DetectionDataset
from irisfast.training.engine.batches import Batch, sample_epoch_rows
from irisfast.training.engine.recipe import OptimizationTask, Recipe
from irisfast.training.evaluators.detector import DetectorEvaluator
from irisfast.training.settings import Settings, define_setting

CPU_IMAGE_SIZE = 128
MAX_SHIFT = 1 / 16  # of the image's side
COLOUR_JITTER = 0.1  # standard deviation of the brightness, and of the logarithm of the contrast


@dataclass(frozen=True, kw_only=True)
class DetectorSettings(Settings):
    average_images: int = 1000
    bona_fide: str | None = None  # comma-separated domain names; by default, the well-known ones
    validation: float = define_setting(0.2, maximum=0.9)  # the fraction of subjects that are held out

    @classmethod
    def get_cpu_defaults(cls, polar: bool) -> dict[str, Any]:
        return {} if polar else {"size": CPU_IMAGE_SIZE}


class DetectorRecipe(Recipe):
    """Its network gives one score for each image. Half of each batch is bona fide."""

    data_type = DetectionDataset
    evaluator_type = DetectorEvaluator
    warmup_steps = 20
    data: DetectionDataset
    network: nn.Module

    @property
    def model(self) -> nn.Module:
        return self.network

    @cached_property
    def bona_fide_rows(self) -> np.ndarray:
        return np.flatnonzero(self.data.is_bona_fide & ~self.data.is_validation)

    @cached_property
    def attack_rows(self) -> np.ndarray:
        return np.flatnonzero(self.data.is_attack & ~self.data.is_validation)

    def sample_rows(self, step: int) -> np.ndarray:
        """Alternate the two classes, so that each process gets both. Without attacks, all are bona fide."""
        classes = self.bona_fide_rows, self.attack_rows if len(self.attack_rows) else self.bona_fide_rows
        half = -(-self.settings.batch // 2)
        columns = [rows[sample_epoch_rows(len(rows), half, step, self.settings.seed)] for rows in classes]
        return np.column_stack(columns).ravel()[: self.settings.batch]

    def compute_scores(self, network: nn.Module, rows: np.ndarray) -> np.ndarray:
        return compute_row_outputs(network, self.data.images, rows)

    def create_detector_task(self, learning_rate: float) -> OptimizationTask:
        return OptimizationTask("detector", [self.network], self.compute_loss, learning_rate, (0.9, 0.999))

    def compute_loss(self, batch: Batch) -> Tensor:
        targets = torch.from_numpy(self.data.is_attack[batch.rows]).to(batch.images)
        logits = self.network(self._augment_images(batch.images))
        return functional.binary_cross_entropy_with_logits(logits, targets)

    def _augment_images(self, images: Tensor) -> Tensor:
        """Mirror, jitter and shift by whole pixels, because resampling would blur an attack's artefacts."""
        geometry = self.settings.geometry
        shape = 2, len(images), 1, 1
        shifts = (2 * torch.rand(shape, device=images.device) - 1) * MAX_SHIFT
        shift_x, shift_y = (
            2 * (shift * side).round() / side
            for shift, side in zip(shifts, (geometry.width, geometry.height), strict=True)
        )
        zeros = torch.zeros_like(shift_x)
        mirror = torch.where(torch.rand_like(shift_x) < 0.5, -1, 1)
        brightness, contrast = torch.randn(shape, device=images.device)[..., None] * COLOUR_JITTER
        return (
            apply_affine_transform(images, geometry, zeros, zeros, shift_x, shift_y, mirror) + brightness
        ) * contrast.exp()


def compute_row_outputs(network: nn.Module, images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the network's outputs for `rows` of framed images, with one batch in memory at a time."""
    batches = (
        rows[start : start + INFERENCE_BATCH_SIZE] for start in range(0, len(rows), INFERENCE_BATCH_SIZE)
    )
    return torch.cat([run_inference(network, images[batch]) for batch in batches]).cpu().numpy()
