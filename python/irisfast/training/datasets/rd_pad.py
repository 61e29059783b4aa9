"""RD-PAD's training set: every image for the detector, and only bona fide ones for its RaSGAN."""

import json
from contextlib import suppress
from typing import Any

import numpy as np

from irisfast.errors import InputError, escape_unprintable
from irisfast.io.datasets.bona_fide import assign_optional_domains, find_bona_fide
from irisfast.io.datasets.domains import DOMAIN_COLUMN
from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.formats.images import compute_content_digest, read_image_bytes
from irisfast.io.gallery.gallery import Gallery
from irisfast.io.provenance import manifest_column
from irisfast.runtime.files import atomic_write
from irisfast.training.datasets.detection import DetectionDataset
from irisfast.training.datasets.templates import GALLERY_FILE, TemplateDataset
from irisfast.training.run_directory import RunDirectory

SEEN_FILE = "seen.json"  # the names of the images on which a given RaSGAN was trained


class RdPadDataset(DetectionDataset):
    """A set without domains is all bona fide, because method 1 needs no attacks."""

    @classmethod
    def add_labels(cls, images: ImageSet) -> ImageSet:
        return assign_optional_domains(images)

    @classmethod
    def prepare(cls, images: ImageSet, run: RunDirectory, settings: Any) -> None:
        super().prepare(images, run, settings)
        if not run.has_started():
            (run.data_directory / SEEN_FILE).unlink(missing_ok=True)
        data = cls.load(run, settings)
        indices = {name: index for index, name in enumerate(images.names)}
        images = images.take([indices[name] for name in data.names])
        if settings.rasgan is None:
            training_rows = np.flatnonzero(data.is_bona_fide & ~data.is_validation)
            TemplateDataset.prepare(images.take(training_rows), run, settings)
        elif not run.has_started():
            seen_names = _list_seen_images(settings.rasgan, images, data)
            with atomic_write(run.data_directory / SEEN_FILE, "w", private=True, encoding="utf-8") as file:
                json.dump(seen_names, file)

    @classmethod
    def requires_attacks(cls, settings: Any) -> bool:
        return settings.method == 2

    @classmethod
    def find_unseen_images(cls, names: list[str], run: RunDirectory) -> np.ndarray:
        path = run.data_directory / SEEN_FILE
        return ~np.isin(names, json.loads(path.read_text(encoding="utf-8")) if path.exists() else [])


def _list_seen_images(rasgan: str, images: ImageSet, data: DetectionDataset) -> list[str]:
    """Return the names of the `images` on which the run `rasgan` was trained.

    Reject a run that was trained on attacks: those among `images`, or any by its own set's domains.
    """
    path = RunDirectory(rasgan).data_directory / GALLERY_FILE
    if not path.is_file():
        raise InputError(
            f"{rasgan} lacks its data directory, which shows whether it was trained only on bona fide images"
        )
    gallery = Gallery.open(path)
    digests = set(gallery.attributes["digest"].tolist())
    is_seen = np.zeros(len(images), bool)
    for index, image in enumerate(images.images):
        with suppress(InputError):
            content = read_image_bytes(image) if isinstance(image, str) else image
            is_seen[index] = compute_content_digest(content) in digests
    domains = np.array(images.columns[DOMAIN_COLUMN])
    attacks = set(domains[is_seen & data.is_attack])
    attacks |= _find_attack_domains(gallery, set(domains[data.is_bona_fide]), set(domains[data.is_attack]))
    if attacks:
        raise InputError(
            f"{rasgan} was also trained on {escape_unprintable(', '.join(sorted(attacks)))}, and RD-PAD "
            "needs a rasgan run on bona fide images only. Omit the rasgan setting to have one trained"
        )
    return [images.names[index] for index in np.flatnonzero(is_seen).tolist()]


def _find_attack_domains(gallery: Gallery, bona_fide_names: set[str], attack_names: set[str]) -> set[str]:
    """Top directories may be subjects' names. They count as domains only if one is a known domain."""
    column = manifest_column(gallery, DOMAIN_COLUMN)
    images = ImageSet(gallery.names, gallery.identities, gallery.names, "")
    domains = set(column or assign_optional_domains(images).columns[DOMAIN_COLUMN]) - {""}
    others = domains - bona_fide_names
    others -= find_bona_fide(others)
    return others if column or others != domains or others & attack_names else set()
