"""`irisfast quality`."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.options import ThreadsOption
from irisfast.cli.set_options import (
    BoundariesOption,
    IdentityOption,
    MasksOption,
    PolarOption,
    SegmenterOption,
    SetArgument,
    load_segmenter,
)


def command(
    source: SetArgument,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.csv", help="The CSV file to write.")
    ],
    identity: IdentityOption = None,
    polar: PolarOption = False,
    masks: MasksOption = None,
    boundaries: BoundariesOption = None,
    segmenter: SegmenterOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Compute each image's quality measures, based on ISO/IEC 29794-6."""
    from irisfast.encoding.pipeline import encode
    from irisfast.encoding.presets import MEASURES_ONLY
    from irisfast.io.formats.tables import check_csv_output, write_csv
    from irisfast.io.provenance import describe_gallery
    from irisfast.reports.quality_table import QUALITY_COLUMNS, format_quality_summary, iterate_quality_rows
    from irisfast.runtime.resume import keep_progress

    check_csv_output(output, QUALITY_COLUMNS)
    with keep_progress(output):
        gallery = encode(
            source,
            MEASURES_ONLY,
            identity=identity,
            polar=polar,
            masks=masks,
            boundaries=boundaries,
            segmenter=load_segmenter(segmenter),
            threads=threads,
        )
        write_csv(output, QUALITY_COLUMNS, iterate_quality_rows(gallery))
    print(describe_gallery(gallery), *format_quality_summary(gallery), f"Wrote {output}", sep="\n")
