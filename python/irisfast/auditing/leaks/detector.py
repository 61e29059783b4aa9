"""`LeakDetector`: the one leak test that audits, `generate` and the trainer share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from irisfast.auditing.calibration.copying import CopyingTest, NearestDistances, run_copying_test
from irisfast.auditing.calibration.real_set import (
    FALSE_ALARM,
    MIN_EYE_COUNT,
    Calibration,
    Thresholds,
    calibrate,
)
from irisfast.auditing.calibration.sensitivity import GenuinePairs, Sensitivity, match_genuine_pairs
from irisfast.auditing.datasets import AuditDataset
from irisfast.auditing.identities.grouping import create_audit_matcher
from irisfast.auditing.identities.uniqueness import Uniqueness, measure_uniqueness
from irisfast.auditing.leaks.examination import Examination, RealReference, examine_dataset
from irisfast.auditing.leaks.findings import Findings, Reason, Status
from irisfast.auditing.leaks.holdout import prepare_holdout
from irisfast.auditing.leaks.inspection import inspect_real_images
from irisfast.auditing.leaks.iris_code import collect_real_templates
from irisfast.auditing.leaks.leak_test import LeakTest
from irisfast.auditing.leaks.pixels import PixelIndex
from irisfast.auditing.leaks.release_rules import apply_identity_rules
from irisfast.auditing.leaks.secondary_matcher import FeatureMatcher, SecondaryEvaluator
from irisfast.auditing.leaks.segmentation_checks import (
    GeometryRange,
    find_low_confidence,
    measure_geometry_range,
)
from irisfast.auditing.loading import DatasetOptions, load_datasets
from irisfast.encoding.presets import Preset, find_preset
from irisfast.encoding.segmenters import Segmenter
from irisfast.errors import InputError
from irisfast.io.sources import UnionSource
from irisfast.matching.matcher import Matcher
from irisfast.runtime.options import ExecutionOptions

MAX_FALSE_ALARM = 0.5


class LeakDetector:
    """Checks images for the eyes of a real set. The work on the real set is done once, and then reused.

    `real` and `holdout` are each a Gallery, anything that `encode` takes, or a list of such sets. The other
    parameters are those of `audit`; `identity` and `polar` apply to `real` and `holdout`.
    """

    def __init__(
        self,
        real: UnionSource | AuditDataset,
        *,
        holdout: UnionSource | AuditDataset | None = None,
        false_alarm: float = FALSE_ALARM,
        matcher: FeatureMatcher | None = None,
        preset: str | Preset | None = None,
        identity: str | None = None,
        polar: bool = False,
        segmenter: Segmenter | Sequence[Segmenter] | None = None,
        device: str = "auto",
        threads: int | None = None,
        client: Any = None,
    ) -> None:
        check_false_alarm(false_alarm)
        requests = [
            DatasetOptions(source, identity, polar) for source in (real, holdout) if source is not None
        ]
        if real is None:
            raise InputError("a LeakDetector needs a real set")
        execution = ExecutionOptions.from_call(device, threads, client)
        self.real, *self._holdouts = load_datasets(requests, execution, preset, segmenter)
        self.false_alarm = false_alarm
        self._secondary_matcher = matcher
        self._preset = preset or find_preset(self.real.gallery.encoder)
        self._segmenter = segmenter
        self._execution = execution

    def check_images(
        self, images: UnionSource, *, identity: str | None = None, polar: bool = False
    ) -> Findings:
        """Return a finding for each image, in input order, as `audit(images, real).images` does.

        `images` is a Gallery, or anything that `encode` takes. `false_alarm` applies to each call.
        """
        execution = self._execution.with_current_checkpoints()
        (dataset,) = load_datasets(
            [DatasetOptions(images, identity, polar, keep_repeats=True)],
            execution,
            self._preset,
            self._segmenter,
        )
        dataset.gallery.check_fits(self.real.gallery)
        return self.test_dataset(dataset, execution)[0]

    def test_dataset(
        self, dataset: AuditDataset, execution: ExecutionOptions
    ) -> tuple[Findings, Uniqueness, LeakTest]:
        """Examine a whole set, apply the identity rules, and check that the result can be trusted."""
        matcher = create_audit_matcher(self.real.gallery.shape, execution)
        calibration = self.calibration
        uniqueness = measure_uniqueness(dataset.gallery, matcher, calibration)
        examination = examine_dataset(dataset, self._reference, matcher, self.false_alarm, uniqueness)
        findings = apply_identity_rules(examination.findings, uniqueness, examination.release_threshold)
        rates = (
            pairs.compute_rates(examination.threshold, examination.release_threshold)
            for pairs in self._genuine_pairs
        )
        secondary = self._secondary_evaluator
        test = LeakTest(
            real=self.real,
            holdout_datasets=self._holdouts,
            calibration=calibration,
            false_alarm=self.false_alarm,
            examination=examination,
            sensitivity=Sensitivity(*rates),
            copying=self._run_copying_test(findings, uniqueness, examination),
            second_opinion=None
            if secondary is None
            else secondary.evaluate(dataset, len(np.unique(uniqueness.groups))),
        )
        if not test.is_valid:
            findings = findings.withhold(findings.releasable, Reason.INVALID_AUDIT)
        return findings, uniqueness, test

    def examine_batch(self, batch: AuditDataset, set_size: int, thresholds: Thresholds) -> Examination:
        """Examine a batch of a set of `set_size` images, with the `thresholds` of an earlier calibration.

        This is for a training run, whose real images are stored in the model's view. Its templates come from
        the originals, so the pixels of every real image are compared.
        """
        real_findings = Findings.create_unchecked(self.real)
        templates = collect_real_templates(self.real, [], self.matcher)
        reference = RealReference(
            self.real, templates, real_findings, 0, thresholds, self._geometry, self._pixel_index, None
        )
        return examine_dataset(batch, reference, self.matcher, self.false_alarm, set_size=set_size)

    @cached_property
    def calibration(self) -> Calibration:
        """The real set matched against itself."""
        execution = self._execution.with_current_checkpoints()
        return calibrate(self.real.gallery, replace(self.matcher, execution=execution))

    @cached_property
    def matcher(self) -> Matcher:
        """The iris-code matcher, without checkpoints."""
        return create_audit_matcher(
            self.real.gallery.shape, replace(self._execution, checkpoint_directory=None)
        )

    @cached_property
    def _geometry(self) -> GeometryRange:
        return measure_geometry_range(self.real)

    @cached_property
    def _pixel_index(self) -> PixelIndex:
        return PixelIndex(self.real, self._execution.threads)

    @cached_property
    def _reference(self) -> RealReference:
        calibration = self.calibration
        rows = self.real.template_rows
        findings = Findings.create_unchecked(self.real)
        inspection = inspect_real_images(self.real, self._execution)
        findings.reasons[rows] = inspection.reasons[rows]
        # A real segmentation with a typical dilation needs no other image to confirm it. Whatever its
        # dilation, a template that matches one capture of its eye would match another.
        is_low_confidence = find_low_confidence(self.real, self._geometry, is_confirmed=True)
        is_low_confidence[calibration.find_matched_templates(is_low_confidence)] = False
        return RealReference(
            real=self.real,
            templates=collect_real_templates(self.real, inspection.probe_sets, self.matcher),
            real_findings=findings.withhold(rows[is_low_confidence], Reason.LOW_CONFIDENCE),
            eye_count=calibration.eye_count,
            thresholds=calibration.thresholds,
            geometry=self._geometry,
            pixel_index=self._pixel_index,
            holdout=prepare_holdout(self._holdouts[0], calibration) if self._holdouts else None,
        )

    @cached_property
    def _genuine_pairs(self) -> tuple[GenuinePairs, ...]:
        return match_genuine_pairs(self.real, self.calibration)

    @cached_property
    def _secondary_evaluator(self) -> SecondaryEvaluator | None:
        if self._secondary_matcher is None:
            return None
        return SecondaryEvaluator(self._secondary_matcher, self.real, self.calibration)

    def _run_copying_test(
        self, findings: Findings, uniqueness: Uniqueness, examination: Examination
    ) -> CopyingTest | None:
        calibration = self.calibration
        if not calibration.thresholds.is_calibrated:
            return None
        rows = findings.dataset.template_rows
        is_clean = findings.status[rows] == Status.CLEAN
        eye_count = min(len(np.unique(groups[is_clean])) for groups in (uniqueness.groups, uniqueness.units))
        distances = findings.matches["distance"][rows[is_clean]] + examination.variant_offset
        synthetic = NearestDistances(distances, eye_count, examination.distances)
        holdout = self._reference.holdout
        # The limits widen with the impostors' sampling error, so a small holdout would pass any set.
        if holdout is not None and holdout.nearest.eye_count >= MIN_EYE_COUNT:
            return run_copying_test(
                synthetic, holdout.nearest, calibration.eye_count, calibration.tail.scale, True
            )
        impostors = NearestDistances.within_one_set(
            calibration.nearest_impostor_distances, calibration.eye_count, calibration.scores.impostor
        )
        return run_copying_test(synthetic, impostors, calibration.eye_count, calibration.tail.scale)


def check_false_alarm(false_alarm: float) -> None:
    if not 0 < false_alarm <= MAX_FALSE_ALARM:
        raise InputError(
            f"false_alarm, the false-alarm rate, must be above 0 and at most {MAX_FALSE_ALARM}, not "
            f"{false_alarm!r}"
        )
