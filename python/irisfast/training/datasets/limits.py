"""What a training set implies for leak checks: the audit's thresholds, and the minimum image size."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from irisfast.auditing.calibration.real_set import Calibration, calibrate
from irisfast.auditing.identities.grouping import create_audit_matcher
from irisfast.encoding.pipeline import encode
from irisfast.encoding.segmenters import Segmenter, select_segmenter
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.reductions import ReductionSpec
from irisfast.metrics.impostor_tail import ImpostorTailModel
from irisfast.nn.geometry import ImageGeometry, SourceImageLoader, ViewTransform, create_geometry
from irisfast.runtime.files import atomic_write
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.datasets.base import check_keys, select_evenly_spaced
from irisfast.training.settings import MAX_IMAGE_SIDE

PROBE_COUNT = 48  # training images that are resized to simulate a generator's copies
MIN_ENCODED_FRACTION = 0.5  # of the probes
MIN_DETECTED_FRACTION = 0.9  # of the encoded probes


@dataclass(frozen=True)
class LeakLimits:
    """Stored in the run, because matching a large set against itself takes minutes."""

    release_threshold: float
    tail: ImpostorTailModel
    is_calibrated: bool
    min_geometry: ImageGeometry | None  # the smallest checkable size from the model's own up, if there is one

    def save(self, path: Path) -> None:
        geometry = self.min_geometry
        size = geometry and {
            "height": geometry.height,
            "width": geometry.width,
            "periodic": geometry.periodic,
        }
        record = {
            "release_threshold": self.release_threshold,
            "tail": {"anchor": self.tail.anchor, "scale": self.tail.scale, "fitted": self.tail.fitted},
            "calibrated": self.is_calibrated,
            "least_canvas": size,
        }
        with atomic_write(path, "w", private=True, encoding="utf-8") as file:
            json.dump(record, file, indent=2)

    @classmethod
    def load(cls, path: Path) -> Self:
        record = json.loads(path.read_text(encoding="utf-8"))
        check_keys(record, ["release_threshold", "tail", "calibrated", "least_canvas"], path.name)
        size = record["least_canvas"]
        geometry = size and ImageGeometry(size["height"], size["width"], size["periodic"])
        tail = ImpostorTailModel(*(record["tail"][key] for key in ("anchor", "scale", "fitted")))
        return cls(record["release_threshold"], tail, record["calibrated"], geometry)


def measure_limits(
    real: Gallery,
    read_original: SourceImageLoader,
    view_transform: ViewTransform,
    threads: int | None,
    segmenter: Segmenter | None,
) -> LeakLimits:
    """Calibrate on `real`, and double the image size until resized copies are detected as leaks."""
    calibration = calibrate(real, create_audit_matcher(real.shape, ExecutionOptions(threads=threads)))
    probes = [read_original(row) for row in select_evenly_spaced(len(real), PROBE_COUNT).tolist()]
    geometry: ImageGeometry | None = view_transform.geometry
    while geometry:
        resized = replace(view_transform, geometry=geometry)
        copies = resized.restore_aspect_ratio(np.stack([resized.transform_image(*probe) for probe in probes]))
        if _are_copies_detected(copies, geometry.periodic, calibration, segmenter):
            break
        width = 2 * geometry.width
        geometry = None if width > MAX_IMAGE_SIDE else create_geometry(geometry.periodic, width)
    thresholds = calibration.thresholds
    return LeakLimits(thresholds.release_threshold, thresholds.tail, thresholds.is_calibrated, geometry)


def _are_copies_detected(
    copies: np.ndarray, polar: bool, calibration: Calibration, segmenter: Segmenter | None
) -> bool:
    matcher = calibration.matcher
    probes = encode(
        copies, polar=polar, segmenter=select_segmenter(polar, [segmenter]), threads=matcher.execution.threads
    )
    if len(probes) < MIN_ENCODED_FRACTION * len(copies):
        return False
    distances = matcher.reduce_pairs(probes, calibration.gallery, ReductionSpec(k=1)).distance[:, 0]
    return bool(
        np.mean(distances <= calibration.compute_leak_threshold(len(probes))) >= MIN_DETECTED_FRACTION
    )
