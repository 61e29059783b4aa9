"""`irisfast encode`."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.options import DeviceOption, SchedulerOption, ThreadsOption
from irisfast.cli.set_options import (
    BoundariesOption,
    FlipOption,
    IdentityOption,
    MasksOption,
    PolarOption,
    PresetOption,
    SegmenterOption,
    SetArgument,
    load_segmenter,
)
from irisfast.runtime.locks import lock_arguments


@lock_arguments("export")
def command(
    source: SetArgument,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.iris", help="The gallery to write.")
    ],
    preset: PresetOption = "default",
    identity: IdentityOption = None,
    polar: PolarOption = False,
    flip: FlipOption = None,
    masks: MasksOption = None,
    boundaries: BoundariesOption = None,
    segmenter: SegmenterOption = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write strips, masks, boundaries and crops to DIR."),
    ] = None,
    crop_size: Annotated[
        int, typer.Option(metavar="PIXELS", help="The side length of the exported crops.")
    ] = 256,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Encode a set of images as a gallery of templates."""
    from irisfast.encoding.pipeline import encode
    from irisfast.io.gallery.file_format import check_gallery_output
    from irisfast.io.provenance import describe_gallery, require_templates
    from irisfast.runtime.executor import connect_to_scheduler
    from irisfast.runtime.files import create_private_directory
    from irisfast.runtime.resume import keep_progress

    check_gallery_output(output)
    if export is not None and not export.exists() and export.resolve() in output.resolve().parents:
        create_private_directory(
            export
        )  # Otherwise the gallery's lock would create it with default permissions.
    with keep_progress(output):
        gallery = encode(
            source,
            preset,
            identity=identity,
            polar=polar,
            flip=flip,
            masks=masks,
            boundaries=boundaries,
            segmenter=load_segmenter(segmenter, device),
            export=export,
            crop_size=crop_size,
            device=device,
            threads=threads,
            client=connect_to_scheduler(scheduler),
        )
        if len(gallery):
            gallery.save(output)
    print(describe_gallery(gallery, max_list_length=None))
    require_templates(gallery)
    print(f"Wrote {output}" + (f" and {export}" if export else ""))
