"""Minaee and Abdolrashidi, "Iris-GAN" (2018): a DCGAN on whole eyes."""

from dataclasses import dataclass

from torch import Tensor

from irisfast.nn import losses
from irisfast.nn.geometry import View
from irisfast.nn.models.dcgan import ConvDiscriminator, ConvGenerator
from irisfast.training.engine.batches import Batch
from irisfast.training.engine.recipe import OptimizationTask
from irisfast.training.recipes.base.gan import GeneratorSettings, UnconditionalGanRecipe
from irisfast.training.settings import define_setting


@dataclass(frozen=True, kw_only=True)
class DcganSettings(GeneratorSettings):
    view: View = "eye"
    size: int = 64
    batch: int = 80
    steps: int = 3920  # 140 epochs of IIT Delhi's 2,240 images
    latent: int = define_setting(100, minimum=1)  # the dimension of the latent vector
    channels: int = define_setting(64, minimum=2)  # the base channel count of the networks
    learning_rate: float = define_setting(2e-4, mutable=True)  # the optimizer's learning rate


class Dcgan(UnconditionalGanRecipe):
    """DCGAN (Radford et al., 2016): a convolutional GAN, which a custom recipe can subclass."""

    name = "dcgan"  # identifies the recipe in commands and in stored runs
    settings_type = DcganSettings
    settings: DcganSettings
    BATCH_NORM = True
    BETAS = (0.5, 0.999)

    def build_networks(self) -> None:
        settings = self.settings
        self.latent_size = settings.latent
        self.generator = ConvGenerator(settings.geometry, settings.latent, settings.channels)
        self.discriminator = ConvDiscriminator(settings.geometry, settings.channels, self.BATCH_NORM)

    def create_tasks(self) -> list[OptimizationTask]:
        return self.create_adversarial_tasks(self.settings.learning_rate, self.BETAS)

    def discriminator_loss(self, batch: Batch) -> Tensor:
        """Return the logistic loss of the batch's real images and as many generated ones."""
        real_logits = self.discriminator(batch.images)
        fake_logits = self.discriminator(self.fixed_fakes(batch))
        return losses.compute_logistic_discriminator_loss(real_logits, fake_logits)

    def generator_loss(self, batch: Batch) -> Tensor:
        """Return the non-saturating logistic loss of generated images."""
        return losses.compute_logistic_generator_loss(self.discriminator(self.fakes(batch)))
