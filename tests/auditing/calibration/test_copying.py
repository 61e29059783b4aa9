import irisfast
import numpy as np
import pytest
from irisfast import Gallery
from irisfast.auditing.calibration.copying import NearestDistances, run_copying_test
from irisfast.metrics.verification import Distribution
from support.synthetic_codes import make_captures, make_gallery

TAIL_SCALE = 0.008


@pytest.fixture(scope="module")
def partial_copies(impostor_codes):
    """200 impostors, of which 160 have a quarter of their rows from a real eye."""
    codes, masks = impostor_codes.to_arrays()
    codes[:160, :4] = make_captures(list(range(80)) * 2, flip_rate=0.24, seed=2)[0][:, :4]
    return Gallery.from_arrays(codes, masks)


@pytest.mark.parametrize("holdout_eye_count", [0, 1, 80])
@pytest.mark.parametrize("image_count", [30, 200])
def test_audit_of_partial_copies_is_inconclusive_and_releases_nothing(
    real_codes, partial_copies, image_count, holdout_eye_count
):
    holdout = make_gallery(range(2000, 2000 + holdout_eye_count), seed=1) if holdout_eye_count else None
    audit = irisfast.audit(partial_copies.take(slice(image_count)), real_codes, holdout=holdout)
    assert audit.verdict == "inconclusive"
    assert "partial copying" in audit.reasons[0]
    assert audit.leak_test.copying.against_holdout == (holdout_eye_count == 80)
    assert not audit.images.releasable.any()


def test_audit_against_union_of_capture_sessions_runs_copying_test(partial_copies):
    """Each template's nearest neighbours under another label are all captures of its own eye."""
    sessions = [make_gallery(range(20), samples=8, seed=seed) for seed in (1, 2)]
    audit = irisfast.audit(partial_copies.take(slice(20)), sessions)
    assert audit.leak_test.calibration.eye_count == 20
    assert len(audit.leak_test.calibration.nearest_impostor_distances) == 320
    assert audit.leak_test.copying is not None


@pytest.mark.parametrize(("image_count", "copy_rate"), [(200, 0.1), (2_000, 0.04), (20_000, 0.025)])
def test_run_copying_test_with_few_close_images_fails_first_percentile(image_count, copy_rate):
    rng = np.random.default_rng(0)
    all_pairs = Distribution.of(rng.normal(0.44, 0.01, 1000))

    def sample_nearest(count, rate):
        distances = 0.39 - rng.gumbel(0, 0.75 * TAIL_SCALE, count)
        distances[: round(rate * count)] = 0.34
        return NearestDistances(distances, count, all_pairs)

    impostors = sample_nearest(400, 0)
    assert run_copying_test(sample_nearest(image_count, 0), impostors, 400, TAIL_SCALE).passed
    assert (
        not run_copying_test(sample_nearest(image_count, copy_rate), impostors, 400, TAIL_SCALE)
        .levels[1]
        .passed
    )
