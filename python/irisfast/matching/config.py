"""The validated configuration of a comparison: the score, the shift range and mirroring."""

from dataclasses import dataclass

from irisfast import _core
from irisfast.errors import InputError, require_integer
from irisfast.io.gallery.templates import CodeShape
from irisfast.matching.scores import SCORES, ScoreSpec

# The columns to search in each direction, "all" for the full circle, or None for the score's default.
Shifts = int | str | None


@dataclass(frozen=True)
class MatchConfig:
    """How two templates are compared. At shift s, gallery column c is compared with probe column c − s."""

    shape: CodeShape
    score: str
    min_shift: int
    max_shift: int
    min_bits: int
    mirror: bool

    @property
    def score_spec(self) -> ScoreSpec:
        return SCORES[self.score]

    @property
    def view_count(self) -> int:
        """The number of versions of each probe: itself, and with `mirror` its mirror image."""
        return 2 if self.mirror else 1

    @property
    def alignment_count(self) -> int:
        """The number of alignments that are searched for each pair."""
        return (self.max_shift - self.min_shift + 1) * self.view_count

    def to_native(self) -> _core.NativeMatchConfig:
        return _core.NativeMatchConfig(
            self.shape, self.score_spec.kind, self.min_shift, self.max_shift, self.min_bits, self.mirror
        )


def create_match_config(
    shape: CodeShape,
    score: str = "hamming",
    shifts: Shifts = None,
    mirror: bool = False,
    min_bits: int | None = None,
) -> MatchConfig:
    """Validate the matching arguments against a code shape, and apply the defaults."""
    if score not in SCORES:
        raise InputError(f"score must be one of {', '.join(SCORES)}, not {score!r}")
    spec = SCORES[score]
    if spec.weights_halves and shape.columns % 2:
        raise InputError(f"score {score!r} requires an even number of columns, not {shape.columns}")
    if mirror and (shape.columns % 2 or shape.bits % 2):
        raise InputError(
            f"mirror requires an even number of columns and of bits, not the code shape {tuple(shape)}"
        )
    if min_bits is not None and not spec.supports_min_bits:
        raise InputError(f"min_bits must be None with score {score!r}, not {min_bits!r}")
    if min_bits is None:
        min_bits = -(-shape.size // 16) if spec.supports_min_bits else 1
    min_bits = min(max(require_integer(min_bits, "min_bits", 0), 1), shape.size + 1)
    if shifts == "all":
        shifts = shape.columns
    radius = require_integer(spec.default_shifts if shifts is None else shifts, "shifts, unless 'all',", 0)
    # Shifts are circular, so those beyond half the columns repeat smaller ones.
    min_shift = -min(radius, shape.columns // 2)
    max_shift = min(radius, (shape.columns - 1) // 2)
    return MatchConfig(shape, score, min_shift, max_shift, min_bits, bool(mirror))
