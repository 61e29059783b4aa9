"""Renders each stage of encoding an image, for `irisfast inspect`."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from irisfast.encoding.codes import encode_strips
from irisfast.encoding.preprocessing import PreprocessedImage, PreprocessingOptions, preprocess_entry
from irisfast.encoding.user_segmentation import rasterize_polygons
from irisfast.errors import InputError
from irisfast.io.datasets.directories import make_output_stems
from irisfast.io.datasets.image_set import ImageEntry, ImageSet
from irisfast.io.formats.images import write_png
from irisfast.runtime.executor import Executor
from irisfast.runtime.files import create_private_directory, register_outputs

STAGES = ("boundaries", "mask", "strip", "code")

_OUTLINE_COLOURS = ((255, 200, 0), (0, 220, 120))  # pupil and limbus, as RGB
_MASKED_COLOUR = np.array([230, 40, 60])
_SUBPIXEL_BITS = 4
_CODE_WIDTH = 512  # pixels, up to which a code is enlarged


def write_stage_images(
    images: ImageSet, preprocessing: PreprocessingOptions, output_directory: Path, threads: int | None = None
) -> Iterator[tuple[str, PreprocessedImage | str]]:
    """Write NAME.STAGE.png for each image, and yield its name with its result or its failure reason."""
    stems = make_output_stems(images.names)
    if not output_directory.exists():
        create_private_directory(output_directory)
    register_outputs(
        output_directory, "inspect", [f"{stem}.{stage}.png" for stem in stems for stage in STAGES]
    )

    def replace_images(stem: str, stage_images: dict[str, np.ndarray]) -> None:
        """Write the images in `stage_images`, and remove an earlier call's images of the other stages."""
        for stage in STAGES:
            if stage in stage_images:
                write_png(output_directory / f"{stem}.{stage}.png", stage_images[stage])
            else:
                (output_directory / f"{stem}.{stage}.png").unlink(missing_ok=True)

    def process_entry(entry: ImageEntry, stem: str) -> tuple[str, PreprocessedImage | str]:
        try:
            eye = preprocess_entry(entry, preprocessing)
        except InputError as error:
            replace_images(stem, {})
            return entry.name, str(error)
        codes, masks = encode_strips(eye.strip[None], eye.strip_mask[None], preprocessing.preset).to_arrays()
        replace_images(stem, _render_stages(eye, codes[0], masks[0]))
        return entry.name, eye

    return Executor(threads).map(process_entry, zip(images, stems, strict=True))


def _render_stages(eye: PreprocessedImage, code: np.ndarray, code_mask: np.ndarray) -> dict[str, np.ndarray]:
    """Return an RGB image for each of STAGES, with masked pixels in red. A strip has only the last two."""
    stage_images = {"strip": _overlay_mask(eye.strip, ~eye.strip_mask), "code": _render_code(code, code_mask)}
    if eye.contours is not None:
        boundaries = eye.contours.boundaries
        stage_images["boundaries"] = _overlay_boundaries(eye.image, boundaries)
        stage_images["mask"] = _overlay_mask(
            eye.image, rasterize_polygons(list(boundaries), eye.image.shape) & ~eye.mask
        )
    return stage_images


def _overlay_boundaries(image: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    overlay = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    thickness = 1 + len(image) // 700
    for outline, colour in zip(boundaries, _OUTLINE_COLOURS, strict=True):
        points = np.rint(outline * (1 << _SUBPIXEL_BITS)).astype(np.int32)
        cv2.polylines(overlay, [points], True, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    return overlay


def _overlay_mask(image: np.ndarray, is_masked: np.ndarray, opacity: float = 0.45) -> np.ndarray:
    overlay = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    overlay[is_masked] = (1 - opacity) * overlay[is_masked] + opacity * _MASKED_COLOUR
    return overlay


def _render_code(code: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the bit planes of a code (rows, columns, bits), stacked vertically."""
    column_count = code.shape[1]
    bits, is_usable = (array.transpose(2, 0, 1).reshape(-1, column_count) for array in (code, mask))
    scale = max(1, _CODE_WIDTH // column_count)
    return (
        _overlay_mask(bits * np.uint8(255), ~is_usable, opacity=0.75)
        .repeat(scale, axis=0)
        .repeat(scale, axis=1)
    )
