"""The sentences that explain an audit's verdict. They name no image or label, so they can be published."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from irisfast.auditing.calibration.copying import CopyingTest
from irisfast.auditing.calibration.real_set import MIN_EYE_COUNT, MIN_LEAK_THRESHOLD
from irisfast.auditing.leaks.findings import Status
from irisfast.auditing.leaks.leak_test import MAX_UNCHECKED_RATE, MIN_SENSITIVITY, LeakTest, Limitation

if TYPE_CHECKING:
    from irisfast.auditing.results import Audit


def describe_limitation(limitation: Limitation, audit: "Audit") -> str:
    test = audit.leak_test
    if test is None:
        return "No real set was given, so nothing was checked for leaks."
    match limitation:
        case Limitation.SYNTHETIC_EMPTY:
            return "The synthetic set is empty, so nothing was checked for leaks."
        case Limitation.SYNTHETIC_UNCHECKED:
            return _describe_unchecked("synthetic", audit.counts[Status.UNCHECKED], len(audit.images))
        case Limitation.REAL_UNCHECKED:
            return _describe_unchecked("real", test.real_unchecked_count, len(test.real))
        case Limitation.TOO_FEW_EYES:
            return (
                f"The real set is too small to calibrate on: that takes {MIN_EYE_COUNT} different eyes with "
                f"usable templates, and it has {test.calibration.eye_count:,}."
            )
        case Limitation.COLLAPSED_THRESHOLD:
            return (
                f"The leak threshold has collapsed to {test.threshold:.3f}, below the {MIN_LEAK_THRESHOLD} "
                "that finding another capture of an eye takes. Different eyes score too close together, as "
                "they do when the images share a pattern such as a screen's, or when the codes are very "
                "short."
            )
        case Limitation.UNKNOWN_SENSITIVITY:
            return (
                "The sensitivity is unknown: the real set has one template per eye, and its images are not "
                "available. Give the real images, or several captures of each eye."
            )
        case Limitation.LOW_SENSITIVITY:
            return (
                f"The sensitivity is {test.sensitivity.rate:.1%}, under {MIN_SENSITIVITY:.0%}: too many "
                "genuine pairs of the real set do not match. The images may be poor, or one label may hold "
                "both of a person's eyes."
            )
        case Limitation.HOLDOUT_MATCH:
            assert test.examination.holdout is not None
            return (
                f"Synthetic images that match an eye of the holdout: {test.examination.holdout.matches:,}. "
                "Either the generator saw those eyes, or impostors come closer than the threshold allows "
                "for."
            )
        case Limitation.COPYING:
            return _describe_copying("The", "clean images", test.copying)
        case _:
            assert test.second_opinion is not None
            return _describe_copying("The second matcher's", "images", test.second_opinion.copying)


def list_caveats(audit: "Audit") -> Iterator[str]:
    if audit.filtered:
        yield (
            "This set was filtered or trained with the matcher that audits it, so it is bound to pass, and "
            "that pass is no evidence. Evidence must come from another matcher, and from captures that the "
            "filter never saw."
        )
    if count := len(audit.uniqueness.contradicted_labels):
        yield (
            f"Synthetic labels whose images do not match each other: {count:,}. They are not counted as "
            "identities, and their images are grouped by matching."
        )
    if not audit.comparison.mirror:
        yield "Codes of this shape have no standard mirror image, so mirrored duplicates count as distinct."
    if audit.realism is not None and audit.realism.unwrapped:
        yield "One set holds polar strips, so the other's eyes were unwrapped to measure realism."
    if count := audit.synthetic.skipped_count:
        yield (f"Files of the synthetic set that were skipped, and count as unchecked: {count:,}.")
    if audit.leak_test is not None:
        yield from _list_leak_test_caveats(audit, audit.leak_test)


def _list_leak_test_caveats(audit: "Audit", test: LeakTest) -> Iterator[str]:
    if not test.is_valid:
        yield "No image is releasable, because a clean result cannot be trusted in this audit."
    if count := test.real_unchecked_count:
        yield (
            f"Real inputs that were skipped or have no reliable template: {count:,}. Unless the set has a "
            "usable image of such an eye, only its near-identical copies are found."
        )
    if not (audit.synthetic.has_images and test.real.has_images):
        yield (
            "The images of a set were not available. They were not compared by their pixels, nor searched "
            "for further eyes, frames or channels."
        )
    if test.calibration.is_estimated:
        yield (
            "The real set lacks labels, or its labels hold many eyes each, so it was grouped by matching. "
            "Its eye count, its genuine pairs and the sensitivity are estimates, and the sensitivity errs "
            "high."
        )
    if count := len(test.calibration.suspect_labels):
        yield f"Pairs of real identities that match as one eye: {count:,}. They were excluded from the fit."
    if (holdout := test.examination.holdout) is not None:
        if holdout.in_real_set:
            yield (
                "Holdout images that were excluded because they show an eye of the real set: "
                f"{holdout.in_real_set:,}."
            )
        if test.copying is not None and not test.copying.against_holdout:
            yield f"The holdout has fewer than {MIN_EYE_COUNT} eyes, so the copying test did not use it."
        if holdout.failed:
            yield f"Holdout inputs that were skipped or gave no template: {holdout.failed:,}."


def _describe_unchecked(side: str, count: int, total: int) -> str:
    return f"{count:,} of {total:,} {side} images are unchecked, which is over {MAX_UNCHECKED_RATE:.0%}."


def _describe_copying(subject: str, images: str, test: CopyingTest | None) -> str:
    assert test is not None
    level = next(level for level in test.levels if not level.passed)
    return (
        f"{subject} test for partial copying failed: {level.observed:.0%} of the {images} are as close to "
        f"the real set as only {level.expected:.0%} of impostors are."
    )
