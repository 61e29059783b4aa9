import copy
import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from irisfast import Gallery, InputError, _core
from irisfast.io.datasets.image_set import open_set
from irisfast.io.gallery import file_format
from irisfast.io.gallery.failure_records import get_failure_identities
from irisfast.io.gallery.gallery import Failure
from irisfast.io.provenance import add_provenance, manifest_column
from irisfast.matching.tiles import LabeledTemplates
from irisfast.runtime.devices import DeviceStream
from numpy.testing import assert_array_equal
from support.files import DATA_DIRECTORY
from support.seeded_inputs import make_random_codes, make_random_gallery
from support.trials import TRIALS

SMALL_SHAPE = (2, 8, 4)


def make_full_gallery(count=11):
    return replace(
        make_random_gallery(
            count,
            0,
            SMALL_SHAPE,
            identities=[None, "007", *range(count)][:count],
            names=[f"眼/{i}.png" for i in range(count)],
        ),
        encoder="default-1234",
        failures=[Failure("a.png", "no pupil")],
        attributes={"score": np.arange(count, dtype=np.float32), "points": np.ones((count, 2, 3), np.uint64)},
        source="eyes",
        notes={"polar": False},
    )


def get_contents(gallery):
    arrays = {
        name: (values.dtype, values.shape, values.tolist()) for name, values in gallery.attributes.items()
    }
    return {**vars(gallery), "templates": gallery.templates.to_numpy().tolist(), "attributes": arrays}


@pytest.mark.parametrize("shape", [(16, 256, 4), (1, 1, 1), (23, 7, 6), (33, 5, 4)])
def test_from_arrays_round_trip_is_exact(shape):
    arrays = make_random_codes(3, 0, shape)
    assert_array_equal(Gallery.from_arrays(*arrays).to_arrays(), arrays)
    as_numbers = [np.asfortranarray(array, np.int64) for array in arrays]
    assert_array_equal(Gallery.from_arrays(*as_numbers).to_arrays(), arrays)


def test_from_arrays_invalid_arrays_are_rejected():
    codes, masks = make_random_codes(2, 0, SMALL_SHAPE)
    for cause, arguments in {
        "must be bool, not int64": (codes * 7, masks),
        "must be bool, not float64": (codes, masks * 0.5),
        "differ in shape": (codes, masks[:1]),
        r"\(N, rows, columns, bits\)": (codes[0], masks[0]),
        "2 templates but 3 identities": (codes, masks, "abc"),
        "1 to 4096 columns": (np.ones((1, 1, 5000, 1), bool),) * 2,
    }.items():
        with pytest.raises(InputError, match=cause):
            Gallery.from_arrays(*arguments)


def test_labels_blank_identities_are_unknown():
    gallery = make_random_gallery(6, 0, SMALL_SHAPE, identities=["a", "", float("nan"), None, 0, "a"])
    assert gallery.labels().tolist() == [0, -1, -1, -1, 1, 0]


@pytest.mark.parametrize("count", [0, 4, 11])
def test_save_round_trip_keeps_every_field(count, tmp_path, monkeypatch):
    monkeypatch.setattr(file_format, "BATCH_SIZE", 4)
    gallery = make_full_gallery(count)
    path = tmp_path / "a.iris"
    gallery.save(path)
    Gallery.open(path).save(path)
    assert get_contents(Gallery.open(path)) == get_contents(gallery)
    assert path.stat().st_mode & 0o777 == 0o600


def test_open_format_version_1_gives_every_field():
    assert get_contents(Gallery.open(DATA_DIRECTORY / "version-1.iris")) == get_contents(make_full_gallery())


def flip_each_byte(original):
    """Yield copies with one bit flipped, for each byte. More trials cover more bits of each byte."""
    for offset, trial in product(range(len(original)), range(min(TRIALS, 8))):
        yield (
            original[:offset] + bytes([original[offset] ^ 1 << (offset + trial) % 8]) + original[offset + 1 :]
        )


def test_open_any_flipped_bit_is_detected(tmp_path):
    path = tmp_path / "a.iris"
    make_full_gallery(3).save(path)
    for data in flip_each_byte(path.read_bytes()):
        path.write_bytes(data)
        with pytest.raises(InputError):
            Gallery.open(path)


def test_save_twice_gives_same_bytes(tmp_path):
    for name in "ab":
        make_full_gallery().save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_worker_damaged_batch_fails_checksum(tmp_path):
    gallery = make_random_gallery(3, 0)
    path = tmp_path / "a.iris"
    gallery.save(path)
    message = pickle.dumps(LabeledTemplates(Gallery.open(path).templates))
    word = gallery.templates.to_numpy()[1, 0, 0, 0]
    path.write_bytes(path.read_bytes().replace(word.tobytes(), (~word).tobytes()))
    with pytest.raises(InputError, match="batch 0 fails"):
        pickle.loads(message).materialize()


def test_gallery_unstorable_arrays_are_rejected():
    with pytest.raises(InputError, match="array of numbers"):
        replace(make_full_gallery(1), attributes={"camera": np.array(["a"])})
    for packed, cause in (
        (np.zeros((1, 2, 1, 8)), "uint64"),
        (np.zeros((1, 2, 1, 9), np.uint64), "packed as"),
    ):
        with pytest.raises(InputError, match=cause):
            Gallery.from_packed([packed], make_full_gallery().shape)


def test_concatenate_manifest_columns_are_kept(tmp_path):
    def make_gallery(domain):
        (tmp_path / "a.csv").write_text(f"path,identity,domain\na.png,1,{domain}\nb.png,{domain},x\n")
        return add_provenance(
            make_random_gallery(1, 0, SMALL_SHAPE), open_set(tmp_path / "a.csv"), ["", "no pupil"]
        )

    concatenated = Gallery.concatenate([make_gallery("live"), make_gallery("print")])
    assert (
        manifest_column(concatenated, "domain") == get_failure_identities(concatenated) == ["live", "print"]
    )


@pytest.mark.parametrize("kept_fraction", [0, 0.5, 0.999])
def test_open_truncated_file_is_rejected_and_replaceable(kept_fraction, tmp_path):
    path = tmp_path / "a.iris"
    make_full_gallery().save(path)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        Gallery.open(path)
    make_full_gallery().save(path)


def test_open_newer_format_names_version(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(file_format, "FORMAT_VERSION", 2)
        make_full_gallery().save(tmp_path / "a.iris")
    with pytest.raises(InputError, match="format version 2"):
        Gallery.open(tmp_path / "a.iris")


def test_save_over_other_file_is_rejected(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="not a gallery"):
        make_full_gallery().save(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_mapped_templates_pickled_for_worker_send_only_handle(tmp_path, monkeypatch):
    monkeypatch.setattr(file_format, "BATCH_SIZE", 64)
    gallery = make_random_gallery(200, 0)
    gallery.save(tmp_path / "a.iris")
    message = pickle.dumps(
        LabeledTemplates(Gallery.open(tmp_path / "a.iris").templates).get_slice(50, 190).get_slice(10, 100)
    )
    assert len(message) < 1000
    received = pickle.loads(pickle.dumps(pickle.loads(message)))  # One worker may forward it to another.
    assert_array_equal(received.materialize().templates.to_numpy(), gallery.templates.to_numpy()[60:150])


def test_pickle_opened_gallery_is_independent_of_file(tmp_path):
    make_full_gallery().save(tmp_path / "a.iris")
    opened = Gallery.open(tmp_path / "a.iris")
    message = pickle.dumps(opened)
    (tmp_path / "a.iris").unlink()
    assert (
        get_contents(pickle.loads(message))
        == get_contents(copy.deepcopy(opened))
        == get_contents(make_full_gallery())
    )


def test_pack_templates_any_device_matches_cpu(device):
    codes, masks = make_random_codes(3, 0, (19, 9, 4))
    expected = Gallery.from_arrays(codes, masks).templates.to_numpy()
    actual = np.empty_like(expected)
    _core.pack_templates(
        codes.view(np.uint8) * 130, masks, actual, DeviceStream(0 if device == "cuda" else -1)
    )
    assert_array_equal(actual, expected)
