import json
import shutil

import pytest

pytest.importorskip("accelerate")

from irisfast.errors import InputError
from irisfast.experiments import pad_utility
from support.commands import run_cli


def test_pad_default_protocols_train_each_arm_on_expected_images(
    attack_set, synthetic_set, tiny_flags, tmp_path
):
    assert run_cli("utility", "split", attack_set, "-o", tmp_path) == 0
    output = tmp_path / "output"
    arguments = ["utility", "pad", tmp_path / "train.csv", "--test", tmp_path / "test.csv"]
    arguments += ["--synthetic", synthetic_set, "-o", output, *tiny_flags]
    assert run_cli(*arguments, "--sources", tmp_path / "train.csv", "--seeds", 2) == 0
    report = json.loads((output / "report.json").read_text())
    arms = {
        (comparison["title"], arm["title"]): arm
        for comparison in report["comparisons"]
        for arm in comparison["arms"]
    }

    def get_training_counts(comparison_fragment, arm_fragment):
        (arm,) = (
            arm for key, arm in arms.items() if comparison_fragment in key[0] and arm_fragment in key[1]
        )
        return arm["trained_on"]

    bona_fide = {"real bona-fide": 14}
    prints = {"real print": 14}
    lenses = {"real lens": 7}
    synthetic = {"synthetic lens": 8, "synthetic bona-fide": 8}
    assert get_training_counts("added", "+") == bona_fide | prints | lenses | synthetic
    assert get_training_counts("in place", "Half") == bona_fide | prints | {
        "real lens": 4,
        "synthetic lens": 3,
    }
    assert get_training_counts("in place", "All") == bona_fide | prints | {"synthetic lens": 7}
    assert get_training_counts("balanced", "filled") == bona_fide | prints | lenses | {"synthetic lens": 7}
    assert get_training_counts("attack: lens", "Never") == bona_fide | prints
    assert get_training_counts("attack: lens", "synthetic") == bona_fide | prints | {"synthetic lens": 8}
    assert get_training_counts("as bona fide", "training") == {"synthetic bona-fide": 8} | prints | lenses
    assert get_training_counts("as the attack", "training") == bona_fide | {"synthetic irises": 4}
    assert arms["Unseen attack: lens", "Never seen"]["tested_on"] == {"real bona-fide": 6, "real lens": 3}
    assert report["simulated"]
    assert "Simulated data" in (output / "report.html").read_text()
    assert run_cli(*arguments, "--no-sources", "--bona-fide", "bona-fide,lens") == 2


def test_pad_utility_inapplicable_protocol_raises_with_reason(
    attack_set, synthetic_set, tiny_settings, tmp_path
):
    synthetic = synthetic_set / "bona-fide"
    with pytest.raises(InputError, match="replaced cannot run: the synthetic set has none"):
        pad_utility(attack_set, synthetic, tmp_path, tiny_settings, sources=[], protocols=["replaced"])


def test_pad_utility_unknown_synthetic_domain_is_rejected(attack_set, synthetic_set, tiny_settings, tmp_path):
    shutil.copytree(synthetic_set / "lens", tmp_path / "renamed" / "contacts")
    with pytest.raises(InputError, match="has the domain contacts"):
        pad_utility(attack_set, tmp_path / "renamed", tmp_path / "output", tiny_settings, sources=[])
