"""Unions of sets, skipped inputs, and the order of the results."""

import shutil

import irisfast
import numpy as np
import pytest
from irisfast.auditing.loading import name_sets
from irisfast.io.formats.images import write_png
from irisfast.simulation.sets import write_simulated_set
from PIL import Image
from support.audit_galleries import list_statuses
from support.files import read_csv
from support.synthetic_codes import make_gallery


def test_audit_with_real_union_finds_leak_of_each_kind_of_set(
    real_templates, render_real_eye, render_strip, tmp_path
):
    """The directory and the manifest's image have the same names, and so do their identities."""
    for directory_name, eye in (("a/set", 30), ("b/set", 31), ("listed", 32)):
        write_png(tmp_path / directory_name / "00/0.png", render_real_eye(eye, 0).image)
    (tmp_path / "list.csv").write_text("path,identity\nlisted/00/0.png,00\n")
    real_templates.save(tmp_path / "real.iris")
    strips = np.array([render_strip(33)])
    union = [tmp_path / "a/set", tmp_path / "b/set", tmp_path / "list.csv", tmp_path / "real.iris", strips]
    audit = irisfast.audit([render_real_eye(eye).image for eye in (30, 31, 32, 0, 33)], union)
    assert list_statuses(audit.images) == ["leak"] * 5
    assert [finding.nearest_real.split("/")[0] for finding in audit.images] == [
        "set 1",
        "set 2",
        "list",
        "real",
        "set 5",
    ]
    assert audit.leak_test.calibration.eye_count == 24


def test_audit_with_real_union_as_iterator_reads_every_set():
    real_sets = (make_gallery(eyes, samples=2) for eyes in (range(20), range(20, 40)))
    assert irisfast.audit(make_gallery([3, 33], seed=5), real_sets).counts["leak"] == 2


def test_audit_with_repeated_sets_counts_real_once_and_synthetic_twice(real_codes):
    batch = make_gallery([3, 1000], labelled=False, seed=5)
    audit = irisfast.audit([batch, batch], [real_codes, real_codes])
    assert list_statuses(audit.images) == ["leak", "clean"] * 2
    assert len(audit.leak_test.real) == len(real_codes)


def test_name_sets_with_colliding_numbered_name_returns_distinct_names():
    assert len(set(name_sets(["x/a.csv", "y/a.csv", "a 1.csv"]))) == 3


@pytest.mark.parametrize("form", ["array", "list", "paths", "gallery", "nested"])
def test_check_images_with_failures_returns_input_order(
    detector, render_real_eye, render_impostor, form, tmp_path
):
    blank = np.zeros_like(render_impostor(0))
    images = [blank, render_real_eye(3).image, blank, render_impostor(0)]
    paths = [tmp_path / f"{name}.png" for name in "dacb"]
    for path, image in zip(paths, images, strict=True):
        write_png(path, image)
    sources = {
        "array": lambda: np.array(images),
        "list": lambda: images,
        "paths": lambda: paths,
        "gallery": lambda: irisfast.encode(paths),
        "nested": lambda: [images[0], np.array(images[1:3]), images[3]],
    }
    findings = detector.check_images(sources[form]())
    assert list_statuses(findings) == ["unchecked", "leak", "unchecked", "clean"]
    assert findings.releasable.tolist() == [False, False, False, True]
    assert findings[1:3] == [findings[1], findings[-2]]


@pytest.mark.parametrize("name", ["eye.jfif", "eye.dat", "eye", ".eye.png", ".hidden/eye.png"])
def test_audit_with_unusual_file_name_on_either_side_finds_leak(
    real_templates, render_real_eye, render_impostor, name, tmp_path
):
    for directory_name, eye, impostor in (("real", 30, 0), ("synthetic", 3, 1)):
        path = tmp_path / directory_name / name
        path.parent.mkdir(parents=True)
        Image.fromarray(render_real_eye(eye, 2).image).save(path, "JPEG" if "jfif" in name else "PNG")
        write_png(tmp_path / directory_name / "other.png", render_impostor(impostor))
    write_png(tmp_path / "synthetic/capture.png", render_real_eye(30).image)
    audit = irisfast.audit(tmp_path / "synthetic", [real_templates, tmp_path / "real"])
    irisfast.write_audit(audit, tmp_path / "report")
    statuses = {finding.path: finding.status for finding in audit.images}
    assert statuses == {name: "leak", "capture.png": "leak", "other.png": "clean"}


@pytest.mark.parametrize("as_gallery", [False, True])
def test_audit_with_skipped_files_counts_and_lists_them(
    real_templates, render_impostor, as_gallery, tmp_path
):
    write_png(tmp_path / "synthetic/eye.png", render_impostor(0))
    write_png(tmp_path / "extra/eye.png", render_impostor(1))
    skipped_names = ["a.heic", "b.npy", "c.zip"]
    for directory_name in ("synthetic", "extra"):
        for name in skipped_names:
            (tmp_path / directory_name / name).write_bytes(bytes(range(64)))
    load = irisfast.encode if as_gallery else lambda directory: directory
    audit = irisfast.audit(load(tmp_path / "synthetic"), [real_templates, load(tmp_path / "extra")])
    irisfast.write_audit(audit, tmp_path / "report")
    assert audit.verdict == "inconclusive"
    assert [reason.partition(" images")[0] for reason in audit.reasons] == [
        "3 of 4 synthetic",
        "3 of 44 real",
    ]
    image_rows = read_csv(tmp_path / "report/private/images.csv")
    assert [row["path"] for row in image_rows if row["status"] == "unchecked"] == skipped_names
    failure_rows = read_csv(tmp_path / "report/private/real-failures.csv")
    assert [row["path"].rpartition("/")[2] for row in failure_rows] == skipped_names


def test_audit_of_gallery_with_replaced_directory_has_no_images(tmp_path):
    write_simulated_set(tmp_path, 2, 1, seed=1)
    gallery = irisfast.encode(tmp_path)
    assert irisfast.audit(gallery).synthetic.has_images
    write_simulated_set(tmp_path, 2, 1, seed=2)
    assert not irisfast.audit(gallery).synthetic.has_images


def test_check_images_of_gallery_with_replaced_file_leaves_it_unchecked(
    detector, real_directory, render_impostor, tmp_path
):
    for eye in range(2):
        write_png(tmp_path / f"{eye}.png", render_impostor(eye))
    gallery = irisfast.encode(tmp_path)
    shutil.copy(real_directory / "03/0.png", tmp_path / "1.png")
    assert detector.check_images(gallery).releasable.tolist() == [True, False]
