import numpy as np
import pytest

pytest.importorskip("accelerate")

from irisfast.io.datasets.image_set import open_set
from irisfast.training.datasets.splits import list_subjects, select_held_out_groups


def test_hold_out_selects_whole_subjects_of_each_class():
    images = open_set(["a/7/x_L.png", "a/7/x_R.png", "a/8/left/1.png", "a/8/Right/1.png", "a/y.png"])
    assert list_subjects(images) == ["7", "7", "8", "8", None]
    groups = np.repeat(np.arange(20), 3)
    classes = np.zeros(60, int)
    classes[[0, 57]] = 1
    for seed in range(10):
        is_selected = select_held_out_groups(groups, classes, 0.3, seed, is_eligible=groups != 5)
        assert not set(groups[is_selected]) & {*groups[~is_selected], 5}
        assert is_selected.sum() == 21 and classes[is_selected].sum() == 1
