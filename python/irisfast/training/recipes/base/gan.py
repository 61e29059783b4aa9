"""The base classes of the recipes that generate images."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.engine.batches import Batch
from irisfast.training.engine.recipe import OptimizationTask, Recipe
from irisfast.training.evaluators.generator import GeneratorEvaluator
from irisfast.training.settings import Settings, define_setting


@dataclass(frozen=True, kw_only=True)
class GeneratorSettings(Settings):
    fid_images: int = define_setting(2000, minimum=2, mutable=True)  # capped at the training set's size
    # The number of samples that each evaluation checks for leaks; 0 disables the check.
    leak_images: int = define_setting(256, mutable=True)
    # The feature extractor for the FID, as for `--extractor`.
    extractor: str = define_setting("random-features", mutable=True)
    # A local file of the extractor's weights.
    extractor_weights: str | None = define_setting(None, mutable=True)


class GeneratorRecipe(Recipe):
    """Generates images, which are evaluated by FID and checked for leaks."""

    data_type = TemplateDataset
    evaluator_type = GeneratorEvaluator
    data: TemplateDataset
    generator: nn.Module  # all that sampling needs, besides the data

    @property
    def model(self) -> nn.Module:
        return self.generator

    @abstractmethod
    def sample_images(self, generator: nn.Module, count: int, rng: torch.Generator | None = None) -> Tensor:
        """Sample images (count, 1, H, W) from `generator`, which is the recipe's own or its EMA."""


class UnconditionalGanRecipe(GeneratorRecipe):
    """A generator of images from Gaussian noise, trained against one discriminator."""

    latent_size: int
    discriminator: nn.Module

    def sample_images(self, generator: nn.Module, count: int, rng: torch.Generator | None = None) -> Tensor:
        device = next(generator.parameters()).device
        latents = torch.randn(count, self.latent_size, generator=rng, device=rng.device if rng else device)
        return generator(latents.to(device))

    def fakes(self, batch: Batch) -> Tensor:
        """Generate as many images as `batch` has."""
        return self.sample_images(self.generator, len(batch))

    @torch.no_grad()
    def fixed_fakes(self, batch: Batch) -> Tensor:
        """Generate images without a gradient, for the discriminator's loss."""
        return self.fakes(batch)

    def create_adversarial_tasks(
        self, learning_rate: float, betas: tuple[float, float], critic_steps: int = 1
    ) -> list[OptimizationTask]:
        adam = learning_rate, betas
        return [
            OptimizationTask("discriminator", [self.discriminator], self.discriminator_loss, *adam),
            OptimizationTask("generator", [self.generator], self.generator_loss, *adam, critic_steps),
        ]

    @abstractmethod
    def discriminator_loss(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def generator_loss(self, batch: Batch) -> Tensor: ...
