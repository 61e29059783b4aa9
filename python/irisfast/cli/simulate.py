"""The `irisfast simulate` command."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.options import ThreadsOption, collect_assignments
from irisfast.errors import InputError


def command(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Output directory.")],
    identities: Annotated[int, typer.Option(help="Number of identities.")] = 20,
    samples: Annotated[int, typer.Option(help="Number of captures per identity.")] = 5,
    seed: Annotated[int, typer.Option(help="Random seed. Sets with different seeds share no identity.")] = 0,
    camera: Annotated[
        str,
        typer.Option(help="Camera preset such as vga or led-ring, or varied to randomise each capture."),
    ] = "close-up",
    polar: Annotated[bool, typer.Option("--polar", help="Write polar strips instead of eye images.")] = False,
    attacks: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TYPES",
            help="Add presentation attacks: all, or a comma-separated list of print, lens, artificial and "
            "screen. lens=2 adds two captures per identity.",
        ),
    ] = None,
    truth: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Also write the ground-truth masks and boundaries to this directory."
        ),
    ] = None,
    threads: ThreadsOption = None,
) -> None:
    """Generate a set of procedural eye images that show no real person."""
    from irisfast.simulation.sets import write_simulated_set

    attack_counts = _parse_attack_counts(",".join(attacks), samples) if attacks else None
    names = write_simulated_set(
        output,
        identities,
        samples,
        seed,
        camera=camera,
        polar=polar,
        attacks=attack_counts,
        truth_directory=truth,
        threads=threads,
    )
    layout = (
        "one subdirectory each"
        if attack_counts is None
        else f"in {len(attack_counts) + 1} domains, with a manifest"
    )
    print(f"Wrote {len(names):,} images of {identities:,} identities, {layout}, to {output}")


def _parse_attack_counts(text: str, default_count: int) -> dict[str, int]:
    from irisfast.simulation.attacks import ATTACKS

    assignments = []
    for item in text.lower().split(","):
        attack, separator, count = (part.strip() for part in item.partition("="))
        if separator and not count.isdecimal():
            raise InputError(
                f"the count in --attacks {item.strip()} must be a positive integer, as in lens=2"
            )
        assignments.append((attack, int(count) if separator else default_count))
    requested = collect_assignments("--attacks", assignments)
    # The count of a named attack takes precedence over that of "all".
    attack_types = [attack for name in requested for attack in (ATTACKS if name == "all" else [name])]
    return {attack: requested[attack if attack in requested else "all"] for attack in attack_types}
