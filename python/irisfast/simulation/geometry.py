"""The geometry of a simulated eye: its anatomy, its pose in the image, and its eyelids."""

from dataclasses import dataclass

import cv2
import numpy as np

from irisfast.io.formats.contours import RAY_COUNT
from irisfast.simulation.cameras import Camera

_ANGLE_STEPS = 1024
_HARMONICS = np.arange(2, 5)[:, None]
_FOURIER_BASIS = np.exp(2j * np.pi * _HARMONICS * np.arange(_ANGLE_STEPS + 1) / _ANGLE_STEPS)
# Each iteration multiplies the error by the pupil's offset over the iris width, which is about 0.1.
_FIXED_POINT_ITERATIONS = 3


@dataclass(frozen=True)
class Anatomy:
    """An identity's shape, which is constant across captures. Lengths are in iris radii."""

    fourier_coefficients: np.ndarray  # complex (2, 3): harmonics 2 to 4 of the pupil and limbus radii
    pupil_offset: np.ndarray  # (x, y) from the limbus centre
    fissure_half_width: float  # from the centre of the palpebral fissure to an eye corner
    fissure_slope: float  # of the line between the eye corners
    eyelash_count: int
    eyelash_length: float


@dataclass(frozen=True)
class EyePose:
    """One capture's geometry. In eye coordinates, the limbus is the unit circle at the origin."""

    centre: np.ndarray  # (x, y) of the limbus, in pixels
    radius: float  # of the limbus, in pixel rows
    horizontal_scale: float
    roll: float  # radians, clockwise
    dilation: float
    pupil_offset: np.ndarray  # in iris radii, along the image axes
    boundary_radii: np.ndarray  # float32 (2, steps + 1): pupil and limbus by image angle, in iris radii

    @property
    def scale(self) -> np.ndarray:
        """Pixels per iris radius, as (x, y)."""
        return self.radius * np.array([self.horizontal_scale, 1])

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Transform points (..., 2) from eye coordinates to pixel coordinates."""
        return self.centre + points @ _make_rotation_matrix(self.roll).T * self.scale

    def compute_boundaries(self) -> np.ndarray:
        """Return the pupil and limbus contours (2, RAYS, 2) in pixel coordinates."""
        angles = 2 * np.pi * np.arange(RAY_COUNT) / RAY_COUNT
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        points = self.boundary_radii[:, : -1 : _ANGLE_STEPS // RAY_COUNT, None] * directions
        points[0] += self.pupil_offset
        return (self.centre + points * self.scale).astype(np.float32)

    def compute_window(self, half_size: float, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """Return the rows and columns within `half_size` iris radii of the centre, clipped to `shape`."""
        left, top = np.maximum(self.centre - half_size * self.scale, 0).astype(int)
        right, bottom = (self.centre + half_size * self.scale + 2).astype(int)
        return slice(top, min(bottom, shape[0])), slice(left, min(right, shape[1]))

    def compute_polar_coordinates(self, window: tuple[slice, slice]) -> tuple[np.ndarray, np.ndarray]:
        """Return each pixel's rubber sheet (t, angle), solving q = (1 − t) pupil(angle) + t limbus(angle)."""
        rows, columns = window
        x = ((np.arange(columns.start, columns.stop) - self.centre[0]) / self.scale[0]).astype(np.float32)
        y = ((np.arange(rows.start, rows.stop) - self.centre[1]) / self.scale[1]).astype(np.float32)
        offset_x, offset_y = self.pupil_offset.tolist()
        t = np.full((len(y), len(x)), 0.5, np.float32)
        for iteration in range(_FIXED_POINT_ITERATIONS):
            pupil_weight = 1 - np.clip(t, 0, 1)
            distance, angle = cv2.cartToPolar(
                x - offset_x * pupil_weight, y[:, None] - offset_y * pupil_weight
            )
            if iteration < _FIXED_POINT_ITERATIONS - 1:  # Circular boundaries suffice to find the angle.
                t = (distance - self.dilation) / (1 - self.dilation)
        angle_index = (angle * (_ANGLE_STEPS / (2 * np.pi)) + 0.5).astype(np.intp)
        pupil_radius, limbus_radius = self.boundary_radii.take(angle_index, axis=1, mode="clip")
        return (distance - pupil_radius) / (limbus_radius - pupil_radius), angle


@dataclass(frozen=True)
class EyelidMargins:
    """The eyelid margins as polylines (points, 2) from corner to corner, in eye coordinates."""

    upper: np.ndarray
    lower: np.ndarray


def sample_anatomy(rng: np.random.Generator) -> Anatomy:
    stds = np.array([[0.012, 0.005, 0.003], [0.006, 0.002, 0.001]])
    fourier_coefficients = stds * (rng.normal(size=(2, 3)) + 1j * rng.normal(size=(2, 3)))
    fourier_coefficients[1, 0] += 0.01  # A limbus is slightly wider than it is high.
    return Anatomy(
        fourier_coefficients,
        pupil_offset=rng.uniform(-0.045, 0.045, 2),
        fissure_half_width=rng.uniform(2.1, 2.5),
        fissure_slope=rng.uniform(-0.08, 0.08),
        eyelash_count=int(rng.integers(90, 170)),
        eyelash_length=rng.uniform(0.28, 0.45),
    )


def sample_pose(anatomy: Anatomy, camera: Camera, rng: np.random.Generator) -> EyePose:
    image_size = np.array([camera.width, camera.height])
    radius = rng.uniform(*camera.iris_size) * camera.height / 2
    max_offset = np.maximum(image_size * (0.5 - camera.padding) - radius * np.array([camera.squash, 1]), 0)
    centre = (image_size - 1) / 2 + camera.off_centre * max_offset * rng.uniform(-1, 1, 2)
    roll = float(np.radians(camera.roll * rng.triangular(-1, 0, 1)))
    dilation = rng.uniform(*camera.dilation)
    rotated_coefficients = anatomy.fourier_coefficients * np.exp(-1j * roll * _HARMONICS.T)
    radii = (1 + (rotated_coefficients[:, :, None] * _FOURIER_BASIS).real.sum(axis=1)) * [[dilation], [1]]
    pupil_offset = _make_rotation_matrix(roll) @ anatomy.pupil_offset + rng.uniform(-0.008, 0.008, 2)
    return EyePose(centre, radius, camera.squash, roll, dilation, pupil_offset, radii.astype(np.float32))


def sample_eyelids(anatomy: Anatomy, camera: Camera, rng: np.random.Generator) -> EyelidMargins:
    t = np.linspace(-1, 1, 41)
    x = anatomy.fissure_half_width * t + rng.uniform(-0.25, 0.25)
    corner_y = 0.25
    baseline = corner_y + anatomy.fissure_slope * x
    parabola = 1 - t**2
    upper_height = 1 - rng.uniform(*camera.droop)
    lower_height = rng.uniform(0.85, 1.12)
    upper_y = baseline - (upper_height + corner_y) * parabola
    lower_y = baseline + (lower_height - corner_y) * parabola
    return EyelidMargins(np.stack([x, upper_y], axis=-1), np.stack([x, lower_y], axis=-1))


def _make_rotation_matrix(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
