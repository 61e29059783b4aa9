"""`irisfast utility recognition`, `pad` and `split`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from irisfast.cli.detect import BonaFideOption, join_domains
from irisfast.cli.options import DeviceOption, ThreadsOption
from irisfast.cli.set_options import IdentityOption, SegmenterOption, load_segmenter
from irisfast.cli.train import gather_settings
from irisfast.errors import InputError
from irisfast.experiments.defaults import (
    DEFAULT_BPCER,
    DEFAULT_DETECTOR,
    DEFAULT_SEED_COUNT,
    DEFAULT_TEST_FRACTION,
)
from irisfast.runtime.locks import lock_arguments

command = typer.Typer(
    help="Measure whether a synthetic set improves a recogniser or an attack detector.", no_args_is_help=True
)

RealArgument = Annotated[
    Path, typer.Argument(metavar="REAL", help="The real images: a directory or a CSV manifest.")
]
SyntheticOption = Annotated[Path, typer.Option(metavar="SET", help="The synthetic set to evaluate.")]
OutputOption = Annotated[
    Path,
    typer.Option(
        "-o", "--output", metavar="DIR", help="The directory for the report and the trained models."
    ),
]
SourcesOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="SET|RUN", help="A set that the generator was trained on or given, or its run. Repeatable."
    ),
]
NoSourcesOption = Annotated[
    bool, typer.Option("--no-sources", help="Declare that the generator used no real eye.")
]
TestOption = Annotated[
    Path | None,
    typer.Option(
        metavar="SET", help="The test set.", show_default="subjects of REAL that are not in --sources"
    ),
]
TestFractionOption = Annotated[
    float, typer.Option(help="The fraction of the images that is held out for testing.")
]
SeedCountOption = Annotated[
    int, typer.Option(metavar="N", help="The number of models that are trained per arm.")
]
SeedOption = Annotated[
    int | None, typer.Option(metavar="S", help="The first seed, which also determines the split.")
]
StepsOption = Annotated[int | None, typer.Option(metavar="N", help="The number of training steps per model.")]
SizeOption = Annotated[int | None, typer.Option(metavar="PIXELS", help="The image width: a power of two.")]
BatchOption = Annotated[int | None, typer.Option(metavar="N", help="The batch size.")]
PolarOption = Annotated[
    bool, typer.Option("--polar", help="Train on polar strips, unwrapping eye images if necessary.")
]
ConfigOption = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="A file of recipe settings.")]
AssignmentsOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Any setting of the recipe. Repeatable."),
]


@command.command("recognition")
def run_recognition(
    real: RealArgument,
    synthetic: SyntheticOption,
    output: OutputOption,
    sources: SourcesOption = None,
    no_sources: NoSourcesOption = False,
    test: TestOption = None,
    test_share: TestFractionOption = DEFAULT_TEST_FRACTION,
    seeds: SeedCountOption = DEFAULT_SEED_COUNT,
    seed: SeedOption = None,
    steps: StepsOption = None,
    size: SizeOption = None,
    batch: BatchOption = None,
    polar: PolarOption = False,
    config: ConfigOption = None,
    assignments: AssignmentsOption = None,
    identity: IdentityOption = None,
    segmenter: SegmenterOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Train the deep matcher with and without synthetic images, and test both models on unseen eyes."""
    source_paths = _resolve_sources(sources, no_sources)
    from irisfast.experiments import recognition_utility

    settings = _build_settings(
        config,
        assignments,
        polar,
        steps=steps,
        size=size,
        batch=batch,
        seed=seed,
        device=device,
        threads=threads,
    )
    options = {"test": test, "test_share": test_share, "seeds": seeds, "identity": identity}
    _run_and_report(
        recognition_utility, real, synthetic, output, settings, segmenter, sources=source_paths, **options
    )


@command.command("pad")
def run_pad(
    real: RealArgument,
    synthetic: SyntheticOption,
    output: OutputOption,
    sources: SourcesOption = None,
    no_sources: NoSourcesOption = False,
    test: TestOption = None,
    test_share: TestFractionOption = DEFAULT_TEST_FRACTION,
    detector: Annotated[
        str, typer.Option(metavar="RECIPE", help="detector, rd-pad or bsif.")
    ] = DEFAULT_DETECTOR,
    protocol: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME,...",
            help="baseline, augmented, replaced, balanced, unseen, as-bona-fide or as-attack.",
            show_default="all that are applicable",
        ),
    ] = None,
    bpcer: Annotated[
        float, typer.Option(help="The BPCER at which each attack type's APCER is reported.")
    ] = DEFAULT_BPCER,
    bona_fide: BonaFideOption = None,
    seeds: SeedCountOption = DEFAULT_SEED_COUNT,
    seed: SeedOption = None,
    steps: StepsOption = None,
    size: SizeOption = None,
    batch: BatchOption = None,
    polar: PolarOption = False,
    config: ConfigOption = None,
    assignments: AssignmentsOption = None,
    identity: IdentityOption = None,
    segmenter: SegmenterOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Train an attack detector with and without synthetic images, under the protocols of Yadav's thesis."""
    source_paths = _resolve_sources(sources, no_sources)
    from irisfast.experiments import pad_utility

    settings = _build_settings(
        config,
        assignments,
        polar,
        steps=steps,
        size=size,
        batch=batch,
        seed=seed,
        device=device,
        threads=threads,
    )
    options = {"test": test, "test_share": test_share, "seeds": seeds, "identity": identity}
    options |= {"detector": detector, "bpcer": bpcer, "bona_fide": join_domains(bona_fide)}
    protocols = [name.strip() for value in protocol or () for name in value.split(",")]
    _run_and_report(
        pad_utility,
        real,
        synthetic,
        output,
        settings,
        segmenter,
        sources=source_paths,
        protocols=protocols,
        **options,
    )


@command.command("split")
def run_split(
    real: RealArgument,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The directory for the two manifests.")
    ],
    test_share: TestFractionOption = DEFAULT_TEST_FRACTION,
    seed: Annotated[int, typer.Option(metavar="S", help="The random seed, which determines the split.")] = 0,
    bona_fide: BonaFideOption = None,
    identity: IdentityOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Split a set into subject-disjoint train.csv and test.csv. Train the generator on train.csv."""
    from irisfast.experiments import split_set

    result = split_set(
        real,
        output,
        test_share,
        identity=identity,
        bona_fide=join_domains(bona_fide),
        seed=seed,
        device=device,
        threads=threads,
    )
    for manifest, image_count, subject_count in zip(
        result.manifests, result.images, result.subjects, strict=True
    ):
        print(f"{manifest}: {image_count:,} images of {subject_count:,} subjects")


def _resolve_sources(sources: list[Path] | None, no_sources: bool) -> list[Path]:
    if bool(sources) == no_sources:
        raise InputError(
            "exactly one of --sources and --no-sources is required, because the test set must exclude the "
            "generator's inputs: pass its training set or run as --sources, or --no-sources if it used no "
            "real eye"
        )
    return sources or []


def _build_settings(
    config: Path | None, assignments: list[str] | None, polar: bool, **flags: Any
) -> dict[str, Any]:
    if flags["device"] == "auto":  # The flag's default must not override --config or --set.
        flags["device"] = None
    return gather_settings(config, assignments, {**flags, "view": "polar" if polar else None})


@lock_arguments("output")
def _run_and_report(
    run_experiment: Callable[..., Any],
    real: Path,
    synthetic: Path,
    output: Path,
    settings: dict[str, Any],
    segmenter: Path | None,
    **options: Any,
) -> None:
    from irisfast.reports.utility import check_report_directory, format_utility_summary, write_utility

    check_report_directory(output)
    learned_segmenter = load_segmenter(segmenter, settings.get("device", "auto"))
    utility = run_experiment(real, synthetic, output, settings, segmenter=learned_segmenter, **options)
    write_utility(utility, output)
    print(*format_utility_summary(utility), f"Report: {output / 'report.html'}", sep="\n")
    print(f"The report is safe to publish. {output / 'private'} is as sensitive as the real images.")
