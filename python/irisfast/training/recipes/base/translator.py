"""The base class of the recipes that translate images between domains."""

import shlex
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from irisfast.errors import InputError
from irisfast.io.datasets.domains import assign_domains, format_domain_counts
from irisfast.io.datasets.image_set import ImageSet
from irisfast.nn import losses
from irisfast.nn.layers.domain_conditioning import DomainDiscriminator, Translator
from irisfast.training.datasets.images import ImageDataset
from irisfast.training.engine.batches import Batch
from irisfast.training.engine.recipe import OptimizationTask, Recipe
from irisfast.training.evaluators.translator import TranslatorEvaluator
from irisfast.training.random_streams import RandomStream
from irisfast.training.recipes.base.regularization import LazyR1
from irisfast.training.settings import Settings, define_setting

MIN_IMAGES_PER_DOMAIN = 2
GAMMA_PIXELS = 256 * 256  # R1's default weight is 1 at this size, and proportional to the pixel count.

# Loss terms, by the name of the setting that weights them. A term with a weight of 0 is never computed.
LossTerms = Mapping[str, Callable[[], Tensor]]


@dataclass(frozen=True, kw_only=True)
class TranslatorSettings(Settings):
    MIN_BATCH_PER_PROCESS = 2  # an image and its reference

    batch: int = 8
    steps: int = 100_000
    capacity: Literal["paper", "small", "slim", "tiny"] = "paper"  # the size of the networks
    learning_rate: float = define_setting(2.5e-3, mutable=True)  # the optimizer's learning rate
    gamma: float | None = None  # the weight of the R1 penalty; default: pixel count / 256²
    r1_every: int = define_setting(16, minimum=1)  # the interval between R1 penalties, in steps
    fid_images: int = define_setting(500, minimum=2, mutable=True)  # the maximum for each domain
    # The feature extractor for the FID, as for `--extractor`.
    extractor: str = define_setting("random-features", mutable=True)
    # A local file of the extractor's weights.
    extractor_weights: str | None = define_setting(None, mutable=True)
    domains: str = ""  # shell-quoted names, which are filled in from the set

    @classmethod
    def get_cpu_defaults(cls, polar: bool) -> dict[str, Any]:
        return {"capacity": "slim", "steps": 3000, "learning_rate": 0.01}

    @property
    def domain_names(self) -> list[str]:
        return shlex.split(self.domains)


class DomainDataset(ImageDataset):
    """A set with two or more domains."""

    @classmethod
    def add_labels(cls, images: ImageSet) -> ImageSet:
        return assign_domains(images)

    @classmethod
    def list_domains(cls, images: ImageSet, settings: Settings) -> list[str | None]:
        domains = super().list_domains(images, settings)
        _check_domains(domain or "" for domain in domains)
        return domains


class TranslatorRecipe(Recipe):
    """Each image of a batch is translated to the domain of the one before it, which is its reference."""

    data_type = DomainDataset
    evaluator_type = TranslatorEvaluator
    BETAS: ClassVar = (0.0, 0.99)
    settings: TranslatorSettings
    data: DomainDataset
    translator: Translator
    discriminator: DomainDiscriminator

    @property
    def model(self) -> Translator:
        return self.translator

    @property
    def r1(self) -> LazyR1:
        return LazyR1(self.settings.r1_every)

    @cached_property
    def _rows_by_domain(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.data.labels[1] == domain) for domain in range(len(self.data.domains))]

    @classmethod
    def resolve_settings(cls, settings: TranslatorSettings, data: DomainDataset) -> TranslatorSettings:
        _check_domains(data.domains[label] for label in data.labels[1] if label >= 0)
        return replace(settings, domains=shlex.join(data.domains))

    def sample_rows(self, step: int) -> np.ndarray:
        """Sample the domains uniformly, so that a rare one is learned too."""
        rng = np.random.default_rng([self.settings.seed, step, RandomStream.DOMAIN_BATCH])
        domains = rng.integers(len(self._rows_by_domain), size=self.settings.batch)
        return np.array([rng.choice(self._rows_by_domain[domain]) for domain in domains])

    def create_tasks(self) -> list[OptimizationTask]:
        adam = self.settings.learning_rate, self.BETAS
        return [
            OptimizationTask("discriminator", [self.discriminator], self.compute_discriminator_loss, *adam),
            OptimizationTask("generator", [self.translator], self.compute_generator_loss, *adam),
        ]

    @abstractmethod
    def compute_discriminator_loss(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def compute_generator_terms(self, batch: Batch) -> tuple[Tensor, LossTerms]:
        """Return the adversarial loss, and the other terms."""

    def compute_generator_loss(self, batch: Batch) -> Tensor:
        loss, terms = self.compute_generator_terms(batch)
        for name, compute_term in terms.items():
            if weight := getattr(self.settings, name):
                loss = loss + weight * compute_term()
        return loss

    def compute_patch_loss(self, real_images: Tensor, real_logits: Tensor, fake_logits: Tensor) -> Tensor:
        """Return the discriminator's logistic loss on patch logits, with lazy R1 on their mean."""
        loss = losses.compute_logistic_discriminator_loss(real_logits, fake_logits)
        gamma = real_images[0].numel() / GAMMA_PIXELS if self.settings.gamma is None else self.settings.gamma
        return self.r1.add_penalty(loss, real_logits.mean(dim=1), real_images, gamma)


def gather_references(values: Tensor) -> Tensor:
    """Return, for each image of a batch, its reference's entry of `values`."""
    return torch.roll(values, 1, dims=0)


def _check_domains(domains: Iterable[str]) -> None:
    cells = list(domains)
    counts = Counter(filter(None, cells))
    if len(counts) < 2 or min(counts.values()) < MIN_IMAGES_PER_DOMAIN:
        raise InputError(
            f"a translator needs two or more domains, each with {MIN_IMAGES_PER_DOMAIN} or more readable "
            f"images, and this set has {format_domain_counts(cells)}. Give a manifest with a `domain` "
            "column, or a directory for each domain"
        )
