"""The checks that a candidate identity must pass: the leak detector, and then the identity filter."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from irisfast.auditing.datasets import AuditDataset
from irisfast.auditing.leaks.findings import Reason, Status
from irisfast.inference.acceptance import KEPT, DropReason, create_drop_reasons
from irisfast.inference.candidates import Candidates
from irisfast.inference.identity_filter import IdentityFilter
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.evaluators.sample_checker import SampleChecker


class CandidateFilter:
    """Filters the candidates for one set. It raises InputError if the training set cannot calibrate it."""

    def __init__(
        self,
        data: TemplateDataset,
        identity_count: int,
        sample_count: int,
        is_rendered: bool,
        execution: ExecutionOptions,
    ) -> None:
        image_count = identity_count * sample_count
        self._checker = SampleChecker(data, image_count, execution)
        self._checker.require_calibration()
        self._is_rendered = is_rendered
        self._sample_count = sample_count
        matcher = self._checker.detector.matcher
        self._identity_filter = IdentityFilter(matcher, data.limits.tail, image_count, sample_count)

    @property
    def release_threshold(self) -> float:
        """The distance to the training set within which an output image is dropped."""
        return self._checker.compute_release_threshold(self._is_rendered)

    def restore_identities(self, paths: Sequence[Path]) -> None:
        """Add the images that an interrupted call had kept to the identity filter."""
        dataset = self._checker.load_images(list(map(str, paths)), self._is_rendered)
        self._identity_filter.add_templates(dataset.gallery)

    def check_candidates(self, candidates: Candidates) -> np.ndarray:
        """Return the DropReason of each identity. Later candidates must differ from those that are kept.

        A rendered eye is also checked as a strip, in which eyelids cannot occlude a leak.
        """
        reasons = create_drop_reasons(len(candidates))
        dataset = self._check_leaks(candidates.generated, False, reasons)
        if candidates.rendered is not None:
            dataset = self._check_leaks(candidates.rendered, True, reasons)
        is_clean = reasons == KEPT
        if is_clean.any():
            templates = dataset.gallery.take(is_clean[dataset.template_rows // self._sample_count])
            reasons[is_clean] = self._identity_filter.filter_identities(templates)
        return reasons

    def _check_leaks(self, images: np.ndarray, is_rendered: bool, reasons: np.ndarray) -> AuditDataset:
        """Update `reasons` from the findings for `images` (N, samples, H, W), and return their templates."""
        findings = self._checker.examine_images(images.reshape(-1, *images.shape[2:]), is_rendered).findings
        is_unchecked = findings.status == Status.UNCHECKED
        # The detector's release threshold varies with the number of probes that a batch happens to give.
        # The set's own threshold replaces it, so that the manifest states what every image had to pass.
        is_near = findings.matches["distance"] <= self._checker.compute_release_threshold(is_rendered)
        is_near |= ~findings.releasable & (findings.reasons != Reason.NEAR_REAL)
        shape = images.shape[:2]
        reasons[is_unchecked.reshape(shape).any(axis=1) & (reasons == KEPT)] = DropReason.NO_IRIS
        reasons[(is_near & ~is_unchecked).reshape(shape).any(axis=1)] = DropReason.NEAR_REAL
        return findings.dataset
