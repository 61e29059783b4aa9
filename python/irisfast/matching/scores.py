"""The table of scores.

To add a score, define it in csrc/common/score.h, bind it as a `ScoreKind` in csrc/bindings/match.cpp and
`_core.pyi`, write its reference implementation in reference/matching.py, and add a row to SCORES.
"""

from dataclasses import dataclass

from irisfast import _core


@dataclass(frozen=True)
class ScoreSpec:
    """The properties of a score that validation and scheduling depend on."""

    kind: _core.ScoreKind
    is_symmetric: bool
    default_shifts: int = 15  # columns in each direction
    weights_halves: bool = False  # The upper and the lower half of the iris are counted separately.
    supports_min_bits: bool = True  # open-iris and OSIRIS accept any overlap.
    supports_gpu: bool = True


SCORES = {
    "hamming": ScoreSpec(_core.ScoreKind.HAMMING, is_symmetric=True),
    "normalized": ScoreSpec(_core.ScoreKind.NORMALIZED, is_symmetric=True),
    "open-iris": ScoreSpec(
        _core.ScoreKind.OPEN_IRIS, is_symmetric=False, weights_halves=True, supports_min_bits=False
    ),
    "osiris": ScoreSpec(
        _core.ScoreKind.OSIRIS,
        is_symmetric=False,
        default_shifts=10,
        supports_min_bits=False,
        supports_gpu=False,
    ),
}
