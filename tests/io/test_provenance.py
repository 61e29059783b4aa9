from dataclasses import replace

import numpy as np
import pytest
from irisfast import Gallery
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.io.datasets.listing import HIDDEN_IMAGE_REASON, IITD_STRIPS_REASON, UNSUPPORTED_FILE_CAUSE
from irisfast.io.gallery.failure_records import get_failure_identities
from irisfast.io.provenance import (
    add_provenance,
    describe_gallery,
    get_input_order,
    get_skipped_inputs,
    relabel_gallery,
)
from irisfast.metrics.selection import select_templates
from PIL import Image

NAMES = ["c!", "b1", "b!", "a1", "a2", "a!", "d1"]


def build_gallery(images):
    """Return a gallery in which names with "!" are failures, and a name's first letter is its identity."""
    if not isinstance(images, ImageSet):
        images = ImageSet(images, [name[0] for name in images], images, "test")
    reasons = ["blank" if "!" in name else "" for name in images.names]
    codes = np.ones((reasons.count(""), 1, 64, 1), bool)
    return add_provenance(Gallery.from_arrays(codes, codes), images, reasons)


def list_inputs(gallery):
    rows = [*gallery.names, *(name for name, _ in gallery.failures)]
    return [rows[index] for index in get_input_order(gallery)]


def test_input_order_survives_save_relabel_and_concatenate(tmp_path):
    build_gallery(NAMES).save(tmp_path / "a.iris")
    gallery = relabel_gallery(Gallery.open(tmp_path / "a.iris"), "^.")
    unrecorded = replace(build_gallery(["x!", "y", "z!"]), notes={})
    concatenated = Gallery.concatenate([gallery, unrecorded, gallery])
    assert list_inputs(concatenated) == [*NAMES, "x!", "y", "z!", *NAMES]
    assert get_failure_identities(concatenated) == ["c", "b", "a", None, None, "c", "b", "a"]


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        ([1, 2, 3], ["a1", "a2", "a!", "d1"]),
        ([0], ["b1", "b!"]),
        ([3, 0], ["d1", "b1", "b!"]),
        (slice(0), []),
        (slice(None), NAMES),
    ],
)
def test_take_subset_keeps_failures_of_its_identities(indices, expected):
    subset = build_gallery(NAMES).take(indices)
    assert list_inputs(subset) == expected
    assert get_failure_identities(subset) == [name[0] for name in expected if "!" in name]


def test_select_long_runs_keeps_failures_of_its_identities():
    names = ["a!", *["a"] * 40, *["b"] * 20, "b!", *["b"] * 20]
    assert list_inputs(select_templates(build_gallery(names), np.arange(80) >= 40)) == names[41:]


def test_input_order_missing_or_stale_record_falls_back():
    gallery = build_gallery(NAMES)
    assert list_inputs(replace(gallery, notes={})) == ["b1", "a1", "a2", "d1", "c!", "b!", "a!"]
    assert list_inputs(replace(gallery, failures=gallery.failures[:1])) == ["b1", "a1", "a2", "d1", "c!"]


def test_open_set_lists_images_by_content_and_reports_skipped_files(tmp_path):
    root = tmp_path / "set"
    images = {"a.jfif": "JPEG", "b": "PNG", "c.txt": "BMP", "d.gif": "GIF", "e.dat": "TIFF", "f.tga": "TGA"}
    ignored = [".git/a.png", "._a.png", ".irisfast-partial/a.png"]
    for name in [*images, *ignored, ".a.png", ".cache/x/b", "Normalized_Images/a.png"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 99).save(root / name, images.get(name, "PNG"))
    for name in ["x.heic", "x.unknown", "table.xlsx"]:
        (root / name).write_bytes(b"\1\2\3" * 9)
    for name in ["Readme.txt", "LICENSE", "a.json", ".gitignore"]:
        (root / name).write_text("BMI and other notes\n")
    listed = open_set(root)
    assert listed.names == list(images)
    assert all((listed.read(index) == 99).all() for index in range(len(listed)))
    assert open_set(root / "b").names == ["b"]
    reasons = dict(listed.skipped)
    assert reasons.pop("Normalized_Images/a.png") == IITD_STRIPS_REASON
    assert reasons.pop(".a.png") == reasons.pop(".cache/x/b") == HIDDEN_IMAGE_REASON
    assert list(reasons) == ["x.heic", "x.unknown"]
    assert reasons["x.heic"].startswith(f"{UNSUPPORTED_FILE_CAUSE}: ")

    build_gallery(listed).save(tmp_path / "a.iris")
    gallery = Gallery.open(tmp_path / "a.iris")
    assert get_skipped_inputs(Gallery.concatenate([gallery, gallery])) == 2 * listed.skipped
    assert not gallery.failures
    assert "skipped: x.heic" in describe_gallery(gallery)


def test_get_skipped_inputs_with_suffix_counts_of_first_release_lists_each_possible_image():
    note = "left out files that are not named as images (1 .csv, 1,002 .jfif, 40 .txt, 1 no suffix)"
    codes = np.ones((1, 8, 128, 2), bool)
    gallery = replace(Gallery.from_arrays(codes, codes), notes={"left_out": [note]})
    skipped = get_skipped_inputs(gallery)
    assert len(skipped) == 1003
    assert [skipped[0].name, skipped[-1].name] == ["(.jfif file 1)", "(no suffix file 1)"]
    assert "encode the set again" in skipped[0].reason
