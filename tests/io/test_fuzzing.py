"""Fuzz tests: for any damaged file, a reader returns a valid result or raises InputError."""

import copy
import io
import json
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from irisfast import Gallery, InputError, distances, encode
from irisfast.io.datasets.image_set import open_set
from irisfast.io.formats import open_iris
from irisfast.io.formats.contours import load_contours
from irisfast.io.formats.images import read_image
from irisfast.io.gallery.file_format import CHECKSUM_KEY, HEADER_KEY
from irisfast.io.provenance import describe_gallery
from irisfast.simulation import simulate_eye
from PIL import Image
from support.files import DATA_DIRECTORY
from support.trials import TRIALS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:::PIL")

VERSION_1 = DATA_DIRECTORY / "version-1.iris"
RECORD = (DATA_DIRECTORY / "open_iris.jsonl").read_bytes().splitlines()[0]
EYE = simulate_eye(0, 0)
SPLICES = [
    b"\0" * 4,
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"\0\0\0\x80",
    b'"',
    b"\n",
    b",",
    b"-",
    b"e999",
    b" nan ",
]
JSON_VALUES = [
    None,
    True,
    -1,
    0,
    0.5,
    1e308,
    10**400,
    float("nan"),
    "",
    "\ud800\0",
    [],
    [[]],
    {},
    {"a": 1},
    [1, 2, 3],
]


def mutate_bytes(data, round_count):
    """Yield copies with bytes flipped, overwritten, inserted or deleted, mostly near the two ends."""
    rng = np.random.default_rng(0)
    for _ in range(round_count * TRIALS):
        changed = bytearray(data)
        for _ in range(rng.integers(1, 4)):
            offset = int(rng.choice([-1, 1]) * len(changed) ** rng.random()) % len(changed)
            splice = SPLICES[rng.integers(len(SPLICES))]
            kind = rng.integers(6)
            if kind < 2:
                changed[offset] ^= int(rng.integers(1, 256))
            elif kind < 5:
                changed[offset : offset + len(splice) * (kind < 4)] = splice
            else:
                del changed[max(offset, 1) : offset + int(rng.integers(1, 64))]
        yield bytes(changed)


def mutate_json(value):
    """Yield copies of a JSON value with one part removed, or replaced by each of JSON_VALUES."""
    yield from JSON_VALUES
    keys = (
        list(value) if isinstance(value, dict) else range(len(value))[:2] if isinstance(value, list) else []
    )
    for key in keys:
        without = copy.copy(value)
        del without[key]
        yield without
        for part in mutate_json(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


def encode_json(values):
    return (json.dumps(value).encode() for value in values)


def assert_accepts_or_rejects(path, versions, read):
    """Assert that `read` accepts some versions of the file, and raises InputError for the others."""
    total_count = 0
    accepted_count = 0
    for data in versions:
        path.write_bytes(data)
        total_count += 1
        with suppress(InputError):
            read(path)
            accepted_count += 1
    assert 0 < accepted_count < total_count


def exercise_gallery(gallery, directory):
    assert distances(gallery, gallery, threads=1).shape == (len(gallery),) * 2
    describe_gallery(gallery).encode()
    gallery.save(directory / "again.iris")


def test_gallery_open_mutated_bytes_raises_or_gives_same_content(tmp_path):
    expected = Gallery.open(VERSION_1)

    def read(path):
        actual = Gallery.open(path)
        assert (actual.templates.digest, actual.names) == (expected.templates.digest, expected.names)

    assert_accepts_or_rejects(tmp_path / "a.iris", mutate_bytes(VERSION_1.read_bytes(), 600), read)


def test_gallery_open_mutated_header_raises_or_gives_usable_gallery(tmp_path):
    """Another program could write such a header with a valid checksum."""
    reader = pa.ipc.open_file(VERSION_1.read_bytes())

    def replace_header(header):
        metadata = {HEADER_KEY: header, CHECKSUM_KEY: xxhash.xxh3_64_hexdigest(header)}
        sink = io.BytesIO()
        with pa.ipc.new_file(sink, reader.schema.with_metadata(reader.schema.metadata | metadata)) as writer:
            for batch_index in range(reader.num_record_batches):
                writer.write_batch(reader.get_batch(batch_index))
        return sink.getvalue()

    def read(path):
        gallery = Gallery.open(path)
        assert len(gallery) == 11
        exercise_gallery(gallery, tmp_path)

    headers = encode_json(mutate_json(json.loads(reader.schema.metadata[HEADER_KEY])))
    assert_accepts_or_rejects(tmp_path / "a.iris", map(replace_header, headers), read)


@pytest.mark.parametrize("skip_bad", [False, True])
def test_read_templates_mutated_record_raises_or_gives_usable_gallery(tmp_path, skip_bad):
    record = json.loads(RECORD) | {"identity": "a", "irisfast_encoder": "b"}
    nested = {"iris_template": json.loads(RECORD), "metadata": {"image_id": "a"}, "error": {"message": "b"}}
    versions = [
        *mutate_bytes(RECORD, 100),
        *encode_json(mutate_json(record)),
        *encode_json(mutate_json(nested)),
    ]

    def read(path):
        gallery = open_iris.read_templates(path, skip_bad=skip_bad)
        describe_gallery(gallery).encode()
        open_iris.write_templates(gallery, tmp_path / "again.jsonl")

    assert_accepts_or_rejects(tmp_path / "a.jsonl", versions, read)


def make_contour_files():
    pupil, limbus = EYE.boundaries[:, ::16].round().tolist()
    triples = [
        [x, y, -index * np.pi / 2] for contour in (pupil, limbus) for index, (x, y) in enumerate(contour)
    ]
    osiris = ["4", "4", *map(str, np.ravel(triples))]
    tokens = ["nan", "inf", "-1e308", "1e5", "0", "4.5", ""]
    substituted = (
        " ".join([*osiris[:i], token, *osiris[i + 1 :]]).encode() for i in range(8) for token in tokens
    )
    geometry = {"pupil": [160, 120, 30], "iris": limbus, "eyeball": limbus, "angle": 0.1}
    return {
        "a_para.txt": [*mutate_bytes(" ".join(osiris).encode(), 60), *substituted],
        "a.json": [*mutate_bytes(json.dumps(geometry).encode(), 60), *encode_json(mutate_json(geometry))],
    }


@pytest.mark.parametrize("name", ["a_para.txt", "a.json"])
def test_load_contours_mutated_file_raises_or_gives_finite_points(tmp_path, name):
    def read(path):
        assert np.isfinite(load_contours(path).boundaries).all()
        gallery = encode([EYE.image], boundaries=[path], threads=1)
        assert len(gallery) + len(gallery.failures) == 1

    assert_accepts_or_rejects(tmp_path / name, make_contour_files()[name], read)


def test_open_set_mutated_manifest_raises_or_lists_inputs(tmp_path):
    text = 'path,subject,eye,mask,domain\r\n"a,é.png",1,L,m.png,live\r\nb.png,2,R,,print\r\n'

    def read(path):
        gallery = encode(open_set(path), threads=1)
        assert gallery.failures and not len(gallery)

    assert_accepts_or_rejects(tmp_path / "a.csv", mutate_bytes(text.encode(), 150), read)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".jpg", ".tif", ".pgm", ".jp2", ".webp"])
def test_read_image_mutated_file_raises_or_gives_uint8(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(EYE.image[::8, ::8]).save(path)

    def read(path):
        image = read_image(path)
        assert (image.dtype, image.ndim) == (np.uint8, 2)

    assert_accepts_or_rejects(path, [path.read_bytes(), *mutate_bytes(path.read_bytes(), 100)], read)
