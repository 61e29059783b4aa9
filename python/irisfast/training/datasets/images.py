"""A training set of every readable image, whether or not it shows a usable iris."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from irisfast.encoding.user_segmentation import get_upright_boundaries
from irisfast.errors import InputError, escape_unprintable
from irisfast.io.datasets.domains import DOMAIN_COLUMN, index_domains, is_simulated
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.io.formats.contours import load_contours
from irisfast.io.gallery.gallery import Failure
from irisfast.io.sources import SetSource, is_gallery_source
from irisfast.nn.geometry import View, ViewTransform, locate_iris
from irisfast.runtime.executor import Executor
from irisfast.runtime.files import atomic_write
from irisfast.runtime.progress import Progress
from irisfast.training.datasets.base import MIN_IMAGE_COUNT, PreparedDataset, check_keys, hash_image_set
from irisfast.training.datasets.image_arrays import map_framed_images, write_framed_images
from irisfast.training.datasets.splits import list_subjects
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import Settings

logger = logging.getLogger(__name__)

# The names differ from the template dataset's, so that an auxiliary run can share the data directory.
IMAGES_FILE = "plain.npy"
INDEX_FILE = "plain.json"
_INDEX_KEYS = ("prepared_from", "given_domains", "aspect", "subjects", "simulated", "rows", "failures")

_Fingerprint = tuple[str, list[str | None]]  # the set's hash, and each image's domain


@dataclass(frozen=True)
class ImageDataset(PreparedDataset):
    """Attacks often fail to segment. Such an image is framed whole, and only unreadable ones are excluded."""

    FILE_NAMES = (IMAGES_FILE, INDEX_FILE)

    names: list[str]
    identities: list[str | None]
    failures: list[Failure]
    subjects: np.ndarray  # int64 (N,): one index for both eyes of a subject, and −1 where unknown
    is_simulated: bool

    @classmethod
    def list_domains(cls, images: ImageSet, settings: Settings) -> list[str | None]:
        """Return each image's domain. A subclass may reject the set here, before any image is read."""
        return [cell or None for cell in images.columns.get(DOMAIN_COLUMN, [""] * len(images))]

    @classmethod
    def compute_fingerprint(cls, images: ImageSet, run: RunDirectory, settings: Settings) -> _Fingerprint:
        domains = cls.list_domains(images, settings)
        return hash_image_set(images, settings), domains

    @classmethod
    def read_fingerprint(cls, run: RunDirectory) -> _Fingerprint | None:
        if not cls.is_prepared(run):
            return None
        record = cls._read_index(run)
        return record["prepared_from"], record["given_domains"]

    @classmethod
    def write_files(
        cls, images: ImageSet, run: RunDirectory, settings: Settings, fingerprint: _Fingerprint
    ) -> None:
        set_hash, domains = fingerprint
        boundaries, failures = locate_irises(images, settings)
        readable = list(boundaries)
        if len(readable) < MIN_IMAGE_COUNT:
            raise InputError(f"training needs {MIN_IMAGE_COUNT} or more readable images, not {len(readable)}")
        aspect_ratio = write_framed_images(
            lambda row: (images.read(readable[row]), boundaries[readable[row]]),
            len(readable),
            ViewTransform(settings.view, settings.geometry),
            run.data_directory / IMAGES_FILE,
            settings.threads,
        )
        record = {
            "prepared_from": set_hash,
            "given_domains": domains,
            "aspect": aspect_ratio,
            "subjects": list_subjects(images.take(readable)),
            "simulated": is_simulated(images),
            "rows": [(images.names[index], images.identities[index], domains[index]) for index in readable],
            "failures": failures,
        }
        with atomic_write(run.data_directory / INDEX_FILE, "w", private=True, encoding="utf-8") as file:
            json.dump(record, file)

    @classmethod
    def load(cls, run: RunDirectory, settings: Settings) -> Self:
        record = cls._read_index(run)
        with cls.translate_read_errors(run):
            names, identities, domains = map(list, zip(*record["rows"], strict=True))
            images = map_framed_images(run.data_directory / IMAGES_FILE, len(names), settings)
        return cls(
            images,
            np.stack([index_labels(identities), index_labels(domains)]),
            ViewTransform(settings.view, settings.geometry, record["aspect"]),
            names,
            identities,
            [Failure(*failure) for failure in record["failures"]],
            index_labels(record["subjects"]),
            record["simulated"],
            domains=tuple(sorted(set(filter(None, domains)))),
        )

    @classmethod
    def _read_index(cls, run: RunDirectory) -> dict:
        with cls.translate_read_errors(run):
            record = json.loads((run.data_directory / INDEX_FILE).read_text(encoding="utf-8"))
            check_keys(record, _INDEX_KEYS, INDEX_FILE)
            return record


def read_image_with_boundaries(
    images: ImageSet, index: int, view: View
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return an image, and the boundaries to frame it by: the set's own if it has any, or else segmented."""
    image = images.read(index)
    user_boundaries = images.get_entry(index).boundaries
    if user_boundaries is None or view == "eye":
        return image, locate_iris(image, view)
    return image, get_upright_boundaries(load_contours(user_boundaries))


def open_image_source(source: SetSource, identity: str | None = None) -> ImageSet:
    """List all images of a set. A gallery is rejected, because it lacks those that gave no template."""
    if is_gallery_source(source):
        raise InputError(
            "this needs images, and a gallery has only templates: give its directory or manifest"
        )
    return open_set(source, identity=identity)


def index_labels(labels: Sequence[str | None]) -> np.ndarray:
    """Return int64 (N,): each label's index in sorted order, and −1 for None."""
    return index_domains([label or "" for label in labels])[0]


def locate_irises(images: ImageSet, settings: Settings) -> tuple[dict[int, np.ndarray | None], list[Failure]]:
    """Return the boundaries of each readable image by its index, and the failures. Both are logged."""

    def read_boundaries(index: int) -> np.ndarray | Failure | None:
        try:
            return read_image_with_boundaries(images, index, settings.view)[1]
        except InputError as error:
            return Failure(images.names[index], str(error))

    boundaries = {}
    failures = []
    with Progress("Reading", len(images), "images") as progress:
        results = Executor(settings.threads).map(read_boundaries, zip(range(len(images))))
        for index, result in enumerate(results):
            if isinstance(result, Failure):
                failures.append(result)
            else:
                boundaries[index] = result
            progress.advance()
    summary = f"{len(images):,} inputs: {len(boundaries):,} read, {len(failures):,} failed"
    if settings.view != "eye" and (uncropped_count := sum(each is None for each in boundaries.values())):
        summary += f"; {uncropped_count:,} are strips or show no iris, and are not cropped"
    log_preparation(summary, images, failures)
    return boundaries, failures


def log_preparation(summary: str, images: ImageSet, failures: Sequence[tuple[str, str]]) -> None:
    """Log `summary` and the set's notes, and a warning for each failure."""
    for line in (summary, *images.notes):
        logger.info(escape_unprintable(line))
    for name, reason in failures:
        logger.warning(escape_unprintable(f"failed: {name}: {reason}"))
