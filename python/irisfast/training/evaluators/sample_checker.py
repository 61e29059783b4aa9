"""Runs the audit's leak detector on a generator's images, with the thresholds that its run stores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from irisfast.auditing.calibration.real_set import MIN_EYE_COUNT, MIN_LEAK_THRESHOLD, Thresholds
from irisfast.auditing.datasets import AuditDataset, DatasetPart
from irisfast.auditing.leaks.detector import LeakDetector
from irisfast.auditing.leaks.examination import Examination
from irisfast.auditing.loading import load_part
from irisfast.encoding.preprocessing import PreprocessingOptions
from irisfast.encoding.presets import get_preset
from irisfast.encoding.segmenters import select_segmenter
from irisfast.errors import InputError
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.nn.devices import resolve_native_device
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.datasets.templates import TemplateDataset


class SampleChecker:
    """Examines batches of a set of `set_size` images. Images are in the model's view unless `rendered`."""

    def __init__(self, data: TemplateDataset, set_size: int, execution: ExecutionOptions) -> None:
        _check_image_size(data)
        gallery = replace(data.gallery, failures=[])
        real = DatasetPart(gallery, ImageSet(gallery.names, gallery.identities, data.images, ""))
        self.detector = LeakDetector(
            AuditDataset((real,)), device=resolve_native_device(execution.device), threads=execution.threads
        )
        self._data = data
        self._set_size = set_size
        self._thresholds = Thresholds(
            data.limits.tail, data.limits.release_threshold, data.limits.is_calibrated
        )

    def require_calibration(self) -> None:
        """Raise InputError if an audit against the training set could release nothing."""
        remedy = "Train on more eyes, or pass filtered=False (--unfiltered) for a set that is not for release"
        if not self._thresholds.is_calibrated:
            raise InputError(
                f"the training set has fewer than {MIN_EYE_COUNT} different eyes, which is too few to "
                f"calibrate the leak filter. {remedy}"
            )
        pair_count = self._set_size * len(self._data.gallery)
        threshold = self._thresholds.tail.compute_threshold(pair_count, self.detector.false_alarm)
        if threshold < MIN_LEAK_THRESHOLD:
            raise InputError(
                f"different eyes of the training set score so close together that the leak threshold is "
                f"{threshold:.3f}, below the {MIN_LEAK_THRESHOLD} that the filter needs. {remedy}"
            )

    def compute_release_threshold(self, rendered: bool) -> float:
        """Return the release threshold of a batch in which every image gives a template."""
        has_strips = self.detector.real.has_strips or (
            self._data.view_transform.geometry.periodic and not rendered
        )
        probes_per_image = 2 if has_strips else 1  # Strips are tried in both row orders.
        return self._thresholds.release_threshold - self._thresholds.compute_variant_offset(probes_per_image)

    def load_images(self, images: np.ndarray | Sequence[str], rendered: bool = False) -> AuditDataset:
        is_polar = self._data.view_transform.geometry.periodic and not rendered
        preprocessing = PreprocessingOptions(
            get_preset("default"), is_polar, None, select_segmenter(is_polar, [self._data.segmenter])
        )
        part = load_part(open_set(images), preprocessing, self.detector.matcher.execution)
        return AuditDataset((replace(part, holds_single_strips=is_polar),))

    def examine_images(self, images: np.ndarray, rendered: bool = False) -> Examination:
        """`images` are (N, H, W), exactly as they would be written."""
        return self.detector.examine_batch(
            self.load_images(images, rendered), self._set_size, self._thresholds
        )


def _check_image_size(data: TemplateDataset) -> None:
    geometry = data.view_transform.geometry
    minimum = data.limits.min_geometry
    if minimum is None:
        raise InputError(
            f"copies of the training eyes are not recognised in the {data.view_transform.view} view "
            "at any size, so this model's irises cannot be checked: train in another view"
        )
    if minimum != geometry:
        raise InputError(
            f"at {geometry.width}×{geometry.height} pixels, irises are too small to be checked. The "
            f"minimum for this set is {minimum.width}×{minimum.height}: train with "
            f"size={minimum.width} (--size {minimum.width})"
        )
