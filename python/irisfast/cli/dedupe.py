"""`irisfast dedupe`."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.options import DeviceOption, SchedulerOption, ThreadsOption, parse_shifts
from irisfast.cli.set_options import (
    IdentityOption,
    PolarOption,
    PresetOption,
    SegmenterOption,
    SetArgument,
    load_segmenter,
)

HEADER = ("group", "path", "identity", "nearest", "distance")


def command(
    source: SetArgument,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.csv", help="The table to write.")],
    chance_links: Annotated[
        float, typer.Option(help="The expected total number of links between different eyes.")
    ] = 0.01,
    threshold: Annotated[
        float | None, typer.Option(help="Link pairs within this normalized distance instead.")
    ] = None,
    shifts: Annotated[
        str | None,
        typer.Option(
            metavar="N|all", help="Columns to search each way, or the full circle.", show_default="all"
        ),
    ] = None,
    mirror: Annotated[
        bool | None,
        typer.Option(help="Count a left-right mirror image as the same eye.", show_default="mirror"),
    ] = None,
    preset: PresetOption = "default",
    identity: IdentityOption = None,
    polar: PolarOption = False,
    segmenter: SegmenterOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """List the groups of templates that show the same eye."""
    from irisfast.auditing.identities.grouping import check_link_settings, dedupe
    from irisfast.encoding.pipeline import encode
    from irisfast.io.formats.tables import check_csv_output, write_csv
    from irisfast.io.provenance import describe_gallery
    from irisfast.matching.matcher import Options
    from irisfast.runtime.executor import connect_to_scheduler
    from irisfast.runtime.resume import keep_progress

    check_csv_output(output, HEADER)
    check_link_settings(chance_links, threshold)
    client = connect_to_scheduler(scheduler)
    options: Options = {"device": device, "threads": threads, "client": client}
    if mirror is not None:
        options["mirror"] = mirror
    with keep_progress(output):
        gallery = encode(
            source,
            preset,
            identity=identity,
            polar=polar,
            segmenter=load_segmenter(segmenter, device),
            device=device,
            threads=threads,
            client=client,
        )
        print(describe_gallery(gallery))
        grouping = dedupe(gallery, chance_links, threshold=threshold, shifts=parse_shifts(shifts), **options)
        groups = grouping.duplicates
        rows = (
            (
                number,
                gallery.names[index],
                gallery.identities[index],
                gallery.names[grouping.nearest[index]],
                grouping.distance[index],
            )
            for number, indices in enumerate(groups, 1)
            for index in indices
        )
        write_csv(output, HEADER, rows)
    print(
        f"Threshold {grouping.threshold:.4f} (normalized), for about {grouping.chance_links:.2g} chance links"
        + ("" if grouping.tail.fitted else ": a conservative estimate, as there are too few different eyes")
        + (" among real eyes, which differ more than this set's do" if grouping.floored else ""),
        f"{grouping.eyes:,} distinct eyes; {len(groups):,} groups hold {sum(map(len, groups)):,} templates",
        f"Wrote {output}",
        sep="\n",
    )
