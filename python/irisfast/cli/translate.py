"""`irisfast translate`."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.options import DeviceOption, ThreadsOption
from irisfast.cli.set_options import IdentityOption, SetArgument


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A citgan, stargan2 or mid-stylegan run.")],
    images: SetArgument,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The output directory.")],
    to: Annotated[
        list[str] | None, typer.Option(metavar="DOMAIN", help="The target domain. Repeatable.")
    ] = None,
    source: Annotated[
        str | None, typer.Option("--from", metavar="DOMAIN", help="Translate only this domain's images.")
    ] = None,
    references: Annotated[
        Path | None,
        typer.Option(
            metavar="SET", help="The images from which styles are extracted.", show_default="sampled styles"
        ),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(metavar="N", help="The number of images per domain.", show_default="one per source"),
    ] = None,
    fill: Annotated[
        bool, typer.Option("--fill", help="Fill each domain to --count, or to the size of the largest.")
    ] = False,
    identity: IdentityOption = None,
    seed: Annotated[int, typer.Option(metavar="S", help="The random seed, which determines the set.")] = 0,
    weights: Annotated[str, typer.Option(help="The weights to load: best (by FID) or newest.")] = "best",
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Translate a set to another domain, such as print. The result is as sensitive as the source."""
    from irisfast.inference.translate import translate

    result = translate(
        run,
        images,
        output,
        to or (),
        source=source,
        references=references,
        count=count,
        fill=fill,
        identity=identity,
        seed=seed,
        weights=weights,
        device=device,
        threads=threads,
    )
    print(result.describe())
