import numpy as np
import pytest
from irisfast.errors import InputError
from irisfast.io.datasets.bona_fide import find_bona_fide, require_bona_fide
from irisfast.metrics.detection import Detection


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("bpcer", [0, 0.01, 0.25, 1])
def test_detection_tied_scores_match_brute_force_rates(seed, bpcer):
    rng = np.random.default_rng(seed)
    domains = rng.choice(["live", "print", "lens"], 400)
    scores = np.round(rng.normal(size=400) + (domains == "print") + 2 * (domains == "lens"), 1)  # with ties
    valid_thresholds = [t for t in [*scores, np.inf] if np.mean(scores[domains == "live"] >= t) <= bpcer]
    detection = Detection.of(scores, domains, "live")
    expected_threshold = min(valid_thresholds)
    assert detection.threshold_at(bpcer) == expected_threshold
    assert detection.tdr_at(bpcer) == pytest.approx(np.mean(scores[domains != "live"] >= expected_threshold))
    assert detection.apcer_at(bpcer) == pytest.approx(
        {attack: np.mean(scores[domains == attack] < expected_threshold) for attack in ("lens", "print")}
    )


def test_detection_saturated_scores_give_same_rates():
    rng = np.random.default_rng(0)
    domains = np.repeat(["live", "print"], 30_000)
    logits = rng.normal(size=60_000) + 2 * (domains == "print")
    linear = Detection.of(logits, domains, "live")
    saturated = Detection.of(1 / (1 + np.exp(-logits - 12)), domains, "live")
    assert linear.eer == saturated.eer == pytest.approx(0.1587, abs=0.005)
    assert linear.tdr_at(0.001) == saturated.tdr_at(0.001)


def test_detection_unscored_and_unlabelled_images_are_excluded():
    detection = Detection.of([0, 1, np.nan, 9, 2], ["live", "print", "print", "", "real"], {"live", "real"})
    assert (
        detection.bona_fide.pairs,
        detection.attacks["print"].pairs,
        detection.attacks["print"].unscored,
    ) == (2, 1, 1)
    assert detection.apcer_at(0) == {"print": 1}
    assert detection.apcer_at(0.5) == {"print": 0}
    assert np.isnan(Detection.of([0.0], ["live"], "live").eer)


@pytest.mark.parametrize("name", ["Live", "bona_fide", "Bona Fide", "bonafide", "REAL"])
def test_find_bona_fide_conventional_name_is_recognised(name):
    assert find_bona_fide([name, "print", "unreal", ""]) == {name}


def test_require_bona_fide_unconventional_name_must_be_specified():
    assert require_bona_fide(["Live", "live-2", "print"], "live, LIVE-2") == {"Live", "live-2"}
    with pytest.raises(InputError, match="not clear whether non-live"):
        require_bona_fide(["live", "non-live"])
    with pytest.raises(InputError, match="which of normal, print"):
        require_bona_fide(["normal", "print"])
    with pytest.raises(InputError, match="no domain is called 'norml'"):
        require_bona_fide(["normal", "print"], "norml")
