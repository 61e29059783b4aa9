from dataclasses import replace

import cv2
import numpy as np
import pytest
from irisfast.errors import InputError
from irisfast.simulation import CAMERAS, Camera, iris_texture, render_eye, simulate_eye, simulate_strip

IDEAL_CAMERA = Camera(640, 480, blur=(0, 0), noise=0, gain=(1, 1), vignette=0, droop=(-0.2, -0.2))


def unwrap_rubber_sheet(image, boundaries, row_count=33):
    t = np.linspace(0, 1, row_count, dtype=np.float32)[:, None, None]
    points = (1 - t) * boundaries[0] + t * boundaries[1]
    return cv2.remap(image.astype(np.float32), points[..., 0], points[..., 1], cv2.INTER_LINEAR)


def compute_max_correlation(a, b):
    """Return the maximum correlation of two strips' fine angular detail, over all rotations."""
    a, b = (x.astype(float) - np.roll(x, 4, axis=1) for x in (a, b))
    products = np.fft.irfft(np.fft.rfft(a) * np.fft.rfft(b).conj()).sum(axis=0)
    return products.max() / np.linalg.norm(a) / np.linalg.norm(b)


def test_simulate_eye_same_arguments_give_same_image():
    first = simulate_eye(3, 1, seed=7).image
    assert np.array_equal(first, simulate_eye(3, 1, seed=7).image)
    for other in [simulate_eye(4, 1, seed=7), simulate_eye(3, 2, seed=7), simulate_eye(3, 1, seed=8)]:
        assert not np.array_equal(first, other.image)


@pytest.mark.parametrize("camera", [*CAMERAS, *["varied"] * 10])
def test_simulate_eye_each_camera_shows_most_of_iris(camera, request):
    eye = simulate_eye(request.node.callspec.indices["camera"], 0, camera=camera)
    assert eye.image.shape == eye.mask.shape == (eye.camera.height, eye.camera.width)
    assert (eye.image.dtype, eye.mask.dtype, eye.boundaries.dtype) == (np.uint8, bool, np.float32)
    assert eye.photo.ndim == (3 if eye.camera.tint else 2)
    pupil_area, limbus_area = (cv2.contourArea(contour) for contour in eye.boundaries)
    assert 0.6 < eye.mask.sum() / (limbus_area - pupil_area) < 1.01
    assert (eye.boundaries > -2).all() and (eye.boundaries < np.add(eye.image.shape[::-1], 2)).all()


@pytest.mark.parametrize("squash", [1.0, 0.75])
def test_render_eye_ground_truth_boundaries_and_rotation_are_exact(squash):
    """Unwrapping along the ground-truth boundaries recovers a texture that encodes its own position."""
    camera = replace(IDEAL_CAMERA, squash=squash, roll=40)
    t = np.linspace(0, 1, 64)[:, None]
    angle = np.linspace(0, 2 * np.pi, 512, endpoint=False)
    flat_field = render_eye(np.full((64, 512), 128.0), 5, 2, camera=camera)
    eye = render_eye(128 + 60 * np.sin(24 * angle + 20 * t), 5, 2, camera=camera)
    actual = unwrap_rubber_sheet(eye.image / np.maximum(flat_field.image, 1), eye.boundaries) * 128
    rotated_angle = angle[::8] - np.radians(eye.rotation)
    expected = 128 + 60 * np.sin(24 * rotated_angle + 20 * np.linspace(0, 1, 33)[:, None])
    is_visible = unwrap_rubber_sheet(eye.mask, eye.boundaries) == 1
    assert np.abs(actual - expected)[2:-4][is_visible[2:-4]].mean() < 1.5  # A half-pixel error gives about 3.


def test_render_eye_mask_matches_visible_texture():
    dark, bright = (render_eye(np.full((8, 8), level), 2, 0, camera=Camera(noise=0)) for level in (60, 160))
    shows_texture = bright.image.astype(int) - dark.image > 40
    assert (shows_texture & dark.mask).sum() / (shows_texture | dark.mask).sum() > 0.96


def test_iris_texture_different_identities_are_uncorrelated_at_any_rotation_or_flip():
    textures = [iris_texture(identity, seed) for identity in range(6) for seed in range(2)]
    for index, a in enumerate(textures):
        for b in textures[:index]:
            assert max(compute_max_correlation(a, b), compute_max_correlation(a, b[:, ::-1])) < 0.13
    assert compute_max_correlation(simulate_strip(0, 0)[0], textures[0]) > 0.3


def test_simulate_strip_custom_shape_resizes_image_and_mask():
    strip, mask = simulate_strip(0, 0, shape=(32, 256))
    assert strip.shape == mask.shape == (32, 256)
    assert mask[0].all() and not mask[-1, 192]  # The upper eyelid is at 270°.


def test_simulate_eye_invalid_camera_or_seed_raises():
    with pytest.raises(InputError, match=r"unknown camera 'x'.*close-up"):
        simulate_eye(0, 0, camera="x")
    with pytest.raises(InputError, match="negative"):
        simulate_eye(0, 0, seed=-1)
