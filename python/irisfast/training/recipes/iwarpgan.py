"""Yadav's thesis (2024), chapter 4: iWarpGAN, whose style and identity pathways are updated alternately."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import functional

from irisfast.nn import losses
from irisfast.nn.layers.latent_warp import Reconstructor
from irisfast.nn.models.attributes import ATTRIBUTE_DIM, compute_attribute_loss, sample_attributes
from irisfast.nn.models.dcgan import ConvDiscriminator
from irisfast.nn.models.iwarpgan import IwarpganGenerator
from irisfast.training.engine.batches import Batch
from irisfast.training.engine.recipe import OptimizationTask
from irisfast.training.recipes.base.identity import IMPOSTOR_MARGIN, IdentityRecipe, IdentitySettings
from irisfast.training.settings import define_setting

REDUNDANCY_WEIGHT = 5.0


@dataclass(frozen=True, kw_only=True)
class IwarpganSettings(IdentitySettings):
    channels: int = define_setting(64, minimum=4)  # the base channel count of the networks
    latent: int = define_setting(128, minimum=2)  # the dimension of the identity code
    style: int = define_setting(16, minimum=1)  # the dimension of the style code
    style_weight: float = 1.0  # the weight of the style reconstruction loss
    learning_rate: float = define_setting(2e-4, mutable=True)  # the optimizer's learning rate

    @classmethod
    def get_cpu_defaults(cls, polar: bool) -> dict[str, Any]:
        return {"channels": 32, "batch": 16}


class Iwarpgan(IdentityRecipe):
    name = "iwarpgan"
    settings_type = IwarpganSettings
    BETAS = (0.5, 0.999)
    settings: IwarpganSettings
    generator: IwarpganGenerator

    def build_networks(self) -> None:
        settings = self.settings
        geometry = settings.geometry
        self.generator = IwarpganGenerator(
            geometry, settings.channels, settings.latent, settings.style, settings.paths, settings.centres
        )
        self.discriminator = ConvDiscriminator(geometry, settings.channels, num_outputs=1 + ATTRIBUTE_DIM)
        self.reconstructor = Reconstructor(geometry, settings.channels // 2, settings.paths)

    def create_tasks(self) -> list[OptimizationTask]:
        generator = self.generator
        adam = self.settings.learning_rate, self.BETAS
        style_networks = [generator.decoder, generator.style_encoder]
        identity_networks = [
            generator.decoder,
            generator.identity_encoder,
            generator.warp,
            self.reconstructor,
        ]
        return [
            OptimizationTask("discriminator", [self.discriminator], self.compute_discriminator_loss, *adam),
            OptimizationTask("style", style_networks, self.compute_style_loss, *adam, interval=2),
            OptimizationTask(
                "identity", identity_networks, self.compute_identity_loss, *adam, interval=2, phase=1
            ),
        ]

    def compute_discriminator_loss(self, batch: Batch) -> Tensor:
        """Return eq. 4.2 and 4.5, plus the attribute head's loss on real images."""
        attributes = sample_attributes(len(batch), batch.images.device)
        real_outputs = self.discriminator.forward_heads(self.apply_pose(batch.images, attributes))
        fake_logits = self.discriminator(self.apply_pose(*self.generate_upright(batch)))
        classification = compute_attribute_loss(real_outputs[:, 1:], attributes)
        adversarial = losses.compute_hinge_critic_loss(real_outputs[:, 0], fake_logits)
        return adversarial + self.settings.attribute_weight * classification

    def compute_style_loss(self, batch: Batch) -> Tensor:
        """Return eq. 4.1 and 4.3, plus a redundancy term without which the style code collapses to a line."""
        generator = self.generator
        walks, references, attributes = self.sample_mated_inputs(batch)
        identities = self.compute_identity_codes(walks).detach()
        styles = generator.style_encoder(references)
        upright = generator.decode(identities.repeat(2, 1), styles, attributes)
        style_loss = functional.mse_loss(generator.style_encoder.encode_generated(upright), styles)
        style_loss = style_loss + REDUNDANCY_WEIGHT * losses.compute_decorrelation_loss(styles)
        loss = self._compute_adversarial_loss(upright, attributes) + self.settings.style_weight * style_loss
        return loss + self.compute_verified_loss(batch, upright, use_push=False)

    def compute_identity_loss(self, batch: Batch) -> Tensor:
        """Return eq. 4.4 and 4.8 to 4.10."""
        generator = self.generator
        walks, references, attributes = self.sample_mated_inputs(batch)
        source_codes = functional.normalize(generator.identity_encoder(walks.sources))
        identities = generator.warp(source_codes, walks.paths, walks.magnitudes)
        upright = generator.decode(
            identities.repeat(2, 1), generator.style_encoder(references).detach(), attributes
        )
        fake_codes = functional.normalize(
            generator.identity_encoder.encode_generated(upright[: len(source_codes)])
        )
        loss = self._compute_adversarial_loss(upright, attributes) + self.compute_warp_loss(walks, upright)
        separation = losses.compute_separation_loss(fake_codes, source_codes, IMPOSTOR_MARGIN)
        return loss + self.settings.identity_weight * separation + self.compute_verified_loss(batch, upright)

    def _compute_adversarial_loss(self, upright: Tensor, attributes: Tensor) -> Tensor:
        outputs = self.discriminator.forward_heads(self.apply_pose(upright, attributes))
        classification = compute_attribute_loss(outputs[:, 1:], attributes)
        return (
            losses.compute_wasserstein_generator_loss(outputs[:, 0])
            + self.settings.attribute_weight * classification
        )
