"""The result for each synthetic image: its status, the reason, and its nearest real image."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Self, overload

import numpy as np

from irisfast.auditing.datasets import AuditDataset
from irisfast.matching.reductions import MATCH_DTYPE


class Status(StrEnum):
    CLEAN = "clean"
    LEAK = "leak"
    UNCHECKED = "unchecked"


class DetectorName(StrEnum):
    IRIS_CODE = "iris-code"
    PIXELS = "pixels"


class Reason(StrEnum):
    """Why an image is not releasable. The values are written to images.csv."""

    NONE = ""

    MATCHED = "matches a real eye"
    SAME_PIXELS = "near-identical pixels"
    SAME_IDENTITY = "another sample of its identity is a leak"

    NO_TEMPLATE = "no template"  # a finding gives the failure's own text instead
    NO_REAL_SET = "no real set: there was nothing to compare it with"
    TOO_FEW_BITS = "too little iris: even a copy would not show"
    NO_PEAK = (
        "no iris pattern: its code is close to a real one at many rotations, as after a wrong segmentation"
    )
    LOW_CONFIDENCE = "low-confidence segmentation: the template may not come from the iris"
    ATYPICAL_GEOMETRY = "atypical geometry: its dilation or concentricity is far outside the real set's range"
    CUT_OUT = "cut-out iris: the segmentation misses part of an iris on a uniform background"
    MULTIPLE_EYES = "more than one eye: the image may be a grid of samples"
    EYE_IN_STRIP = "not a polar strip: the image shows an eye, and may be a row of samples"
    MULTIPLE_FRAMES = "more than one frame: save each frame as a file"
    UNREADABLE = "unreadable: the file has changed since it was encoded"

    IN_HOLDOUT = "matches an eye of the holdout"
    NEAR_REAL = "inside the release threshold"
    MATE_NEAR_REAL = "another image of its eye is too near to a real one"
    DUPLICATE = "duplicate of an earlier identity"
    INVALID_AUDIT = "the audit failed its own checks, so no image is releasable"


DETECTORS = {Reason.MATCHED: DetectorName.IRIS_CODE, Reason.SAME_PIXELS: DetectorName.PIXELS}
_LEAK_REASONS = (*DETECTORS, Reason.SAME_IDENTITY)
_CLEAN_REASONS = (
    Reason.NONE,
    Reason.IN_HOLDOUT,
    Reason.NEAR_REAL,
    Reason.MATE_NEAR_REAL,
    Reason.DUPLICATE,
    Reason.INVALID_AUDIT,
)
# A reason that is in neither list makes its image unchecked.
STATUSES = {
    **dict.fromkeys(Reason, Status.UNCHECKED),
    **dict.fromkeys(_LEAK_REASONS, Status.LEAK),
    **dict.fromkeys(_CLEAN_REASONS, Status.CLEAN),
}


class Finding(NamedTuple):
    """The result for one synthetic image, which is a row of images.csv."""

    path: str  # the image's name in its set
    identity: str | None  # None where unknown
    status: str  # "clean", "leak" or "unchecked"
    nearest_real: str | None  # the name of the nearest real image, if there is one
    distance: float | None  # to that image; None if no pair was scored
    rotation: float | None  # degrees clockwise from the synthetic eye, after any mirroring, to the real one
    mirrored: bool | None  # whether the best alignment uses the mirror image
    reason: str  # why the image is not releasable, or ""
    releasable: bool  # whether the image may be released
    detector: str | None  # what flagged the image: "iris-code" or "pixels"
    variant: str | None  # the form of either image that gave the distance, unless both are as given


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """A sequence of `Finding`, in input order. Each array has one entry per input."""

    dataset: AuditDataset
    real: AuditDataset | None
    reasons: np.ndarray  # of Reason
    real_rows: np.ndarray  # int64: the row of the nearest real image, or −1
    matches: np.ndarray  # MATCH_DTYPE records with that image; the distance is NaN if there is none
    variants: np.ndarray  # of Variant, or None for the image as given

    @classmethod
    def create_unchecked(cls, dataset: AuditDataset, real: AuditDataset | None = None) -> Self:
        reasons = create_reasons(len(dataset), Reason.NO_TEMPLATE)
        reasons[dataset.template_rows] = Reason.NO_REAL_SET
        matches = np.zeros(len(dataset), MATCH_DTYPE)
        matches["distance"] = np.nan
        return cls(dataset, real, reasons, np.full(len(dataset), -1), matches, np.full(len(dataset), None))

    @cached_property
    def status(self) -> np.ndarray:
        """The status of each image, as str."""
        return np.array([STATUSES[reason].value for reason in self.reasons], object)

    @property
    def releasable(self) -> np.ndarray:
        """bool: whether each image may be released."""
        return self.reasons == Reason.NONE

    @property
    def is_flagged(self) -> np.ndarray:
        """bool: whether a detector flagged the image itself, and not another sample of its identity."""
        return (self.status == Status.LEAK) & (self.reasons != Reason.SAME_IDENTITY)

    def __len__(self) -> int:
        return len(self.reasons)

    def __iter__(self) -> Iterator[Finding]:
        return map(self._create_finding, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Finding: ...

    @overload
    def __getitem__(self, index: slice) -> list[Finding]: ...

    def __getitem__(self, index: int | slice) -> Finding | list[Finding]:
        """Return the Finding of an image, or a list of them for a slice."""
        rows = range(len(self))[index]
        return (
            list(map(self._create_finding, rows)) if isinstance(rows, range) else self._create_finding(rows)
        )

    def _create_finding(self, row: int) -> Finding:
        reason = self.reasons[row]
        part, part_row = self.dataset.locate(row)
        distance, shift, _, mirrored = self.matches[row].item()
        has_distance = not np.isnan(distance)
        real_row = self.real_rows[row]
        return Finding(
            path=self.dataset.names[row],
            identity=self.dataset.identities[row],
            status=STATUSES[reason].value,
            nearest_real=self.real.names[real_row] if self.real is not None and real_row >= 0 else None,
            distance=distance if has_distance else None,
            rotation=360 * shift / part.gallery.shape.columns if has_distance else None,
            mirrored=bool(mirrored) if has_distance else None,
            reason=part.get_failure_reason(part_row) if reason is Reason.NO_TEMPLATE else reason.value,
            releasable=reason is Reason.NONE,
            detector=DETECTORS[reason].value if reason in DETECTORS else None,
            variant=self.variants[row].value if self.variants[row] else None,
        )

    def set_reason(self, rows: np.ndarray, reason: Reason) -> Self:
        """Return a copy in which `rows` have `reason`."""
        reasons = self.reasons.copy()
        reasons[rows] = reason
        return replace(self, reasons=reasons)

    def set_nearest(
        self, rows: np.ndarray, real_rows: np.ndarray, matches: np.ndarray, variants: np.ndarray | None = None
    ) -> Self:
        """Return a copy in which `rows` have these nearest real images."""
        result = replace(
            self, real_rows=self.real_rows.copy(), matches=self.matches.copy(), variants=self.variants.copy()
        )
        result.real_rows[rows] = real_rows
        result.matches[rows] = matches
        result.variants[rows] = variants
        return result

    def withhold(self, rows: np.ndarray, reason: Reason) -> Self:
        """Return a copy in which the releasable images among `rows` have `reason`."""
        rows = np.arange(len(self))[rows]
        return self.set_reason(rows[self.releasable[rows]], reason)


def create_reasons(count: int, reason: Reason = Reason.NONE) -> np.ndarray:
    reasons = np.empty(count, object)
    reasons[:] = reason  # np.full would store plain strings.
    return reasons
