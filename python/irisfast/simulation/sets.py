"""Writes a simulated set: one directory per identity, inside one per domain if there are attacks."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from pathlib import Path

from irisfast.errors import InputError
from irisfast.io.datasets.directories import check_output_outside_set, claim_image_files
from irisfast.io.datasets.domains import BONA_FIDE, DOMAIN_COLUMN, SIMULATED_COLUMN
from irisfast.io.datasets.image_set import MANIFEST_FILE_NAME
from irisfast.io.formats.contours import Contours, write_contours
from irisfast.io.formats.images import write_png
from irisfast.io.formats.tables import write_csv
from irisfast.runtime.executor import Executor
from irisfast.runtime.locks import lock_arguments
from irisfast.runtime.progress import Progress
from irisfast.simulation.attacks import ATTACKS, simulate_attack
from irisfast.simulation.cameras import Camera
from irisfast.simulation.captures import simulate_eye, simulate_strip

MAX_IMAGE_COUNT = 10_000_000
DEFAULT_CAMERA = "close-up"
IMAGES_PER_TASK = 16  # All of one identity, so that a task generates its texture once.


@lock_arguments("output_directory", "truth_directory")
def write_simulated_set(
    output_directory: str | Path,
    identities: int,
    samples: int,
    seed: int = 0,
    *,
    camera: Camera | str = DEFAULT_CAMERA,
    polar: bool = False,
    attacks: Mapping[str, int] | None = None,
    truth_directory: str | Path | None = None,
    threads: int | None = None,
) -> list[str]:
    """Write `samples` captures of each of `identities` identities as PNG files, and return their names.

    `attacks` maps attack types to their number of captures per identity. The set then has one directory per
    domain, and a manifest. `truth_directory` receives each image's mask and boundaries, for `encode`.
    """
    output_directory = Path(output_directory)
    truth_directory = None if truth_directory is None else Path(truth_directory)
    domain_counts = {BONA_FIDE: samples, **attacks} if attacks else {"": samples}
    images_per_identity = sum(domain_counts.values())
    if min(identities, *domain_counts.values()) < 1 or identities * images_per_identity > MAX_IMAGE_COUNT:
        requested = " + ".join(f"{identities:,} × {count:,}" for count in domain_counts.values())
        raise InputError(
            f"identities × samples must total 1 to {MAX_IMAGE_COUNT:,} images, with at least one in each "
            f"domain, not {requested}"
        )
    if truth_directory is not None:
        check_output_outside_set(truth_directory, output_directory)
        if output_directory.resolve().is_relative_to(truth_directory.resolve()):
            raise InputError(
                f"the output directory {output_directory} must be outside the ground-truth directory "
                f"{truth_directory}: use sibling directories"
            )
    if polar and (attacks or camera != DEFAULT_CAMERA):
        raise InputError(
            "attacks and camera apply only to eye images, not to polar strips: omit them, or omit polar"
        )
    # An invalid seed, camera or attack raises here, before any file is created.
    simulate_eye(0, 0, seed, camera)
    for attack in attacks or ():
        simulate_attack(attack, 0, 0, seed, camera)
    executor = Executor(threads)
    captures = [(domain, sample) for domain, count in domain_counts.items() for sample in range(count)]
    names = [
        _format_image_name(domain, identity, sample)
        for identity in range(identities)
        for domain, sample in captures
    ]
    if truth_directory is not None:
        contour_names = [] if polar else [name.replace(".png", ".json") for name in names]
        claim_image_files(truth_directory, "simulate", [*names, *contour_names])
    claim_image_files(output_directory, "simulate", [*names, MANIFEST_FILE_NAME] if attacks else names)

    def write_chunk(identity: int, start: int) -> int:
        chunk = captures[start : start + IMAGES_PER_TASK]
        for domain, sample in chunk:
            name = _format_image_name(domain, identity, sample)
            if polar:
                image, mask = simulate_strip(identity, sample, seed)
            else:
                simulate_capture = partial(simulate_attack, domain) if domain in ATTACKS else simulate_eye
                eye = simulate_capture(identity, sample, seed, camera)
                image = eye.photo
                mask = eye.mask
                if truth_directory is not None:
                    write_contours((truth_directory / name).with_suffix(".json"), Contours(eye.boundaries))
            write_png(output_directory / name, image)
            if truth_directory is not None:
                write_png(truth_directory / name, mask)
        return len(chunk)

    tasks = product(range(identities), range(0, images_per_identity, IMAGES_PER_TASK))
    with Progress("Simulating", len(names), "images") as progress:
        for written_count in executor.map(write_chunk, tasks):
            progress.advance(written_count)
    if attacks:
        rows = ((name, *name.split("/")[1::-1], "true") for name in names)
        write_csv(
            output_directory / MANIFEST_FILE_NAME, ["path", "identity", DOMAIN_COLUMN, SIMULATED_COLUMN], rows
        )
    return names


def _format_image_name(domain: str, identity: int, sample: int) -> str:
    return f"{domain}/{identity:04}/{sample:02}.png".lstrip("/")
