"""The plant families of the real-eye benchmark hold the forms that their names state."""

import irisfast
import numpy as np
import pytest
from irisfast.encoding.segmentation import segment_image
from irisfast.simulation import simulate_eye

from bench.common import plants


@pytest.fixture(scope="module")
def eye():
    image = simulate_eye(0, 0, seed=1).image
    return image, segment_image(image)


@pytest.mark.parametrize(("row_count", "column_count"), [(2, 2), (1, 2)])
def test_create_grid_holds_image_in_one_tile(eye, row_count, column_count):
    grid = plants.create_grid(row_count, column_count, *eye, np.random.default_rng(0))
    tiles = [tile for row in np.vsplit(grid, row_count) for tile in np.hsplit(row, column_count)]
    assert sum(np.array_equal(tile, eye[0]) for tile in tiles) == 1


def test_cut_out_disc_keeps_iris_and_blackens_corners(eye):
    image, segmentation = eye
    disc = plants.cut_out_disc(*eye, np.random.default_rng(0))
    assert np.mean(disc[segmentation.mask] == image[segmentation.mask]) > 0.99
    assert image[:9, :9].all() and not disc[:9, :9].any()


def test_create_reversed_strip_matches_source_only_after_row_flip(eye):
    strip = plants.create_reversed_strip(*eye, np.random.default_rng(0))
    source = irisfast.encode([eye[0]])
    assert irisfast.distances(irisfast.encode([strip], polar=True, flip="rows"), source).item() < 0.1
    assert irisfast.distances(irisfast.encode([strip], polar=True), source).item() > 0.35
