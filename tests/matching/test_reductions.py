"""Every reduction equals the value computed from the full distance matrix, for any tiling."""

from dataclasses import replace

import irisfast
import numpy as np
import pytest
from irisfast import Gallery, InputError
from irisfast.matching import tile_shapes, tiles
from irisfast.matching.matcher import Matcher
from irisfast.matching.reductions import BIN_COUNT, ReductionSpec
from numpy.testing import assert_array_equal
from support.seeded_inputs import make_random_codes, make_random_gallery

SMALL_SHAPE = (4, 32, 4)  # few enough bits for many equal distances


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    for name in ("CPU_TILE_SHAPE", "GPU_TILE_SHAPE"):
        monkeypatch.setattr(tile_shapes, name, (64, 128))


def make_gallery_with_copies_and_empty_masks(count, seed):
    codes, masks = make_random_codes(count, seed, SMALL_SHAPE)
    codes[70::9], masks[70::9] = codes[3], masks[3]
    masks[[5, -1]] = False
    return Gallery.from_arrays(codes, masks)


PROBES = make_gallery_with_copies_and_empty_masks(131, 1)
GALLERY = make_gallery_with_copies_and_empty_masks(203, 2)


def compute_cpu_matrix(probes, gallery, **options):
    return irisfast.distances(probes, replace(gallery), device="cpu", threads=1, **options)


def find_nearest(distances, k):
    index = np.argsort(distances, axis=1, kind="stable")[:, :k]
    nearest_distances = np.take_along_axis(distances, index, 1)
    return np.where(np.isnan(nearest_distances), -1, index), nearest_distances


def compute_histogram(distances):
    return np.bincount(
        np.nan_to_num(np.ceil(distances * BIN_COUNT), nan=BIN_COUNT + 1).astype(int), minlength=BIN_COUNT + 2
    )


@pytest.mark.parametrize("is_self_match", [False, True])
@pytest.mark.parametrize("impostors_only", [False, True])
def test_reduce_pairs_all_reductions_equal_those_of_the_matrix(kernel, is_self_match, impostors_only):
    probes = GALLERY if is_self_match else PROBES
    labels = np.arange(len(probes)) % 20 - 1, np.arange(len(GALLERY)) % 20 - 1
    spec = ReductionSpec(k=3, histograms=True, threshold=0.375, impostors_only=impostors_only)
    actual = Matcher.from_call(mirror=True, device=kernel, threads=3).reduce_pairs(
        probes, None if is_self_match else GALLERY, spec, labels
    )

    distances = compute_cpu_matrix(probes, GALLERY, mirror=True)
    genuine = (labels[0][:, None] == labels[1]) & (labels[1] >= 0)
    is_included = np.triu(np.ones_like(genuine), 1) if is_self_match else np.ones_like(genuine)
    assert_array_equal(actual.genuine_histogram, compute_histogram(distances[is_included & genuine]))
    assert_array_equal(actual.impostor_histogram, compute_histogram(distances[is_included & ~genuine]))
    distances[genuine & impostors_only] = np.nan
    if is_self_match:
        np.fill_diagonal(distances, np.nan)
    assert_array_equal((actual.index, actual.distance), find_nearest(distances, 3))
    pairs = np.argwhere(is_included & (distances <= 0.375))
    assert len(pairs) > 20
    assert actual.hits.tolist() == [(i, j, distances[i, j]) for i, j in pairs]


@pytest.mark.parametrize("score", ["hamming", "open-iris"])
def test_distances_same_set_equal_those_of_a_copy(device, score):
    actual = irisfast.distances(GALLERY, GALLERY, score=score, device=device, threads=2)
    assert_array_equal(actual, compute_cpu_matrix(GALLERY, GALLERY, score=score))


@pytest.mark.parametrize("k", [1, 7, 300])
def test_search_any_k_equals_sorted_matrix(device, k):
    probes = PROBES.take(slice(12))
    actual = irisfast.search(probes, GALLERY, k, device=device)
    padded = np.pad(compute_cpu_matrix(probes, GALLERY), ((0, 0), (0, 100)), constant_values=np.nan)
    assert_array_equal((actual.index, actual.distance), find_nearest(padded, k))
    is_present = actual.index >= 0
    pairs = np.stack([np.nonzero(is_present)[0], actual.index[is_present]], 1)
    assert_array_equal(actual.shift[is_present], irisfast.compare(probes, GALLERY, pairs).shift)


@pytest.mark.parametrize("score", ["normalized", "open-iris"])
def test_search_same_file_excludes_each_template_itself(score, tmp_path):
    distances = compute_cpu_matrix(GALLERY, GALLERY, score=score)
    distances = np.where(np.tri(len(GALLERY), dtype=bool), distances.T, distances)
    np.fill_diagonal(distances, np.nan)
    GALLERY.save(tmp_path / "a.iris")
    actual = irisfast.search(
        Gallery.open(tmp_path / "a.iris"), Gallery.open(tmp_path / "a.iris"), 2, score=score
    )
    assert_array_equal((actual.index, actual.distance), find_nearest(distances, 2))


def test_within_same_directory_with_changed_images_is_a_different_set():
    before, after = (replace(make_random_gallery(4, seed, SMALL_SHAPE), source="images") for seed in (1, 2))
    assert len(irisfast.within(before, before.take(slice(None)), 1)) == 6
    assert len(irisfast.within(before, after, 1)) == 16


def test_within_pair_at_threshold_is_included_and_max_hits_is_enforced(device):
    distances = compute_cpu_matrix(PROBES, GALLERY)
    threshold = np.sort(distances, axis=None)[40]
    actual = irisfast.within(PROBES, GALLERY, threshold, device=device)
    assert_array_equal(actual.pairs, np.argwhere(distances <= threshold))
    assert_array_equal(actual.distance, distances[actual.probe, actual.index])
    assert len(irisfast.within(PROBES, GALLERY, threshold, max_hits=len(actual), device=device)) == len(
        actual
    )
    for max_hits in (len(actual) - 1, 3):
        with pytest.raises(InputError, match=f"more than {max_hits} pairs"):
            irisfast.within(PROBES, GALLERY, threshold, max_hits=max_hits, device=device)


def test_matching_functions_empty_sets_return_empty_results(device):
    empty = make_random_gallery(0, 0, SMALL_SHAPE)
    assert irisfast.distances(empty, GALLERY, device=device).shape == (0, len(GALLERY))
    assert irisfast.distances(PROBES, empty, device=device).shape == (len(PROBES), 0)
    assert irisfast.search(empty, GALLERY, 2, device=device).index.shape == (0, 2)
    assert (irisfast.search(PROBES, empty, device=device).index == -1).all()
    assert len(irisfast.within(empty, empty, 0.5, device=device)) == 0
    assert irisfast.compare(PROBES, GALLERY, [], device=device).distance.shape == (0,)


def test_matching_functions_chunked_gallery_equals_contiguous_gallery(device):
    chunked = Gallery.concatenate([GALLERY.take(slice(start, start + 37)) for start in range(0, 203, 37)])
    assert_array_equal(
        irisfast.distances(chunked, PROBES, device=device), compute_cpu_matrix(GALLERY, PROBES)
    )
    pairs = [(36, 37), (202, 0), (74, 73)]
    actual = irisfast.compare(chunked, chunked, pairs, device=device)
    assert_array_equal(actual.distance, irisfast.compare(GALLERY, GALLERY, pairs).distance)


@pytest.mark.parametrize(
    ("rows", "columns", "triangle"), [(1, 100_000, False), (3001, 5003, False), (9000, 9000, True)]
)
def test_tile_grid_any_size_covers_each_pair_once_with_enough_tiles(rows, columns, triangle):
    grid = tiles.TileGrid.create(rows, columns, triangle, tile_shapes.CPU_TILE_SHAPE, worker_count=6)
    assert (
        sum(tile.pair_count for tile in grid)
        == grid.pair_count
        == (rows * (rows - 1) // 2 if triangle else rows * columns)
    )
    assert len(list(grid)) >= 16


def test_matching_functions_invalid_argument_error_names_the_cause():
    huge = Gallery.from_packed([np.empty((10**6, 2, 1, 1), np.uint64)], type(GALLERY.shape)(1, 1, 1))
    for message, call in {
        "use search or within": lambda: irisfast.distances(huge, huge),
        "do not fit": lambda: irisfast.distances(PROBES, make_random_gallery(1, 0)),
        "different encoders": lambda: irisfast.search(
            replace(PROBES, encoder="a"), replace(GALLERY, encoder="b")
        ),
        "probes must be a Gallery, not str": lambda: irisfast.search("eyes/", GALLERY),
        "score must be one of": lambda: irisfast.distances(PROBES, GALLERY, score="l2"),
        "shifts, unless": lambda: irisfast.distances(PROBES, GALLERY, shifts=-1),
        "k must be": lambda: irisfast.search(PROBES, GALLERY, k=0),
        "from 0 to 1": lambda: irisfast.within(PROBES, GALLERY, 32),
        r"pair \(0, 203\) is out of range": lambda: irisfast.compare(PROBES, GALLERY, [(0, 203)]),
        "must be integers": lambda: irisfast.compare(PROBES, GALLERY, [(0.5, 1)]),
        "threads must": lambda: irisfast.distances(PROBES, GALLERY, threads=0),
        "device must": lambda: irisfast.distances(PROBES, GALLERY, device="tpu"),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
