import shutil

import cv2
import irisfast
import numpy as np
import pytest
from irisfast.encoding import blocks
from irisfast.encoding.crops import crop_iris
from irisfast.encoding.segmentation import Segmentation, SegmentationFailure
from irisfast.encoding.user_segmentation import compute_usable_mask, fit_circles_to_mask
from irisfast.io.formats.images import read_image, write_png
from irisfast.io.gallery.failure_records import get_failure_identities
from irisfast.io.provenance import describe_gallery, find_identical_files, manifest_column
from irisfast.runtime import resume
from irisfast.simulation import Camera, simulate_eye, simulate_strip
from irisfast.simulation.sets import write_simulated_set

EYES = [simulate_eye(identity, sample) for identity in range(3) for sample in range(2)]
IMAGES = np.array([eye.image for eye in EYES])
NAMES = [f"000{identity}/0{sample}.png" for identity in range(3) for sample in range(2)]


@pytest.fixture
def set_directory(tmp_path):
    write_simulated_set(tmp_path / "eyes", 3, 2, truth_directory=tmp_path / "truth")
    return tmp_path / "eyes"


@pytest.fixture(scope="module")
def expected():
    return irisfast.encode(IMAGES, threads=1)


def has_same_templates(a, b):
    return np.array_equal(a.to_arrays(), b.to_arrays())


def compute_paired_distances(a, b):
    return np.diag(irisfast.distances(a, b))


def test_encode_any_source_type_gives_same_templates(set_directory, expected):
    (set_directory / "m.csv").write_text("\n".join(["path", *NAMES]))
    expected.save(set_directory / "g.iris")
    sources = [
        set_directory,
        str(set_directory / "m.csv"),
        [set_directory / name for name in NAMES],
        list(IMAGES),
        set_directory / "g.iris",
    ]
    for source in [*sources, np.asfortranarray(IMAGES), expected]:
        assert has_same_templates(irisfast.encode(source, threads=3), expected)


def test_encode_directory_records_names_identities_and_attributes(set_directory):
    gallery = irisfast.encode(set_directory)
    assert (gallery.names, gallery.source) == (NAMES, str(set_directory))
    assert gallery.identities == [name[:4] for name in NAMES]
    assert np.abs(gallery.attributes["boundaries"] - [eye.boundaries for eye in EYES]).mean() < 1.5
    assert (gallery.attributes["quality"] > 30).all() and (gallery.attributes["confidence"] > 0.5).all()
    assert irisfast.encode(gallery, identity=r"(\d)\.png").identities == ["0", "1"] * 3


def test_encode_bad_and_duplicate_images_are_reported(set_directory, expected):
    (set_directory / "0000/cut.png").write_bytes((set_directory / NAMES[0]).read_bytes()[:900])
    write_png(set_directory / "0001/blank.png", np.zeros((240, 320), np.uint8))
    write_png(set_directory / "strip.png", simulate_strip(0, 0)[0])
    shutil.copy(set_directory / NAMES[0], set_directory / "copy\x1b.png")
    gallery = irisfast.encode(set_directory)
    assert has_same_templates(gallery, expected.take([0, 1, 2, 3, 4, 5, 0]))
    assert [reason.split(":")[0] for _, reason in gallery.failures] == ["unreadable", "blank", "polar strip"]
    assert get_failure_identities(gallery) == ["0000", "0001", None]
    assert find_identical_files(gallery) == [[NAMES[0], "copy\x1b.png"]]
    assert "10 inputs: 7 templates, 3 failed" in describe_gallery(gallery) and "\x1b" not in describe_gallery(
        gallery
    )


def test_encode_all_inputs_fail_gives_empty_gallery(tmp_path):
    irisfast.encode(IMAGES[:2], polar=True).save(tmp_path / "g.iris")
    gallery = irisfast.Gallery.open(tmp_path / "g.iris")
    assert len(gallery) == 0
    assert ["not a polar strip" in reason for _, reason in gallery.failures] == [True, True]


def test_manifest_column_saved_gallery_keeps_cells(set_directory):
    (set_directory / "m.csv").write_text(f"path,domain\n{NAMES[0]},live\nabsent.png,lens\n{NAMES[1]},print\n")
    irisfast.encode(set_directory / "m.csv").save(set_directory / "g.iris")
    gallery = irisfast.encode(set_directory / "g.iris")
    assert manifest_column(gallery.take([1, 0]), "domain") == ["print", "live"]
    assert manifest_column(gallery, "other") is None


@pytest.mark.parametrize("shape", [(64, 512), (48, 432), (32, 256), (128, 1024), (256, 256)])
def test_encode_strips_of_any_size_match_eye_images(expected, shape):
    strips = [simulate_strip(identity, 5, shape=shape)[0] for identity in range(3)]
    assert (
        compute_paired_distances(irisfast.encode(strips, polar=True), expected.take([0, 2, 4])) < 0.33
    ).all()


def test_encode_flipped_strips_give_same_templates():
    strip, mask = simulate_strip(0, 0)
    unflipped = irisfast.encode([strip], polar=True, masks=[mask])
    assert has_same_templates(unflipped, irisfast.encode_strips([strip], [mask]))
    for flip, axes in {"columns": 1, "rows": 0, "both": (0, 1)}.items():
        flipped = [np.roll(np.flip(array, axes), flip != "rows", axis=1) for array in (strip, mask)]
        assert has_same_templates(
            irisfast.encode(flipped[:1], polar=True, masks=flipped[1:], flip=flip), unflipped
        )


def test_encode_user_masks_and_boundaries_replace_segmenter(set_directory):
    def fail_if_called(image):
        raise AssertionError

    truth = set_directory.parent / "truth"
    exact = irisfast.encode_segmented(IMAGES, [eye.boundaries for eye in EYES], [eye.mask for eye in EYES])
    assert has_same_templates(
        irisfast.encode(set_directory, masks=truth, boundaries=truth, segmenter=fail_if_called), exact
    )
    (truth / NAMES[0]).unlink()
    write_png(truth / NAMES[1], np.ones((10, 20), bool))
    write_png(truth / NAMES[2], np.zeros((240, 320), bool))
    (truth / "0001/01.json").write_text("{")
    reasons = [reason for _, reason in irisfast.encode(set_directory, masks=truth, boundaries=truth).failures]
    assert [reason.split(":")[0] for reason in reasons] == [
        "no mask",
        "bad mask",
        "occluded",
        "bad boundaries",
    ]


def test_encode_mask_without_boundaries_is_applied(expected):
    lower_half = np.indices(IMAGES[0].shape)[0] > EYES[0].boundaries[1, :, 1].mean()
    masks = irisfast.encode(IMAGES[:1], masks=[lower_half]).to_arrays()[1][0]
    assert masks[:, 20:108].mean() > 0.6 and not masks[:, 148:236].any()


@pytest.mark.parametrize("failure", [None, SegmentationFailure.NO_PUPIL])
def test_encode_annular_mask_overrides_wrong_segmentation(expected, failure):
    def segment_incorrectly(image):
        return Segmentation(EYES[0].boundaries / 3, np.zeros(image.shape, bool), 0.5, failure)

    gallery = irisfast.encode(IMAGES, masks=[eye.mask for eye in EYES], segmenter=segment_incorrectly)
    assert (compute_paired_distances(gallery, expected) < 0.2).all() and len(gallery) == len(EYES)


def test_fit_circles_to_mask_occluded_pupil_gives_full_circle():
    y, x = np.indices((240, 320))
    mask = (np.hypot(x - 160, y - 120) <= 90) & (np.hypot(x - 163, y - 121) > 40) & (y > 100)
    pupil, limbus = fit_circles_to_mask(mask).boundaries
    np.testing.assert_allclose(
        [pupil[0], pupil[16], limbus[0]], [(203, 121), (163, 161), (250, 120)], atol=1.5
    )
    assert fit_circles_to_mask(y > 100) is fit_circles_to_mask(y < 0) is None


def test_compute_usable_mask_given_boundaries_finds_occlusions():
    for eye in EYES:
        mask = compute_usable_mask(eye.image, eye.boundaries)
        assert (mask & eye.mask).sum() > 0.95 * mask.sum() > 0.7 * eye.mask.sum()


def test_encode_manifest_circles_are_used_per_row(set_directory, expected):
    pupil, limbus = (
        (*contour.mean(axis=0), np.ptp(contour, axis=0).mean() / 2) for contour in EYES[0].boundaries
    )
    rows = [[NAMES[0], *pupil, *limbus], [NAMES[1]], [NAMES[2], "1x5", 1, 1, 1, 1, 9]]
    header = "path;pupil_x;pupil_y;pupil_radius;iris_x;iris_y;iris_radius\n"
    (set_directory / "m.csv").write_text(header + "\n".join(";".join(map(str, row)) for row in rows))
    gallery = irisfast.encode(set_directory / "m.csv")
    assert (
        0 < compute_paired_distances(gallery, expected)[0] < 0.2
        and compute_paired_distances(gallery, expected)[1] == 0
    )
    assert "'1x5'" in gallery.failures[0].reason


def test_encode_exported_files_give_same_templates(set_directory, expected):
    export_directory = set_directory.parent / "out"
    irisfast.encode(set_directory, export=export_directory, crop_size=192)
    strips = irisfast.encode(export_directory / "strips.csv", polar=True)
    assert has_same_templates(strips, expected) and strips.identities == [name[:4] for name in NAMES]
    assert has_same_templates(
        irisfast.encode(
            set_directory, masks=export_directory / "masks", boundaries=export_directory / "boundaries"
        ),
        expected,
    )
    assert read_image(export_directory / "crops" / NAMES[0]).shape == (192, 192)
    assert (compute_paired_distances(irisfast.encode(export_directory / "crops.csv"), expected) < 0.2).all()


def test_encode_export_stays_in_directory_and_keeps_other_files(set_directory):
    (set_directory / "0000/m.csv").write_text(
        f"path\n../{NAMES[2]}\n{set_directory / NAMES[3]}\n00.png\n00.png\n"
    )
    export_directory = set_directory.parent / "out"
    irisfast.encode(set_directory / "0000/m.csv", export=export_directory)
    assert len(list((export_directory / "strips").rglob("*.png"))) == 4
    for export, cause in [
        (set_directory / "sub", "outside the set"),
        (set_directory.parent / "truth", "other images"),
    ]:
        with pytest.raises(irisfast.InputError, match=cause):
            irisfast.encode(set_directory, export=export)


def test_crop_iris_elliptical_iris_is_centred_and_circular():
    eye = simulate_eye(0, 0, camera=Camera(480, 480, squash=0.75))
    disc = cv2.fillPoly(np.zeros_like(eye.image), [np.rint(eye.boundaries[1]).astype(np.int32)], 255)
    iris_mask = crop_iris(disc, eye.boundaries, 100) > 127
    assert [np.flatnonzero(iris_mask.any(axis=axis))[[0, -1]].tolist() for axis in (0, 1)] == [[10, 89]] * 2


def test_encode_after_interruption_resumes_unless_input_changed(set_directory, expected, monkeypatch):
    processed_names = []
    prepare = blocks.preprocess_entry
    monkeypatch.setattr(
        blocks,
        "preprocess_entry",
        lambda entry, options: processed_names.append(entry.name) or prepare(entry, options),
    )
    monkeypatch.setattr(resume.Checkpoint, "is_due", True)
    (set_directory / "0000/bad.png").touch()
    with resume.keep_progress(set_directory.parent / "g.iris"):
        first = irisfast.encode(set_directory, threads=1)
        for checkpoint_path in set_directory.parent.glob(".g.iris.resume/*-[4-9].npz"):
            checkpoint_path.unlink()
        processed_names.clear()
        second = irisfast.encode(set_directory, threads=2)
        assert sorted(processed_names) == NAMES[3:]
        assert has_same_templates(second, expected) and second.failures == first.failures
        assert all(
            np.array_equal(second.attributes[name], values) for name, values in first.attributes.items()
        )
        write_png(set_directory / NAMES[0], IMAGES[1])
        assert has_same_templates(irisfast.encode(set_directory), expected.take([1, 1, 2, 3, 4, 5]))


def test_encode_dask_client_gives_same_gallery(set_directory, expected):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        for source in (set_directory, IMAGES):
            assert has_same_templates(irisfast.encode(source, client=client), expected)
        with pytest.raises(irisfast.InputError, match="a worker cannot see"):
            irisfast.encode([set_directory / "unmounted/a.png"], client=client)


def test_encode_paths_under_home_directory_are_expanded(set_directory, monkeypatch):
    monkeypatch.setenv("HOME", str(set_directory.parent))
    monkeypatch.chdir(set_directory)
    assert len(irisfast.encode("~/eyes", masks="~/truth", boundaries="~/truth")) == len(NAMES)
    assert len(irisfast.encode([f"~/eyes/{NAMES[0]}"], masks=[f"~/truth/{NAMES[0]}"], export="~/out")) == 1
    assert (set_directory.parent / "out/strips.csv").exists()
    with pytest.raises(irisfast.InputError, match="outside the set"):
        irisfast.encode("~/eyes", export=set_directory / "out")
