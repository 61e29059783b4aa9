import math

import numpy as np
import pytest

pytest.importorskip("torch")

import irisfast
import torch
from irisfast.encoding.crops import crop_iris
from irisfast.errors import InputError
from irisfast.nn.geometry import ImageGeometry, normalize_pixels, quantize_images
from irisfast.nn.models.attributes import (
    ATTRIBUTE_VECTORS,
    POSES,
    Pose,
    PoseSampler,
    apply_attributes,
    compute_attribute_loss,
    compute_attribute_probabilities,
)
from irisfast.simulation import simulate_eye, simulate_strip

UPRIGHT = Pose(0, (0, 0), "usual")


def apply_poses(image, poses, periodic=False):
    images = normalize_pixels(torch.from_numpy(image)).expand(len(poses), 1, -1, -1)
    attributes = ATTRIBUTE_VECTORS[[POSES.index(pose) for pose in poses]]
    return quantize_images(apply_attributes(images, attributes, ImageGeometry(*image.shape, periodic))[:, 0])


def test_pose_bits_thesis_examples_match():
    assert Pose(10, (0, 0), "dilated").bits == [0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1]
    assert Pose(12, (0, 0), "contracted").bits == [0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1, 0]


def test_apply_attributes_crop_keeps_identity_and_has_requested_pose():
    eye = simulate_eye(3, 0)
    crop = crop_iris(eye.image, eye.boundaries)
    poses = [UPRIGHT, Pose(18, (-10, 10), "dilated"), Pose(10, (5, 5), "contracted")]
    images = apply_poses(crop, poses)
    gallery = irisfast.encode(images)
    centres = gallery.attributes["boundaries"][:, 1].mean(axis=1)
    pupil_diameters = np.ptp(gallery.attributes["boundaries"][:, 0, :, 0], axis=1)
    match = irisfast.compare(gallery, gallery, [(0, 1), (0, 2)])
    assert np.array_equal(images[0], crop)
    assert pupil_diameters[2] + 8 < pupil_diameters[0] < pupil_diameters[1] - 8
    np.testing.assert_allclose(centres[1:] - centres[0], [(-10, 10), (5, 5)], atol=2)
    np.testing.assert_allclose(match.shift * 360 / 256, [18, 10], atol=1.5)
    assert (match.distance < 0.15).all()


def test_apply_attributes_strip_rotates_clockwise_with_small_residual():
    strip = simulate_strip(3, 0)[0]
    poses = [UPRIGHT, Pose(15, (0, 0), "usual"), Pose(0, (10, 10), "dilated")]
    gallery = irisfast.encode_strips(apply_poses(strip, poses, periodic=True))
    match = irisfast.compare(gallery, gallery, [(0, 1), (0, 2)])
    assert match.shift.tolist() == [11, 0] and match.distance[0] < 0.05 < match.distance[1] < 0.25


def test_pose_choice_sampling_exhausts_values_before_repeating():
    for row in PoseSampler(angles=(0, 18), pupils=("dilated",)).sample_indices(20, 5).tolist():
        angles, offsets, pupils = zip(*(POSES[index] for index in row), strict=True)
        assert set(angles[:2]) == set(angles[2:4]) == {0, 18} and len(set(offsets)) == 5
        assert set(pupils) == {"dilated"}


def test_pose_choice_invalid_angle_raises():
    with pytest.raises(InputError, match="angle must be one of 0, 10"):
        PoseSampler(angles=(7,))


def test_attribute_loss_known_logits_sums_three_cross_entropies():
    logits = torch.zeros(2, 12)
    logits[:, 0] = math.log(4)
    logits[:, 11] = math.log(2)
    attributes = torch.tensor([UPRIGHT.bits, Pose(10, (5, 5), "dilated").bits]).float()
    expected = (math.log(2 * 5 * 4) + math.log(8 * 5 * 2)) / 2
    assert compute_attribute_loss(logits, attributes).item() == pytest.approx(expected)
    assert compute_attribute_probabilities(logits)[0, [0, 1, 5, 10, 11]].tolist() == pytest.approx(
        [0.5, 0.125, 0.2, 0.25, 0.5]
    )
