"""Measure the audit on real eyes: its detection rate on plants, and its false alarms on impostor splits.

    python -m bench.accuracy.audit_real_eyes DATASET --same-person 008,042

DATASET has a directory for each subject, as IIT Delhi does. An impostor split audits some subjects against
the others. Every split uses the gallery's attributes. Those of --image-splits also use the images, as an
audit of two directories does, and take several times as long. Without labels, only one image of each
eye is releasable: the others are duplicates of an earlier identity.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import irisfast
import numpy as np
from irisfast import Gallery
from irisfast.auditing.leaks.findings import Status
from irisfast.auditing.results import Audit
from irisfast.encoding.segmentation import segment_image
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.metrics.selection import find_first_copies

from bench.common.arguments import create_parser
from bench.common.audit_outcomes import FALSE_ALARM_RATE, AuditOutcome, print_outcomes, summarise_audit
from bench.common.plants import PLANT_FAMILIES, PlantFamily
from bench.common.processes import create_process_pool
from bench.common.tables import print_header, print_row

SMALL_SET_SUBJECT_COUNT = 10


@dataclass(frozen=True)
class SplitCase:
    name: str
    real_subject_count: int
    is_labelled: bool = True


def audit_plants(images: ImageSet, gallery: Gallery, families: Sequence[PlantFamily]) -> Audit:
    """Plant each identity once per family, in one audit. The families of strips must come last.

    One random capture of each identity is held out of the real set, and another is the source of the copies.
    """
    rng = np.random.default_rng(0)
    labels = gallery.labels()
    captures = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    held_out_rows, copied_rows = np.array([rows[:2] for rows in captures if len(rows) > 1]).T
    image_indices = {name: index for index, name in enumerate(images.names)}
    sources = {row: images.read(image_indices[gallery.names[row]]) for row in (*held_out_rows, *copied_rows)}
    segmentations = {row: segment_image(image) for row, image in sources.items()}
    eye_plants: list[np.ndarray] = []
    strip_plants: list[np.ndarray] = []
    for family in families:
        plants = strip_plants if family.is_polar else eye_plants
        rows = held_out_rows if family.uses_held_out_capture else copied_rows
        plants += [family.create_plant(sources[row], segmentations[row], rng) for row in rows]
    real = gallery.take(~np.isin(np.arange(len(gallery)), held_out_rows))
    return irisfast.audit([eye_plants, strip_plants], real, false_alarm=FALSE_ALARM_RATE)


def print_plant_table(images: ImageSet, gallery: Gallery) -> None:
    """Print the findings of each family.

    A missed plant outside the release threshold would be released from a set that is otherwise clean. Here,
    the other plants of its identity or a failed copying test can still withhold it.
    """
    families = sorted(PLANT_FAMILIES, key=lambda family: family.is_polar)
    audit = audit_plants(images, gallery, families)
    findings = audit.images
    is_unchecked = findings.status == Status.UNCHECKED
    is_missed = ~findings.is_flagged & ~is_unchecked
    is_outside = is_missed & (findings.matches["distance"] > audit.release_threshold)
    columns = np.stack(
        [findings.is_flagged, is_unchecked, is_missed, is_outside, findings.releasable], axis=1
    )
    print(f"{len(findings):,} plants in one audit: {audit}")
    print_header("Plant", "Found", "Unchecked", "Missed", "Missed, outside release threshold", "Releasable")
    names = [family.name for family in families]
    for name, rows in [*zip(names, np.split(columns, len(families)), strict=True), ("all", columns)]:
        found_count, *other_counts = rows.sum(axis=0)
        print_row(name, f"{found_count:,} ({found_count / len(rows):.1%})", *other_counts)


def get_subjects(gallery: Gallery, same_person_groups: Sequence[str]) -> np.ndarray:
    """Return each template's top directory, or the comma-separated group that lists that directory."""
    groups = {directory: group for group in same_person_groups for directory in group.split(",")}
    directories = [name.partition("/")[0] for name in gallery.names]
    return np.array([groups.get(directory, directory) for directory in directories])


def audit_split(gallery: Gallery, subjects: np.ndarray, case: SplitCase, seed: int) -> AuditOutcome:
    rng = np.random.default_rng([seed, case.is_labelled])
    is_real = np.isin(subjects, rng.permutation(np.unique(subjects))[: case.real_subject_count])
    synthetic = gallery.take(~is_real)
    real = gallery.take(is_real)
    if not case.is_labelled:
        synthetic = replace(synthetic, identities=[None] * len(synthetic))
        real = replace(real, identities=[None] * len(real))
    return summarise_audit(
        irisfast.audit(synthetic, real, false_alarm=FALSE_ALARM_RATE, threads=1, device="cpu")
    )


def audit_splits(
    gallery: Gallery, subjects: np.ndarray, split_count: int, image_split_count: int, pool: Executor
) -> Iterator[tuple[str, list[AuditOutcome]]]:
    """Yield the name and the outcomes of each case, first without and then with the images."""
    subject_count = len(np.unique(subjects))
    cases = [
        SplitCase("half the subjects", subject_count // 2),
        SplitCase("half, no labels", subject_count // 2, is_labelled=False),
    ]
    if subject_count > SMALL_SET_SUBJECT_COUNT:
        cases.append(SplitCase(f"{SMALL_SET_SUBJECT_COUNT} subjects", SMALL_SET_SUBJECT_COUNT))
    variants = [
        ("", replace(gallery, source=None), split_count),
        (", with images", gallery, image_split_count),
    ]
    pending = {
        case.name + suffix: pool.map(partial(audit_split, variant, subjects, case), range(seed_count))
        for suffix, variant, seed_count in variants
        if seed_count
        for case in cases
    }
    for name, outcomes in pending.items():
        yield name, list(outcomes)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("dataset", help="a directory with a subdirectory for each subject")
    parser.add_argument(
        "--splits", type=int, default=20, help="number of splits per case, without the images"
    )
    parser.add_argument(
        "--image-splits", type=int, default=2, help="number of splits per case, with the images"
    )
    parser.add_argument("--subjects", type=int, help="use only the first N subjects")
    parser.add_argument(
        "--same-person",
        action="append",
        default=[],
        metavar="A,B",
        help="directories of one subject, which every split keeps together",
    )
    options = parser.parse_args()

    images = open_set(options.dataset)
    if options.subjects:
        directories = np.array([name.partition("/")[0] for name in images.names])
        images = images.take(np.flatnonzero(np.isin(directories, np.unique(directories)[: options.subjects])))
    gallery = irisfast.encode(images)
    gallery = gallery.take(find_first_copies(gallery))
    print_plant_table(images, gallery)
    if options.splits or options.image_splits:
        subjects = get_subjects(gallery, options.same_person)
        with create_process_pool() as pool:
            print_outcomes(audit_splits(gallery, subjects, options.splits, options.image_splits, pool))


if __name__ == "__main__":
    main()
