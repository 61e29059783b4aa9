"""`irisfast train`."""

import runpy
from pathlib import Path
from typing import Annotated, Any

import typer

from irisfast.cli.options import ThreadsOption, collect_assignments
from irisfast.cli.set_options import (
    BoundariesOption,
    IdentityOption,
    MasksOption,
    SegmenterOption,
    SetArgument,
)
from irisfast.errors import InputError

# Importing the registry would import its package, and with that torch, which takes seconds.
_REGISTRY_PATH = Path(__file__).parents[1] / "training" / "recipes" / "registry.py"
RECIPE_NAMES = list(runpy.run_path(str(_REGISTRY_PATH))["RECIPE_CLASSES"])


def command(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help=", ".join(RECIPE_NAMES) + ".")],
    images: SetArgument,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="RUN", help="The run directory.")],
    steps: Annotated[int | None, typer.Option(metavar="N", help="Train up to this step.")] = None,
    size: Annotated[
        int | None, typer.Option(metavar="PIXELS", help="Image width: a power of two, 32 or more.")
    ] = None,
    batch: Annotated[
        int | None, typer.Option(metavar="N", help="Batch size, in total over all processes.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="S", help="Seed of the initial weights and the data order.")
    ] = None,
    polar: Annotated[
        bool, typer.Option("--polar", help="Train on polar strips. Eye images are unwrapped.")
    ] = False,
    minutes: Annotated[float | None, typer.Option(help="Time limit. The run can then be resumed.")] = None,
    extractor: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Feature extractor for FID: inception, dinov2, timm:MODEL, matcher:RUN or a .pt2 file.",
            show_default="random-features, which needs no weights",
        ),
    ] = None,
    extractor_weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The extractor's weights, instead of a download.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="A file of settings. Flags override them.")
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any other setting. Repeatable.")
    ] = None,
    identity: IdentityOption = None,
    masks: MasksOption = None,
    boundaries: BoundariesOption = None,
    segmenter: SegmenterOption = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu or cuda.", show_default="auto")] = None,
    threads: ThreadsOption = None,
) -> None:
    """Train a model, with its paper's settings by default. Repeat the command to resume."""
    from irisfast.training.trainer import train

    flags = {
        "steps": steps,
        "size": size,
        "batch": batch,
        "seed": seed,
        "view": "polar" if polar else None,
        "minutes": minutes,
        "extractor": extractor,
        "extractor_weights": extractor_weights and extractor_weights.absolute(),
        "device": device,
        "threads": threads,
    }
    settings = gather_settings(config, assignments, flags)
    result = train(
        recipe,
        images,
        output,
        settings,
        identity=identity,
        masks=masks,
        boundaries=boundaries,
        segmenter=segmenter,
    )
    if result.evaluation:
        print(f"Trained from step {result.first_step:,} to {result.step:,}: {result.evaluation.describe()}")
        print(f"{output} is as sensitive as the training set: keep it private.")
    elif not result.finished and not result.step:
        print("The time limit was reached during an auxiliary run. Repeat the command to resume.")
    elif result.first_step == result.step:
        print(f"{output} is at step {result.step:,} already. Give a larger --steps to continue.")


def gather_settings(
    config: Path | None, assignments: list[str] | None, flags: dict[str, Any]
) -> dict[str, Any]:
    """Merge the settings: `flags` that are not None override `--set`, which overrides the file."""
    from irisfast.training.settings import read_settings

    settings = read_settings(config) if config else {}
    settings |= collect_assignments("--set", map(_parse_assignment, assignments or []))
    return settings | {name: value for name, value in flags.items() if value is not None}


def _parse_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {text!r}")
    return name.strip().replace("-", "_"), value.strip()
