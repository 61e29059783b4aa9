"""Each recipe still stores the released tensors, optimizer state, settings, columns and fingerprint."""

import pytest

pytest.importorskip("accelerate")

from compatibility.expectations import find_differences, load_expected
from compatibility.run_snapshot import VARIANTS, train_and_describe


@pytest.mark.parametrize("variant", VARIANTS)
def test_train_for_two_steps_stores_released_layout(variant, tmp_path):
    expected = load_expected(f"recipes/{variant}")
    actual = train_and_describe(variant, tmp_path)
    assert find_differences(expected, actual) == []
    for name, expected_run in expected["runs"].items():
        # An additional tensor or a reordered parameter makes a released checkpoint unloadable.
        for key in ("tensors", "model_modules", "optimizers"):
            assert actual["runs"][name][key] == expected_run[key]
