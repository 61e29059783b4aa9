"""The thesis's baseline: a Wasserstein critic with the gradient penalty of Gulrajani et al. (2017)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from irisfast.nn import losses
from irisfast.training.engine.batches import Batch
from irisfast.training.engine.recipe import OptimizationTask
from irisfast.training.recipes.dcgan import Dcgan
from irisfast.training.recipes.rasgan import RasganSettings
from irisfast.training.settings import define_setting


@dataclass(frozen=True, kw_only=True)
class WganSettings(RasganSettings):
    batch: int = 64
    steps: int = 250_000  # counted in critic updates
    critic_steps: int = define_setting(5, minimum=1)  # per generator update
    penalty: float = 10.0  # the weight of the gradient penalty


class Wgan(Dcgan):
    name = "wgan"
    settings_type = WganSettings
    BATCH_NORM = False
    BETAS = (0.0, 0.9)
    settings: WganSettings

    def create_tasks(self) -> list[OptimizationTask]:
        return self.create_adversarial_tasks(
            self.settings.learning_rate, self.BETAS, self.settings.critic_steps
        )

    def discriminator_loss(self, batch: Batch) -> Tensor:
        real = batch.images
        fake = self.fixed_fakes(batch)
        interpolation_weights = torch.rand(len(batch), device=real.device)
        penalty = losses.compute_gradient_penalty(self.discriminator, real, fake, interpolation_weights)
        scores = self.discriminator(torch.cat([real, fake])).chunk(2)
        return losses.compute_wasserstein_critic_loss(*scores) + self.settings.penalty * penalty

    def generator_loss(self, batch: Batch) -> Tensor:
        return losses.compute_wasserstein_generator_loss(self.discriminator(self.fakes(batch)))
