"""`irisfast compare`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from irisfast.cli.options import MirrorOption, ScoreOption, ShiftsOption, parse_shifts
from irisfast.cli.set_options import PolarOption, PresetOption, SegmenterOption, load_segmenter
from irisfast.errors import InputError


def command(
    first: Annotated[Path, typer.Argument(metavar="IMAGE", help="The probe image.")],
    second: Annotated[Path, typer.Argument(metavar="IMAGE", help="The reference image.")],
    preset: PresetOption = "default",
    polar: PolarOption = False,
    segmenter: SegmenterOption = None,
    score: ScoreOption = "hamming",
    shifts: ShiftsOption = None,
    mirror: MirrorOption = False,
) -> None:
    """Print the distance between two irises, their relative rotation and the number of bits compared."""
    from irisfast.encoding.pipeline import encode
    from irisfast.encoding.presets import get_preset
    from irisfast.matching.api import compare

    learned_segmenter = load_segmenter(segmenter)
    probe, gallery = (
        encode([path], preset, polar=polar, segmenter=learned_segmenter, threads=1)
        for path in (first, second)
    )
    inputs = ((first, probe), (second, gallery))
    if errors := [f"{path}: {result.failures[0].reason}" for path, result in inputs if result.failures]:
        raise InputError("; ".join(errors))
    match = compare(probe, gallery, [(0, 0)], parse_shifts(shifts), score, mirror=mirror, device="cpu")
    if math.isnan(match.distance[0]):
        raise InputError("the two irises have too few usable bits in common to be compared")
    column_shift = int(match.shift[0]) if get_preset(preset).sampling.clockwise else -int(match.shift[0])
    print(f"distance: {match.distance[0]:.4f} ({score})")
    degrees = 360 * column_shift / gallery.shape.columns
    print(f"rotation: {degrees:.1f} degrees, clockwise from the first to the second")
    print(f"bits compared: {match.bits[0]}")
    if mirror:
        print(f"mirrored: {'yes' if match.mirrored[0] else 'no'}")
