"""Options of the commands that read images."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from irisfast.nn.segmenter import LearnedSegmenter

SetArgument = Annotated[
    Path,
    typer.Argument(metavar="SET", help="A directory of images, a CSV or .xlsx manifest, or a .iris gallery."),
]
PresetOption = Annotated[str, typer.Option(metavar="NAME", help="The encoder: default, open-iris or osiris.")]
IdentityOption = Annotated[
    str | None,
    typer.Option(
        metavar="REGEX", help="The groups that it matches in an image's relative path form the identity."
    ),
]
PolarOption = Annotated[bool, typer.Option("--polar", help="The images are polar strips, not eye images.")]
FlipOption = Annotated[
    str | None,
    typer.Option(metavar="AXIS", help="Reverse the columns, rows or both of another tool's strips."),
]
MasksOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Mask files, named like the images; white is usable.")
]
BoundariesOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Boundary files (JSON or OSIRIS), named like the images.")
]
SegmenterOption = Annotated[
    Path | None,
    typer.Option(
        metavar="RUN", help="Replace the built-in segmenter with a run of `irisfast train segmenter`."
    ),
]


def load_segmenter(run: Path | None, device: str = "auto") -> "LearnedSegmenter | None":
    """Load the run that `--segmenter` names. Without one, return None and do not import torch."""
    if run is None:
        return None
    from irisfast.nn.segmenter import LearnedSegmenter

    return LearnedSegmenter(run, device)
