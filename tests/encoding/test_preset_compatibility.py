"""Comparisons with the output of open-iris 1.11.2 (default pipeline) and OSIRIS 4.1 on simulated eyes."""

import hashlib
import json

import irisfast
import numpy as np
import pytest
from irisfast.io.formats.images import write_png
from irisfast.io.formats.open_iris import read_templates
from support.files import DATA_DIRECTORY

OPEN_IRIS = dict(np.load(DATA_DIRECTORY / "open_iris.npz"))
OSIRIS = dict(np.load(DATA_DIRECTORY / "osiris.npz"))
GEOMETRY = ("pupil", "iris", "eyeball", "angle")


@pytest.fixture(scope="module")
def open_iris_gallery():
    return read_templates(DATA_DIRECTORY / "open_iris.jsonl")


def test_unwrap_open_iris_same_geometry_gives_same_strips_and_templates(open_iris_gallery):
    for index, digest in enumerate(OPEN_IRIS["strip_sha256"]):
        keys = ("image", "pupil", "iris", "eyeball", "noise", "angle")
        strips = irisfast.unwrap_open_iris(*(OPEN_IRIS[key][index] for key in keys))
        assert hashlib.sha256(strips.images.tobytes() + strips.masks.tobytes()).hexdigest() == digest
        gallery = irisfast.encode_strips(strips.images, strips.masks, "open-iris")
        assert np.array_equal(gallery.to_arrays(), open_iris_gallery.take([index]).to_arrays())


def test_encode_open_iris_geometry_files_give_same_templates(tmp_path, open_iris_gallery):
    for index, image in enumerate(OPEN_IRIS["image"]):
        write_png(tmp_path / f"eyes/{index}.png", image)
        write_png(tmp_path / f"annotations/{index}.png", ~OPEN_IRIS["noise"][index])
        geometry = {key: OPEN_IRIS[key][index].tolist() for key in GEOMETRY}
        (tmp_path / f"annotations/{index}.json").write_text(json.dumps(geometry))
    gallery = irisfast.encode(
        tmp_path / "eyes", "open-iris", masks=tmp_path / "annotations", boundaries=tmp_path / "annotations"
    )
    assert np.array_equal(gallery.to_arrays(), open_iris_gallery.to_arrays())


def test_distances_open_iris_score_matches_open_iris(open_iris_gallery, device):
    distances = irisfast.distances(open_iris_gallery, open_iris_gallery, score="open-iris", device=device)
    assert np.array_equal(distances, OPEN_IRIS["distances"].astype(np.float32))


def test_encode_osiris_preset_matches_osiris():
    gallery = irisfast.encode(OSIRIS["strips"], "osiris", polar=True, masks=OSIRIS["masks"])
    codes, masks = gallery.to_arrays()
    assert (codes != OSIRIS["codes"]).mean() < 5e-4  # where a response is 0, OSIRIS's rounding decides
    osiris_gallery = irisfast.Gallery.from_arrays(OSIRIS["codes"], masks)
    np.testing.assert_allclose(
        irisfast.distances(osiris_gallery, osiris_gallery, score="osiris"), OSIRIS["distances"], atol=1e-6
    )
