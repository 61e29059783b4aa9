"""Writes the releasable part of an audited set: the pixels that were examined, and nothing else."""

import logging
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from irisfast.auditing.datasets import AuditDataset, read_unchanged_image
from irisfast.auditing.results import FILTER_COLUMN, Audit
from irisfast.auditing.set_directories import list_enclosing_directories
from irisfast.errors import InputError, escape_unprintable
from irisfast.io.datasets.directories import make_output_stems
from irisfast.io.datasets.domains import BONA_FIDE, DOMAIN_COLUMN, SIMULATED_COLUMN
from irisfast.io.datasets.image_set import MANIFEST_FILE_NAME
from irisfast.io.formats.images import encode_png
from irisfast.io.formats.tables import write_csv
from irisfast.io.provenance import manifest_column
from irisfast.runtime.directories import atomic_directory
from irisfast.runtime.executor import Executor
from irisfast.runtime.files import OWNER_FILE, check_output_directory, read_owners
from irisfast.runtime.progress import Progress
from irisfast.simulation.attacks import ATTACKS

COMMAND = "audit --keep"

# The manifest columns that irisfast writes, and their possible values. A user's column of the same name
# could hold anything, such as the name of a real image.
_OWN_COLUMN_PATTERNS = {
    **dict.fromkeys(("angle", "offset_x", "offset_y"), r"-?\d\d?"),
    "pupil": "usual|contracted|dilated",
    DOMAIN_COLUMN: "|".join([BONA_FIDE, *ATTACKS]),
    SIMULATED_COLUMN: "true",
}

logger = logging.getLogger(__name__)


def write_kept(audit: Audit, folder: str | Path, *, keep_columns: Iterable[str] = ()) -> int:
    """Write the releasable images and a manifest to `folder`, and return the number of images.

    Each image is the grey image that was audited, as a PNG without metadata. The manifest has the columns
    that irisfast wrote, and those in `keep_columns`. An earlier kept set in `folder` is replaced.
    """
    directory = Path(folder).expanduser().resolve()
    dataset = audit.synthetic
    if audit.leak_test is None:
        raise InputError("keeping a set needs a real set to check it against")
    if not dataset.has_images:
        raise InputError(
            "keeping a set needs its images, and they are no longer in its gallery's source directory"
        )
    check_release_directory(Path(folder).expanduser(), audit.list_set_directories())
    roots = [part.gallery.source for part in dataset.parts if part.gallery.source is not None]
    if any(Path(root).resolve().is_relative_to(directory) for root in roots):
        raise InputError("the kept set would replace the audited one: choose another directory")
    columns = _select_columns(
        dataset, [keep_columns] if isinstance(keep_columns, str) else list(keep_columns)
    )
    rows = np.flatnonzero(audit.images.releasable).tolist()
    file_names = [f"{stem}.png" for stem in make_output_stems([dataset.names[row] for row in rows])]

    with atomic_directory(directory, COMMAND, MANIFEST_FILE_NAME) as staging_directory:

        def write_image(row: int, file_name: str) -> None:
            path = staging_directory / file_name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_png(_read_audited_pixels(dataset, row)))

        with Progress("keeping", len(rows), "images") as progress:
            for _ in Executor().map(write_image, zip(rows, file_names, strict=True)):
                progress.advance()
        _write_manifest(audit, rows, file_names, columns, staging_directory / MANIFEST_FILE_NAME)
    return len(rows)


def check_release_directory(directory: Path, other_paths: Iterable[Path]) -> None:
    """Reject a directory that overlaps any of `other_paths`, or holds anything but an earlier kept set."""
    enclosing_directories = list_enclosing_directories(directory)
    directory = directory.resolve()
    for other_path in map(Path.resolve, other_paths):
        if other_path in enclosing_directories or other_path.is_relative_to(directory):
            raise InputError(f"the kept set needs a directory apart from {other_path}")
    owners = check_output_directory(directory, COMMAND, [])
    for path in directory.rglob("*"):
        name = path.relative_to(directory).as_posix()
        # The ownership record, the lock and the staging directory all start with OWNER_FILE.
        if not name.startswith(OWNER_FILE) and not path.is_dir() and owners.get(name) != COMMAND:
            raise InputError(f"{path} was not written by `irisfast {COMMAND}`: choose an empty directory")


def is_release_directory(directory: Path) -> bool:
    return read_owners(directory).get(MANIFEST_FILE_NAME) == COMMAND


def parse_keep_columns(keep_columns: Iterable[str], available: Collection[str]) -> set[str]:
    """Return the requested columns that are not always written. Each must be among the `available`."""
    requested = {name.strip().lower() for name in keep_columns} - {"path", "identity", FILTER_COLUMN}
    if missing := sorted(requested.difference(available)):
        raise InputError(
            f"the set has no manifest column {missing[0]!r} to keep; "
            f"its further columns are: {', '.join(available) or 'none'}"
        )
    return requested


def _select_columns(dataset: AuditDataset, keep_columns: Sequence[str]) -> list[str]:
    values: dict[str, set[str]] = {}
    for part in dataset.parts:
        for name, cells in part.gallery.notes.get("columns", {}).items():
            values.setdefault(name, set()).update(filter(None, cells))
    values.pop(FILTER_COLUMN, None)
    requested = parse_keep_columns(keep_columns, values)

    def is_own_column(name: str) -> bool:
        pattern = _OWN_COLUMN_PATTERNS.get(name)
        return pattern is not None and all(re.fullmatch(pattern, cell) for cell in values[name])

    selected = [name for name in values if name in requested or is_own_column(name)]
    if omitted := [name for name in values if name not in selected]:
        logger.warning(
            "The kept set omits these manifest columns, which were not named to be kept: %s",
            escape_unprintable(", ".join(omitted)),
        )
    return selected


def _read_audited_pixels(dataset: AuditDataset, row: int) -> np.ndarray:
    part, part_row = dataset.locate(row)
    entry = part.get_entry(part_row)
    assert entry is not None
    try:
        return read_unchanged_image(entry, part.get_digest(part_row))
    except InputError as error:
        raise InputError(f"cannot keep {dataset.names[row]}: {error}") from error


def _write_manifest(
    audit: Audit, rows: list[int], file_names: list[str], columns: list[str], path: Path
) -> None:
    dataset = audit.synthetic
    cells = np.full((len(dataset), len(columns)), "", object)
    for index, name in enumerate(columns):
        galleries = (part.gallery for part in dataset.parts)
        cells[dataset.template_rows, index] = [
            cell for gallery in galleries for cell in manifest_column(gallery, name) or [""] * len(gallery)
        ]
    contradicted_labels = audit.uniqueness.contradicted_labels
    identities = [None if identity in contradicted_labels else identity for identity in dataset.identities]
    record = f"irisfast audit: release threshold {audit.release_threshold:.4f}"
    table = (
        [file_name, identities[row], *cells[row], record]
        for row, file_name in zip(rows, file_names, strict=True)
    )
    write_csv(path, ["path", "identity", *columns, FILTER_COLUMN], table)
