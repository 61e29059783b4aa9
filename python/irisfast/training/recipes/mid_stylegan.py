"""Yadav's thesis (2024), chapter 6: the multi-domain image translative diffusion StyleGAN."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from irisfast.nn import losses
from irisfast.nn.augment.adaptive import ForwardDiffusion
from irisfast.nn.geometry import View
from irisfast.nn.layers.domain_conditioning import DomainDiscriminator
from irisfast.nn.models.mid_stylegan import MidStyleganTranslator
from irisfast.nn.models.stylegan3 import CAPACITIES
from irisfast.training.engine.batches import Batch
from irisfast.training.engine.recipe import AuxiliaryRunSpec
from irisfast.training.recipes.base.regularization import AugmentationController
from irisfast.training.recipes.base.translator import (
    LossTerms,
    TranslatorRecipe,
    TranslatorSettings,
    gather_references,
)
from irisfast.training.recipes.diffusion_stylegan3 import DiffusionSettings
from irisfast.training.recipes.matcher import AllImagesMatcherRecipe, MatcherRecipe
from irisfast.training.settings import define_setting

LABEL_DROPOUT = 0.25  # The encoder gets no domain for this fraction, because users' sets often have none.
PATH_LENGTH_MOMENTUM = 0.05  # of the path length's running mean


@dataclass(frozen=True, kw_only=True)
class MidStyleganSettings(TranslatorSettings):
    view: View = "eye"
    multi_domain: bool = True  # If False, the discriminator has one branch and no classifier.
    domain: float = 1.0  # the weight of the domain classification loss
    reconstruction: float = 1.0  # the weight of the mean squared error between a translation and its source
    perceptual: float = 1.0  # the weight of their squared distance in the matcher's features
    identity: float = 10.0  # the weight of the mean squared error of translations into the source's domain
    mixing: float = define_setting(0.9, maximum=1)  # the probability of style mixing
    path_length: float = 2.0  # the weight of the path length penalty
    path_every: int = define_setting(8, minimum=1)  # the interval between path length penalties, in steps
    skips: bool = True  # whether the generator has skip connections from the encoder
    # The value of the discriminator's overfitting heuristic above which diffusion increases.
    overfit_target: float = define_setting(DiffusionSettings.overfit_target, maximum=1)
    # The number of images to ramp the diffusion strength from 0 to 1.
    adapt_images: int = define_setting(DiffusionSettings.adapt_images, minimum=1)
    # The upper limit of the last diffusion step T.
    t_max: int = define_setting(DiffusionSettings.t_max, minimum=DiffusionSettings.t_min)
    noise: float = DiffusionSettings.noise  # 0 disables diffusion
    matcher: str | None = None  # A run of the matcher recipe. Without one, it is trained first.
    # The training steps of the auxiliary matcher run.
    matcher_steps: int | None = define_setting(None, minimum=1)

    @classmethod
    def get_cpu_defaults(cls, polar: bool) -> dict[str, Any]:
        return super().get_cpu_defaults(polar) | {"capacity": "tiny"}


class MidStylegan(TranslatorRecipe):
    name = "mid-stylegan"
    settings_type = MidStyleganSettings
    settings: MidStyleganSettings
    translator: MidStyleganTranslator
    mean_path: Tensor

    def build_networks(self) -> None:
        settings = self.settings
        shape = settings.geometry, CAPACITIES[settings.capacity]
        domain_count = len(settings.domain_names)
        branch_count = domain_count if settings.multi_domain else 1
        class_count = domain_count if settings.multi_domain and settings.domain > 0 else 0
        self.translator = MidStyleganTranslator(*shape, domain_count, settings.skips, settings.mixing > 0)
        self.discriminator = DomainDiscriminator(
            *shape, branch_count, ForwardDiffusion.CONDITION_DIM, class_count
        )
        diffusion = ForwardDiffusion(
            settings.overfit_target, DiffusionSettings.t_min, settings.t_max, settings.noise
        )
        self.augmentation = AugmentationController(diffusion, settings.batch, settings.adapt_images)
        self.add_module("diffuse", diffusion)  # its key in checkpoints
        self.register_buffer("mean_path", torch.zeros(()))

    @classmethod
    def list_auxiliary_runs(cls, settings: MidStyleganSettings) -> dict[str, AuxiliaryRunSpec]:
        if not settings.perceptual:
            return {}
        recipe = MatcherRecipe if settings.matcher else AllImagesMatcherRecipe
        values = {"steps": settings.matcher_steps} if settings.matcher_steps else {}
        return {"matcher": AuxiliaryRunSpec(recipe, settings.matcher, values, max_steps=settings.steps)}

    def translate_batch(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return G(E(x, s), c), its latent in W+, and c. An image that stays in its domain is not mixed."""
        translator = self.translator
        targets = gather_references(batch.domains)
        dropout_noise, mixing_noise, position = torch.rand(3, len(batch), device=targets.device)
        sources = batch.domains.where(dropout_noise >= LABEL_DROPOUT, -1)
        codes, feature_maps = translator.encode(batch.images, sources)
        row_count = translator.synthesis.num_ws
        is_mixed = (mixing_noise < self.settings.mixing) & (targets != batch.domains)
        crossover = (1 + position * (row_count - 1)).floor().where(is_mixed, row_count)
        latents = translator.compute_ws(codes, gather_references(codes), targets, crossover[:, None])
        return translator.synthesize_images(latents, feature_maps), latents, targets

    def compute_discriminator_loss(self, batch: Batch) -> Tensor:
        """Return eq. 6.5 and 6.6."""
        diffusion = self.augmentation.transform
        with torch.no_grad():
            fakes, _, targets = self.translate_batch(batch)
        images, real_t = diffusion(batch.images)
        fakes, fake_t = diffusion(fakes)
        images = self.r1.track_gradient(images, batch.step)
        real_logits, class_logits = self.discriminator(images, batch.domains, real_t)
        diffusion.record_logits(real_logits.mean(dim=1))
        loss = self.compute_patch_loss(images, real_logits, self.discriminator(fakes, targets, fake_t)[0])
        if class_logits is None:
            return loss
        return loss + self.settings.domain * cross_entropy(class_logits, batch.domains)

    def compute_generator_terms(self, batch: Batch) -> tuple[Tensor, LossTerms]:
        """Return eq. 6.7, 6.9, 6.10, 6.11 and 6.13, in this order."""
        fakes, latents, targets = self.translate_batch(batch)
        diffused, t = self.augmentation.transform(fakes)
        logits, class_logits = self.discriminator(diffused, targets, t)
        errors = (fakes - batch.images).square().mean(dim=(1, 2, 3))
        is_same_domain = targets == batch.domains
        terms = {} if class_logits is None else {"domain": lambda: cross_entropy(class_logits, targets)}
        terms["reconstruction"] = errors.mean
        terms["perceptual"] = lambda: self._compute_perceptual_loss(fakes, batch.images)
        terms["identity"] = lambda: (errors * is_same_domain).sum() / is_same_domain.sum().clamp(min=1)
        if batch.step % self.settings.path_every == 0:
            terms["path_length"] = lambda: (
                self.settings.path_every * self._compute_path_penalty(fakes, latents)
            )
        return losses.compute_logistic_generator_loss(logits), terms

    def _compute_perceptual_loss(self, fakes: Tensor, images: Tensor) -> Tensor:
        matcher = self.auxiliary_recipes["matcher"].model
        return (matcher(fakes) - matcher(images)).square().sum(dim=1).mean()

    def _compute_path_penalty(self, fakes: Tensor, latents: Tensor) -> Tensor:
        lengths = losses.compute_path_lengths(fakes, latents, torch.randn_like(fakes))
        self.mean_path.lerp_(lengths.detach().mean(), PATH_LENGTH_MOMENTUM)
        return (lengths - self.mean_path).square().mean()

    def finish_step(self, step: int) -> None:
        self.augmentation.update_strength(step)

    def get_schedule_values(self, step: int) -> dict[str, float]:
        return {"diffusion_steps": float(self.augmentation.transform.get_max_timestep())}
