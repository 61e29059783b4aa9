"""IT-diffGAN's probe (eq. 5.5 and 5.6) of which rows of W+ carry the identity, and its plot."""

import io
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from irisfast.nn.models.attributes import compute_attribute_probabilities
from irisfast.nn.models.it_diffgan import ItDiffganGenerator
from irisfast.training.engine.evaluator import EvaluationOutput
from irisfast.training.evaluators.identity import IdentityEvaluator

if TYPE_CHECKING:
    from irisfast.training.recipes.it_diffgan import ItDiffganSettings

PROBE_BATCH_SIZE = 8
COLOURS = "#0072b2", "#e69f00"


class RowProbeEvaluator(IdentityEvaluator):
    """Adds the probe's plot, and ranks the weights from after the probe above all earlier ones."""

    settings: "ItDiffganSettings"

    def evaluate_model(self, model: Any, step: int) -> EvaluationOutput:
        generator = self.recipe.generator
        plots = {"rows.png": plot_row_effects(generator)} if generator.effects.any() else {}
        stage = int(step > self.settings.encoder_steps)
        return replace(super().evaluate_model(model, step), plots=plots, stage=stage)


@torch.no_grad()
def measure_row_effects(
    generator: ItDiffganGenerator, images: Tensor, matcher: nn.Module, predictor: nn.Module
) -> Tensor:
    """Return (2, rows): the mean squared change of features and of attributes when a row is swapped."""

    def compute_descriptors(codes: Tensor) -> tuple[Tensor, Tensor]:
        decoded = generator.decode(codes)
        return matcher(decoded), compute_attribute_probabilities(predictor(decoded))

    effects = torch.zeros_like(generator.effects)
    for sources in generator.encode(images).split(PROBE_BATCH_SIZE):
        before = compute_descriptors(sources)
        for row in range(effects.shape[1]):
            swapped = sources.clone()
            swapped[:, row] = sources[:, row].roll(1, dims=0)
            for index, after in enumerate(compute_descriptors(swapped)):
                effects[index, row] += (after - before[index]).square().sum()
    return effects / len(images)


def plot_row_effects(generator: ItDiffganGenerator) -> bytes:
    """Return a PNG file of each row's fraction of both effects, with the identity rows shaded."""
    from matplotlib.figure import Figure

    fractions = (generator.effects / generator.effects.sum(dim=1, keepdim=True)).cpu().numpy()
    rows = torch.arange(fractions.shape[1]).numpy()
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    for row in generator.select_identity_layers().nonzero()[:, 0].tolist():
        axes.axvspan(row - 0.5, row + 0.5, color="0.92", linewidth=0)
    for heights, offset, colour, label in zip(
        fractions, (-0.2, 0.2), COLOURS, ("Identity", "Attributes"), strict=True
    ):
        axes.bar(rows + offset, heights, 0.4, color=colour, label=label)
    axes.set(xticks=rows, xlabel="Row of W+ (identity rows are shaded)", ylabel="Fraction of the change")
    axes.legend(frameon=False)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=120)
    return content.getvalue()
