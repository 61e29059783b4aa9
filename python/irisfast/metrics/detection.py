"""Error rates of a presentation attack detector, following ISO/IEC 30107-3. A high score is an attack.

Detection is equivalent to verification: a detected attack is a true match, and a flagged bona fide image is
a false match. So BPCER = FDR is the FMR, and APCER = 1 − TDR is the FNMR.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from irisfast.errors import InputError
from irisfast.metrics.verification import Distribution, Verification

REPORTED_BPCERS = (0.1, 0.05, 0.01, 0.002, 0.001)


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """A detector's score distributions. Rates are fractions, and NaN unless both classes have images."""

    # Infinity, then the distinct scores in descending order. Each has its own bin, so rates are exact.
    thresholds: np.ndarray
    bona_fide: Distribution  # the scores of the bona fide images
    attacks: Mapping[str, Distribution]  # by attack type

    @classmethod
    def of(
        cls, scores: np.ndarray, domains: Sequence[str] | np.ndarray, bona_fide: Collection[str] | str
    ) -> "Detection":
        """Count each image's score by its domain. A NaN score is unscored, and the domain "" is ignored."""
        scores = np.asarray(scores, float)
        domains = np.asarray(domains, str)
        if scores.ndim != 1 or scores.shape != domains.shape:
            raise InputError(
                f"scores and domains must both have the shape (N,), not {scores.shape} and {domains.shape}"
            )
        bona_fide_domains = {bona_fide} if isinstance(bona_fide, str) else set(bona_fide)
        negated_thresholds = np.unique(-scores[~np.isnan(scores)])
        bins = 1 + np.searchsorted(negated_thresholds, -scores)  # Bin 0 is empty, and NaN sorts last.

        def count_scores(names: Collection[str]) -> Distribution:
            selected_bins = bins[np.isin(domains, list(names))]
            return Distribution.from_histogram(
                np.bincount(selected_bins, minlength=len(negated_thresholds) + 2)
            )

        attacks = {
            name: count_scores([name])
            for name in np.unique(domains).tolist()
            if name and name not in bona_fide_domains
        }
        return cls(np.append(np.inf, -negated_thresholds), count_scores(bona_fide_domains), attacks)

    def __repr__(self) -> str:
        return (
            f"Detection(eer={self.eer:.3g}, bona_fide={self.bona_fide.pairs}, attacks={list(self.attacks)})"
        )

    def curve(self, kind: str | None = None) -> Verification:
        """Return the attack type `kind`, or all attacks, against the bona fide images.

        Only the result's rates are meaningful, since its bins are ranks and not distances.
        """
        empty = Distribution(np.zeros(len(self.thresholds), np.int64))
        return Verification(
            sum(self.attacks.values(), empty) if kind is None else self.attacks[kind], self.bona_fide
        )

    @property
    def eer(self) -> float:
        """The rate at which the BPCER equals the APCER of all attacks together."""
        return self.curve().eer

    def tdr_at(self, fdr: float) -> float:
        """Return the fraction of attacks detected while at most `fdr` of bona fide images are flagged."""
        return 1 - self.curve().fnmr_at(fdr)

    def apcer_at(self, bpcer: float) -> dict[str, float]:
        """Return the fraction of each attack type that is missed. The standard reports their maximum."""
        return {attack: self.curve(attack).fnmr_at(bpcer) for attack in self.attacks}

    def threshold_at(self, bpcer: float) -> float:
        """Return the lowest score that can be flagged within `bpcer`, or infinity if there is none."""
        bin_count = Verification(self.bona_fide, self.bona_fide).bins_at(bpcer)
        return float(self.thresholds[bin_count - 1]) if bin_count else np.nan


def list_resolvable_bpcers(bona_fide_count: int) -> list[float]:
    """Return those of REPORTED_BPCERS that `bona_fide_count` images can resolve, or else [0.0]."""
    return [rate for rate in REPORTED_BPCERS if rate * bona_fide_count >= 1] or [0.0]
