"""A training set of the images that give a template: their framed pixels, templates and leak limits."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from irisfast.encoding.pipeline import encode
from irisfast.encoding.preprocessing import holds_strips
from irisfast.encoding.segmenters import Segmenter, check_segmenter, get_segmenter_name, select_segmenter
from irisfast.errors import InputError
from irisfast.io.datasets.domains import DOMAIN_COLUMN, index_domains
from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.gallery.gallery import Gallery
from irisfast.io.provenance import describe_gallery, manifest_column, require_templates
from irisfast.nn.geometry import SourceImageLoader, ViewTransform
from irisfast.runtime.files import atomic_write
from irisfast.training.datasets.base import MIN_IMAGE_COUNT, PreparedDataset, check_keys, hash_image_set
from irisfast.training.datasets.image_arrays import map_framed_images, write_framed_images
from irisfast.training.datasets.limits import LeakLimits, measure_limits
from irisfast.training.datasets.stored_segmenter import load_stored_segmenter
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import Settings

logger = logging.getLogger(__name__)

IMAGES_FILE = "images.npy"
LIMITS_FILE = "limits.json"
GALLERY_FILE = "real.iris"


@dataclass(frozen=True)
class TemplateDataset(PreparedDataset):
    """An image without a template is excluded, because a leak of it could not be detected."""

    FILE_NAMES = (IMAGES_FILE, LIMITS_FILE, GALLERY_FILE)

    gallery: Gallery  # encoded from the original images, at full size
    limits: LeakLimits
    segmenter: Segmenter | None = None  # a learned one, for the images of its kind: eyes or strips

    @classmethod
    def prepare(cls, images: ImageSet, run: RunDirectory, settings: Settings) -> None:
        super().prepare(images, run, settings)
        with atomic_write(run.fingerprint_path, "w", private=True, encoding="utf-8") as file:
            file.write(cls.open_gallery(run).notes["prepared_from"])

    @classmethod
    def compute_fingerprint(cls, images: ImageSet, run: RunDirectory, settings: Settings) -> str:
        return hash_image_set(images, settings) + (
            get_segmenter_name(load_stored_segmenter(run, "cpu")) or ""
        )

    @classmethod
    def read_fingerprint(cls, run: RunDirectory) -> str | None:
        if cls.is_prepared(run):
            return cls.open_gallery(run).notes["prepared_from"]
        # Deleted data must be rebuilt from the same set, or output would be checked against the wrong eyes.
        return run.fingerprint_path.read_text(encoding="utf-8") if run.fingerprint_path.exists() else None

    @classmethod
    def write_files(cls, images: ImageSet, run: RunDirectory, settings: Settings, fingerprint: str) -> None:
        segmenter = load_stored_segmenter(run, settings.device)
        gallery = _encode_images(images, settings, segmenter)
        read_original = _create_original_reader(images, gallery)
        view_transform = ViewTransform(settings.view, settings.geometry)
        threads = settings.threads
        aspect_ratio = write_framed_images(
            read_original, len(gallery), view_transform, run.data_directory / IMAGES_FILE, threads
        )
        limits = measure_limits(
            gallery, read_original, replace(view_transform, aspect_ratio=aspect_ratio), threads, segmenter
        )
        limits.save(run.data_directory / LIMITS_FILE)
        notes = {**gallery.notes, "prepared_from": fingerprint, "aspect": aspect_ratio}
        replace(gallery, notes=notes).save(run.data_directory / GALLERY_FILE)

    @classmethod
    def load(cls, run: RunDirectory, settings: Settings) -> Self:
        gallery = cls.open_gallery(run)
        with cls.translate_read_errors(run):
            limits = LeakLimits.load(run.data_directory / LIMITS_FILE)
            view_transform = ViewTransform(settings.view, settings.geometry, gallery.notes["aspect"])
            images = map_framed_images(run.data_directory / IMAGES_FILE, len(gallery), settings)
        indices, domains = index_domains(manifest_column(gallery, DOMAIN_COLUMN) or [""] * len(gallery))
        labels = np.stack([gallery.labels(), indices])
        return cls(
            images,
            labels,
            view_transform,
            gallery,
            limits,
            load_stored_segmenter(run, "cpu"),
            domains=domains,
        )

    @classmethod
    def open_gallery(cls, run: RunDirectory) -> Gallery:
        with cls.translate_read_errors(run):
            gallery = Gallery.open(run.data_directory / GALLERY_FILE)
            check_keys(gallery.notes, ["aspect", "prepared_from"], GALLERY_FILE)
            return gallery


def contains_images_of(run: RunDirectory, other_run: RunDirectory) -> bool:
    """Return whether `run` has a template of every image file that `other_run` was trained on."""
    digests, other_digests = (
        TemplateDataset.open_gallery(each).attributes["digest"] for each in (run, other_run)
    )
    return bool(np.isin(other_digests, digests).all())


def _encode_images(images: ImageSet, settings: Settings, segmenter: Segmenter | None) -> Gallery:
    is_polar = holds_strips(images)
    if is_polar and settings.view != "polar":
        raise InputError('these images are polar strips: train on them with view="polar" (--polar)')
    # A polar run on eyes has images of both kinds, so either kind of segmenter is of use.
    if is_polar or settings.view != "polar":
        check_segmenter(segmenter, polar=is_polar)
    gallery = encode(
        images, polar=is_polar, segmenter=select_segmenter(is_polar, [segmenter]), threads=settings.threads
    )
    logger.log(
        logging.WARNING if gallery.failures or images.skipped else logging.INFO, describe_gallery(gallery)
    )
    require_templates(gallery)
    if len(gallery) < MIN_IMAGE_COUNT:
        raise InputError(f"training needs {MIN_IMAGE_COUNT} or more usable images, not {len(gallery)}")
    return gallery


def _create_original_reader(images: ImageSet, gallery: Gallery) -> SourceImageLoader:
    indices = {name: index for index, name in enumerate(images.names)}
    boundaries = gallery.attributes.get("boundaries", [None] * len(gallery))
    return lambda row: (images.read(indices[gallery.names[row]]), boundaries[row])
