import numpy as np
from irisfast.metrics.groups import sample_stratified


def test_sample_stratified_covers_every_group_before_repeating_one():
    groups = np.array([0] * 50 + [1, 2, 2, 2])
    assert sorted(groups[sample_stratified(groups, 5)]) == [0, 0, 1, 2, 2]
    assert sorted(groups[sample_stratified(groups, 99, max_per_group=1)]) == [0, 1, 2]
