"""Yadav's thesis (2024), chapter 5: IT-diffGAN. An encoder, a probe of W+, then a warp of its rows."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.nn import losses
from irisfast.nn.geometry import normalize_pixels
from irisfast.nn.layers.latent_warp import Reconstructor
from irisfast.nn.models.attributes import compute_attribute_probabilities
from irisfast.nn.models.it_diffgan import ItDiffganGenerator
from irisfast.nn.weights import read_model
from irisfast.training.engine.batches import Batch, sample_epoch_rows
from irisfast.training.engine.recipe import AuxiliaryRunSpec, OptimizationTask
from irisfast.training.evaluators.row_probe import RowProbeEvaluator, measure_row_effects
from irisfast.training.recipes.attributes import AttributeRecipe
from irisfast.training.recipes.base.identity import IdentityRecipe, IdentitySettings
from irisfast.training.recipes.diffusion_stylegan3 import DiffusionSettings, DiffusionStylegan3
from irisfast.training.settings import define_setting

FEATURE_WEIGHT = 0.1
START_RUN_SETTINGS = ("view", "size", "height", "capacity")


@dataclass(frozen=True, kw_only=True)
class ItDiffganSettings(IdentitySettings, DiffusionSettings):
    view: Literal["crop", "polar"] = "crop"
    steps: int = 100_000
    start: str | None = None  # A diffusion-stylegan3 run on the same set. Without one, it is trained first.
    predictor: str | None = None  # A run of the attributes recipe, likewise.
    channels: int = define_setting(32, minimum=2)  # of the encoder
    encoder_steps: int = define_setting(10_000, minimum=1)  # These come first, and end with the probe.
    encoder_rate: float = define_setting(2e-4, mutable=True)  # also the warp's and reconstructor's
    # The number of images on which the probe measures each W+ row's effect.
    probe_images: int = define_setting(256, minimum=2)
    # The fraction of the effect on identity that the W+ rows of the identity code must carry.
    identity_share: float = define_setting(0.8, maximum=1)
    attribute_weight: float = 1.0

    def __post_init__(self) -> None:
        IdentitySettings.__post_init__(self)
        DiffusionSettings.__post_init__(self)

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Default the view and sizes to those of `start`, and `encoder_steps` to at most a quarter."""
        if values.get("start") is not None and not values.keys() >= set(START_RUN_SETTINGS):
            start_values = read_model(values["start"], DiffusionStylegan3.name)[1]
            values = {**{name: start_values[name] for name in START_RUN_SETTINGS}, **values}
        settings = super().from_values(values)
        if "encoder_steps" in values:
            return settings
        return replace(settings, encoder_steps=min(settings.encoder_steps, -(-settings.steps // 4)))


class ItDiffgan(IdentityRecipe, DiffusionStylegan3):
    name = "it-diffgan"
    settings_type: ClassVar[Any] = ItDiffganSettings
    evaluator_type = RowProbeEvaluator
    settings: ItDiffganSettings

    def build_networks(self) -> None:
        DiffusionStylegan3.build_networks(self)
        settings = self.settings
        geometry = settings.geometry
        self.generator = ItDiffganGenerator(
            geometry,
            self.generator,
            settings.channels,
            settings.paths,
            settings.centres,
            settings.identity_share,
        )
        self.reconstructor = Reconstructor(geometry, settings.channels // 2, settings.paths)

    @property
    def predictor(self) -> nn.Module:
        return self.auxiliary_recipes["predictor"].model

    @classmethod
    def list_auxiliary_runs(cls, settings: ItDiffganSettings) -> dict[str, AuxiliaryRunSpec]:
        shared = {entry.name: getattr(settings, entry.name) for entry in fields(DiffusionSettings)}
        del shared["steps"], shared["minutes"]
        start = settings.specify_auxiliary_run(DiffusionStylegan3, settings.start, **shared)
        return {
            **super().list_auxiliary_runs(settings),
            "predictor": settings.specify_auxiliary_run(AttributeRecipe, settings.predictor),
            "start": replace(
                start, all_networks=True, requires_same_set=True, matching_settings=("capacity",)
            ),
        }

    def initialize_weights(self) -> None:
        start = self.auxiliary_recipes.pop("start")  # Its networks are copied, so their memory is released.
        self.generator.load_pretrained(start.generator)
        self.discriminator.load_state_dict(start.discriminator.state_dict())
        self.augmentation.transform.load_state_dict(start.augmentation.transform.state_dict())

    def create_tasks(self) -> list[OptimizationTask]:
        settings = self.settings
        generator = self.generator
        encoder_stage = range(settings.encoder_steps)
        warp_stage = range(settings.encoder_steps, sys.maxsize)
        adam = settings.learning_rate, self.BETAS
        warp_networks = [generator.warp, self.reconstructor]
        return [
            OptimizationTask(
                "encoder",
                [generator.encoder],
                self.compute_encoder_loss,
                settings.encoder_rate,
                (0.9, 0.999),
                active_steps=encoder_stage,
            ),
            OptimizationTask(
                "discriminator", [self.discriminator], self.discriminator_loss, *adam, active_steps=warp_stage
            ),
            OptimizationTask(
                "generator",
                [generator.base.synthesis, *warp_networks],
                self.generator_loss,
                *adam,
                active_steps=warp_stage,
                learning_rate_overrides=dict.fromkeys(warp_networks, settings.encoder_rate),
            ),
        ]

    def compute_encoder_loss(self, batch: Batch) -> Tensor:
        """Return the errors in generated images' latent codes, and in real images' pixels and features."""
        generator = self.generator
        real = batch.images[: len(batch) // 2]
        with torch.no_grad():
            codes = generator.sample_codes(len(batch))
            fakes = generator.decode(codes)
        reconstructed = generator.decode(generator.encode(real))
        feature_loss = (self.matcher(reconstructed) - self.matcher(real)).square().sum(dim=1).mean()
        pixel_loss = functional.mse_loss(reconstructed, real)
        return (
            functional.mse_loss(generator.encode(fakes), codes) + pixel_loss + FEATURE_WEIGHT * feature_loss
        )

    def fixed_fakes(self, batch: Batch) -> Tensor:
        return self.generate_upright(batch)[0]

    def generator_loss(self, batch: Batch) -> Tensor:
        """Return eq. 5.4, 5.7, 5.10 and 5.11."""
        walks, references, attributes = self.sample_mated_inputs(batch)
        identities = self.compute_identity_codes(walks)
        upright = self.generator.render_images(identities.repeat(2, 1, 1), references, attributes)
        actual = compute_attribute_probabilities(self.predictor(upright))
        expected = compute_attribute_probabilities(self.predictor(references))
        loss = losses.compute_logistic_generator_loss(self.discriminate_augmented(upright))
        loss = loss + self.settings.attribute_weight * (actual - expected).square().sum(dim=1).mean()
        return loss + self.compute_warp_loss(walks, upright) + self.compute_verified_loss(batch, upright)

    def finish_step(self, step: int) -> None:
        super().finish_step(step)
        if step + 1 == self.settings.encoder_steps:
            rows = sample_epoch_rows(len(self.data.images), self.settings.probe_images, 0, 0)
            pixels = torch.from_numpy(self.data.images[rows][:, None]).to(self.generator.effects.device)
            effects = measure_row_effects(
                self.generator.eval(), normalize_pixels(pixels), self.matcher, self.predictor
            )
            self.generator.effects.copy_(effects)
            self.generator.train()
