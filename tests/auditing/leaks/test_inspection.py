"""Content of an image file that its template does not cover."""

import irisfast
import numpy as np
import pytest
from irisfast.encoding.quality import fit_circles
from irisfast.io.formats.images import write_png
from PIL import Image

CONTAINERS = ["frame.tif", "frame.gif", "green.png", "blue.png", "alpha.png", "pair.png"]


def write_container(path, first_image, second_image):
    """Write a file in which `read_image` gives `first_image`, or whose left half that image is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.stem == "frame":
        Image.fromarray(first_image).save(path, save_all=True, append_images=[Image.fromarray(second_image)])
    elif path.stem == "pair":
        write_png(path, np.hstack([first_image, second_image]))
    else:
        channels = [first_image] * (4 if path.stem == "alpha" else 3)
        channels[["green", "blue", "alpha"].index(path.stem) + 1] = second_image
        Image.fromarray(np.dstack(channels)).save(path)


@pytest.mark.parametrize("name", CONTAINERS)
def test_check_images_with_real_eye_in_second_plane_finds_leak(
    detector, render_real_eye, render_impostor, name, tmp_path
):
    write_container(tmp_path / name, render_impostor(0), render_real_eye(3).image)
    (finding,) = detector.check_images(tmp_path)
    assert (finding.status, finding.nearest_real[:2]) == ("leak", "03")


@pytest.mark.parametrize(("channel_count", "is_batch"), [(3, False), (4, False), (4, True)])
def test_check_images_with_real_eye_in_last_array_channel_finds_leak(
    detector, render_real_eye, render_impostor, channel_count, is_batch
):
    image = np.dstack([render_impostor(0)] * (channel_count - 1) + [render_real_eye(3).image])
    (finding,) = detector.check_images(image[None] if is_batch else image)
    assert (finding.status, finding.variant) == ("leak", "channel")


@pytest.mark.parametrize("name", ["frame.tif", "green.png", "pair.png"])
def test_audit_with_two_eyes_in_real_file_protects_both(real_templates, render_real_eye, name, tmp_path):
    write_container(tmp_path / "real" / name, render_real_eye(30, 0).image, render_real_eye(31, 0).image)
    audit = irisfast.audit(
        [render_real_eye(eye).image for eye in (30, 31)], [real_templates, tmp_path / "real"]
    )
    irisfast.write_audit(audit, tmp_path / "report")
    assert [(each.status, each.nearest_real) for each in audit.images] == [("leak", f"real/{name}")] * 2


def test_check_images_with_impostor_frames_leaves_file_unchecked(detector, render_impostor, tmp_path):
    write_container(tmp_path / "frame.tif", render_impostor(0), render_impostor(1))
    (finding,) = detector.check_images(tmp_path)
    assert (finding.status, finding.reason.partition(":")[0]) == ("unchecked", "more than one frame")


@pytest.mark.parametrize("radius_ratio", [0.75, 1.25])
def test_check_images_with_wrong_manifest_boundaries_finds_leak(
    detector, render_real_eye, radius_ratio, tmp_path
):
    eye = render_real_eye(3)
    write_png(tmp_path / "eye.png", eye.image)
    circles = fit_circles(eye.boundaries)
    circles[1, 2] *= radius_ratio
    header = "path,pupil_x,pupil_y,pupil_radius,iris_x,iris_y,iris_radius"
    (tmp_path / "list.csv").write_text(f"{header}\neye.png,{','.join(map(str, circles.ravel()))}\n")
    (finding,) = detector.check_images(tmp_path / "list.csv")
    assert (finding.status, finding.variant) == ("leak", "resegmented")
