"""The thesis's 12-bit attribute vector: one of five angles, one of five offsets, contraction and dilation."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from irisfast.encoding.crops import CROP_HALF_SIDE, CROP_SIZE
from irisfast.errors import InputError
from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.ops.grid_sampling import make_pixel_centres, sample_grid
from irisfast.nn.ops.normalization import EPSILON

ANGLES = (0, 10, 12, 15, 18)  # Degrees clockwise.
OFFSETS = ((0, 0), (5, 5), (10, 10), (-10, 10), (-10, -10))  # (x, y), in pixels of a 256 × 256 crop.
PUPILS = ("usual", "contracted", "dilated")  # Manifests store these values.
ATTRIBUTE_VALUES: tuple[tuple, ...] = ANGLES, OFFSETS, PUPILS
ATTRIBUTE_DIM = 12
IRIS_WIDTH_CHANGE = 0.12  # The relative change of the iris width on contraction or dilation.
# The rubber sheet model cancels an offset and a change of pupil size, so a strip shows only their residuals.
CENTRING_ERROR = 0.1  # The residual fraction of an offset.
RADIAL_NONLINEARITY = 0.1  # Tissue stretches non-linearly: the middle row moves by a quarter of this.
# Typical values, in iris radii.
IRIS_WIDTH = 0.6
MID_IRIS_RADIUS = 0.7


class Pose(NamedTuple):
    angle: int
    offset: tuple[int, int]
    pupil: str

    @property
    def bits(self) -> list[bool]:
        """The attribute vector: one-hot angle and offset, followed by the contracted and dilated bits."""
        groups = zip(self, (ANGLES, OFFSETS, PUPILS[1:]), strict=True)
        return [selected == value for selected, values in groups for value in values]


POSES = tuple(itertools.starmap(Pose, itertools.product(*ATTRIBUTE_VALUES)))
ATTRIBUTE_VECTORS = torch.tensor([pose.bits for pose in POSES]).float()  # One row for each of POSES.


@dataclass(frozen=True)
class PoseSampler:
    """The angles, offsets and pupil states to sample from. An empty sequence allows every value."""

    angles: Sequence[int] = ()
    offsets: Sequence[tuple[int, int]] = ()
    pupils: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, values, valid_values in zip(Pose._fields, astuple(self), ATTRIBUTE_VALUES, strict=True):
            if invalid := [value for value in values if value not in valid_values]:
                choices = ", ".join(map(str, valid_values))
                raise InputError(f"{name} must be one of {choices}, not {invalid[0]!r}")

    def sample_indices(
        self, identity_count: int, sample_count: int, rng: torch.Generator | None = None
    ) -> Tensor:
        """Sample indices into POSES, with the shape (identity_count, sample_count).

        Within a row, each attribute is sampled without replacement until its values are exhausted.
        """
        pose_indices = torch.zeros(identity_count, sample_count, dtype=torch.long)
        for values, valid_values in zip(astuple(self), ATTRIBUTE_VALUES, strict=True):
            allowed = torch.tensor(
                [index for index, value in enumerate(valid_values) if value in (values or valid_values)]
            )
            permutation_count = -(-sample_count // len(allowed))
            sort_keys = torch.rand(identity_count, permutation_count, len(allowed), generator=rng)
            order = sort_keys.argsort(dim=2).flatten(1)[:, :sample_count]
            pose_indices = pose_indices * len(valid_values) + allowed[order]
        return pose_indices


DEFAULT_POSE_SAMPLER = PoseSampler()


def sample_attributes(batch_size: int, device: torch.device) -> Tensor:
    """Sample attribute vectors (batch_size, 12) uniformly over all poses."""
    return ATTRIBUTE_VECTORS[torch.randint(len(POSES), (batch_size,))].to(device)


def apply_attributes(images: Tensor, attributes: Tensor, geometry: ImageGeometry) -> Tensor:
    """Warp upright, centred crops or strips (B, 1, H, W) to the poses that `attributes` (B, 12) encode."""
    with torch.autocast(images.device.type, enabled=False):
        angle_bits, offset_bits, pupil_bits = attributes.split([len(ANGLES), len(OFFSETS), 2], dim=1)
        angle = (angle_bits @ attributes.new_tensor(ANGLES)).deg2rad()[:, None, None]
        shift_x, shift_y = (offset_bits @ attributes.new_tensor(OFFSETS) / (CROP_SIZE / 2)).T[..., None, None]
        contraction = (pupil_bits[:, 0] - pupil_bits[:, 1])[:, None, None]
        x = make_pixel_centres(geometry.width, images.device)
        y = make_pixel_centres(geometry.height, images.device)[:, None]
        compute_grid = _compute_strip_grid if geometry.periodic else _compute_crop_grid
        source_x, source_y = compute_grid(x, y, angle, shift_x, shift_y, contraction)
        return sample_grid(images.float(), source_x, source_y, geometry.periodic, "bicubic")


def _compute_crop_grid(
    x: Tensor, y: Tensor, angle: Tensor, shift_x: Tensor, shift_y: Tensor, contraction: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the source coordinates in a crop. Distances from the limbus scale as on a rubber sheet."""
    x = x - shift_x
    y = y - shift_y
    radius = torch.hypot(x, y) + EPSILON
    limbus_radius = 1 / CROP_HALF_SIDE
    limbus_distance = (limbus_radius - radius) / (1 + IRIS_WIDTH_CHANGE * contraction)
    source_radius = (limbus_radius - limbus_distance).clamp(min=0)
    scale = torch.where(radius < limbus_radius, source_radius / radius, 1)
    cos = scale * angle.cos()
    sin = scale * angle.sin()
    return cos * x + sin * y, cos * y - sin * x


def _compute_strip_grid(
    x: Tensor, y: Tensor, angle: Tensor, shift_x: Tensor, shift_y: Tensor, contraction: Tensor
) -> tuple[Tensor, Tensor]:
    theta = math.pi * (x + 1)
    error_scale = CENTRING_ERROR * CROP_HALF_SIDE
    radial_error = error_scale * (shift_x * theta.cos() + shift_y * theta.sin())
    tangential_error = error_scale * (shift_y * theta.cos() - shift_x * theta.sin())
    nonlinear_shift = RADIAL_NONLINEARITY * contraction * (1 - y.square()) / 2
    source_x = x - (angle + tangential_error / MID_IRIS_RADIUS) / math.pi
    source_y = y - 2 * radial_error / IRIS_WIDTH + nonlinear_shift
    return source_x, source_y


def compute_attribute_probabilities(logits: Tensor) -> Tensor:
    """Convert an attribute predictor's logits (B, 12) to the probability of each bit."""
    angle, offset, pupil = _compute_log_probabilities(logits)
    return torch.cat([angle, offset, pupil[:, 1:]], dim=1).exp()


def compute_attribute_loss(logits: Tensor, attributes: Tensor) -> Tensor:
    """Return the sum of the cross-entropies of angle, offset and pupil, averaged over the batch."""
    angle, offset, pupil = _compute_log_probabilities(logits)
    is_default_pupil = 1 - attributes[:, -2:].sum(dim=1)
    log_likelihood = (torch.cat([angle, offset, pupil[:, 1:]], dim=1) * attributes).sum(dim=1)
    return -(log_likelihood + pupil[:, 0] * is_default_pupil).mean()


def predict_pose_indices(logits: Tensor) -> Tensor:
    """Return the most probable indices (B, 3) into ANGLES, OFFSETS and PUPILS."""
    return torch.stack([group.argmax(dim=1) for group in _compute_log_probabilities(logits)], dim=1)


def _compute_log_probabilities(logits: Tensor) -> list[Tensor]:
    """Return the log-softmax of angle, offset and pupil. The default pupil has no bit, and a logit of 0."""
    angle, offset, pupil = logits.float().split([len(ANGLES), len(OFFSETS), 2], dim=1)
    return [group.log_softmax(dim=1) for group in (angle, offset, functional.pad(pupil, (1, 0)))]
