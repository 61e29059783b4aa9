"""Encodes one block of inputs to templates and attributes: the task that a thread or a Dask worker runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from irisfast.encoding import quality
from irisfast.encoding.codes import encode_strips
from irisfast.encoding.exports import IntermediateExporter
from irisfast.encoding.preprocessing import PreprocessedImage, PreprocessingOptions, preprocess_entry
from irisfast.errors import InputError
from irisfast.io.datasets.image_set import ImageEntry
from irisfast.io.formats.contours import resample_rays
from irisfast.runtime.executor import get_stop_flag

# A block's result has REASONS_KEY, with one row per input that is empty on success. If any input succeeded,
# it also has TEMPLATES_KEY and the gallery's attributes, with one row per successful input.
Columns = dict[str, np.ndarray]
REASONS_KEY = "reasons"
TEMPLATES_KEY = "templates"


@dataclass(frozen=True)
class EncodingSpec:
    """The settings that all blocks of one set share."""

    preprocessing: PreprocessingOptions
    device: str
    edge_detector: quality.EdgeDetector | None = None
    export: IntermediateExporter | None = None
    shared_directories: tuple[Path, ...] = ()  # directories that must exist on each Dask worker


def encode_block(spec: EncodingSpec, entries: Sequence[ImageEntry], stems: Sequence[str]) -> Columns:
    """Encode `entries`, with one image in memory at a time. `stems` name the exported files."""
    for directory in spec.shared_directories:
        if not directory.is_dir():
            raise InputError(f"a worker cannot see {directory}: put it on a file system that workers share")
    reasons = []
    rows = defaultdict(list)
    stop = get_stop_flag()
    for index, entry in enumerate(entries):
        if stop[0]:
            break
        try:
            sample = preprocess_entry(entry, spec.preprocessing)
        except InputError as error:
            reasons.append(str(error))
            if spec.export is not None:
                spec.export.remove_files(stems[index])
            continue
        reasons.append("")
        if spec.export is not None:
            spec.export.write_files(stems[index], sample)
        for name, value in _extract_row(sample, spec).items():
            rows[name].append(value)
    columns = _encode_rows({name: np.array(values) for name, values in rows.items()}, spec) if rows else {}
    return {REASONS_KEY: np.array(reasons), **columns}


def _extract_row(sample: PreprocessedImage, spec: EncodingSpec) -> dict[str, object]:
    """Return the values that are needed after the image has been released."""
    row = {
        "strips": sample.strip,
        "masks": sample.strip_mask,
        "digest": np.uint64(sample.digest),
        "confidence": sample.confidence,
        "strip_measures": quality.compute_strip_measures(sample.strip, sample.strip_mask, spec.edge_detector),
    }
    if sample.contours is not None:
        boundaries = resample_rays(sample.contours.boundaries)
        row["boundaries"] = boundaries
        row["statistics"] = quality.compute_eye_statistics(sample.image, boundaries, sample.mask)
    return row


def _encode_rows(rows: Columns, spec: EncodingSpec) -> Columns:
    gallery = encode_strips(
        rows["strips"], rows["masks"], spec.preprocessing.preset, device=spec.device, threads=1
    )
    measures = {"confidence": rows["confidence"]}
    if "boundaries" in rows:
        measures |= {
            "boundaries": rows["boundaries"],
            **quality.compute_eye_measures(rows["statistics"], rows["boundaries"]),
        }
    else:
        measures["usable_area"] = 100 * rows["masks"].mean(axis=(1, 2))
    measures |= zip(quality.STRIP_MEASURES, rows["strip_measures"].T, strict=True)
    attributes = {name: values.astype(np.float32) for name, values in measures.items()}
    return {TEMPLATES_KEY: gallery.templates.to_numpy(), "digest": rows["digest"], **attributes}
