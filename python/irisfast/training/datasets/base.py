"""The base class of prepared datasets, and the fingerprint that ties a run to its image set."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from irisfast.errors import InputError
from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.formats.images import read_image_bytes
from irisfast.nn.geometry import ViewTransform
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import Settings

MIN_IMAGE_COUNT = 2


@dataclass(frozen=True)
class PreparedDataset(ABC):
    """What a recipe trains on: an image set that was converted once into a run's data directory."""

    FILE_NAMES: ClassVar[tuple[str, ...]]  # The last is written last, and marks the data as complete.

    images: np.ndarray  # uint8 (N, H, W), memory-mapped
    labels: np.ndarray  # int64 (2, N): identity and domain indices, −1 where unknown
    view_transform: ViewTransform
    domains: tuple[str, ...] = field(default=(), kw_only=True)  # the names of the domain indices

    @classmethod
    def add_labels(cls, images: ImageSet) -> ImageSet:
        """Return a listed set with any further labels that `prepare` needs."""
        return images

    @classmethod
    def prepare(cls, images: ImageSet, run: RunDirectory, settings: Settings) -> None:
        """Fill the run's data directory, unless it has this set already. A started run rejects another."""
        fingerprint = cls.compute_fingerprint(images, run, settings)
        stored_fingerprint = cls.read_fingerprint(run)
        if stored_fingerprint not in (None, fingerprint) and run.has_started():
            raise InputError(
                f"{run.path} was trained on other images or labels than these: choose a new directory"
            )
        if stored_fingerprint != fingerprint or not cls.is_prepared(run):
            (run.data_directory / cls.FILE_NAMES[-1]).unlink(missing_ok=True)
            cls.write_files(images, run, settings, fingerprint)

    @classmethod
    def is_prepared(cls, run: RunDirectory) -> bool:
        return all((run.data_directory / name).exists() for name in cls.FILE_NAMES)

    @classmethod
    @abstractmethod
    def compute_fingerprint(cls, images: ImageSet, run: RunDirectory, settings: Settings) -> Any:
        """Return a value that changes with everything that the prepared files depend on."""

    @classmethod
    @abstractmethod
    def read_fingerprint(cls, run: RunDirectory) -> Any:
        """Return the fingerprint that the run has stored, or None."""

    @classmethod
    @abstractmethod
    def write_files(
        cls, images: ImageSet, run: RunDirectory, settings: Settings, fingerprint: Any
    ) -> None: ...

    @classmethod
    @abstractmethod
    def load(cls, run: RunDirectory, settings: Settings) -> Self: ...

    @classmethod
    @contextmanager
    def translate_read_errors(cls, run: RunDirectory) -> Iterator[None]:
        """Report missing or damaged files with their remedy, which is to prepare the set again."""
        if not cls.is_prepared(run):
            raise InputError(
                f"{run.data_directory} lacks the prepared training set: run `irisfast train` on its set again"
            )
        try:
            yield
        except (InputError, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise InputError(
                f"{run.data_directory} is damaged, or is not this run's ({error}): delete it, and run "
                "`irisfast train` on its set again"
            ) from error


def check_keys(record: object, keys: Sequence[str], file_name: str) -> None:
    """Raise InputError unless `record`, as read from `file_name`, is a mapping with all `keys`."""
    for key in keys:
        if not isinstance(record, Mapping) or key not in record:
            raise InputError(f"{file_name} has no {key}")


def select_evenly_spaced(row_count: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` distinct, evenly spaced indices below `row_count`."""
    count = min(max_count, row_count)
    return np.arange(count) * row_count // count


def hash_image_set(images: ImageSet, settings: Settings) -> str:
    """Hash contents and labels, but no times or paths, so that a run can move to another machine."""
    geometry = settings.geometry
    # Runs store the hash of exactly this text, so it must not follow a class or field name.
    geometry_text = f"Canvas(height={geometry.height}, width={geometry.width}, periodic={geometry.periodic})"
    digest = hashlib.sha256(f"({settings.view!r}, {geometry_text}, {list(images.identities)!r})".encode())
    for image in images.images:
        if not isinstance(image, str):
            digest.update(image.tobytes())
            continue
        with suppress(InputError):  # Preparation reports unreadable files.
            digest.update(read_image_bytes(image))
    for annotation in chain(*(items for items in (images.masks, images.boundaries) if items is not None)):
        if isinstance(annotation, np.ndarray):
            digest.update(annotation.tobytes())
        elif not isinstance(annotation, str):
            digest.update(repr(annotation).encode())
        elif Path(annotation).is_file():
            with suppress(OSError), Path(annotation).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
