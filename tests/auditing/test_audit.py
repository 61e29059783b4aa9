"""The verdicts of whole audits."""

from dataclasses import replace

import irisfast
import numpy as np
import pytest
from irisfast import Gallery
from irisfast.simulation import simulate_attack, simulate_strip
from support.audit_galleries import add_failures, join_galleries, list_statuses
from support.synthetic_codes import SHAPE, make_gallery, make_responses


def test_audit_of_impostor_codes_finds_no_leak(real_codes, impostor_codes):
    audit = irisfast.audit(impostor_codes, real_codes)
    assert (audit.verdict, audit.counts) == ("no-leak-found", {"clean": 200, "leak": 0, "unchecked": 0})
    test = audit.leak_test
    assert test.threshold_interval[0] < audit.threshold < test.threshold_interval[1] < audit.release_threshold
    assert test.sensitivity.rate == 1
    assert test.copying.passed
    assert audit.uniqueness.distinct == 200
    assert audit.uniqueness.variety.degrees_of_freedom == pytest.approx(
        test.real_diversity.degrees_of_freedom, rel=0.1
    )


@pytest.mark.parametrize("polar", [False, True])
def test_audit_of_simulated_impostors_releases_95_percent(real_gallery, render_impostor, render_strip, polar):
    images = [render_strip(eye, is_real=False) if polar else render_impostor(eye) for eye in range(60)]
    audit = irisfast.audit(images, real_gallery)
    assert audit.verdict == "no-leak-found"
    assert audit.images.releasable.mean() >= 0.95


@pytest.mark.parametrize("eye_count", [20, 80])
@pytest.mark.parametrize("labelled", [True, False])
def test_audit_of_mostly_leaks_keeps_its_threshold(impostor_codes, eye_count, labelled):
    real = make_gallery(range(eye_count), samples=3, labelled=labelled)
    leaks = make_gallery(range(eye_count), samples=160 // eye_count, labelled=False, flip_rate=0.25, seed=3)
    audit = irisfast.audit(join_galleries(leaks, impostor_codes.take(slice(40))), real)
    assert list_statuses(audit.images) == ["leak"] * 160 + ["clean"] * 40
    assert audit.threshold == pytest.approx(irisfast.audit(impostor_codes, real).threshold, abs=0.012)


def test_audit_with_pattern_in_both_sets_flags_nothing():
    """The pattern is weak in the real eyes and strong in the synthetic ones, so cross pairs are closest."""
    shared_pattern = make_responses([9999])

    def create_gallery(eyes, strength):
        codes = make_responses(eyes) + strength * shared_pattern > 0
        return Gallery.from_arrays(codes, np.ones((len(eyes), *SHAPE), bool), eyes)

    audit = irisfast.audit(
        create_gallery(list(range(1000, 1100)), 1.5), create_gallery(list(range(100)), 0.3)
    )
    tails = audit.leak_test.examination.tails
    assert audit.leak_test.examination.distances.quantile(0) < tails["real"].compute_threshold(10_000, 0.01)
    assert tails["synthetic"].anchor < tails["real"].anchor - 0.03
    assert audit.counts["clean"] == 100


@pytest.mark.parametrize(("failure_count", "verdict"), [(2, "no-leak-found"), (3, "inconclusive")])
def test_audit_with_synthetic_failures_is_inconclusive_over_5_percent(
    real_codes, impostor_codes, failure_count, verdict
):
    audit = irisfast.audit(add_failures(impostor_codes.take(slice(38)), failure_count), real_codes)
    expected_reasons = ["3 of 41 synthetic images are unchecked, which is over 5%."] * (failure_count == 3)
    assert (audit.verdict, audit.reasons) == (verdict, expected_reasons)
    assert audit.images.releasable.sum() >= 36


@pytest.mark.parametrize(
    ("create_real", "reason"),
    [
        (lambda real: add_failures(real, 20), "20 of 260 real images are unchecked"),
        (lambda real: add_failures(replace(real, identities=["train"] * 240), 20, "train"), "20 of 260 real"),
        (lambda _: make_gallery(range(40), samples=3, flip_rate=0.4), "The sensitivity is"),
        (lambda _: make_gallery(range(40)), "The sensitivity is unknown"),
        (lambda _: make_gallery(range(5), samples=6), "too small"),
        (lambda _: None, "No real set"),
    ],
    ids=[
        "failures",
        "failures-in-batch",
        "low-sensitivity",
        "unknown-sensitivity",
        "few-eyes",
        "no-real-set",
    ],
)
def test_audit_with_inadequate_real_set_is_inconclusive_and_releases_nothing(
    real_codes, impostor_codes, create_real, reason
):
    audit = irisfast.audit(impostor_codes.take(slice(38)), create_real(real_codes))
    (actual_reason,) = audit.reasons
    assert audit.verdict == "inconclusive"
    assert reason in actual_reason
    assert not audit.images.releasable.any()


def test_audit_with_failed_captures_of_protected_eye_still_releases(real_codes, impostor_codes):
    audit = irisfast.audit(impostor_codes.take(slice(38)), add_failures(real_codes, 20, identity="0"))
    assert audit.verdict == "inconclusive"
    assert audit.images.releasable.sum() >= 36


def test_audit_of_screen_recaptures_reports_collapsed_threshold():
    real, synthetic = (
        [simulate_attack("screen", eye, sample).image for eye in range(24)] for sample in (0, 1)
    )
    audit = irisfast.audit(synthetic, real)
    assert audit.verdict != "no-leak-found"
    assert any("collapsed" in reason for reason in audit.reasons)
    assert not audit.images.releasable.any()


def test_audit_with_one_real_image_finds_its_leak(impostor_codes):
    audit = irisfast.audit(join_galleries(make_gallery([0], seed=5), impostor_codes), make_gallery([0]))
    assert list_statuses(audit.images) == ["leak"] + ["clean"] * 200


@pytest.mark.parametrize("empty_side", ["synthetic", "real", "both"])
def test_audit_without_templates_writes_inconclusive_report(real_codes, impostor_codes, empty_side, tmp_path):
    failures = add_failures(real_codes.take(slice(0)), 3)
    synthetic = impostor_codes if empty_side == "real" else failures
    audit = irisfast.audit(synthetic, real_codes if empty_side == "synthetic" else failures)
    irisfast.write_audit(audit, tmp_path)
    assert (audit.verdict, set(audit.images.status)) == ("inconclusive", {"unchecked"})


def test_audit_of_empty_gallery_is_inconclusive(real_codes, tmp_path):
    audit = irisfast.audit(real_codes.take(slice(0)), real_codes)
    irisfast.write_audit(audit, tmp_path)
    assert (audit.verdict, len(audit.images)) == ("inconclusive", 0)


@pytest.mark.parametrize("real_is_blank", [False, True])
def test_audit_of_blank_images_leaves_all_unchecked(real_templates, real_is_blank):
    blank_images = np.zeros((3, 120, 160), np.uint8)
    audit = irisfast.audit(blank_images, blank_images if real_is_blank else real_templates)
    assert (audit.verdict, audit.counts["unchecked"]) == ("inconclusive", 3)


def test_audit_of_strips_with_one_real_capture_each_measures_sensitivity_on_degraded_copies(render_strip):
    audit = irisfast.audit([render_strip(0, is_real=False)], [simulate_strip(eye, 0)[0] for eye in range(20)])
    sensitivity = audit.leak_test.sensitivity
    assert sensitivity.captures is None
    assert sensitivity.rate == sensitivity.degraded_copies.leak > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"false_alarm": 0}, "false_alarm"),
        ({"false_alarm": 5}, "false_alarm"),
        ({"real": None, "holdout": "x"}, "need a real set"),
        ({"real": []}, "no images"),
    ],
)
def test_audit_with_invalid_options_raises_input_error(real_codes, options, message):
    with pytest.raises(irisfast.InputError, match=message):
        irisfast.audit(real_codes, **({"real": real_codes} | options))


def test_audit_sets_without_sets_raises_input_error(real_codes):
    with pytest.raises(irisfast.InputError, match="synthetic_sets is empty"):
        irisfast.audit_sets({}, real_codes)
