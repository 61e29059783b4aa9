import json

import irisfast
import numpy as np
import pytest
from irisfast.io.formats.open_iris import UNSPECIFIED_ENCODER, read_templates, write_templates
from support.files import DATA_DIRECTORY

OSIRIS = dict(np.load(DATA_DIRECTORY / "osiris.npz"))
LINES = (DATA_DIRECTORY / "open_iris.jsonl").read_text().splitlines()
RECORDS = [json.loads(line) for line in LINES]


@pytest.fixture(scope="module")
def open_iris_gallery():
    return read_templates(DATA_DIRECTORY / "open_iris.jsonl")


def test_write_templates_imported_gallery_gives_original_records(tmp_path, open_iris_gallery):
    assert (open_iris_gallery.names, open_iris_gallery.encoder) == (
        ["eye-000", "eye-001", "eye-002"],
        UNSPECIFIED_ENCODER,
    )
    write_templates(open_iris_gallery.take([0, 1, 2] * 50), tmp_path / "out.jsonl")
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [{key: record[key] for key in RECORDS[0]} for record in written] == RECORDS * 50
    assert np.array_equal(
        read_templates(tmp_path / "out.jsonl").take(slice(-3, None)).to_arrays(),
        open_iris_gallery.to_arrays(),
    )


def test_read_templates_unspecified_encoder_matches_no_preset(open_iris_gallery):
    gallery = irisfast.encode(OSIRIS["strips"], "open-iris", polar=True)
    with pytest.raises(irisfast.InputError, match="different encoders"):
        irisfast.distances(open_iris_gallery, gallery)
    assert irisfast.distances(
        read_templates(DATA_DIRECTORY / "open_iris.jsonl", gallery.encoder), gallery
    ).shape == (3, 3)


def test_read_templates_single_and_nested_records_are_read(tmp_path, open_iris_gallery):
    unnamed_record = {key: value for key, value in RECORDS[0].items() if key != "image_id"}
    (tmp_path / "a.json").write_text("\ufeff" + json.dumps(unnamed_record, indent=2))
    (tmp_path / "b.json").write_text(
        json.dumps({"iris_template": unnamed_record, "metadata": {"image_id": "007"}})
    )
    error = {"error_type": "OcclusionError", "message": "too little"}
    (tmp_path / "c.json").write_text(json.dumps({"iris_template": None, "error": error}))
    gallery = read_templates(tmp_path)
    assert gallery.names == ["a", "007"]
    assert gallery.failures == [("c", "open-iris gave no template: OcclusionError: too little")]
    assert np.array_equal(gallery.to_arrays(), open_iris_gallery.take([0, 0]).to_arrays())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINES[1][:3000], "JSON"),
        ("[1]", "not a JSON object"),
        ("{}", "no base64 text under iris_codes"),
        (json.dumps({**RECORDS[1], "mask_codes": "AAAA"}), "24 bits"),
        (json.dumps({**RECORDS[1], "iris_codes": "é!"}), "not base64"),
        (json.dumps({**RECORDS[1], "iris_code_version": "v2.0"}), "v2.0"),
    ],
    ids=range(6),
)
def test_read_templates_damaged_line_is_named(tmp_path, line, cause):
    (tmp_path / "in.jsonl").write_text("\r\n".join([LINES[0], "", line, LINES[2]]))
    with pytest.raises(irisfast.InputError, match=f"line 3: .*{cause}"):
        read_templates(tmp_path / "in.jsonl")
    gallery = read_templates(tmp_path / "in.jsonl", skip_bad=True)
    assert (gallery.names, gallery.failures[0].name) == (["eye-000", "eye-002"], "in:3")


def test_write_templates_over_other_file_is_rejected(tmp_path, open_iris_gallery):
    write_templates(open_iris_gallery, tmp_path / "export.jsonl")
    write_templates(open_iris_gallery, tmp_path / "export.jsonl")
    (tmp_path / "foreign.jsonl").write_text(LINES[0])
    with pytest.raises(irisfast.InputError, match="exists"):
        write_templates(open_iris_gallery, tmp_path / "foreign.jsonl")
    with pytest.raises(irisfast.InputError, match="holds one template"):
        write_templates(open_iris_gallery, tmp_path / "one.json")
