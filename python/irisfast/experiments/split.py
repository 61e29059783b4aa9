"""`split_set`: writes two subject-disjoint manifests, so that a generator is not trained on test subjects."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from irisfast.errors import InputError, require_integer
from irisfast.experiments.defaults import DEFAULT_TEST_FRACTION
from irisfast.experiments.image_table import Role, load_image_table
from irisfast.experiments.subject_links import find_subject_links
from irisfast.experiments.train_test_split import sample_split, validate_test_fraction
from irisfast.io.datasets.bona_fide import assign_optional_domains, find_bona_fide
from irisfast.io.datasets.domains import DOMAIN_COLUMN, SIMULATED_COLUMN
from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.formats.manifests import MANIFEST_SUFFIXES, read_manifest
from irisfast.io.formats.tables import write_csv
from irisfast.io.sources import ImageSource
from irisfast.runtime.files import check_output_directory, register_outputs
from irisfast.runtime.locks import lock_arguments
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.datasets.images import open_image_source

SPLIT_FILES = ("train.csv", "test.csv")


@dataclass(frozen=True)
class Split:
    """The result of `split_set`. Each field is a pair: the training split's value, then the test split's."""

    manifests: tuple[Path, Path]  # the paths of the CSV manifests
    images: tuple[int, int]  # the image counts
    subjects: tuple[int, int]  # the subject counts


@lock_arguments("output")
def split_set(
    images: ImageSource,
    output: str | Path,
    test_share: float = DEFAULT_TEST_FRACTION,
    *,
    identity: str | None = None,
    bona_fide: str | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> Split:
    """Write train.csv and test.csv to the directory `output`: subject-disjoint manifests of `images`."""
    validate_test_fraction(test_share)
    require_integer(seed, "seed", 0)
    execution = ExecutionOptions.from_call(device, threads)
    output = Path(output)
    image_set = open_image_source(images, identity)
    check_output_directory(output, "utility split", SPLIT_FILES)
    if image_set.root is None:
        raise InputError("images must be files, which a manifest can name, and not arrays")
    labelled_set = assign_optional_domains(image_set, default_domain="")
    bona_fide_names = find_bona_fide(labelled_set.columns[DOMAIN_COLUMN], bona_fide)
    bona_fide_domains = {name.casefold() for name in bona_fide_names}
    # Without a bona fide domain or a domain column, the top-level directories may be subjects.
    if bona_fide_domains or DOMAIN_COLUMN in image_set.columns:
        image_set = labelled_set
    table = load_image_table([(Role.REAL, image_set)], None, execution)
    is_attack = ~np.isin(table.domains, ["", *bona_fide_domains]) & bool(bona_fide_domains)
    links = find_subject_links(table, is_attack, np.ones(len(table), bool), execution)
    split = sample_split(table, links, test_share, seed)

    register_outputs(output, "utility split", SPLIT_FILES)
    columns = _build_manifest_columns(images, image_set, output)
    if table.simulated_roles:
        columns[SIMULATED_COLUMN] = ["true"] * len(image_set)
    indices_by_name = {name: index for index, name in enumerate(image_set.names)}
    train_path, test_path = (output / name for name in SPLIT_FILES)
    for path, is_member in ((train_path, split.is_train), (test_path, split.is_test)):
        indices = sorted({indices_by_name[name] for name in table.names[is_member]})
        write_csv(path, list(columns), ([cells[index] for cells in columns.values()] for index in indices))
    return Split(
        manifests=(train_path, test_path),
        images=(int(split.is_train.sum()), int(split.is_test.sum())),
        subjects=(split.count_subjects(split.is_train), split.count_subjects(split.is_test)),
    )


def _build_manifest_columns(
    source: ImageSource, images: ImageSet, output_directory: Path
) -> dict[str, Sequence[Any]]:
    """Return all columns of the set's manifest, with the paths relative to `output_directory`."""

    def make_relative(file: str | None) -> str | None:
        return file and os.path.relpath(
            Path(file).parent.resolve() / Path(file).name, output_directory.resolve()
        )

    columns: dict[str, Sequence[Any]] = {"path": []}  # It comes first, and is filled below.
    if isinstance(source, str | Path) and Path(source).suffix.lower() in MANIFEST_SUFFIXES:
        columns |= read_manifest(Path(source).expanduser())
    columns |= {"identity": images.identities, **images.columns}
    paths: dict[str, Any] = {"path": images.images, "mask": images.masks, "boundaries": images.boundaries}
    return columns | {
        name: list(map(make_relative, cells)) for name, cells in paths.items() if name in columns
    }
