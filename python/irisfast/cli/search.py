"""`irisfast search`."""

from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.options import (
    DeviceOption,
    MirrorOption,
    SchedulerOption,
    ScoreOption,
    ShiftsOption,
    ThreadsOption,
    parse_shifts,
)
from irisfast.cli.set_options import (
    IdentityOption,
    PolarOption,
    PresetOption,
    SegmenterOption,
    load_segmenter,
)
from irisfast.errors import InputError


def command(
    probes: Annotated[Path, typer.Argument(help="The probes: a directory, a manifest or a gallery.")],
    gallery: Annotated[Path, typer.Argument(help="The set to search, which may be the probe set.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.csv", help="The CSV file to write.")
    ],
    k: Annotated[
        int | None,
        typer.Option("-k", min=1, help="The number of neighbours of each probe.", show_default="1"),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="List all pairs at or below this distance, instead of neighbours."),
    ] = None,
    max_hits: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Fail if more than N pairs are within the threshold.",
            show_default="20 million",
        ),
    ] = None,
    score: ScoreOption = "hamming",
    shifts: ShiftsOption = None,
    mirror: MirrorOption = False,
    preset: PresetOption = "default",
    identity: IdentityOption = None,
    polar: PolarOption = False,
    segmenter: SegmenterOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """List each probe's nearest templates in a gallery, or all pairs within a threshold."""
    from irisfast.encoding.pipeline import encode
    from irisfast.io.formats.tables import check_csv_output, write_csv
    from irisfast.io.provenance import describe_gallery, require_templates
    from irisfast.io.sources import is_gallery_source
    from irisfast.matching.api import Hits, Neighbours, search, within
    from irisfast.matching.matcher import Options
    from irisfast.matching.reductions import MAX_HITS
    from irisfast.reports.match_table import MATCH_COLUMNS, iterate_match_rows
    from irisfast.runtime.executor import connect_to_scheduler
    from irisfast.runtime.resume import keep_progress

    if k is not None and threshold is not None:
        raise InputError("-k and --threshold are mutually exclusive: give only one")
    check_csv_output(output, MATCH_COLUMNS)
    client = connect_to_scheduler(scheduler)
    with keep_progress(output):
        learned_segmenter = load_segmenter(segmenter, device)
        # Images may be searched in a stored gallery, whichever segmenter produced that gallery.
        has_mixed_inputs = is_gallery_source(probes) != is_gallery_source(gallery)
        sets_by_path = {}
        for path in dict.fromkeys((probes.resolve(), gallery.resolve())):
            sets_by_path[path] = encode(
                path,
                preset,
                identity=identity,
                polar=polar,
                segmenter=None if has_mixed_inputs and is_gallery_source(path) else learned_segmenter,
                device=device,
                threads=threads,
                client=client,
            )
            print(describe_gallery(sets_by_path[path]))
            require_templates(sets_by_path[path])
        probe_set = sets_by_path[probes.resolve()]
        gallery_set = sets_by_path[gallery.resolve()]
        shift_range = parse_shifts(shifts)
        options = Options(mirror=mirror, device=device, threads=threads, client=client)
        matches: Neighbours | Hits
        if threshold is None:
            neighbour_count = min(k or 1, len(gallery_set))
            matches = search(probe_set, gallery_set, neighbour_count, shift_range, score, **options)
        else:
            max_hits = MAX_HITS if max_hits is None else max_hits
            matches = within(
                probe_set, gallery_set, threshold, shift_range, score, max_hits=max_hits, **options
            )
        write_csv(output, MATCH_COLUMNS, iterate_match_rows(probe_set, gallery_set, matches))
    print(f"Wrote {(matches.index >= 0).sum():,} pairs to {output}")
