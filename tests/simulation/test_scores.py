import irisfast
import numpy as np
import pytest
from irisfast.simulation import simulate_eye, simulate_strip

CAPTURES = [(identity, sample) for identity in range(12) for sample in range(3)]
IS_MATED = np.equal.outer(*[[identity for identity, _ in CAPTURES]] * 2)


@pytest.fixture(scope="module")
def galleries():
    eyes = [simulate_eye(*capture) for capture in CAPTURES]
    ground_truth = [
        np.array([getattr(eye, field) for eye in eyes]) for field in ("image", "boundaries", "mask")
    ]
    strips, masks = zip(*(simulate_strip(identity, sample + 3) for identity, sample in CAPTURES), strict=True)
    return {"eyes": irisfast.encode_segmented(*ground_truth), "strips": irisfast.encode_strips(strips, masks)}


@pytest.mark.parametrize(
    ("probe_kind", "reference_kind"), [("eyes", "eyes"), ("strips", "strips"), ("eyes", "strips")]
)
def test_simulated_scores_eyes_and_strips_resemble_real_distributions(galleries, probe_kind, reference_kind):
    scores = irisfast.distances(galleries[probe_kind], galleries[reference_kind])
    genuine = scores[IS_MATED & ~np.eye(len(IS_MATED), dtype=bool)]
    impostor = scores[~IS_MATED]
    assert 0.15 < genuine.mean() < 0.28
    assert 0.45 < impostor.mean() < 0.475
    assert genuine.max() < 0.36 < impostor.min()


def test_simulated_scores_any_rotation_or_flip_keep_impostors_apart(galleries):
    scores = irisfast.distances(galleries["eyes"], galleries["eyes"], "all", "normalized", mirror=True)
    assert scores[~IS_MATED].min() > 0.38
