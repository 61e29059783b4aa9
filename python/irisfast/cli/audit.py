"""`irisfast audit`."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from irisfast.cli.options import DeviceOption, SchedulerOption, ThreadsOption
from irisfast.cli.set_options import FlipOption, IdentityOption, load_segmenter
from irisfast.errors import InputError, escape_unprintable

if TYPE_CHECKING:
    from irisfast.auditing.results import Audit

EXIT_STATUSES = {"no-leak-found": 0, "leak": 3, "inconclusive": 4}
MAX_LISTED_FAILURES = 5


def command(
    synthetic: Annotated[list[Path], typer.Argument(help="One synthetic set, or several to compare.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The report directory.")],
    real: Annotated[
        list[Path] | None,
        typer.Option(metavar="SET", help="The generator's real training set. Repeat it for a union."),
    ] = None,
    holdout: Annotated[
        list[Path] | None,
        typer.Option(metavar="SET", help="Real eyes that were not used in training. Repeat it for a union."),
    ] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the releasable images here, as grey PNG files.")
    ] = None,
    keep_column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A manifest column to copy to the kept set. Repeatable."),
    ] = None,
    false_alarm: Annotated[
        float, typer.Option(help="The maximum probability that the audit flags any impostor.")
    ] = 0.01,
    name: Annotated[
        list[str] | None, typer.Option(help="Each synthetic set's name in the report, in order.")
    ] = None,
    realism: Annotated[bool, typer.Option("--realism", help="Add FID, KID, precision and recall.")] = False,
    extractor: Annotated[
        str,
        typer.Option(
            help="Features for --realism: inception, dinov2, matcher:RUN, random-features or FILE.pt2."
        ),
    ] = "inception",
    extractor_weights: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The extractor's weights, instead of downloading them."),
    ] = None,
    matcher: Annotated[
        Path | None,
        typer.Option(
            metavar="RUN", help="Repeat the copying test with this run of `irisfast train matcher`."
        ),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The encoder. By default, that of any gallery given.")
    ] = None,
    identity: IdentityOption = None,
    real_identity: Annotated[
        str | None, typer.Option(metavar="REGEX", help="--identity for the real set and the holdout.")
    ] = None,
    polar: Annotated[
        bool, typer.Option("--polar", help="The synthetic images are polar strips, whatever their shape.")
    ] = False,
    real_polar: Annotated[
        bool, typer.Option("--real-polar", help="--polar for the real set and the holdout.")
    ] = False,
    flip: FlipOption = None,
    segmenter: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="RUN", help="A run of `irisfast train segmenter`: one for eyes, one for strips."
        ),
    ] = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Check synthetic irises for real people's eyes, and count their identities.

    Exits with 0 if no leak is found, 3 for a leak, and 4 if the audit is inconclusive.
    """
    from irisfast.auditing.audit import audit_sets
    from irisfast.auditing.release import check_release_directory, write_kept
    from irisfast.auditing.set_directories import list_set_directories
    from irisfast.reports.audit import OUTPUT_NAMES, check_report_directory
    from irisfast.reports.audit_summary import get_worst_verdict
    from irisfast.runtime.executor import connect_to_scheduler
    from irisfast.runtime.locks import lock_output
    from irisfast.runtime.resume import keep_progress

    synthetic_sets = dict(zip(_choose_set_names(synthetic, name), synthetic, strict=True))
    input_paths = [path.expanduser() for path in (*synthetic, *(real or []), *(holdout or []))]
    for path in input_paths:
        if not path.exists():  # In a list, it would only count as one unreadable image.
            raise InputError(f"{path}: no such file or directory")
    output = output.expanduser()
    set_directories = list_set_directories(input_paths)
    if keep is None and keep_column:
        raise InputError("--keep-column needs --keep")
    if keep is not None:
        if len(synthetic) > 1 or not real:
            raise InputError("--keep needs one synthetic set, and a real set to check it against")
        keep = keep.expanduser()
        report_paths = [output / output_name for output_name in OUTPUT_NAMES]
        check_release_directory(keep, [*input_paths, *set_directories, *report_paths])
        if keep_column:
            _check_keep_columns(synthetic[0], keep_column)
    check_report_directory(output, set_directories)
    embedder = None
    if realism:
        from irisfast.nn.extractors import load_extractor

        embedder = load_extractor(extractor, extractor_weights, device)
    secondary_matcher = None
    if matcher is not None:
        from irisfast.nn.matcher import DeepMatcher

        secondary_matcher = DeepMatcher(matcher, device)
    with keep_progress(output), nullcontext() if keep is None else lock_output(keep):
        audits = audit_sets(
            synthetic_sets,
            real or None,
            holdout=holdout or None,
            false_alarm=false_alarm,
            embedder=embedder,
            matcher=secondary_matcher,
            preset=preset,
            polar=polar,
            segmenter=[learned for run in segmenter or [] if (learned := load_segmenter(run, device))],
            device=device,
            threads=threads,
            client=connect_to_scheduler(scheduler),
            identity=identity,
            flip=flip,
            real_identity=real_identity,
            real_polar=real_polar,
        )
        print_datasets(audits)
        report_audits(audits, output)
        if keep is not None:
            kept_count = write_kept(audits[0], keep, keep_columns=keep_column or ())
            print(f"Kept {kept_count:,} of {len(audits[0].images):,} images in {keep}")
    raise typer.Exit(EXIT_STATUSES[get_worst_verdict(audits)])


def print_datasets(audits: Sequence["Audit"]) -> None:
    """Print the input counts and the failures of each audited set."""
    from irisfast.io.provenance import describe_gallery

    datasets = [(audit.name, audit.synthetic) for audit in audits]
    if (test := audits[0].leak_test) is not None:
        datasets += [("real", test.real), *(("holdout", holdout) for holdout in test.holdout_datasets)]
    for name, dataset in datasets:
        for part in dataset.parts:
            title = name + (f" ({part.prefix})" if part.prefix else "") + " (polar strips)" * part.is_polar
            print(
                f"{escape_unprintable(title)}: "
                + describe_gallery(part.gallery, MAX_LISTED_FAILURES).replace("\n", "\n  ")
            )


def report_audits(audits: Sequence["Audit"], output_directory: Path) -> None:
    """Write the report, and print each audit's summary."""
    from irisfast.reports.audit import PRIVATE_DIRECTORY, write_audit
    from irisfast.reports.audit_summary import format_audit_summary

    write_audit(audits, output_directory)
    for audit in audits:
        title = f"{escape_unprintable(audit.name)}: " if len(audits) > 1 else ""
        print("\n" + title + "\n  ".join(format_audit_summary(audit)))
    print(f"\nReport: {output_directory / 'report.html'}")
    print(f"Per-image results, not for publishing: {output_directory / PRIVATE_DIRECTORY}")


def _choose_set_names(paths: Sequence[Path], names: Sequence[str] | None) -> list[str]:
    """Return the names of --name, or else for several sets those of their directories or files."""
    from irisfast.auditing.audit import DEFAULT_SET_NAME
    from irisfast.auditing.loading import name_sets

    if not names:
        return [DEFAULT_SET_NAME] if len(paths) == 1 else name_sets(paths)
    if not len(set(names)) == len(names) == len(paths):
        raise InputError(
            f"--name must give each of the {len(paths)} synthetic sets a distinct name, not {list(names)}"
        )
    return list(names)


def _check_keep_columns(path: Path, keep_columns: Sequence[str]) -> None:
    """Reject a mistyped column before the audit runs, and not after it."""
    from irisfast.auditing.release import parse_keep_columns
    from irisfast.io.datasets.image_set import open_set
    from irisfast.io.gallery.gallery import Gallery
    from irisfast.io.sources import is_gallery_source

    columns = (
        Gallery.open(path).notes.get("columns", {}) if is_gallery_source(path) else open_set(path).columns
    )
    parse_keep_columns(keep_columns, columns)
