"""An attack detector's training set: bona fide images and attacks, with a subject-disjoint validation set."""

import logging
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from irisfast.errors import InputError
from irisfast.io.datasets.bona_fide import require_bona_fide
from irisfast.io.datasets.domains import DOMAIN_COLUMN, assign_domains, format_domain_counts
from irisfast.io.datasets.image_set import ImageSet
from irisfast.training.datasets.images import ImageDataset
from irisfast.training.datasets.splits import select_held_out_groups
from irisfast.training.run_directory import RunDirectory

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectionDataset(ImageDataset):
    """An image without a domain is neither bona fide nor an attack, and is not used."""

    is_bona_fide: np.ndarray  # bool (N,), as are the next two
    is_attack: np.ndarray
    is_validation: np.ndarray

    @classmethod
    def add_labels(cls, images: ImageSet) -> ImageSet:
        return assign_domains(images)

    @classmethod
    def list_domains(cls, images: ImageSet, settings: Any) -> list[str | None]:
        cells = images.columns[DOMAIN_COLUMN]
        bona_fide_names = require_bona_fide(cells, settings.bona_fide)
        attacks = [cell for cell in cells if cell and cell not in bona_fide_names]
        if not attacks and cls.requires_attacks(settings):
            raise InputError("this set has no attacks to learn from. Only `rd-pad` with method=1 needs none")
        bona_fide = [cell for cell in cells if cell in bona_fide_names]
        logger.info(
            f"bona fide: {format_domain_counts(bona_fide)}; attacks: "
            f"{format_domain_counts(attacks) or 'none'}"
        )
        return super().list_domains(images, settings)

    @classmethod
    def requires_attacks(cls, settings: Any) -> bool:
        return True

    @classmethod
    def load(cls, run: RunDirectory, settings: Any) -> Self:
        base = ImageDataset.load(run, settings)
        domains = base.labels[1]
        bona_fide_names = require_bona_fide(base.domains, settings.bona_fide)
        is_bona_fide = np.isin(domains, [base.domains.index(name) for name in bona_fide_names])
        is_attack = (domains >= 0) & ~is_bona_fide
        if not is_attack.any() and cls.requires_attacks(settings):
            raise InputError("none of this set's attacks could be read")
        groups = np.where(base.subjects >= 0, base.subjects, -1 - np.arange(len(domains)))
        is_unseen = cls.find_unseen_images(base.names, run)
        return cls(
            **{entry.name: getattr(base, entry.name) for entry in fields(base)},
            is_bona_fide=is_bona_fide,
            is_attack=is_attack,
            is_validation=select_held_out_groups(
                groups, domains, settings.validation, settings.seed, is_unseen
            ),
        )

    @classmethod
    def find_unseen_images(cls, names: list[str], run: RunDirectory) -> np.ndarray:
        """Return a bool mask (N,) of the images on which no network has been trained yet."""
        return np.ones(len(names), bool)
