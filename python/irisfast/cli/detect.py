"""`irisfast detect`."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.options import DeviceOption, ThreadsOption
from irisfast.runtime.locks import lock_arguments

BonaFideOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME,...",
        help="The bona fide domains. Every other domain is an attack.",
        show_default="bona-fide, live, real, genuine or authentic",
    ),
]


def join_domains(domains: list[str] | None) -> str | None:
    """Return the values of a repeated `BonaFide` option as one comma-separated list."""
    return ",".join(domains) if domains else None


@lock_arguments("output")
def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A detector, rd-pad or bsif run.")],
    images: Annotated[Path, typer.Argument(metavar="SET", help="An image directory or a CSV manifest.")],
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="FILE.csv", help="The table of scores, with one row per image."
        ),
    ],
    bona_fide: BonaFideOption = None,
    weights: Annotated[str, typer.Option(help="The weights to load: best or newest.")] = "best",
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Score images with a presentation attack detector, and report error rates if the set has domains."""
    from irisfast.inference.detect import detect
    from irisfast.io.formats.tables import check_csv_output
    from irisfast.reports.detection import SCORE_COLUMNS, format_detection_summary, write_scores

    check_csv_output(output, SCORE_COLUMNS)
    detected = detect(
        run, images, bona_fide=join_domains(bona_fide), weights=weights, device=device, threads=threads
    )
    write_scores(detected, output)
    print(*format_detection_summary(detected), f"Scores: {output}", sep="\n")
