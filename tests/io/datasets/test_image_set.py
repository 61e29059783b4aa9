import os

import numpy as np
import pytest
from irisfast.errors import InputError
from irisfast.io.datasets.directories import make_output_stems
from irisfast.io.datasets.image_set import MISSING_FILE, open_set
from irisfast.io.formats.tables import write_csv


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def get_identities(images):
    return dict(zip(images.names, images.identities, strict=True))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (None, {"001/01_L.bmp": "001/L", "001/06_R.bmp": "001/R", "002/01_L.bmp": "002/L"}),
        (None, {"001/L/S1001L01.jpg": "001/L", "001/R/S1001R01.jpg": "001/R", "000/S6000S00.jpg": "000"}),
        (None, {"001/1/001_1_1.bmp": "001", "001/2/001_2_4.bmp": "001", "002/1/a.bmp": "002/1"}),
        (None, {"1/left/namel1.bmp": "1/left", "1/right/namer1.bmp": "1/right"}),
        (None, {"a/left-1.PNG": "a/L", "a/2 Right.TIF": "a/R", "a/real.png": "a", "a/él.png": "a"}),
        (None, {"seed0001.png": None, "04261d2312.tiff": None, "01_L.bmp": None}),
        (r"^C\d+", {"C1_S1_I1.tiff": "C1", "C1_S2_I1.tiff": "C1", "C12_S1_I1.tiff": "C12", "x.png": None}),
        (r"S1(\d+)([LR])", {"S1001L01.jpg": "001/L", "S1001R01.jpg": "001/R"}),
    ],
)
def test_open_set_dataset_layouts_give_identities(tmp_path, pattern, expected):
    assert get_identities(open_set(create_files(tmp_path, *expected), identity=pattern)) == expected


def test_open_set_system_files_are_ignored_and_others_counted(tmp_path):
    system_files = ["a/Thumbs.db", "a/._1.png", ".DS_Store", "__MACOSX/a/1.png", ".git/x.png"]
    images = open_set(
        create_files(tmp_path, "a/1.png", "Readme.txt", "a/2.heic", "Normalized_Images/1.bmp", *system_files)
    )
    assert images.names == ["a/1.png"]
    assert "1 .heic, 1 .txt" in images.notes[0]
    assert "1 polar strips in Normalized_Images" in images.notes[1]
    assert open_set(tmp_path / "Normalized_Images").names == ["1.bmp"]


def test_open_set_links_are_followed_without_cycles(tmp_path):
    create_files(tmp_path, "set/a/1.png", "elsewhere/2.png")
    (tmp_path / "set/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/a/loop").symlink_to(tmp_path / "set")
    assert open_set(tmp_path / "set").names == ["a/1.png", "b/2.png"]


def test_open_set_self_link_is_listed_as_file(tmp_path):
    (create_files(tmp_path, "a.png") / "b.png").symlink_to("b.png")
    assert open_set(tmp_path).names == ["a.png", "b.png"]


def test_make_output_stems_colliding_names_are_unique():
    assert make_output_stems(["a.png", "A.jpg", "a~0.png", "../b.png", ".."]) == [
        "a~0~",
        "A~1",
        "a~0",
        "b",
        "~4",
    ]


def test_open_set_non_utf8_name_is_escaped(tmp_path):
    images = open_set(create_files(tmp_path, os.fsdecode(b"\xe9.png")))
    assert images.names == ["\\xe9.png"]
    assert os.fsencode(images.images[0]).endswith(b"/\xe9.png")


def test_open_set_path_list_keeps_order_and_common_root(tmp_path):
    images = open_set([tmp_path / "b/1_R.png", str(tmp_path / "a/1.png")])
    assert list(get_identities(images).items()) == [("b/1_R.png", "b/R"), ("a/1.png", "a")]
    assert images.root == tmp_path


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "no such"),
        ("no/such/directory", "no such"),
        ([], "no images"),
        (np.zeros((4, 4), np.uint8), r"\(N, H, W\)"),
        (np.zeros((1, 4, 4)), "uint8"),
        (3, "a set must be"),
    ],
)
def test_open_set_invalid_source_is_rejected(source, cause):
    with pytest.raises(InputError, match=cause):
        open_set(source)


def test_open_set_no_images_or_invalid_pattern_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"no images found.*1 \.zip"):
        open_set(create_files(tmp_path, "eyes.zip"))
    for pattern, cause in [("(", "not a regular expression"), ("zzz", r"such as a\.png")]:
        with pytest.raises(InputError, match=cause):
            open_set(create_files(tmp_path, "a.png"), identity=pattern)


def test_open_set_mask_subdirectory_is_matched_by_name_and_not_listed(tmp_path):
    create_files(tmp_path, "a/1.bmp", "b/1.bmp", "b/2.bmp", "b/3_imno.bmp")
    create_files(tmp_path / "masks", "a/1.png", "1.png", "2_mask.bmp", "3_mano.bmp")
    mask_paths = open_set(tmp_path, masks=tmp_path / "masks").masks
    assert [path.removeprefix(f"{tmp_path}/masks/") for path in mask_paths] == [
        "a/1.png", MISSING_FILE, "2_mask.bmp", "3_mano.bmp",
    ]  # fmt: skip


def test_open_set_masks_in_image_directory_need_tag(tmp_path):
    images = open_set(create_files(tmp_path, "a/1.png", "a/1_mask.png", "a/2.png"), masks=tmp_path)
    assert (images.names, images.masks) == (
        ["a/1.png", "a/2.png"],
        [f"{tmp_path}/a/1_mask.png", MISSING_FILE],
    )


@pytest.mark.parametrize(
    "text",
    [
        "path,identity,domain\na/é.png,007,live\nb.png,,print\n",
        "\ufeffPath;Identity;Domain;\r\na\\é.png;007;live;\r\n;;;\r\nb.png;;print;\r\n",
        'sep=;\n"path";"identity";"domain"\n"./a/é.png";"007";"live"\n"b.png";"";"print"',
        "My eyes\n\ndomain\tpath \t identity\nlive\t a/é.png\t007 \nprint\tb.png\n",
    ],
)
def test_open_set_spreadsheet_dialects_give_same_set(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    images = open_set(tmp_path / "m.csv")
    assert get_identities(images) == {"a/é.png": "007", "b.png": None}
    assert images.images[0] == f"{tmp_path}/a/é.png"
    assert images.columns == {"domain": ["live", "print"]}


def test_open_set_subject_and_eye_form_identity(tmp_path):
    (tmp_path / "m.csv").write_text("path,subject,eye\na,04261,Left\nb,04261,l\nc,04261,RIGHT\nd,04261,\n")
    assert open_set(tmp_path / "m.csv").identities == ["04261/L", "04261/L", "04261/R", None]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"file,identity\na.png,1\n", "`path` column"),
        (b'"name,path",identity\na.png,1\n', "line 1: the header has no `path` column"),
        (b"path,identity\n", "no images"),
        (b"path,identity\na.png,1\nb,c.png,2\n", "line 3: more cells"),
        (b"path,identity\n,1\n", "line 2: the path is empty"),
        (b'path,identity\na.png,"1\nb.png,2\n', "not closed"),
        (b"path,identity,Identity\na,1,2\n", "two columns are named identity"),
        (b"path,iris_x\na,1\n", "no column pupil_x"),
        (b"path,identity\na,1.23457E+11\n", r"identity column has the label 1\.23457E\+11"),
        (b"path;subject\na;2,0231E+13\n", "spreadsheet has rounded"),
        (b"path\n\x81\x8d.png", "CSV UTF-8"),
        pytest.param(b"path," + b",".join(b"%d" % n for n in range(1000)), "1,000 named columns", id="wide"),
    ],
)
def test_open_set_invalid_manifest_names_cause(tmp_path, data, cause):
    (tmp_path / "m.csv").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        open_set(tmp_path / "m.csv")


def test_open_set_directory_manifest_adds_columns(tmp_path):
    (create_files(tmp_path, "a/1.png", "a/2.png") / "manifest.csv").write_text("path,filtered\na/2.png,yes\n")
    assert open_set(tmp_path).columns == {"filtered": ["", "yes"]}


def test_write_csv_formula_text_is_escaped_and_round_trips(tmp_path):
    texts = ["=1+1", "-x", "@a", "'=b", "'c", '<b>"d,e"', "007", "\uff1d1"]
    write_csv(tmp_path / "m.csv", ["path", "value"], [(text, -1.5) for text in texts])
    lines = (tmp_path / "m.csv").read_text().splitlines()
    assert lines[1:4] == ["'=1+1,-1.5", "'-x,-1.5", "'@a,-1.5"]
    assert open_set(tmp_path / "m.csv").names == texts
