import numpy as np
import pytest
from irisfast.errors import InputError
from irisfast.metrics import realism as realism_module
from irisfast.metrics.realism import (
    compute_fid,
    compute_kid,
    compute_precision_recall,
    compute_realism,
    compute_realism_floor,
)
from scipy import linalg
from scipy.spatial.distance import cdist


def create_features(count=60, dimension_count=8):
    rng = np.random.RandomState(1)
    mixing = np.eye(dimension_count) + 0.2 * rng.randn(dimension_count, dimension_count)
    return rng.randn(count, dimension_count) @ mixing + 0.5, rng.randn(count, dimension_count)


def test_fid_random_features_matches_matrix_square_root_formula():
    x, y = create_features()
    a = np.cov(x.T)
    b = np.cov(y[:40].T)
    expected = np.sum((x.mean(0) - y[:40].mean(0)) ** 2) + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    assert compute_fid(x, y[:40]) == pytest.approx(expected)


def test_fid_fewer_samples_than_dimensions_is_exact():
    x, _ = create_features(count=5, dimension_count=300)
    assert compute_fid(x, x) == pytest.approx(0, abs=1e-8)
    assert compute_fid(x + 2, x) == pytest.approx(4 * 300)


def test_fid_and_kid_fixed_features_match_torchmetrics():
    """The expected values are from torchmetrics 1.9.0, with KID over one subset of all 60 samples."""
    x, y = create_features()
    assert compute_fid(x, y) == pytest.approx(4.351569253295201, rel=1e-9)
    assert compute_kid(x, y) == pytest.approx(1.7896759630722001, rel=1e-9)


def test_precision_recall_random_features_match_brute_force():
    x, y = create_features()

    def compute_coverage(points, manifold):
        return (cdist(points, manifold) <= np.sort(cdist(manifold, manifold))[:, 3]).any(axis=1).mean()

    assert compute_precision_recall(x, y[:40]) == (compute_coverage(x, y[:40]), compute_coverage(y[:40], x))


def test_precision_recall_mode_collapse_has_high_precision_and_low_recall():
    _, real = create_features()
    precision, recall = compute_precision_recall(real[0] + 1e-3 * real, real)
    assert precision == 1
    assert recall < 0.05


def test_realism_small_blocks_give_same_metrics(monkeypatch):
    expected = compute_realism(*create_features())
    monkeypatch.setattr(realism_module, "PAIRS_PER_BLOCK", 7 * 60)
    assert vars(compute_realism(*create_features())) == pytest.approx(vars(expected))


def test_realism_floor_with_identities_keeps_each_in_one_half():
    eyes, noise = create_features(count=40)
    real = np.repeat(eyes[:4], 10, axis=0) + 1e-3 * noise
    assert compute_realism_floor(real, [f"eye {row // 10}" for row in range(40)]).precision == 0
    assert compute_realism_floor(real).precision > 0.5


@pytest.mark.parametrize(
    ("features", "expected_message"),
    [(np.zeros((9, 3)), "must be"), (np.zeros((3, 8)), "4 images"), (np.full((9, 8), np.nan), "NaN")],
)
def test_realism_invalid_features_are_rejected(features, expected_message):
    with pytest.raises(InputError, match=expected_message):
        compute_realism(features, create_features()[1])
