import irisfast
import numpy as np
from irisfast import Gallery


def test_sensitivity_of_periodic_codes_counts_peak_test_failures():
    """Each code repeats every 4 columns, so a genuine pair is close at 32 rotations."""
    rng = np.random.default_rng(0)
    half_period = rng.random((21, 32, 2, 4)) < 0.5
    period = np.concatenate([half_period, ~half_period], axis=2).repeat(2, axis=0)
    codes = np.tile(period, (1, 1, 32, 1))
    codes = codes ^ (rng.random(codes.shape) < 0.15)
    gallery = Gallery.from_arrays(codes, np.ones_like(codes), np.arange(42) // 2)
    audit = irisfast.audit(gallery.take([41]), gallery.take(slice(40)))
    rates = audit.leak_test.sensitivity.captures
    assert audit.leak_test.calibration.scores.genuine.quantile(1) < audit.threshold
    assert rates.leak < 0.8
    assert audit.verdict == "inconclusive"
