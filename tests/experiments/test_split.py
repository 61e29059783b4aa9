from pathlib import Path

import pytest

pytest.importorskip("accelerate")

from irisfast.experiments import split_set
from irisfast.io.datasets.image_set import open_set
from irisfast.io.formats.images import read_image, write_png
from support.files import read_csv


def test_split_set_one_eye_with_two_labels_stays_in_one_split(copy_subjects, tmp_path):
    eyes = copy_subjects("eyes", range(10))
    for subject in range(10):
        (eyes / f"1{subject}").mkdir()
        (eyes / str(subject) / "01.png").rename(eyes / f"1{subject}" / "01.png")
    split = split_set(eyes, tmp_path / "split")
    train, test = ({row["identity"][-1] for row in read_csv(manifest)} for manifest in split.manifests)
    assert split.images == (14, 6)
    assert split.subjects == (7, 3)
    assert not train & test


def test_split_set_manifest_input_keeps_its_columns(copy_subjects, tmp_path):
    eyes = copy_subjects("eyes", range(10))
    lines = [f"{subject}/00.png,{subject},masks/{subject}.png,=1+1" for subject in range(10)]
    for subject in range(10):
        write_png(eyes / "masks" / f"{subject}.png", read_image(eyes / str(subject) / "00.png") > 0)
    (eyes / "set.csv").write_text("\n".join(["path,identity,mask,remark", *lines]))
    test = open_set(split_set(eyes / "set.csv", tmp_path / "split").manifests[1])
    expected_masks = [eyes / "masks" / f"{identity}.png" for identity in test.identities]
    assert [Path(mask).resolve() for mask in test.masks] == expected_masks
    assert test.columns["remark"] == ["=1+1"] * 3
