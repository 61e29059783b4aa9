import numpy as np
import pytest

pytest.importorskip("accelerate")

from irisfast.training.engine.batches import sample_epoch_rows


def test_sample_epoch_rows_gives_a_new_permutation_each_epoch():
    for batch in (3, 15):
        epochs = np.concatenate([sample_epoch_rows(5, batch, step, seed=1) for step in range(10)]).reshape(
            -1, 5
        )
        assert (np.sort(epochs) == np.arange(5)).all() and len(np.unique(epochs, axis=0)) > 3
