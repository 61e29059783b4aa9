from unicodedata import normalize

import numpy as np
import openpyxl
import pytest
from irisfast import Gallery, InputError
from irisfast.io.datasets.image_set import open_set
from irisfast.io.provenance import describe_gallery

CODES = np.ones((4, 1, 64, 1), bool)


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def open_manifest(root, text, encoding="utf-8"):
    (root / "manifest.csv").write_bytes(text.encode(encoding))
    return open_set(root / "manifest.csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path,identity,eye\na,7,L\nb,7,OD\nc,7,R\nd,7,NA\n", ["7/L", "7/R", "7/R", None]),
        ("path,identity,eye\na,7,L\nb,8,R\n", ["7", "8"]),
        ("path,identity,side\na,7,0\nb,7,1\n", ["7/0", "7/1"]),
        ("path,identity,eye\na,7,0.0\nb,7,1.0\nc,7,\n", ["7/0.0", "7/1.0", None]),
        ("path,identity,eye\na,7,L\nb,7,P\n", ["7/L", "7/P"]),
        ("path,identity,Eye (L/R)\na,7,L\nb,7,R\n", ["7/L", "7/R"]),
        ("path,subject,eye,eye (colour)\na,7,L,blue\n", ["7/L"]),
        ("path,subject,side\na,7,G\nb,7,D\n", ["7/G", "7/D"]),
        ("path,identity,eye\na,7,blue\nb,7,blue\nc,8,brown\n", ["7", "7", "8"]),
        ("path,subject,Eye Side\na,7,O.S.\nb,7,right eye\nc,NA,L\n", ["7/L", "7/R", None]),
        ("path,identity\na,NA\nb,-1\nc,#N/A\nd,Unknown\ne,Nan\nf,0\n", [None, None, None, None, "Nan", "0"]),
        ("path,identity\na,7_OD\nb,7_R\nc,e\u0301\nd,é\n", ["7_OD", "7_OD", "é", "é"]),
        ("path,identity\na,1\ntotal 1.png,2\nTotal,2\n", ["1", "2"]),
        ("identity,path\nTotal,a.png\nGrand Total:,\n", ["Total"]),
    ],
)
def test_manifest_labels_as_typed_give_identities(tmp_path, text, expected):
    assert open_manifest(tmp_path, text).identities == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("label", ["José", "Müller–Øy", "Éé"])
def test_manifest_spreadsheet_encodings_give_same_text(tmp_path, encoding, label):
    assert open_manifest(tmp_path, f"path\tidentity\r\na.png\t{label}\r\n", encoding).identities == [label]


@pytest.mark.parametrize("cell", ["1167,5", "1.167,5", "1,167.5", "1\xa0167,5", "1'167.5", "\uff11167.5"])
def test_manifest_circle_in_any_locale_gives_same_number(tmp_path, cell):
    header = "path;pupil x (px);pupil y;pupil radius;iris x;iris y;iris radius"
    images = open_manifest(tmp_path, f"```\n{header}\na.png;{cell};1;1;1;1;1\n```\n")
    assert [float(pupil[0]) for pupil, _ in images.boundaries] == [1167.5]
    assert not images.columns


def test_from_arrays_missing_markers_are_unlabelled():
    assert Gallery.from_arrays(CODES, CODES, np.array([-1, 0, -1, 1])).identities == [None, "0", None, "1"]
    assert Gallery.from_arrays(CODES, CODES, [-1.0, np.nan, "NA", "e\u0301"]).identities == [*[None] * 3, "é"]


def test_describe_leading_zeros_names_both_labels():
    gallery = Gallery.from_arrays(CODES, CODES, ["007/L", "7/R", "70/L", "70/R"])
    assert describe_gallery(gallery).count("ambiguous labels") == 1
    assert "007 and 7 " in describe_gallery(gallery)


@pytest.mark.parametrize(
    "expected",
    [
        {"7/7_OS_1.png": "7/L", "7/od2.png": "7/R", "7/LeftEye.png": "7/L", "7/photos.png": "7"},
        {"7/7_L_r1.png": "7/L", "7/7_l_r2.png": "7/L", "7/R_l1.png": "7/R", "7/S7L01_r2.png": "7/L"},
        {"7/OD/a_l1.png": "7/OD", "7/R/a.png": "7/OD", "7/OS/a.png": "7/OS"},
        {"é/a.png": "é", "e\u0301/e\u0301l.png": "é"},
    ],
)
def test_directory_side_markers_give_identities(tmp_path, expected):
    create_files(tmp_path, *expected)
    images = open_set(tmp_path)
    assert dict(zip(images.names, images.identities, strict=True)) == expected


def test_manifest_path_in_other_unicode_form_finds_file(tmp_path):
    name = f"é/{normalize('NFD', 'ü')}.png"
    create_files(tmp_path, name)
    assert open_manifest(tmp_path, "path\ne\u0301/ü.png\n").images == [f"{tmp_path}/{name}"]


@pytest.mark.parametrize("prefix", ["images/", ""])
def test_manifest_beside_image_subdirectory_labels_images(tmp_path, prefix):
    create_files(tmp_path, "images/a.png", "images/b.png", "images/c.png")
    listed = open_manifest(tmp_path, f"path,identity\n{prefix}a.png,1\n{prefix}b.png,2\n")
    assert listed.names == ["images/a.png", "images/b.png"]
    assert open_set(tmp_path).identities == ["1", "2", None]


def test_manifest_paths_in_two_subdirectories_is_rejected(tmp_path):
    create_files(tmp_path, "day1/a.png", "day2/a.png")
    with pytest.raises(InputError, match="both day1/ and day2/"):
        open_manifest(tmp_path, "path\na.png\n")


def test_workbook_manifest_labels_set_and_directory(tmp_path):
    create_files(tmp_path, "a.png", "b.png")
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet()
    for row in [
        ["Eyes"],
        [],
        ["Path", "Subject", "Eye"],
        ["a.png", 7.0, "OS"],
        ["b.png", "08", "R"],
        ["Total", 2],
    ]:
        sheet.append(row)
    workbook.save(tmp_path / "manifest.xlsx")
    assert open_set(tmp_path / "manifest.xlsx").identities == open_set(tmp_path).identities == ["7/L", "08/R"]
    (tmp_path / "manifest.xlsx").write_bytes(b"PK")
    with pytest.raises(InputError, match="not a readable workbook"):
        open_set(tmp_path / "manifest.xlsx")


@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_open_set_array_with_channel_axis_is_one_image(channel_count):
    image = np.random.default_rng(0).integers(0, 256, (40, 50, channel_count), np.uint8)
    assert np.array_equal(open_set(image).images, [image[..., 0]])


def test_open_set_colour_batch_needs_equal_channels():
    batch = np.full((2, 40, 50, 3), 9, np.uint8)
    assert np.array_equal(open_set(batch).images, batch[..., 0])
    batch[1, 0, 0, 1] = 0
    with pytest.raises(InputError, match="red channel"):
        open_set(batch)


def test_describe_full_width_digits_names_both_labels():
    assert "1 and \uff11 " in describe_gallery(Gallery.from_arrays(CODES, CODES, ["1", "\uff11", "2", "2"]))


def test_workbook_merged_cells_label_every_row_of_their_range(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    rows = [
        ["Title"],
        ["subject", "path", "eye"],
        [7, "a", "L"],
        [None, "b"],
        [None, "c", "R"],
        [],
        [None, "d", "R"],
    ]
    for row in rows:
        sheet.append(row)
    for cell_range in ["A1:C1", "A3:A6", "C3:C4"]:
        sheet.merge_cells(cell_range)
    workbook.save(tmp_path / "m.xlsx")
    assert open_set(tmp_path / "m.xlsx").identities == ["7/L", "7/L", "7/R", None]


def test_directory_manifest_with_unmatched_paths_is_reported(tmp_path):
    create_files(tmp_path, "a.png")
    open_manifest(tmp_path, "path,identity\nC:\\eyes\\a.png,1\n")
    assert open_set(tmp_path).notes == (
        "1 paths in manifest.csv match no image of the set, such as C:/eyes/a.png",
    )
