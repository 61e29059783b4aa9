import json
import shutil
from dataclasses import replace

import irisfast
import numpy as np
import pytest
from irisfast.io.gallery.gallery import Failure
from irisfast.metrics.selection import select_templates
from irisfast.metrics.verification import BIN_WIDTH, Distribution, Verification
from irisfast.simulation.sets import write_simulated_set
from support.commands import run_cli
from support.files import read_csv
from support.synthetic_codes import make_gallery


def create_verification(genuine, impostor):
    return Verification(Distribution.of(np.array(genuine)), Distribution.of(np.array(impostor)))


def test_verification_of_small_case_gives_exact_rates():
    result = create_verification([0.125, 0.25, 0.25, 0.4375], [0.375, 0.5, 0.5, 0.625])
    assert result.eer == 0.25
    assert result.fnmr_at(0) == result.fnmr_at(0.24) == 0.25
    assert result.fnmr_at(0.25) == 0
    assert result.threshold_at(0) == 0.375 - BIN_WIDTH


@pytest.mark.parametrize(
    ("genuine", "impostor", "eer"), [(0.2, 0.5, 0), (0.5, 0.2, 1), (0.3, 0.3, 0.5), (0, 0, 0.5)]
)
def test_verification_of_constant_scores_gives_limiting_eer(genuine, impostor, eer):
    assert create_verification([genuine] * 3, [impostor] * 5).eer == eer


def test_verification_of_normal_scores_gives_analytic_eer_and_d_prime():
    rng = np.random.default_rng(0)
    result = create_verification(rng.normal(0.35, 0.025, 200_000), rng.normal(0.45, 0.025, 200_000))
    assert result.d_prime == pytest.approx(4, abs=0.02)
    assert result.eer == pytest.approx(0.02275, abs=0.001)  # Φ(−2)


@pytest.mark.parametrize("score", ["hamming", "normalized", "open-iris"])
def test_evaluate_agrees_with_distance_matrix(score):
    gallery = make_gallery(range(23), samples=3, flip_rate=0.4)
    result = irisfast.evaluate(gallery, score=score)
    first, second = np.triu_indices(len(gallery), 1)
    distances = irisfast.distances(gallery, gallery, score=score)[first, second]
    genuine = distances[first // 3 == second // 3]
    impostor = distances[first // 3 != second // 3]
    assert (result.genuine_pairs, result.impostor_pairs) == (len(genuine), len(impostor))
    pooled_deviation = np.sqrt((genuine.var() + impostor.var()) / 2)
    assert result.d_prime == pytest.approx(abs(impostor.mean() - genuine.mean()) / pooled_deviation, rel=2e-3)
    error_rates = [
        max((impostor <= threshold).mean(), (genuine > threshold).mean()) for threshold in distances
    ]
    assert 0 < result.eer == pytest.approx(min(error_rates), abs=0.015)


def test_evaluate_excludes_unlabelled_and_identical_files():
    gallery = make_gallery(range(4), samples=3)
    digests = np.array([0, 1, 1, *range(3, 12)], np.uint64)
    gallery = replace(
        gallery, identities=[*gallery.identities[:9], None, None, None], attributes={"digest": digests}
    )
    result = irisfast.evaluate(gallery)
    assert (result.genuine_pairs, result.impostor_pairs) == (1 + 3 + 3, 28 - 7)
    assert (result.unlabelled, result.copies, result.identical_files) == (3, 1, [["1", "2"]])


def test_evaluate_counts_failures_and_empty_masks_in_eer_with_failures():
    unmasked = make_gallery(range(5), samples=2)
    codes, masks = unmasked.to_arrays()
    masks[0] = False
    gallery = irisfast.Gallery.from_arrays(codes, masks, unmasked.identities)
    gallery = replace(gallery, failures=[Failure("x", "blank")], notes={"failure_identities": ["4"]})
    result = irisfast.evaluate(gallery)
    assert (result.eer, result.failed, result.genuine_pairs, result.genuine.unscored) == (0, 1, 4, 1)
    assert result.eer_with_failures == pytest.approx(3 / 7)


@pytest.mark.parametrize(
    ("identities", "cause"),
    [(None, "no template has an identity"), ("abcd", "no genuine"), ("aaaa", "no impostor")],
)
def test_evaluate_without_genuine_or_impostor_pairs_raises_input_error(identities, cause):
    gallery = irisfast.Gallery.from_arrays(*make_gallery(range(4)).to_arrays(), identities)
    with pytest.raises(irisfast.InputError, match=cause):
        irisfast.evaluate(gallery)


def test_select_of_long_runs_shares_memory():
    gallery = make_gallery(range(10), samples=15)
    is_selected = ~np.isin(np.arange(150), [0, 70])
    subset = select_templates(gallery, is_selected)
    assert all(np.shares_memory(chunk, gallery.templates.chunks[0]) for chunk in subset.templates.chunks)
    assert np.array_equal(
        irisfast.evaluate(subset).genuine.counts, irisfast.evaluate(gallery.take(is_selected)).genuine.counts
    )


def test_write_evaluation_with_many_failures_bounds_report_size(tmp_path):
    failures = [Failure(f"{number}.png", "blank") for number in range(20_000)]
    result = irisfast.evaluate(replace(make_gallery(range(3), samples=2), failures=failures))
    irisfast.write_evaluation(result, tmp_path)
    assert (tmp_path / "report.json").stat().st_size < 30_000
    assert len((tmp_path / "failures.csv").read_text().splitlines()) == 1 + 20_000


def test_evaluate_command_reports_failures_and_copies(tmp_path, capsys):
    set_directory = tmp_path / "eyes"
    output_directory = tmp_path / "report"
    write_simulated_set(set_directory, 4, 3)
    shutil.copy(set_directory / "0000/00.png", set_directory / "0000/copy.png")
    (set_directory / "0001/<b>.png").write_bytes(b"not an image")
    assert run_cli("evaluate", set_directory, "-o", output_directory) == 0
    report = json.loads((output_directory / "report.json").read_text())
    assert [report[key] for key in ("eer", "genuine_pairs", "impostor_pairs", "failed")] == [0, 12, 54, 1]
    assert report["eer_with_failures"] == pytest.approx(3 / 15)
    assert "1 failed" in capsys.readouterr().out
    assert "&lt;b&gt;.png" in (output_directory / "report.html").read_text()
    assert (output_directory / "plots/det.csv").exists()


def test_evaluate_with_correct_labels_has_no_warnings():
    assert irisfast.evaluate(make_gallery(range(20), samples=4)).label_warnings == []


def test_evaluate_with_eye_under_two_labels_reports_suspect_labels(tmp_path, caplog):
    gallery = make_gallery(range(20), samples=4)
    result = irisfast.evaluate(replace(gallery, identities=["again"] * 2 + gallery.identities[2:]))
    irisfast.write_evaluation(result, tmp_path)
    assert [pair[:2] for pair in result.suspect_labels] == [("0", "again")]
    assert [row["identity_b"] for row in read_csv(tmp_path / "suspect-labels.csv")] == ["again"]
    assert "0 and again" in caplog.text
    assert "0 and again" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_evaluate_with_identical_file_under_two_labels_reports_suspect_labels():
    indices = [*range(8), 0]
    gallery = make_gallery(range(4), samples=2).take(indices)
    identities = [*gallery.identities[:8], "again"]
    gallery = replace(gallery, identities=identities, attributes={"digest": np.array(indices, np.uint64)})
    assert irisfast.evaluate(gallery).suspect_labels == [("0", "again", 0)]


@pytest.mark.parametrize("eyes_per_label", [2, 10])
def test_evaluate_with_several_eyes_per_label_warns_of_disagreement(eyes_per_label):
    gallery = make_gallery(range(20), samples=4)
    identities = [str(int(identity) // eyes_per_label) for identity in gallery.identities]
    result = irisfast.evaluate(replace(gallery, identities=identities))
    assert result.genuine_mismatch_rate > 0.4
    assert "The labels and the scores disagree" in result.label_warnings[0]


@pytest.mark.parametrize(("subset", "failure_count", "eer"), [(slice(4), 1, 0.5), (slice(4, 8), 0, 0)])
def test_evaluate_of_subset_counts_only_its_own_failures(subset, failure_count, eer):
    failures = [Failure("x", "blank"), Failure("y", "blank")]
    gallery = replace(
        make_gallery(range(5), samples=2), failures=failures, notes={"failure_identities": ["0", "4"]}
    )
    result = irisfast.evaluate(gallery.take(subset))
    assert (result.failed, result.eer_with_failures) == (failure_count, pytest.approx(eer))
