"""`irisfast inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.options import ThreadsOption
from irisfast.cli.set_options import (
    BoundariesOption,
    FlipOption,
    MasksOption,
    PolarOption,
    PresetOption,
    SegmenterOption,
    load_segmenter,
)
from irisfast.errors import InputError, escape_unprintable
from irisfast.runtime.locks import lock_arguments


@lock_arguments("output")
def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="IMAGE...", help="Images, or one directory or manifest.")
    ],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="DIR", help="The output directory for the visualisations."),
    ],
    preset: PresetOption = "default",
    polar: PolarOption = False,
    flip: FlipOption = None,
    masks: MasksOption = None,
    boundaries: BoundariesOption = None,
    segmenter: SegmenterOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Render the boundaries, mask, strip and code of each image."""
    from irisfast.encoding.preprocessing import PreprocessingOptions
    from irisfast.encoding.presets import get_preset
    from irisfast.io.datasets.directories import check_output_outside_set
    from irisfast.io.datasets.image_set import open_set
    from irisfast.reports.stage_images import write_stage_images

    check_output_outside_set(output, paths[0])
    images = open_set(paths if len(paths) > 1 else paths[0], masks=masks, boundaries=boundaries, polar=polar)
    options = PreprocessingOptions(get_preset(preset), polar, flip, load_segmenter(segmenter))
    rendered_count = 0
    for name, outcome in write_stage_images(images, options, output, threads):
        if isinstance(outcome, str):
            print(escape_unprintable(f"{name}: failed: {outcome}"))
        else:
            rendered_count += 1
            print(
                escape_unprintable(
                    f"{name}: confidence {outcome.confidence:.2f}, usable {outcome.strip_mask.mean():.2f}"
                )
            )
    if not rendered_count:
        raise InputError("no image has a usable iris")
    print(f"Wrote the visualisations of {rendered_count:,} of {len(images):,} images to {output}")
