"""Runs of the released package resume with sets that the current readers list or label differently."""

import json
import shutil
from dataclasses import replace

import pytest

pytest.importorskip("accelerate")

from compatibility.expectations import DATA_DIRECTORY, IMAGE_DIRECTORY
from irisfast.errors import InputError
from irisfast.io.gallery.gallery import Gallery
from irisfast.training import train
from irisfast.training.datasets.base import hash_image_set
from irisfast.training.datasets.detection import DetectionDataset
from irisfast.training.datasets.sources import open_training_set
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import Settings
from support.files import read_tree
from support.tiny_runs import make_tiny_settings

CPU = {"device": "cpu", "threads": 1}
IMAGES = sorted(IMAGE_DIRECTORY.glob("bona-fide/*/*.jpg"))
NAMES = [f"{index // 2}/{index}.jpg" for index in range(8)]


def format_manifest(header, rows):
    return "\n".join([header, *(f"{name},{row}" for name, row in zip(NAMES, rows, strict=True))]) + "\n"


# For each set: the names of IMAGES, and its other files. "list.csv", if there is one, is the source.
SETS = {
    "jfif": ([*NAMES[:7], "3/7.jfif"], {}),
    "os-od": ([f"{index // 4}/{index}_{'OS' if index % 4 < 2 else 'OD'}.jpg" for index in range(8)], {}),
    "repetition": ([f"{index // 2}/7_L_r{index}.jpg" for index in range(8)], {}),
    "nfd": ([f"Zoe\u0308{name}" for name in NAMES], {}),
    "directory-manifest": (NAMES, {"manifest.csv": format_manifest("path,identity", "abcdabcd")}),
    "missing-marker": (NAMES, {"list.csv": format_manifest("path,identity", [*"aabbcc", "NA", "NA"])}),
    "total-row": (NAMES, {"list.csv": format_manifest("path,identity", "aabbccdd") + "Total,8\n"}),
    "side-column": (
        NAMES,
        {"list.csv": format_manifest("path,subject,side", [f"{i // 4},{'LLRR'[i % 4]}" for i in range(8)])},
    ),
    "circles": (
        NAMES,
        {
            "list.csv": format_manifest(
                "path,identity,pupil_x,pupil_y,pupil_radius,iris_x,iris_y,iris_radius",
                [f"{identity},NA,NA,NA,NA,NA,NA" for identity in "ab"]
                + [f"{i // 2},,,,,," for i in range(6)],
            )
        },
    ),
}
# The content of fingerprint.txt after the released package trained a 32-pixel dcgan on each set.
RELEASED_FINGERPRINTS = {
    "jfif": "2e76d59df874b88f79c6db2eec7200140f93586abc9f979b5775c3edb8568028",
    "os-od": "5b92c01636a2974ed561abde77bb5f956ffb670f6b3468e1f34798738bbfdc75",
    "repetition": "2b4dd604760cb95c996c3e6f2ccac9332d412d401dc9b025cbf8e219b14f35f5",
    "nfd": "227ad9488c3199dea2437ef19c7fd1d788a24aaca327b88dd895391c21fe7368",
    "directory-manifest": "9f8c0535889d66794acb3ae52a544aa382093b1300cf41838c2861de3bcaedae",
    "missing-marker": "08e37cbe9e27609377c3eae81847b3d1bc6a727dee9e2324aecee17ade2f9aff",
    "total-row": "624967a7dc513337d8abaeb0301ac118a2631e4d6e26b30695a61d82b1e37b15",
    "side-column": "5b92c01636a2974ed561abde77bb5f956ffb670f6b3468e1f34798738bbfdc75",
    "circles": "50c9ddb67ba7488401bb54f4f9720e1cd431505e23e9aa2a251b27a2a9766c59",
}


def write_image_set(case, directory):
    """Write a set of SETS, and return the source that names it."""
    names, other_files = SETS[case]
    for image, name in zip(IMAGES, names, strict=True):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(image, directory / name)
    for name, text in other_files.items():
        (directory / name).write_text(text, encoding="utf-8")
    return directory / "list.csv" if "list.csv" in other_files else directory


def copy_released_run(case, directory):
    """Return the released run on IMAGES, with the fingerprint that it would have for the set `case`."""
    run = shutil.copytree(DATA_DIRECTORY / "dcgan-run", directory)
    (run / "fingerprint.txt").write_text(RELEASED_FINGERPRINTS[case])
    gallery = Gallery.open(DATA_DIRECTORY / "dcgan-run/data/real.iris")
    notes = {**gallery.notes, "prepared_from": RELEASED_FINGERPRINTS[case]}
    replace(gallery, notes=notes).save(run / "data/real.iris")
    return run


def remove_listing_version(run):
    record = json.loads((run / "config.json").read_text())
    del record["listing_version"]
    (run / "config.json").write_text(json.dumps(record))


@pytest.mark.parametrize("case", SETS)
def test_train_on_released_run_with_unchanged_set_resumes_on_its_prepared_data(case, tmp_path):
    source = write_image_set(case, tmp_path / "set")
    run = copy_released_run(case, tmp_path / "run")
    prepared_files = read_tree(run / "data")
    current_listing = open_training_set(source, RunDirectory(run), TemplateDataset)
    assert hash_image_set(current_listing, Settings(view="eye", size=32)) != RELEASED_FINGERPRINTS[case]

    for step in (2, 3):  # The second call reads the config.json that the first has rewritten.
        assert train("dcgan", source, run, steps=step + 1, **CPU).first_step == step
    assert read_tree(run / "data") == prepared_files


def test_train_on_released_run_without_data_prepares_only_its_original_images(tmp_path, caplog):
    source = write_image_set("jfif", tmp_path / "set")
    run = copy_released_run("jfif", tmp_path / "run")
    shutil.rmtree(run / "data")
    assert train("dcgan", source, run, steps=3, **CPU).first_step == 2
    assert list(Gallery.open(run / "data/real.iris").names) == NAMES[:7]
    assert "3/7.jfif" in caplog.text


@pytest.mark.parametrize("change", ["image", "added-image", "label", "pattern"])
def test_train_on_released_run_with_changed_set_raises(change, tmp_path):
    source = write_image_set("missing-marker", tmp_path / "set")
    run = copy_released_run("missing-marker", tmp_path / "run")
    if change == "image":
        shutil.copyfile(IMAGES[0], source.parent / NAMES[1])
    elif change == "added-image":
        shutil.copyfile(IMAGE_DIRECTORY / "lens/0000/00.jpg", source.parent / "new.jpg")
        source.write_text(source.read_text() + "new.jpg,a\n")
    elif change == "label":
        source.write_text(source.read_text().replace(",NA", ",d"))
    with pytest.raises(InputError, match="other images or labels"):
        train("dcgan", source, run, steps=3, identity="^(.)/" if change == "pattern" else None, **CPU)


def test_train_on_new_run_with_added_jfif_image_raises(tmp_path):
    source = write_image_set("jfif", tmp_path / "set")
    (source / "3/7.jfif").rename(tmp_path / "7.jfif")
    train("dcgan", source, tmp_path / "run", make_tiny_settings(steps=1))
    (tmp_path / "7.jfif").rename(source / "3/7.jfif")
    with pytest.raises(InputError, match="other images or labels"):
        train("dcgan", source, tmp_path / "run", steps=2, **CPU)


def test_open_training_set_with_version_1_labels_below_domains_by_its_rules(tmp_path):
    for image, name in zip(IMAGES, ["live/1/a_OS.jpg", "print/1/a_L_r1.jpg"], strict=False):
        (tmp_path / "set" / name).parent.mkdir(parents=True)
        shutil.copyfile(image, tmp_path / "set" / name)
    images = open_training_set(
        tmp_path / "set", RunDirectory(tmp_path / "run"), DetectionDataset, listing_version=1
    )
    assert images.identities == ["1", "1/R"]
    assert images.columns["domain"] == ["live", "print"]


def test_train_with_version_1_start_run_accepts_only_a_set_with_its_images(tmp_path):
    source = write_image_set("os-od", tmp_path / "set")
    start = tmp_path / "start"
    train(
        "diffusion-stylegan3",
        source,
        start,
        make_tiny_settings("diffusion-stylegan3", steps=1),
        identity="^(.)/",
    )
    remove_listing_version(start)
    settings = make_tiny_settings("it-diffgan", start=start, steps=1, helper_steps=1)
    with pytest.raises(InputError, match="trained on other images"):
        train("it-diffgan", IMAGES[1:], tmp_path / "run", settings)
    assert train("it-diffgan", source, tmp_path / "run", settings).finished
