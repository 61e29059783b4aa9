import json

import numpy as np
import pytest

pytest.importorskip("accelerate")

from irisfast.errors import InputError
from irisfast.experiments import recognition_utility, runner
from support.commands import run_cli


def test_recognition_with_sources_tests_only_other_subjects_and_resumes(
    copy_subjects, synthetic_set, tiny_settings, tiny_flags, tmp_path, monkeypatch
):
    real = copy_subjects("real", range(10), prefix="person")
    sources = copy_subjects("sources", range(7))
    synthetic = synthetic_set / "bona-fide"
    output = tmp_path / "output"
    arguments = ["utility", "recognition", real, "--synthetic", synthetic, "-o", output, *tiny_flags]
    assert run_cli(*arguments, "--seeds", 2) == 2
    assert run_cli(*arguments, "--sources", sources, "--seeds", 2) == 0

    test_rows = json.loads((output / "private/test/data/plain.json").read_text())["rows"]
    assert {identity for _, identity, _ in test_rows} == {f"real/person{subject}" for subject in (7, 8, 9)}
    baseline, augmented = json.loads((output / "report.json").read_text())["comparisons"][0]["arms"]
    assert baseline["trained_on"] == {"real": 14}
    assert augmented["trained_on"] == {"real": 14, "synthetic": 8}
    assert augmented["figures"][0]["difference"]["mean"] == pytest.approx(
        np.mean(augmented["figures"][0]["by_seed"]) - np.mean(baseline["figures"][0]["by_seed"])
    )
    for name in ("report.json", "report.html"):
        text = (output / name).read_text()
        assert "person7" not in text
        assert str(tmp_path.parent) not in text

    trained_seeds = []
    train = runner.train

    def record_seed(recipe, images, run, settings):
        trained_seeds.append(settings["seed"])
        return train(recipe, images, run, settings)

    monkeypatch.setattr(runner, "train", record_seed)
    assert run_cli(*arguments, "--sources", sources, "--seeds", 3) == 0
    assert trained_seeds == [2, 2]
    assert run_cli(*arguments, "--sources", sources, "--steps", 3) == 2
    assert trained_seeds == [2, 2]
    with pytest.raises(InputError, match="10 of the 10 real subjects"):
        recognition_utility(real, synthetic, tmp_path / "rejected", tiny_settings, sources=real)
