"""Yadav's thesis (2024), chapter 3: the cyclic image translation GAN."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, l1_loss

from irisfast.nn import losses
from irisfast.nn.layers.domain_conditioning import DomainDiscriminator
from irisfast.nn.models.citgan import CyclicTranslator
from irisfast.nn.models.stylegan3 import CAPACITIES
from irisfast.training.engine.batches import Batch
from irisfast.training.recipes.base.translator import (
    LossTerms,
    TranslatorRecipe,
    TranslatorSettings,
    gather_references,
)


@dataclass(frozen=True, kw_only=True)
class CyclicSettings(TranslatorSettings):
    style: float = 1.0  # the weight of the style reconstruction loss
    cycle: float = 1.0  # the weight of the cycle consistency loss


@dataclass(frozen=True, kw_only=True)
class CitganSettings(CyclicSettings):
    classification: float = 1.0  # the weight of the styling network's domain classification loss


class CyclicRecipe(TranslatorRecipe):
    """The networks and losses that CIT-GAN shares with StarGAN v2."""

    translator: CyclicTranslator

    def build_cyclic_networks(self, has_mapping_network: bool, has_classifier: bool) -> None:
        settings = self.settings
        shape = settings.geometry, CAPACITIES[settings.capacity], len(settings.domain_names)
        self.translator = CyclicTranslator(*shape, has_mapping_network, has_classifier)
        self.discriminator = DomainDiscriminator(*shape)

    def select_target_styles(self, source_styles: Tensor, targets: Tensor) -> Tensor:
        """Return s′, the style code into which each image is translated."""
        return gather_references(source_styles)

    def recover_styles(self, fakes: Tensor, targets: Tensor) -> Tensor:
        return self.translator.encode_style(fakes, targets)

    def compute_discriminator_loss(self, batch: Batch) -> Tensor:
        """Return eq. 3.1."""
        images = self.r1.track_gradient(batch.images, batch.step)
        targets = gather_references(batch.domains)
        with torch.no_grad():
            styles = self.select_target_styles(
                self.translator.encode_style(batch.images, batch.domains), targets
            )
            fakes = self.translator.generator(batch.images, styles)
        real_logits = self.discriminator(images, batch.domains)[0]
        fake_logits = self.discriminator(fakes, targets)[0]
        return self.compute_patch_loss(images, real_logits, fake_logits)

    def compute_cyclic_terms(self, batch: Batch, source_styles: Tensor) -> tuple[Tensor, Tensor, LossTerms]:
        """Return the translations G(x, s′), their adversarial loss, and the terms of eq. 3.2 and 3.4."""
        generator = self.translator.generator
        targets = gather_references(batch.domains)
        styles = self.select_target_styles(source_styles, targets)
        fakes = generator(batch.images, styles)
        terms = {
            "style": lambda: l1_loss(self.recover_styles(fakes, targets), styles.detach()),
            "cycle": lambda: l1_loss(generator(fakes, source_styles), batch.images),
        }
        return fakes, losses.compute_logistic_generator_loss(self.discriminator(fakes, targets)[0]), terms


class Citgan(CyclicRecipe):
    name = "citgan"
    settings_type = CitganSettings
    settings: CitganSettings

    def build_networks(self) -> None:
        self.build_cyclic_networks(has_mapping_network=False, has_classifier=self.settings.classification > 0)

    def recover_styles(self, fakes: Tensor, targets: Tensor) -> Tensor:
        """Freeze the styling network, which would minimise the style loss with one code per domain."""
        frozen = {name: weight.detach() for name, weight in self.translator.styling.named_parameters()}
        return torch.func.functional_call(self.translator.styling, frozen, (fakes, targets))[0]

    def compute_generator_terms(self, batch: Batch) -> tuple[Tensor, LossTerms]:
        """Return eq. 3.5, with the styling network's classification of real images (eq. 3.3)."""
        styles, class_logits = self.translator.styling(batch.images, batch.domains)
        _, adversarial, terms = self.compute_cyclic_terms(batch, styles)
        return adversarial, {**terms, "classification": lambda: cross_entropy(class_logits, batch.domains)}
