import cv2
import numpy as np
import pytest
from irisfast.auditing.leaks.sample_grids import find_eye_in_strip
from irisfast.encoding.presets import get_preset


@pytest.mark.parametrize(("row_count", "column_count"), [(2, 2), (3, 1), (1, 3), (1, 8), (2, 8)])
def test_check_images_of_eye_grid_withholds_it(
    detector, render_real_eye, render_impostor, row_count, column_count
):
    """The last three shapes are as wide as a polar strip."""
    tiles = [render_impostor(eye) for eye in range(row_count * column_count)]
    tiles[1] = render_real_eye(3).image
    grid = np.block([tiles[start : start + column_count] for start in range(0, len(tiles), column_count)])
    assert detector.check_images([grid])[0].status != "clean"


def test_check_images_of_eye_padded_to_strip_shape_finds_leak(detector, render_real_eye):
    image = render_real_eye(3).image
    padded = np.pad(image, ((0, 0), (2 * image.shape[1], image.shape[1])))
    assert detector.check_images([padded])[0].status == "leak"


def test_check_images_of_stacked_strips_withholds_them(detector, render_strip):
    stacks = [np.vstack([render_strip(eye), render_strip(eye, is_real=False)]) for eye in range(6)]
    assert "clean" not in detector.check_images(stacks).status


def test_check_images_of_eye_among_strips_withholds_it(detector, render_real_eye, render_strip):
    images = [render_strip(0, is_real=False), render_real_eye(3).image, render_strip(1, is_real=False)]
    assert detector.check_images(images).releasable.tolist() == [True, False, True]


def test_find_eye_in_strip_lower_than_an_iris_finds_none(render_real_eye):
    """The tiles of this strip, stacked, would reassemble the eye, as those of real texture do by chance."""
    eye = cv2.resize(render_real_eye(3).image, (128, 96), interpolation=cv2.INTER_AREA)
    assert not list(find_eye_in_strip(np.hstack(np.split(eye, 3)), get_preset("default")))
