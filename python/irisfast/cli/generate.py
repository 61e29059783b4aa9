"""`irisfast generate`."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.options import DeviceOption, ThreadsOption
from irisfast.errors import InputError


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run directory from `irisfast train`.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The output directory.")],
    identities: Annotated[int, typer.Option(metavar="N", help="The number of identities.")],
    samples: Annotated[int, typer.Option(metavar="K", help="The number of images per identity.")] = 1,
    seed: Annotated[int, typer.Option(metavar="S", help="The random seed, which determines the set.")] = 0,
    angle: Annotated[
        list[int] | None, typer.Option(help="Allowed angle: 0, 10, 12, 15 or 18 degrees. Repeatable.")
    ] = None,
    offset: Annotated[
        list[str] | None,
        typer.Option(
            metavar="X,Y", help="Allowed offset: 0,0 or 5,5 or 10,10 or -10,10 or -10,-10. Repeatable."
        ),
    ] = None,
    pupil: Annotated[
        list[str] | None, typer.Option(help="Allowed pupil size: usual, contracted or dilated. Repeatable.")
    ] = None,
    render: Annotated[
        str | None,
        typer.Option(
            metavar="CAMERA",
            help="Render strips as eyes with this simulated camera, such as close-up or vga.",
        ),
    ] = None,
    weights: Annotated[str, typer.Option(help="The weights to load: best (by FID) or newest.")] = "best",
    unfiltered: Annotated[
        bool, typer.Option("--unfiltered", help="Write every candidate unchecked. Not for release.")
    ] = False,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Generate new identities, and drop any that match a training eye or each other."""
    from irisfast.inference.generate import generate

    result = generate(
        run,
        output,
        identities,
        samples,
        seed=seed,
        angles=angle or (),
        offsets=[_parse_offset(text) for text in offset or ()],
        pupils=pupil or (),
        render=render,
        weights=weights,
        filtered=not unfiltered,
        device=device,
        threads=threads,
    )
    print(result.describe())


def _parse_offset(text: str) -> tuple[int, int]:
    try:
        x, y = map(int, text.split(","))
    except ValueError:
        raise InputError(f"--offset must be two integers X,Y, such as -10,10, not {text!r}") from None
    return x, y
