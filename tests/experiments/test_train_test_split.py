import shutil

import cv2
import numpy as np
import pytest

pytest.importorskip("accelerate")

from irisfast.errors import InputError
from irisfast.experiments import recognition_utility
from irisfast.io.formats.images import compute_content_digest, read_image, write_png
from support.files import read_csv


@pytest.mark.parametrize(
    ("set_name", "description"),
    [("real", "training set"), ("synthetic", "synthetic set:"), ("sources", "set's sources")],
)
def test_verify_split_mirrored_mate_of_test_eye_is_rejected(
    set_name, description, copy_subjects, synthetic_set, tiny_settings, tmp_path
):
    test = copy_subjects("test", range(3))
    real = copy_subjects("real", range(3, 8))
    sources = copy_subjects("sources", range(3, 8))
    synthetic = shutil.copytree(synthetic_set / "bona-fide", tmp_path / "synthetic")
    mate = test / "1" / "01.png"
    write_png(tmp_path / set_name / "mislabelled" / "x.png", cv2.flip(read_image(mate), 1))
    mate.unlink()
    with pytest.raises(InputError, match=f"overlaps the [a-z ]*{description}.*a matching iris"):
        recognition_utility(real, synthetic, tmp_path / "output", tiny_settings, sources=sources, test=test)
    (row,) = read_csv(tmp_path / "output/private/overlap.csv")
    assert list(row.values()) == ["1/00.png", set_name, "mislabelled/x.png", "a matching iris"]


def test_verify_split_copy_without_iris_and_other_eye_of_subject_are_rejected(
    copy_subjects, synthetic_set, tiny_settings, tmp_path
):
    eyes = copy_subjects("eyes", range(8))
    noise = np.random.default_rng(0).integers(256, size=(60, 80), dtype=np.uint8)
    cv2.imwrite(str(eyes / "0" / "noise.bmp"), noise)
    cv2.imwrite(str(eyes / "7" / "noise.png"), noise)
    subjects = dict(zip("01234567", "abcddefg", strict=True))
    for manifest, side, directories in (("train.csv", "r", "0123"), ("test.csv", "e", "4567")):
        lines = [
            f"{directory}/{file.name},{subjects[directory]},{side}"
            for directory in directories
            for file in (eyes / directory).iterdir()
        ]
        (eyes / manifest).write_text("\n".join(["path,subject,eye", *lines]))
    output = tmp_path / "output"
    with pytest.raises(InputError, match="5 test images show 2 of their subjects"):
        recognition_utility(
            eyes / "train.csv", synthetic_set, output, tiny_settings, sources=[], test=eyes / "test.csv"
        )
    reasons = {row["reason"] for row in read_csv(output / "private/overlap.csv")}
    assert {"the same label", "the same content"} <= reasons


def test_verify_split_translated_image_is_traced_to_its_source(
    attack_set, copy_subjects, tiny_settings, tmp_path
):
    real = copy_subjects("real", range(4))
    test = copy_subjects("test", range(4, 8))
    write_png(tmp_path / "blank.png", np.zeros((64, 64), np.uint8))
    manifest = tmp_path / "synthetic.csv"
    for subject, expected_message in [("0004", "made from it"), ("0009", "in none of the given sets")]:
        digest = compute_content_digest(read_image(attack_set / "bona-fide" / subject / "00.png"))
        manifest.write_text(f"path,source_digest\nblank.png,{digest:016x}")
        with pytest.raises(InputError, match=expected_message):
            recognition_utility(real, manifest, tmp_path / "output", tiny_settings, sources=real, test=test)
