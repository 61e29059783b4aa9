"""Evaluates a generator: a sample grid, FID, and a count of leaks."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from torch import nn

from irisfast.auditing.leaks.findings import Status
from irisfast.errors import InputError
from irisfast.metrics.realism import compute_fid
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.datasets.base import select_evenly_spaced
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.engine.evaluator import EvaluationOutput
from irisfast.training.evaluators.fid import FidEvaluator, FidMetrics
from irisfast.training.evaluators.sample_checker import SampleChecker
from irisfast.training.evaluators.sampling import sample_batches, take_images, tile_images

if TYPE_CHECKING:
    from irisfast.training.recipes.base.gan import GeneratorRecipe, GeneratorSettings

logger = logging.getLogger(__name__)

GRID_IMAGE_COUNT = 16


@dataclass(frozen=True)
class GeneratorMetrics(FidMetrics):
    """The three counts are None if this model's irises cannot be checked."""

    checked: int | None = None  # samples with a usable iris
    leaks: int | None = None  # of those, the ones that an audit would flag
    near_real: int | None = None  # within the release threshold, as 1% of impostors are

    def describe(self) -> str:
        text = super().describe()
        if self.checked is None:
            return text
        return (
            f"{text}; {self.checked:,} samples checked, {self.leaks} leaks, {self.near_real} near a real eye"
        )


class GeneratorEvaluator(FidEvaluator):
    """Every evaluation samples from the same noise."""

    metrics_type = GeneratorMetrics
    recipe: "GeneratorRecipe"
    settings: "GeneratorSettings"
    data: TemplateDataset

    def evaluate_model(self, model: nn.Module, step: int) -> EvaluationOutput:
        settings = self.settings
        view_transform = self.data.view_transform
        checker = self._sample_checker
        fid_count = len(self._real_features)
        count = max(GRID_IMAGE_COUNT, fid_count, settings.leak_images if checker else 0)
        images = take_images(
            sample_batches(self.recipe.sample_images, model, settings.geometry, settings.seed), count
        )
        distance = compute_fid(self.extractor(images[:fid_count]), self._real_features)
        metrics = GeneratorMetrics(distance, self.extractor.name, fid_count)
        if checker:
            findings = checker.examine_images(
                view_transform.restore_aspect_ratio(images[: settings.leak_images])
            ).findings
            is_checked = findings.status != Status.UNCHECKED
            metrics = replace(
                metrics,
                checked=int(is_checked.sum()),
                leaks=int(findings.is_flagged.sum()),
                near_real=int((is_checked & ~findings.releasable).sum()),
            )
        return EvaluationOutput(
            metrics, tile_images(view_transform.restore_aspect_ratio(images[:GRID_IMAGE_COUNT]))
        )

    @cached_property
    def _real_features(self) -> np.ndarray:
        images = self.data.images
        return self.extractor(images[select_evenly_spaced(len(images), self.settings.fid_images)])

    @cached_property
    def _sample_checker(self) -> SampleChecker | None:
        settings = self.settings
        if not settings.leak_images:
            return None
        try:
            execution = ExecutionOptions(settings.device, settings.threads)
            return SampleChecker(self.data, settings.leak_images, execution)
        except InputError as error:
            logger.warning(f"leaks are not counted, and `generate` will reject this run: {error}")
            return None
