"""Looks at each image for content that its template does not cover.

That is a second eye, further frames, colour channels that differ, a strip's other row order, and the part
of an iris that lies outside its segmentation. Whatever gives a template becomes a further probe.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from irisfast.auditing.datasets import AuditDataset, DatasetPart, read_unchanged_image
from irisfast.auditing.leaks.findings import Reason, create_reasons
from irisfast.auditing.leaks.sample_grids import (
    find_eye_in_strip,
    find_second_eye,
    has_horizontal_seam,
    try_prepare_eye,
)
from irisfast.auditing.leaks.segmentation_checks import is_missegmented_cut_out
from irisfast.auditing.leaks.variants import ProbeSet, Variant, create_reversed_probes
from irisfast.encoding.codes import encode_strips
from irisfast.encoding.preprocessing import PreprocessedImage, PreprocessingOptions
from irisfast.encoding.presets import find_preset
from irisfast.encoding.quality import fit_circles
from irisfast.errors import InputError
from irisfast.io.datasets.image_set import ImageEntry
from irisfast.io.formats.images import FurtherPlanes, read_further_planes
from irisfast.io.gallery.gallery import Gallery
from irisfast.runtime.options import ExecutionOptions
from irisfast.runtime.progress import Progress

IMAGES_PER_TASK = 32
MIN_CHANNEL_RESIDUAL = 3.0  # grey levels, RMS, that a linear function of the examined channel leaves
_REVERSED_FLIPS = {None: "rows", "rows": None, "columns": "both", "both": "columns"}


@dataclass(frozen=True, eq=False)
class Inspection:
    reasons: np.ndarray  # of Reason, for each row: why its template does not cover the image, or NONE
    probe_sets: list[ProbeSet]


@dataclass(frozen=True)
class _InspectionSpec:
    preprocessing: PreprocessingOptions
    is_real: bool
    reverse_rows: bool
    search_strips: bool


@dataclass(frozen=True)
class _Input:
    row: int
    entry: ImageEntry | None
    array_channels: list[np.ndarray]
    boundaries: np.ndarray | None
    digest: int | None
    has_template: bool
    is_skipped: bool


def inspect_synthetic_images(
    dataset: AuditDataset, real: AuditDataset, execution: ExecutionOptions
) -> Inspection:
    """Return the uncovered content of each image, and its further probes."""
    return _inspect_dataset(dataset, execution, is_real=False, real_has_strips=real.has_strips)


def inspect_real_images(real: AuditDataset, execution: ExecutionOptions) -> Inspection:
    """Return why each image holds an iris that its template does not protect, and further templates."""
    return _inspect_dataset(real, execution, is_real=True, real_has_strips=False)


def _inspect_dataset(
    dataset: AuditDataset, execution: ExecutionOptions, is_real: bool, real_has_strips: bool
) -> Inspection:
    reasons = create_reasons(len(dataset))
    probe_sets = []
    first_row = 0
    for part in dataset.parts:
        reverse_rows = not is_real and (part.may_hold_strips or real_has_strips)
        if part.images is not None and part.preprocessing is not None:
            spec = _InspectionSpec(part.preprocessing, is_real, reverse_rows, not part.holds_single_strips)
            inspection = _inspect_part(part, first_row, spec, execution)
            reasons[first_row : first_row + len(part)] = inspection.reasons
            probe_sets += inspection.probe_sets
        elif reverse_rows and len(part.gallery):
            rows = first_row + np.flatnonzero(part.template_indices >= 0)
            probe_sets.append(create_reversed_probes(part.gallery, rows, find_preset(part.gallery.encoder)))
        first_row += len(part)
    return Inspection(reasons, probe_sets)


def _inspect_part(
    part: DatasetPart, first_row: int, spec: _InspectionSpec, execution: ExecutionOptions
) -> Inspection:
    def create_input(row: int) -> _Input:
        return _Input(
            row=first_row + row,
            entry=part.get_entry(row),
            array_channels=part.get_array_channels(row),
            boundaries=part.get_boundaries(row),
            digest=part.get_digest(row),
            has_template=bool(part.template_indices[row] >= 0),
            is_skipped=row >= len(part) - len(part.skipped),
        )

    executor = execution.create_executor()
    shared_spec = executor.broadcast(spec)
    rows = range(len(part))
    tasks = (
        (shared_spec, list(map(create_input, rows[start : start + IMAGES_PER_TASK])))
        for start in rows[::IMAGES_PER_TASK]
    )
    reasons = []
    blocks_by_variant = defaultdict(list)
    with (
        Progress("inspecting", len(rows), "images") as progress,
        closing(executor.map(_inspect_block, tasks)) as blocks,
    ):
        for block in blocks:
            reasons.append(block.reasons)
            for probe_set in block.probe_sets:
                blocks_by_variant[probe_set.variant].append(probe_set)
            progress.advance(len(block.reasons))
    probe_sets = [_merge_probe_sets(each) for each in blocks_by_variant.values()]
    return Inspection(np.concatenate(reasons), probe_sets)


def _merge_probe_sets(probe_sets: Sequence[ProbeSet]) -> ProbeSet:
    templates = np.concatenate([each.gallery.templates.to_numpy() for each in probe_sets])
    gallery = Gallery.from_packed([templates], probe_sets[0].gallery.shape)
    return ProbeSet(probe_sets[0].variant, np.concatenate([each.rows for each in probe_sets]), gallery)


def _inspect_block(spec: _InspectionSpec, inputs: Sequence[_Input]) -> Inspection:
    reasons = create_reasons(len(inputs))
    probes = defaultdict(list)
    for index, item in enumerate(inputs):
        try:
            reasons[index], eyes = _inspect_image(item, spec)
        except InputError:
            reasons[index] = Reason.UNREADABLE
            continue
        for variant, eye in eyes:
            probes[variant].append((item.row, eye.strip, eye.strip_mask))
    probe_sets = []
    for variant, records in probes.items():
        rows, strips, masks = map(np.array, zip(*records, strict=True))
        gallery = encode_strips(strips, masks, spec.preprocessing.preset, device="cpu", threads=1)
        probe_sets.append(ProbeSet(variant, rows, gallery))
    return Inspection(reasons, probe_sets)


def _inspect_image(
    item: _Input, spec: _InspectionSpec
) -> tuple[Reason, list[tuple[Variant, PreprocessedImage]]]:
    entry = item.entry
    if entry is None:
        return Reason.NO_TEMPLATE, []
    image = read_unchanged_image(entry, item.digest)
    if isinstance(entry.image, str):
        planes = read_further_planes(entry.image)
    else:
        planes = FurtherPlanes(frames=[], channels=item.array_channels, omitted_frame_count=0)
    reason, other_eyes = _find_other_samples(image, item, spec)
    if reason is Reason.NONE and (planes.frames or planes.omitted_frame_count):
        reason = Reason.MULTIPLE_FRAMES

    has_user_segmentation = entry.mask is not None or entry.boundaries is not None
    images_by_variant = {
        Variant.FRAME: planes.frames,
        Variant.CHANNEL: [channel for channel in planes.channels if _differs_from(channel, image)],
        Variant.RESEGMENTED: [image] if has_user_segmentation else [],
        Variant.HIDDEN_FILE: [image] if item.is_skipped else [],
    }
    eyes = [(Variant.SECOND_EYE, eye) for eye in other_eyes]
    for variant, variant_images in images_by_variant.items():
        for variant_image in variant_images:
            eyes += [
                (variant, eye) for eye in try_prepare_eye(ImageEntry("", variant_image), spec.preprocessing)
            ]
    if spec.reverse_rows:
        reversed_eyes = _prepare_reversed_eye(replace(entry, image=image), spec.preprocessing)
        eyes += [(Variant.REVERSED_ROWS, eye) for eye in reversed_eyes]
    return reason, eyes


def _find_other_samples(
    image: np.ndarray, item: _Input, spec: _InspectionSpec
) -> tuple[Reason, list[PreprocessedImage]]:
    """Return why the template may cover only a part of the image's irises, and any other eye in it."""
    if item.has_template and spec.preprocessing.polar and spec.search_strips:
        if eyes := list(find_eye_in_strip(image, spec.preprocessing.preset)):
            return Reason.EYE_IN_STRIP, eyes
        return Reason.MULTIPLE_EYES if has_horizontal_seam(image) else Reason.NONE, []
    if item.boundaries is None:
        return Reason.NONE, []
    pupil, limbus = fit_circles(item.boundaries)
    # A real image is searched only if it has room for a second eye of the same size.
    is_searched = not spec.is_real or max(image.shape) > 4 * limbus[2]
    if is_searched and (eyes := list(find_second_eye(image, limbus, spec.preprocessing))):
        return Reason.MULTIPLE_EYES, eyes
    return Reason.CUT_OUT if is_missegmented_cut_out(image, pupil, limbus) else Reason.NONE, []


def _prepare_reversed_eye(
    entry: ImageEntry, preprocessing: PreprocessingOptions
) -> Iterator[PreprocessedImage]:
    if preprocessing.polar:
        # The occlusion mask depends on which row is at the pupil, so the strip is segmented again.
        yield from try_prepare_eye(entry, replace(preprocessing, flip=_REVERSED_FLIPS[preprocessing.flip]))
        return
    for eye in try_prepare_eye(entry, preprocessing):
        yield replace(eye, strip=eye.strip[::-1], strip_mask=eye.strip_mask[::-1])


def _differs_from(channel: np.ndarray, image: np.ndarray) -> bool:
    """Return whether `channel` holds more than a tinted copy of `image`."""
    if channel.shape != image.shape or not np.ptp(image):
        return True
    correlation = np.corrcoef(channel.ravel(), image.ravel())[0, 1]
    return bool(channel.var() * (1 - correlation**2) > MIN_CHANNEL_RESIDUAL**2)
