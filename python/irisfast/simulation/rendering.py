"""Renders an eye image from a polar iris texture, through a camera model."""

from dataclasses import dataclass

import cv2
import numpy as np

from irisfast.errors import InputError
from irisfast.simulation import periocular
from irisfast.simulation.cameras import Camera, resolve_camera
from irisfast.simulation.geometry import EyePose, sample_anatomy, sample_eyelids, sample_pose
from irisfast.simulation.noise import SimulationStream, create_rng, sample_white_noise

_IRIS_WINDOW_HALF_SIZE = 1.12  # In iris radii. The window contains the limbus and its transition.
_LIMBUS_TRANSITION_WIDTH = 0.09  # In iris radii.
_SPECULAR_LEVEL = 420.0  # Far above 255, so that a reflection saturates and blooms.
_HAZE_LEVEL = 170.0
_OCCLUSION_THRESHOLD = 96  # A pixel is masked where a layer's alpha is at least this, out of 255.


@dataclass(frozen=True)
class SimulatedEye:
    """One capture, with its ground truth."""

    image: np.ndarray  # uint8 (H, W); the red channel if the camera has a tint
    boundaries: np.ndarray  # float32 (2, 64, 2): pupil and limbus, clockwise from 3 o'clock, as (x, y)
    mask: np.ndarray  # bool (H, W), true on visible iris
    rotation: float  # the eye's clockwise rotation, in degrees
    photo: np.ndarray  # the camera's output: `image` itself, or RGB (H, W, 3) if it has a tint
    camera: Camera  # the camera that was simulated


def render_eye(
    texture: np.ndarray,
    identity: int = 0,
    sample: int = 0,
    seed: int = 0,
    camera: Camera | str = "close-up",
    *,
    hair: bool = True,
) -> SimulatedEye:
    """Render an eye whose iris is `texture`: a polar strip (rows, columns) of grey levels, of any size.

    `identity` determines the eye's shape, and `sample` its pose, eyelids and illumination.
    """
    if texture.ndim != 2 or min(texture.shape) < 2:
        raise InputError(
            f"texture must be one polar strip (rows, columns) of at least 2 × 2, not of shape {texture.shape}"
        )
    anatomy = sample_anatomy(create_rng(SimulationStream.ANATOMY, seed, identity))
    rng = create_rng(SimulationStream.SCENE, seed, identity, sample)
    camera = resolve_camera(camera, rng)
    pose = sample_pose(anatomy, camera, rng)
    eyelids = sample_eyelids(anatomy, camera, rng)

    scene, mask = _render_eyeball(texture, pose, camera)
    skin_layer = 255 - periocular.render_fissure_layer(eyelids, pose, mask.shape)
    dark_layer = periocular.render_hair_layer(anatomy, eyelids, pose, mask.shape, rng) * np.uint8(hair)
    if camera.spectacles:
        dark_layer = np.maximum(dark_layer, periocular.render_spectacle_layer(pose, mask.shape, rng))
    specular_layer = periocular.render_specular_layer(pose, camera, rng)
    scene += (periocular.render_skin(pose, camera, rng) - scene) * _normalize_alpha(skin_layer)
    scene *= periocular.render_shading(eyelids, pose, camera, rng) * _normalize_alpha(255 - dark_layer)
    scene += _SPECULAR_LEVEL * _normalize_alpha(specular_layer)
    mask &= (np.maximum(skin_layer, dark_layer) < _OCCLUSION_THRESHOLD) & (specular_layer == 0)

    sensor_image = _apply_sensor_model(scene, camera, rng)
    rotation = float(np.degrees(pose.roll))
    return finalize_capture(sensor_image, pose.compute_boundaries(), mask, rotation, camera)


def finalize_capture(
    sensor_image: np.ndarray, boundaries: np.ndarray, mask: np.ndarray, rotation: float, camera: Camera
) -> SimulatedEye:
    """Apply the camera's border, tint and compression to a uint8 sensor image."""
    photo = _apply_tint_and_compression(_fill_border(sensor_image, camera, camera.padding_level), camera)
    image = photo if photo.ndim == 2 else np.ascontiguousarray(photo[..., 0])
    return SimulatedEye(image, boundaries, _fill_border(mask, camera, 0), rotation, photo, camera)


def _normalize_alpha(layer: np.ndarray) -> np.ndarray:
    return layer * np.float32(1 / 255)


def _render_eyeball(texture: np.ndarray, pose: EyePose, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Return the grey levels of sclera, iris and pupil over the whole image, and the iris mask."""
    shape = (camera.height, camera.width)
    window = pose.compute_window(_IRIS_WINDOW_HALF_SIZE, shape)
    t, angle = pose.compute_polar_coordinates(window)
    iris = _remap_texture(texture, np.clip(t, 0, 1), angle - pose.roll, pose)
    iris_width = 1 - pose.dilation
    iris += (camera.pupil_level - iris) * np.clip(0.5 - t * (iris_width * pose.radius), 0, 1)
    iris += (camera.sclera_level - iris) * np.clip(
        0.5 + (t - 1) * (iris_width / _LIMBUS_TRANSITION_WIDTH), 0, 1
    )
    scene = np.full(shape, camera.sclera_level, np.float32)
    scene[window] = iris
    mask = np.zeros(shape, bool)
    mask[window] = (t >= 0) & (t <= 1)
    return scene, mask


def _remap_texture(texture: np.ndarray, t: np.ndarray, angle: np.ndarray, pose: EyePose) -> np.ndarray:
    """Sample the texture at each pixel's (t, angle), after downsampling it to prevent aliasing."""
    source_height, source_width = texture.shape
    height = int(np.clip(1.5 * pose.radius * (1 - pose.dilation), 2, source_height))
    width = int(np.clip(2 * np.pi * pose.radius, 2, source_width))
    downsampled = cv2.resize(texture.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
    # cv2.resize aligns pixel edges, not pixel centres, hence the half-pixel offsets.
    x = angle * (width / (2 * np.pi)) + 0.5 * (width / source_width - 1)
    y = np.clip((t * (source_height - 1) + 0.5) * (height / source_height) - 0.5, 0, height - 1)
    return cv2.remap(downsampled, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _apply_sensor_model(scene: np.ndarray, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    """Apply optical blur, gain, stray light and noise, and quantise to uint8."""
    blurred = cv2.GaussianBlur(scene, (0, 0), max(rng.uniform(*camera.blur), 0.01))
    gain = rng.uniform(*camera.gain) * (1 - camera.haze)
    noise = sample_white_noise(rng, scene.shape)
    return cv2.addWeighted(blurred, gain, noise, camera.noise, camera.haze * _HAZE_LEVEL, dtype=cv2.CV_8U)


def _fill_border(image: np.ndarray, camera: Camera, fill_value: int) -> np.ndarray:
    if not camera.padding:
        return image
    top = round(camera.padding * camera.height)
    left = round(camera.padding * camera.width)
    interior = np.s_[top : camera.height - top, left : camera.width - left]
    padded = np.full_like(image, fill_value)
    padded[interior] = image[interior]
    return padded


def _apply_tint_and_compression(image: np.ndarray, camera: Camera) -> np.ndarray:
    if camera.tint:
        green, blue = (cv2.convertScaleAbs(image, alpha=gain) for gain in camera.tint)
        image = cv2.merge([blue, green, image])
    if camera.jpeg_quality:
        _, jpeg_bytes = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, camera.jpeg_quality])
        image = np.asarray(cv2.imdecode(jpeg_bytes, cv2.IMREAD_UNCHANGED))
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if camera.tint else image
