"""A segmenter for eyes or polar strips: a U-Net that predicts mask, pupil and limbus maps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.errors import InputError
from irisfast.nn.augment.camera import augment_with_targets, centre_crop_with_targets
from irisfast.nn.geometry import normalize_pixels, quantize_images
from irisfast.nn.segmenter import SegmenterNetwork
from irisfast.training.datasets.segmentation import SegmentationDataset
from irisfast.training.datasets.splits import select_held_out_groups
from irisfast.training.engine.batches import Batch, sample_epoch_rows
from irisfast.training.engine.evaluator import EvaluationMetrics, EvaluationOutput, Evaluator
from irisfast.training.engine.recipe import OptimizationTask, Recipe
from irisfast.training.evaluators.sampling import tile_images
from irisfast.training.settings import Settings, define_setting

MAX_VALIDATION_ROWS = 512
VALIDATION_BATCH_SIZE = 8
MAX_GRID_ROWS = 8
MAP_WEIGHTS = (1.0, 3.0, 2.0)  # of mask, pupil and limbus: a boundary error displaces the whole strip


@dataclass(frozen=True, kw_only=True)
class SegmenterSettings(Settings):
    steps: int = 20_000
    average_images: int = 2000
    channels: int = define_setting(16, minimum=1)  # the base channel count of the network
    # The number of simulated eyes to add. By default, a set with masks gets none.
    simulated: int | None = define_setting(None, maximum=1_000_000)
    validation: float = define_setting(0.1, maximum=0.9)  # the fraction of identities that are held out
    learning_rate: float = define_setting(4e-3, mutable=True)  # the optimizer's learning rate

    @classmethod
    def get_cpu_defaults(cls, polar: bool) -> dict[str, Any]:
        return {"batch": 8, "steps": 6000}

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """The default size is small on a GPU too, because the model later runs on every input image."""
        defaults = {"size": 256 if values.get("view") == "polar" else 128}
        settings = super().from_values({**defaults, **values})
        if settings.view != "polar" and settings.geometry.height != settings.size:
            raise InputError(f"a segmenter of eyes needs height equal to size ({settings.size}): omit height")
        return settings


@dataclass(frozen=True)
class SegmenterMetrics(EvaluationMetrics):
    """Each map's intersection over union (IoU) on the validation identities. NaN where it has no labels."""

    mask_iou: float = math.nan
    pupil_iou: float = math.nan
    limbus_iou: float = math.nan

    def describe(self) -> str:
        text = ", ".join(f"{name} {value:.3f}" for name, value in self._select_measured().items())
        return (
            f"IoU on unseen eyes: {text}"
            if text
            else "not evaluated, because too few identities are held out"
        )

    def get_selection_score(self) -> tuple[list[Any], float]:
        return ["iou"], -sum(self._select_measured().values()) or math.nan

    def _select_measured(self) -> dict[str, float]:
        return {name.removesuffix("_iou"): iou for name, iou in vars(self).items() if not math.isnan(iou)}


class SegmenterEvaluator(Evaluator):
    """Each row of the sample grid has an image, its true maps, and the predicted ones."""

    metrics_type = SegmenterMetrics
    settings: SegmenterSettings

    @torch.inference_mode()
    def evaluate_model(self, model: nn.Module, step: int) -> EvaluationOutput:
        rows = self.recipe.validation_rows
        rows = rows[:: max(1, math.ceil(len(rows) / MAX_VALIDATION_ROWS))]
        if not len(rows):
            return EvaluationOutput(SegmenterMetrics())
        areas = []
        grid_rows = []
        for batch_rows in np.array_split(rows, math.ceil(len(rows) / VALIDATION_BATCH_SIZE)):
            crops = normalize_pixels(torch.from_numpy(self.data.images[batch_rows]).to(self.device))[:, None]
            masks, discs = self.recipe.load_labels(batch_rows, self.device)
            images, targets = centre_crop_with_targets(crops, masks, discs, self.settings.geometry)
            predicted = (model(images) > 0) & ~targets.isnan()
            expected = targets > 0.5
            areas.append(torch.stack([predicted & expected, predicted | expected]).sum(dim=(1, 3, 4)))
            grid_rows.append(
                torch.stack([images[0, 0], _render_maps(expected[0]), _render_maps(predicted[0])])
            )
        intersection, union = torch.stack(areas).sum(dim=0)
        cells = quantize_images(torch.cat(grid_rows[:: math.ceil(len(grid_rows) / MAX_GRID_ROWS)]))
        return EvaluationOutput(SegmenterMetrics(*(intersection / union).tolist()), tile_images(cells, 3))


class SegmenterRecipe(Recipe):
    """Close-ups give the final segmentation, so they are sampled twice as often, and alone validated."""

    name = "segmenter"
    settings_type = SegmenterSettings
    data_type = SegmentationDataset
    evaluator_type = SegmenterEvaluator
    warmup_steps = 50
    settings: SegmenterSettings
    data: SegmentationDataset

    def build_networks(self) -> None:
        self.network = SegmenterNetwork(self.settings.geometry, self.settings.channels)

    @property
    def model(self) -> SegmenterNetwork:
        return self.network

    @property
    def validation_rows(self) -> np.ndarray:
        return self._split[1]

    @cached_property
    def _split(self) -> tuple[np.ndarray, np.ndarray]:
        """The training rows, with the close-ups repeated, and the validation rows."""
        settings = self.settings
        rows = np.arange(len(self.data.images))
        identities = self.data.labels[0, : self.data.user_row_count]
        is_validation = np.zeros(len(rows), bool)
        is_validation[: len(identities)] = select_held_out_groups(
            identities, np.zeros_like(identities), settings.validation, settings.seed
        )
        is_close_up = (rows % 2 == 1) | settings.geometry.periodic
        training_rows = np.concatenate([rows[~is_validation], rows[is_close_up & ~is_validation]])
        return training_rows, rows[is_close_up & is_validation]

    @classmethod
    def resolve_settings(cls, settings: SegmenterSettings, data: SegmentationDataset) -> SegmenterSettings:
        if settings.view != "polar" and not (data.discs[..., 2] > 0).any():
            raise InputError(
                "no mask is a ring around a pupil: white must mark usable iris, or give boundaries "
                "(--boundaries)"
            )
        return settings

    def sample_rows(self, step: int) -> np.ndarray:
        rows = self._split[0]
        return rows[sample_epoch_rows(len(rows), self.settings.batch, step, self.settings.seed)]

    def create_tasks(self) -> list[OptimizationTask]:
        learning_rate = self.settings.learning_rate
        return [OptimizationTask("segmenter", [self.network], self.compute_loss, learning_rate, (0.9, 0.99))]

    def load_labels(self, rows: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the masks (B, 1, H, W) in [0, 1], and the discs."""
        masks = torch.from_numpy(self.data.masks[rows]).to(device)
        discs = torch.from_numpy(self.data.discs[rows]).to(device)
        return masks[:, None] / 255, discs

    def compute_loss(self, batch: Batch) -> Tensor:
        labels = self.load_labels(batch.rows, batch.images.device)
        images, targets = augment_with_targets(batch.images, *labels, self.settings.geometry)
        errors = functional.binary_cross_entropy_with_logits(
            self.network(images), targets.nan_to_num(), reduction="none"
        )
        weights = ~targets[..., 0, 0].isnan() * targets.new_tensor(MAP_WEIGHTS[: targets.shape[1]])
        return (weights * errors.mean(dim=(2, 3))).mean()


def _render_maps(maps: Tensor) -> Tensor:
    """Render usable iris white, the rest of the ring grey, and all else black."""
    ring = maps[2] & ~maps[1] if len(maps) > 1 else maps[0]
    return torch.where(maps[0], 1.0, ring.float() - 1)
