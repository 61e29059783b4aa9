"""Loads all sets of an experiment into one table, with a row for each readable image or stored template."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from irisfast.auditing.datasets import AuditDataset, DatasetPart
from irisfast.auditing.loading import DatasetOptions, load_datasets
from irisfast.encoding.segmenters import Segmenter
from irisfast.errors import InputError
from irisfast.io.datasets.domains import DIGEST_COLUMN, DOMAIN_COLUMN, is_simulated
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.io.formats.images import compute_content_digest
from irisfast.io.gallery.gallery import Gallery
from irisfast.io.provenance import describe_gallery, manifest_column
from irisfast.io.sources import UnionSource, is_gallery_source
from irisfast.runtime.files import read_owners
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.datasets.images import INDEX_FILE
from irisfast.training.datasets.splits import list_subjects, remove_side_suffix
from irisfast.training.datasets.templates import GALLERY_FILE
from irisfast.training.run_directory import RunDirectory

logger = logging.getLogger(__name__)


class Role(StrEnum):
    """What a set is used for. The values are written to overlap.csv, and prefix the names in each run."""

    REAL = "real"
    TEST = "test"
    SYNTHETIC = "synthetic"
    SOURCES = "sources"  # the real images that the generator was trained on or given


ExperimentSet: TypeAlias = tuple[Role, ImageSet | Gallery]

_TEXT_COLUMNS = (
    "roles",
    "names",
    "identities",
    "subjects",
    "domains",
    "directories",
    "set_roots",
    "pixel_digests",
    "file_digests",
    "source_digests",
)


@dataclass(frozen=True, eq=False)
class ImageTable:
    """The fields up to `boundaries` have one entry per row. A text that is unknown is ""."""

    roles: np.ndarray
    names: np.ndarray
    identities: np.ndarray
    subjects: np.ndarray
    domains: np.ndarray  # case-folded
    directories: np.ndarray  # of each file, with symbolic links resolved
    set_roots: np.ndarray  # the common directory of the row's set, or a unique name if it has none
    pixel_digests: np.ndarray  # of the decoded image
    file_digests: np.ndarray
    source_digests: np.ndarray  # of the pixels from which the image was translated
    template_indices: np.ndarray  # into `gallery`, or −1
    images: list[Any]  # paths or arrays
    boundaries: list[np.ndarray | None]
    gallery: Gallery
    unreadable_counts: Mapping[Role, int]
    simulated_roles: frozenset[Role]
    polar_roles: frozenset[Role]

    def __len__(self) -> int:
        return len(self.roles)

    @property
    def has_template(self) -> np.ndarray:
        return self.template_indices >= 0

    def take_templates(self, rows: np.ndarray) -> Gallery:
        return self.gallery.take(self.template_indices[rows])

    def create_image_set(self, rows: np.ndarray, domains: Sequence[str] | None = None) -> ImageSet:
        """Return `rows` as a set. Labels are prefixed by role, as two sets may use one for different eyes."""
        return ImageSet(
            [f"{self.roles[row]}/{self.names[row]}" for row in rows],
            [f"{self.roles[row]}/{self.identities[row]}" if self.identities[row] else None for row in rows],
            [self.images[row] for row in rows],
            "as in the experiment's sets",
            boundaries=[self.boundaries[row] for row in rows],
            columns={} if domains is None else {DOMAIN_COLUMN: list(domains)},
        )


def open_sources(sources: UnionSource) -> list[ExperimentSet]:
    """Open one source or a list of them. Each is a set, or a run that stores the templates of its set."""
    source_list = sources if isinstance(sources, list | tuple) else [sources]
    return [(Role.SOURCES, _open_source(source)) for source in source_list]


def _open_source(source: Any) -> ImageSet | Gallery:
    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, Gallery) else open_set(source)
    run = RunDirectory(Path(source))
    if not (run.config_path.is_file() and run.get_weights_path("newest").is_file()):
        return Gallery.open(run.path) if is_gallery_source(run.path) else open_set(source)
    if (run.data_directory / INDEX_FILE).exists() or not (run.data_directory / GALLERY_FILE).exists():
        raise InputError(
            f"the run {source} does not store templates of all its training images: pass its training set "
            "as the source"
        )
    return Gallery.open(run.data_directory / GALLERY_FILE)


def load_image_table(
    sets: Sequence[ExperimentSet], segmenter: Segmenter | None, execution: ExecutionOptions
) -> ImageTable:
    """Encode each set, and log its counts and the images that gave no template."""
    requests = [DatasetOptions(content) for _, content in sets]
    datasets = load_datasets(requests, execution, None, segmenter, require_segmenters=True)
    parts = [
        (role, replace(dataset.parts[0], skipped=()))
        for (role, _), dataset in zip(sets, datasets, strict=True)
    ]
    columns: dict[str, list[Any]] = {
        name: [] for name in (*_TEXT_COLUMNS, "template_indices", "images", "boundaries")
    }
    unreadable_counts = dict.fromkeys(Role, 0)
    template_offset = 0
    for set_index, (role, part) in enumerate(parts):
        logger.info("%s: %s", role, describe_gallery(part.gallery))
        part_columns = _read_columns(part, template_offset, execution)
        directories = part_columns["directories"]
        root = os.path.commonpath(set(directories)) if all(directories) else f"set {set_index}"
        part_columns |= {"roles": [role] * len(part), "set_roots": [root] * len(part)}
        readable_rows = [
            row
            for row, digest in enumerate(part_columns["pixel_digests"])
            if digest or part_columns["template_indices"][row] >= 0
        ]
        for name, cells in columns.items():
            cells += [part_columns[name][row] for row in readable_rows]
        unreadable_counts[role] += len(part) - len(readable_rows)
        template_offset += len(part.gallery)
    text_arrays: dict[str, Any] = {
        name: np.array([cell or "" for cell in columns[name]], object) for name in _TEXT_COLUMNS
    }
    return ImageTable(
        **text_arrays,
        template_indices=np.array(columns["template_indices"], np.int64),
        images=columns["images"],
        boundaries=columns["boundaries"],
        gallery=Gallery.concatenate([part.gallery for _, part in parts]),
        unreadable_counts=unreadable_counts,
        simulated_roles=frozenset(role for role, part in parts if _is_from_simulator(part.images)),
        polar_roles=frozenset(role for role, part in parts if part.is_polar),
    )


def _read_columns(
    part: DatasetPart, template_offset: int, execution: ExecutionOptions
) -> dict[str, Sequence[Any]]:
    """Return one set's columns, with its templates first. A gallery without images gives what it stores."""
    gallery = part.gallery
    empty_column = [None] * len(part)
    rows = np.argsort(part.template_indices < 0, kind="stable")
    images = part.images and part.images.take(rows)
    manifest_columns = {} if images is None else images.columns
    pixel_digests: dict[int, str] = {}
    if images is not None:
        dataset = AuditDataset((part,))
        for block in dataset.map_images(_compute_digests, rows, "Comparing contents", execution.threads):
            pixel_digests |= block

    def pad_column(cells: Sequence[Any], fill_value: Any = None) -> list[Any]:
        return [*cells, *[fill_value] * (len(part) - len(cells))]

    paths = empty_column if images is None else images.images
    domains = manifest_columns.get(DOMAIN_COLUMN) or pad_column(
        manifest_column(gallery, DOMAIN_COLUMN) or [], ""
    )
    identities = [part.identities[row] for row in rows]
    return {
        "names": [part.names[row] for row in rows],
        "identities": identities,
        "subjects": list(map(remove_side_suffix, identities)) if images is None else list_subjects(images),
        "domains": [domain.casefold() for domain in domains],
        "directories": [str(Path(path).resolve().parent) if isinstance(path, str) else "" for path in paths],
        "pixel_digests": [pixel_digests.get(row) for row in rows.tolist()],
        "file_digests": pad_column([f"{digest:016x}" for digest in gallery.attributes.get("digest", ())]),
        "source_digests": manifest_columns.get(DIGEST_COLUMN, empty_column),
        "template_indices": pad_column(range(template_offset, template_offset + len(gallery)), -1),
        "images": list(paths),
        "boundaries": pad_column([] if part.is_polar else list(gallery.attributes.get("boundaries", ()))),
    }


def _compute_digests(rows: list[int], images: list[np.ndarray]) -> dict[int, str]:
    return {row: f"{compute_content_digest(image):016x}" for row, image in zip(rows, images, strict=True)}


def _is_from_simulator(images: ImageSet | None) -> bool:
    """Return whether the manifest or the directory's ownership record marks the set as simulated."""
    if images is None:
        return False
    owners = {} if images.root is None else read_owners(images.root)
    return is_simulated(images) or "simulate" in owners.values()
