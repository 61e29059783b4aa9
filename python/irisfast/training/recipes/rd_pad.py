"""Yadav's thesis (2024), 2.3.2: the discriminator of a RaSGAN that was trained only on bona fide images.

Method I uses it unchanged. Method II fine-tunes it on a few attacks.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from irisfast.errors import InputError
from irisfast.nn.models.detectors import DiscriminatorDetector, NoveltyDetector
from irisfast.nn.weights import read_model
from irisfast.training.datasets.detection import DetectionDataset
from irisfast.training.datasets.rd_pad import RdPadDataset
from irisfast.training.engine.recipe import AuxiliaryRunSpec, OptimizationTask
from irisfast.training.random_streams import RandomStream
from irisfast.training.recipes.base.detector import DetectorRecipe, DetectorSettings, compute_row_outputs
from irisfast.training.recipes.rasgan import Rasgan
from irisfast.training.settings import define_setting

CPU_DEFAULTS = {"channels": 16, "batch": 16, "steps": 300, "rasgan_steps": 800, "evaluate_every": 100}
FALSE_DETECTION_RATE = 0.05  # the fraction of bona fide images that method I scores above 0
RASGAN_SETTINGS = ("view", "size", "height", "channels")


@dataclass(frozen=True, kw_only=True)
class RdPadSettings(DetectorSettings):
    steps: int = 2000
    # 1 uses the RaSGAN's discriminator unchanged, and 2 fine-tunes it on attacks.
    method: int = define_setting(2, minimum=1, maximum=2)
    rasgan: str | None = None  # A run on bona fide images. Without it, one is trained first.
    rasgan_steps: int = define_setting(50_000, minimum=1)  # defaults to `steps` if that is given
    # The base channel count of the RaSGAN and its discriminator.
    channels: int = define_setting(64, minimum=2)
    score: Literal["logit", "features"] = "logit"  # for method I
    attacks: int = define_setting(800, minimum=1)  # the maximum that method II trains on
    learning_rate: float = define_setting(2e-4, mutable=True)  # of method II's fine-tuning

    @classmethod
    def get_cpu_defaults(cls, polar: bool) -> dict[str, Any]:
        return super().get_cpu_defaults(polar) | CPU_DEFAULTS

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        defaults = {"rasgan_steps": values["steps"]} if "steps" in values else {}
        if values.get("rasgan") and not values.keys() >= {*RASGAN_SETTINGS}:
            rasgan_values = read_model(values["rasgan"], Rasgan.name)[1]
            defaults |= {name: rasgan_values[name] for name in RASGAN_SETTINGS}
        settings = super().from_values({**defaults, **values})
        if settings.method == 2 and settings.score != "logit":
            raise InputError("method 2 learns its own score: score=features is for method=1")
        return settings


class RdPad(DetectorRecipe):
    name = "rd-pad"
    settings_type = RdPadSettings
    data_type = RdPadDataset
    settings: RdPadSettings
    network: DiscriminatorDetector

    def build_networks(self) -> None:
        network_type = NoveltyDetector if self.settings.score == "features" else DiscriminatorDetector
        self.network = network_type(self.settings.geometry, self.settings.channels)

    @cached_property
    def attack_rows(self) -> np.ndarray:
        if self.settings.method == 1:
            return super().attack_rows
        rng = np.random.default_rng([self.settings.seed, RandomStream.ATTACK_SUBSET])
        return rng.permutation(super().attack_rows)[: self.settings.attacks]

    @classmethod
    def resolve_settings(cls, settings: RdPadSettings, data: DetectionDataset) -> RdPadSettings:
        return replace(settings, steps=1) if settings.method == 1 else settings

    @classmethod
    def list_auxiliary_runs(cls, settings: RdPadSettings) -> dict[str, AuxiliaryRunSpec]:
        values = {
            "steps": settings.rasgan_steps,
            "batch": settings.batch,
            "channels": settings.channels,
            "leak_images": 0,
        }
        spec = AuxiliaryRunSpec(
            Rasgan, settings.rasgan, values, all_networks=True, matching_settings=("channels",)
        )
        return {"rasgan": spec}

    def initialize_weights(self) -> None:
        rasgan = self.auxiliary_recipes["rasgan"]
        self.network.discriminator.load_state_dict(rasgan.discriminator.state_dict())
        if self.settings.method == 1:
            self._fit_one_class()

    def create_tasks(self) -> list[OptimizationTask]:
        return [self.create_detector_task(self.settings.learning_rate)] if self.settings.method == 2 else []

    def _fit_one_class(self) -> None:
        """A relativistic logit has an arbitrary offset. Set it from the validation images, if any."""
        network = self.network.eval()
        data = self.data
        if isinstance(network, NoveltyDetector):
            network.fit_gaussian(
                compute_row_outputs(network.create_feature_extractor(), data.images, self.bona_fide_rows)
            )
        validation_rows = np.flatnonzero(data.is_bona_fide & data.is_validation)
        rows = validation_rows if len(validation_rows) else self.bona_fide_rows
        network.offset.fill_(np.quantile(self.compute_scores(network, rows), 1 - FALSE_DETECTION_RATE))
