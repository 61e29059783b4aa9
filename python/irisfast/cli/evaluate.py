"""`irisfast evaluate`."""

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
    BoundariesOption,
    IdentityOption,
    MasksOption,
    PolarOption,
    PresetOption,
    SegmenterOption,
    SetArgument,
    load_segmenter,
)


def command(
    source: SetArgument,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The report directory.")],
    score: ScoreOption = "hamming",
    shifts: ShiftsOption = None,
    mirror: MirrorOption = False,
    preset: PresetOption = "default",
    identity: IdentityOption = None,
    polar: PolarOption = False,
    masks: MasksOption = None,
    boundaries: BoundariesOption = None,
    segmenter: SegmenterOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Match all pairs of a labelled set, and report the EER, d′ and DET curve."""
    from irisfast.encoding.pipeline import encode
    from irisfast.io.provenance import describe_gallery
    from irisfast.metrics.evaluation import evaluate
    from irisfast.reports.evaluation import (
        check_report_directory,
        format_evaluation_summary,
        write_evaluation,
    )
    from irisfast.runtime.executor import connect_to_scheduler
    from irisfast.runtime.resume import keep_progress

    check_report_directory(output)
    client = connect_to_scheduler(scheduler)
    with keep_progress(output):
        gallery = encode(
            source,
            preset,
            identity=identity,
            polar=polar,
            masks=masks,
            boundaries=boundaries,
            segmenter=load_segmenter(segmenter, device),
            device=device,
            threads=threads,
            client=client,
        )
        print(describe_gallery(gallery))
        evaluation = evaluate(
            gallery, parse_shifts(shifts), score, mirror=mirror, device=device, threads=threads, client=client
        )
        write_evaluation(evaluation, output)
    print(*format_evaluation_summary(evaluation), f"Report: {output / 'report.html'}", sep="\n")
