"""Yadav's thesis (2024), chapter 2: DCGAN's networks under the relativistic average loss (eq. 2.6 to 2.8)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from irisfast.nn import losses
from irisfast.nn.geometry import View
from irisfast.training.engine.batches import Batch
from irisfast.training.recipes.dcgan import Dcgan, DcganSettings


@dataclass(frozen=True, kw_only=True)
class RasganSettings(DcganSettings):
    view: View = "crop"
    size: int = 256
    batch: int = 32
    steps: int = 50_000
    latent: int = 128


class Rasgan(Dcgan):
    name = "rasgan"
    settings_type = RasganSettings

    def discriminator_loss(self, batch: Batch) -> Tensor:
        real_logits = self.discriminator(batch.images)
        fake_logits = self.discriminator(self.fixed_fakes(batch))
        return losses.compute_relativistic_average_loss(real_logits, fake_logits)

    def generator_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            real_logits = self.discriminator(batch.images)
        return losses.compute_relativistic_average_loss(self.discriminator(self.fakes(batch)), real_logits)
