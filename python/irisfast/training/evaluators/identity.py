"""Evaluates a generator of identities: as any generator, and by how well its identities separate."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from irisfast.encoding.pipeline import encode
from irisfast.matching.matcher import Matcher
from irisfast.metrics.evaluation import compute_evaluation
from irisfast.nn.geometry import quantize_images
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.engine.evaluator import EvaluationOutput
from irisfast.training.evaluators.generator import GeneratorEvaluator, GeneratorMetrics
from irisfast.training.evaluators.sampling import tile_images
from irisfast.training.random_streams import RandomStream
from irisfast.training.settings import derive_seed

if TYPE_CHECKING:
    from irisfast.training.recipes.base.identity import IdentityRecipe

IDENTITY_COUNT = 32
SAMPLES_PER_IDENTITY = 4
GRID_IDENTITY_COUNT = 6


@dataclass(frozen=True)
class IdentityMetrics(GeneratorMetrics):
    d_prime: float = math.nan  # between the genuine and the impostor pairs of generated identities

    def describe(self) -> str:
        return f"{super().describe()}; d′ {self.d_prime:.2f} between its identities"


class IdentityEvaluator(GeneratorEvaluator):
    """Each row of the sample grid is one identity."""

    metrics_type = IdentityMetrics
    recipe: "IdentityRecipe"

    def evaluate_model(self, model: nn.Module, step: int) -> EvaluationOutput:
        metrics = super().evaluate_model(model, step).metrics
        view_transform = self.data.view_transform
        rng = torch.Generator().manual_seed(derive_seed(self.settings.seed, RandomStream.IDENTITY_EVALUATION))
        with torch.inference_mode():
            samples = [
                self.recipe.sample_identities(model, 1, SAMPLES_PER_IDENTITY, rng)[0]
                for _ in range(IDENTITY_COUNT)
            ]
        images = view_transform.restore_aspect_ratio(quantize_images(torch.cat(samples)[:, 0]))
        d_prime = _compute_d_prime(images, view_transform.geometry.periodic, self.settings.threads)
        grid = tile_images(images[: GRID_IDENTITY_COUNT * SAMPLES_PER_IDENTITY], SAMPLES_PER_IDENTITY)
        return EvaluationOutput(IdentityMetrics(**vars(metrics), d_prime=d_prime), grid)


def _compute_d_prime(images: np.ndarray, polar: bool, threads: int | None) -> float:
    gallery = encode(images, polar=polar, threads=threads)
    identities: list[str | None] = [str(int(name) // SAMPLES_PER_IDENTITY) for name in gallery.names]
    if not 1 < len(set(identities)) < len(identities):
        return math.nan
    matcher = Matcher(execution=ExecutionOptions(threads=threads))
    return compute_evaluation(replace(gallery, identities=identities, failures=[]), matcher).d_prime
