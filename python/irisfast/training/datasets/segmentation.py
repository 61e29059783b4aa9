"""A segmenter's training set: crops of images, each with its mask and, for an eye, its two discs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np

from irisfast.encoding.crops import CropWindow
from irisfast.encoding.model_segmentation import make_closeup_window
from irisfast.encoding.preprocessing import read_contours, read_entry
from irisfast.encoding.segmentation import (
    SegmentationFailure,
    find_shape_failure,
    segment_image,
    segment_polar,
)
from irisfast.encoding.user_segmentation import (
    complete_segmentation,
    contradicts_segmentation,
    fit_circles_to_mask,
)
from irisfast.errors import InputError
from irisfast.io.datasets.image_set import ImageEntry, ImageSet
from irisfast.io.formats.contours import RAY_COUNT, Contours
from irisfast.nn.augment.camera import EMPTY_DISC_RADIUS, STORED_CROP_SCALE
from irisfast.nn.geometry import ViewTransform
from irisfast.runtime.array_files import map_npy, read_npz
from irisfast.runtime.executor import Executor
from irisfast.runtime.files import atomic_write
from irisfast.runtime.progress import Progress
from irisfast.simulation.cameras import sample_camera
from irisfast.simulation.captures import simulate_eye
from irisfast.training.datasets.base import PreparedDataset, hash_image_set
from irisfast.training.datasets.image_arrays import open_row_writer
from irisfast.training.datasets.images import index_labels, log_preparation
from irisfast.training.datasets.splits import fill_unknown_labels
from irisfast.training.random_streams import RandomStream
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import Settings

CROPS_FILE = "views.npy"
INDEX_FILE = "views.npz"
MIN_CONFIDENCE = 0.5  # The built-in segmenter's result is a label only from this confidence up.
DEFAULT_SIMULATED_COUNT = 2000  # simulated eyes that are added to a set without masks
CLOSED_EYE_FRACTION = 0.06  # of the simulated eyes
SIMULATOR_SEED = 1 << 32  # Far from users' seeds, so that their simulated sets are not trained on.

_Crops = list[tuple[np.ndarray, np.ndarray]]  # each crop's image and mask (2, H, W), and its discs


class _LabelSource(StrEnum):
    USER = "with masks of their own"
    BUILT_IN = "labelled by the built-in segmenter"
    SIMULATOR = "simulated"


@dataclass(frozen=True)
class _LabelledImage:
    image: np.ndarray
    mask: np.ndarray  # An empty mask means that there is no eye.
    boundaries: np.ndarray | None  # None for a strip, and where only the mask is known
    source: _LabelSource


@dataclass(frozen=True)
class SegmentationDataset(PreparedDataset):
    """An eye has two rows, the whole frame and a close-up, each with a margin. A strip has one."""

    FILE_NAMES = (CROPS_FILE, INDEX_FILE)

    masks: np.ndarray  # uint8, like the images: 255 where usable
    discs: np.ndarray  # float32 (N, 2, 2 + RAYS): centre and radii of pupil and limbus, in pixels, or NaN
    user_row_count: int  # The rows from the user's set come first, and the simulator's follow.

    @classmethod
    def compute_fingerprint(cls, images: ImageSet, run: RunDirectory, settings: Any) -> str:
        return f"{hash_image_set(images, settings)} {_count_simulated(images, settings)} {settings.seed}"

    @classmethod
    def read_fingerprint(cls, run: RunDirectory) -> str | None:
        if not cls.is_prepared(run):
            return None
        with cls.translate_read_errors(run):
            return str(read_npz(run.data_directory / INDEX_FILE)["prepared_from"])

    @classmethod
    def write_files(cls, images: ImageSet, run: RunDirectory, settings: Any, fingerprint: str) -> None:
        simulated_count = _count_simulated(images, settings)
        image_indices = []
        all_discs = []
        with open_row_writer(run.data_directory / CROPS_FILE) as write_row:
            for index, crops in _iterate_crops(images, simulated_count, settings):
                for pixels, discs in crops:
                    image_indices.append(index)
                    all_discs.append(discs)
                    write_row(pixels)
        labels = fill_unknown_labels(index_labels([*images.identities, *[None] * simulated_count]))
        arrays: dict[str, Any] = {
            "prepared_from": fingerprint,
            "identities": labels[image_indices],
            "discs": all_discs,
            "own": np.searchsorted(image_indices, len(images)),
        }
        with atomic_write(run.data_directory / INDEX_FILE, private=True) as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, run: RunDirectory, settings: Settings) -> Self:
        with cls.translate_read_errors(run):
            arrays = read_npz(run.data_directory / INDEX_FILE)
            crops = map_npy(run.data_directory / CROPS_FILE)
        labels = np.stack([arrays["identities"], np.full(len(crops), -1)])
        view_transform = ViewTransform(settings.view, settings.geometry)
        return cls(crops[:, 0], labels, view_transform, crops[:, 1], arrays["discs"], int(arrays["own"]))


def _count_simulated(images: ImageSet, settings: Any) -> int:
    if settings.simulated is not None:
        return settings.simulated
    has_masks = images.masks is not None and any(mask is not None for mask in images.masks)
    return 0 if has_masks else DEFAULT_SIMULATED_COUNT


def _iterate_crops(
    images: ImageSet, simulated_count: int, settings: Settings
) -> Iterator[tuple[int, _Crops]]:
    """Yield the index and crops of the set's images and then the simulator's, and log the counts."""
    view_transform = ViewTransform(settings.view, settings.geometry)
    is_polar = settings.view == "polar"

    def prepare_image(index: int) -> tuple[_LabelSource, _Crops] | InputError:
        try:
            if index < len(images):
                labelled = _label_image(images.get_entry(index), is_polar)
            else:
                labelled = _simulate_image(index - len(images), settings.seed, is_polar)
            return labelled.source, _extract_crops(labelled, view_transform)
        except InputError as error:
            return error

    total = len(images) + simulated_count
    source_counts = Counter[_LabelSource]()
    failures = []
    with Progress("Preparing", total, "images") as progress:
        for index, result in enumerate(Executor(settings.threads).map(prepare_image, zip(range(total)))):
            progress.advance()
            if isinstance(result, InputError):
                failures.append((images.names[index], str(result)))
            else:
                source_counts[result[0]] += 1
                yield index, result[1]
            if len(failures) == len(images):
                raise InputError(f"no image of the set can train a segmenter ({': '.join(failures[0])})")
    counts = ", ".join(f"{count:,} {source}" for source, count in source_counts.items())
    log_preparation(f"Training images: {counts}; {len(failures):,} failed", images, failures)


def _label_image(entry: ImageEntry, polar: bool) -> _LabelledImage:
    """Complete the user's labels with the built-in segmenter, whose failure counts only without a mask."""
    image, mask, _ = read_entry(entry)
    contours = read_contours(entry)
    source = _LabelSource.BUILT_IN if mask is None else _LabelSource.USER
    failure = find_shape_failure(image)
    if polar and failure == SegmentationFailure.POLAR_STRIP:
        return _LabelledImage(
            image, segment_polar(image).checked().mask if mask is None else mask, None, source
        )
    if failure:
        raise InputError(failure)
    if mask is None or contours is not None:
        contours, mask, confidence = complete_segmentation(image, mask, contours)
        if confidence < MIN_CONFIDENCE:
            raise InputError(
                f"low confidence: it has no mask, and the built-in segmenter's confidence is {confidence:.2f}"
            )
    elif mask.any():
        segmentation = segment_image(image)
        if segmentation.failure or contradicts_segmentation(mask, segmentation):
            contours = fit_circles_to_mask(mask)
        else:
            contours = Contours(segmentation.boundaries)
    if polar and contours is None:
        raise InputError("no boundaries: the mask is not a ring, so the eye cannot be unwrapped")
    return _LabelledImage(image, mask, None if contours is None else contours.boundaries, source)


def _simulate_image(index: int, seed: int, polar: bool) -> _LabelledImage:
    """Simulate a random camera, with wider ranges of dilation and droop. A closed eye has an empty mask."""
    rng = np.random.default_rng([seed, index, RandomStream.SIMULATED_CAMERA])
    is_closed = not polar and rng.random() < CLOSED_EYE_FRACTION
    droop = (1.6, 2.0) if is_closed else (0.0, rng.choice([0.5, 0.95]))
    camera = replace(sample_camera(rng), dilation=(0.18, 0.68), droop=droop)
    eye = simulate_eye(index, 0, SIMULATOR_SEED + seed, camera)
    if is_closed:
        return _LabelledImage(eye.image, np.zeros_like(eye.mask), None, _LabelSource.SIMULATOR)
    return _LabelledImage(eye.image, eye.mask, eye.boundaries, _LabelSource.SIMULATOR)


def _extract_crops(labelled: _LabelledImage, view_transform: ViewTransform) -> _Crops:
    layers = labelled.image, labelled.mask * np.uint8(255)
    boundaries = labelled.boundaries
    discs = np.full((2, 2 + RAY_COUNT), np.nan, np.float32)
    if view_transform.geometry.periodic:
        return [(np.stack([view_transform.transform_image(layer, boundaries) for layer in layers]), discs)]
    if not labelled.mask.any():
        discs[:] = EMPTY_DISC_RADIUS
    side = round(STORED_CROP_SCALE * view_transform.geometry.width)
    crops = []
    for window in (CropWindow.from_image_shape(labelled.image.shape), _compute_close_up_window(labelled)):
        window = replace(window, extent=STORED_CROP_SCALE * window.extent)
        if boundaries is not None:
            discs = np.stack(
                [_convert_to_disc(contour) for contour in window.to_crop_coordinates(boundaries, side)]
            )
        crops.append((np.stack([window.crop_image(layer, side) for layer in layers]), discs))
    return crops


def _compute_close_up_window(labelled: _LabelledImage) -> CropWindow:
    """Centre the window on the limbus, or else on the mask, or else on the frame."""
    if labelled.boundaries is not None:
        box = CropWindow.from_contour(labelled.boundaries[1], 1)
        return make_closeup_window(box.centre, float(box.extent.mean()) / 2)
    if labelled.mask.any():
        box = CropWindow.from_contour(np.argwhere(labelled.mask)[:, ::-1], 1)
        return make_closeup_window(box.centre, float(box.extent.max() + 1) / 2)
    return make_closeup_window(
        CropWindow.from_image_shape(labelled.image.shape).centre, min(labelled.image.shape) / 4
    )


def _convert_to_disc(contour: np.ndarray) -> np.ndarray:
    """Return the centre, followed by the radii at evenly spaced angles from 3 o'clock."""
    centre = contour.mean(axis=0)
    x, y = (contour - centre).T
    radii = np.interp(
        np.arange(RAY_COUNT) / RAY_COUNT, np.arctan2(y, x) / (2 * np.pi), np.hypot(x, y), period=1
    )
    return np.concatenate([centre, radii], dtype=np.float32)
