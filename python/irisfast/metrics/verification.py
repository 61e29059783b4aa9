"""Error rates of a matcher, from histograms of its distances. A pair matches at or below a threshold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irisfast.errors import InputError
from irisfast.matching.reductions import BIN_COUNT

BIN_WIDTH = 1 / BIN_COUNT
BIN_EDGES = np.arange(BIN_COUNT + 1) * BIN_WIDTH  # bin b holds the distances in (edge b − 1, edge b]
BIN_CENTRES = np.maximum(BIN_EDGES - BIN_WIDTH / 2, 0)


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """A histogram of the distances of a set of pairs. If it is empty, every statistic is NaN."""

    counts: np.ndarray  # (BIN_COUNT + 1,)
    unscored: int = 0  # pairs with too few bits in common

    @classmethod
    def from_histogram(cls, histogram: np.ndarray) -> "Distribution":
        """Wrap a matcher's histogram, whose last bin counts the unscored pairs."""
        return cls(histogram[:-1], int(histogram[-1]))

    @classmethod
    def of(cls, distances: np.ndarray, weights: np.ndarray | None = None) -> "Distribution":
        """Count `distances` between 0 and 1. A NaN counts as unscored."""
        bins = np.where(np.isnan(distances), BIN_COUNT + 1, np.ceil(distances * BIN_COUNT)).astype(np.int64)
        return cls.from_histogram(np.bincount(bins.ravel(), weights, minlength=BIN_COUNT + 2))

    def __add__(self, other: "Distribution") -> "Distribution":
        return Distribution(self.counts + other.counts, self.unscored + other.unscored)

    def __repr__(self) -> str:
        return f"Distribution({self.pairs} pairs, mean {self.mean:.4f}, deviation {self.deviation:.4f})"

    @cached_property
    def cumulative(self) -> np.ndarray:
        """The number of pairs at or below each bin edge."""
        return np.cumsum(self.counts)

    @property
    def pairs(self) -> int:
        """The number of scored pairs."""
        return int(self.cumulative[-1])

    @property
    def mean(self) -> float:
        """The mean distance of the scored pairs."""
        return self._compute_weighted_mean(BIN_CENTRES)

    @property
    def deviation(self) -> float:
        """The standard deviation."""
        return self._compute_weighted_mean(np.square(BIN_CENTRES - self.mean)) ** 0.5

    def count_within(self, threshold: float) -> int:
        """Return the number of pairs in the bins that lie wholly at or below `threshold`."""
        return int(self.counts[threshold >= BIN_EDGES].sum())

    def quantile(self, share: float) -> float:
        """Return the lowest bin edge that covers the fraction `share` of the pairs, and at least one."""
        if not self.pairs:
            return np.nan
        return float(BIN_EDGES[np.searchsorted(self.cumulative, max(share * self.pairs, 0.5))])

    def _compute_weighted_mean(self, values: np.ndarray) -> float:
        return float((self.counts * values).sum() / self.pairs) if self.pairs else np.nan


@dataclass(frozen=True, eq=False)
class Verification:
    """Genuine and impostor distances. Rates are fractions, and NaN if either distribution is empty."""

    genuine: Distribution  # the distances of mated pairs
    impostor: Distribution  # the distances of non-mated pairs

    @staticmethod
    def from_histograms(genuine: np.ndarray, impostor: np.ndarray) -> "Verification":
        return Verification(Distribution.from_histogram(genuine), Distribution.from_histogram(impostor))

    @property
    def genuine_pairs(self) -> int:
        """The number of scored genuine pairs."""
        return self.genuine.pairs

    @property
    def impostor_pairs(self) -> int:
        """The number of scored impostor pairs."""
        return self.impostor.pairs

    @property
    def has_both(self) -> bool:
        """Whether there are both genuine and impostor pairs."""
        return self.genuine_pairs > 0 and self.impostor_pairs > 0

    @property
    def d_prime(self) -> float:
        """The decidability index: |mean difference| / sqrt((var₁ + var₂) / 2)."""
        pooled_deviation = np.hypot(self.genuine.deviation, self.impostor.deviation) / np.sqrt(2)
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(abs(self.impostor.mean - self.genuine.mean) / pooled_deviation)

    @property
    def eer(self) -> float:
        """The equal error rate, with the DET curve interpolated linearly between thresholds."""
        return self.eer_with(0, 0)

    @property
    def eer_threshold(self) -> float:
        """The median of the thresholds at which FMR and FNMR are closest."""
        if not self.has_both:
            return np.nan
        fmr, fnmr = self.rates()
        differences = np.abs(fmr - fnmr)
        return float(np.median(BIN_EDGES[differences == differences.min()]))

    def eer_with(self, failed_genuine: int, failed_impostor: int) -> float:
        """Return the EER with additional pairs that match at no threshold, such as failures to enrol."""
        if not self.has_both:
            return np.nan
        fmr, fnmr = self.rates(failed_genuine, failed_impostor)
        fmr = np.append(0, fmr)
        fnmr = np.append(1, fnmr)
        # If the rates never cross, the result is the fraction of genuine pairs that failed.
        return float(np.interp(0, fmr - fnmr, fnmr))

    def rates(self, failed_genuine: int = 0, failed_impostor: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the FMR and the FNMR at each bin edge. The failed pairs match at no threshold."""
        genuine_count = self.genuine_pairs + failed_genuine
        fmr = self.impostor.cumulative / (self.impostor_pairs + failed_impostor)
        return fmr, (genuine_count - self.genuine.cumulative) / genuine_count

    def threshold_at(self, fmr: float) -> float:
        """Return the highest threshold whose FMR is at most `fmr`. It is negative if there is none."""
        bin_count = self.bins_at(fmr)
        return (bin_count - 1) * BIN_WIDTH if self.has_both else np.nan

    def fnmr_at(self, fmr: float) -> float:
        """Return the lowest FNMR among the thresholds whose FMR is at most `fmr`."""
        match_count = int(self.genuine.counts[: self.bins_at(fmr)].sum())
        return 1 - match_count / self.genuine_pairs if self.has_both else np.nan

    def bins_at(self, fmr: float) -> int:
        """Return the number of bins that match at an FMR of at most `fmr`. Any ordered bins are valid."""
        if not 0 <= fmr <= 1:
            raise InputError(f"fmr must be a fraction from 0 to 1, not {fmr!r}")
        return int(np.searchsorted(self.rates()[0], fmr, "right")) if self.has_both else 0
