"""`write_kept`: what is released is what was examined."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import irisfast
import numpy as np
import pytest
from irisfast.io.formats.images import read_image, write_png
from irisfast.runtime.locks import lock_output
from PIL import Image, PngImagePlugin
from support.files import read_csv, read_tree

SECRET = "subject-secret"


@pytest.fixture(scope="module")
def synthetic_directory(tmp_path_factory, render_impostor, render_real_eye):
    """Releasable images in several formats, and three files that hold a real eye."""
    directory = tmp_path_factory.mktemp("synthetic")
    text = PngImagePlugin.PngInfo()
    text.add_text("source", SECRET)
    Image.fromarray(render_impostor(0)).save(directory / "text.png", pnginfo=text)
    Image.fromarray(render_impostor(1)).save(directory / "comment.jpg", quality=95, comment=SECRET)
    with (directory / "comment.jpg").open("ab") as file:
        file.write(SECRET.encode())
    real_image = render_real_eye(3).image
    cv2.imwrite(str(directory / "deep.png"), render_impostor(2).astype(np.uint16) << 8 | real_image)
    write_png(directory / "colour.png", np.dstack([render_impostor(eye) for eye in (3, 4, 5)]))
    pages = [Image.fromarray(image) for image in (render_impostor(6), real_image)]
    pages[0].save(directory / "pages.tif", save_all=True, append_images=pages[1:])
    write_png(directory / "leak.png", real_image)
    rows = "".join(f"{path.name},{SECRET},{SECRET},7\n" for path in sorted(directory.iterdir()))
    (directory / "manifest.csv").write_text("path,source_image,pupil,seed\n" + rows)
    return directory


@pytest.fixture(scope="module")
def audit(synthetic_directory, real_gallery):
    return irisfast.audit(synthetic_directory, real_gallery)


def test_write_kept_writes_only_audited_pixels(audit, synthetic_directory, tmp_path):
    assert irisfast.write_kept(audit, tmp_path) == 4
    sources = {
        "colour.png": "colour.png",
        "comment.png": "comment.jpg",
        "deep.png": "deep.png",
        "text.png": "text.png",
    }
    assert [row["path"] for row in read_csv(tmp_path / "manifest.csv")] == list(sources)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {*sources, "manifest.csv"}
    for name, source_name in sources.items():
        with Image.open(tmp_path / name) as image:
            assert (image.mode, image.info) == ("L", {})
            assert np.array_equal(image, read_image(synthetic_directory / source_name))
    assert not any(SECRET.encode() in content for content in read_tree(tmp_path).values())


@pytest.mark.parametrize(("keep_columns", "expected"), [((), []), (["Seed"], ["seed"]), ("seed", ["seed"])])
def test_write_kept_copies_only_requested_columns(audit, keep_columns, expected, tmp_path):
    irisfast.write_kept(audit, tmp_path, keep_columns=keep_columns)
    row = read_csv(tmp_path / "manifest.csv")[0]
    assert list(row) == ["path", "identity", *expected, "filtered"]
    assert [row[name] for name in expected] == ["7"] * len(expected)


def test_write_kept_with_unknown_column_raises_input_error(audit, tmp_path):
    with pytest.raises(irisfast.InputError, match=r"'sed'.*seed"):
        irisfast.write_kept(audit, tmp_path / "kept", keep_columns=["sed"])
    assert not (tmp_path / "kept").exists()


def test_write_kept_over_kept_set_of_version_0_1_replaces_every_file(audit, synthetic_directory, tmp_path):
    (tmp_path / "old").mkdir()
    shutil.copy(synthetic_directory / "pages.tif", tmp_path / "old/pages.tif")
    (tmp_path / "manifest.csv").write_text("path,identity,filtered\nold/pages.tif,,irisfast audit\n")
    (tmp_path / ".irisfast").write_text(
        json.dumps(dict.fromkeys(["old/pages.tif", "manifest.csv"], "audit --keep"))
    )
    assert irisfast.write_kept(audit, tmp_path) == len(list(tmp_path.glob("*.png"))) == 4
    assert not (tmp_path / "old").exists()


def test_write_kept_over_user_file_raises_input_error(audit, tmp_path):
    irisfast.write_kept(audit, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    files = read_tree(tmp_path)
    with pytest.raises(irisfast.InputError, match="notes"):
        irisfast.write_kept(audit, tmp_path)
    assert read_tree(tmp_path) == files


def test_write_kept_to_locked_directory_fails_and_writes_nothing(audit, tmp_path):
    with lock_output(tmp_path / "kept"), ThreadPoolExecutor(1) as pool:
        error = pool.submit(irisfast.write_kept, audit, tmp_path / "kept").exception()
    assert isinstance(error, irisfast.InputError | irisfast.RunError)
    assert not list(tmp_path.rglob("*.png"))


def test_write_kept_after_file_changed_raises_input_error(real_templates, render_impostor, tmp_path):
    write_png(tmp_path / "synthetic/0.png", render_impostor(0))
    audit = irisfast.audit(tmp_path / "synthetic", real_templates)
    write_png(tmp_path / "synthetic/0.png", render_impostor(1))
    with pytest.raises(irisfast.InputError, match="changed"):
        irisfast.write_kept(audit, tmp_path / "kept")
    assert not (tmp_path / "kept").exists()


def test_write_kept_after_failed_calibration_writes_no_image(real_templates, render_impostor, tmp_path):
    audit = irisfast.audit([render_impostor(0)], real_templates.take(slice(10)))
    assert audit.counts["clean"] == 1
    assert irisfast.write_kept(audit, tmp_path) == len(read_csv(tmp_path / "manifest.csv")) == 0


def test_write_kept_of_union_keeps_equal_names_apart(real_templates, render_impostor, tmp_path):
    for eye, name in enumerate(["a/eye.png", "a/eye.bmp", "b/eye.png"]):
        write_png(tmp_path / name, render_impostor(eye))
    audit = irisfast.audit([tmp_path / "a", tmp_path / "b"], real_templates)
    assert irisfast.write_kept(audit, tmp_path / "kept") == len(list((tmp_path / "kept").rglob("*.png"))) == 3
