"""Parameters and presets of simulated iris cameras."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from irisfast.errors import InputError

ValueRange = tuple[float, float]  # the minimum and the maximum of a sampled value
VARIED_CAMERA = "varied"


@dataclass(frozen=True)
class Camera:
    """A camera's framing, illumination and sensor. Each capture samples its own value from each range."""

    width: int = 320  # in pixels
    height: int = 240  # in pixels
    iris_size: ValueRange = (0.7, 0.8)  # iris diameter / image height
    off_centre: float = 0.3  # the maximum offset, as a fraction of the margin around the iris
    roll: float = 6.0  # the maximum rotation of the eye, in degrees
    dilation: ValueRange = (0.3, 0.48)  # pupil radius / iris radius
    droop: ValueRange = (0.0, 0.35)  # how far the upper eyelid overlaps the iris, in iris radii
    squash: float = 1.0  # horizontal scale: 0.75 is a 4:3 image resized to a square
    pupil_level: float = 10.0  # grey levels, before gain and haze
    sclera_level: float = 195.0  # likewise
    skin_level: float = 185.0  # likewise
    lights: Literal["spot", "pair", "cluster", "ring"] = "spot"  # the pattern of the specular reflections
    spectacles: bool = False  # whether to render spectacles and their reflection
    gain: ValueRange = (0.9, 1.1)  # the brightness multiplier
    haze: float = 0.0  # the fraction of the contrast that is lost to stray light
    vignette: float = 0.1  # the fraction of the light that is lost in the corners
    blur: ValueRange = (0.4, 0.8)  # Gaussian sigma in pixels
    noise: float = 2.0  # standard deviation in grey levels
    padding: float = 0.0  # the fraction of the width and of the height that each border covers
    padding_level: int = 0  # the border's grey level
    tint: tuple[float, float] | None = None  # green and blue gain relative to red; None is greyscale
    jpeg_quality: int | None = None  # None disables compression


CAMERAS = {
    "close-up": Camera(),
    "vga": Camera(640, 480, iris_size=(0.42, 0.52), lights="pair", pupil_level=22, blur=(0.7, 1.3), noise=3),
    "distant": Camera(640, 480, iris_size=(0.2, 0.28), off_centre=0.6, lights="pair", vignette=0.5),
    "led-ring": Camera(320, 280, iris_size=(0.68, 0.78), lights="ring", pupil_level=40, jpeg_quality=90),
    "washed-out": Camera(
        iris_size=(0.45, 0.55), lights="cluster", pupil_level=55, sclera_level=165, haze=0.3
    ),
    "dim": Camera(iris_size=(0.55, 0.7), gain=(0.5, 0.65), vignette=0.75, sclera_level=160, noise=2.5),
    "spectacles": Camera(640, 480, iris_size=(0.34, 0.42), lights="pair", spectacles=True, pupil_level=25),
    "padded": Camera(640, 480, iris_size=(0.38, 0.48), padding=0.12, padding_level=110, lights="cluster"),
    "tinted": Camera(400, 300, iris_size=(0.4, 0.55), tint=(0.75, 0.62), jpeg_quality=70, pupil_level=25),
    "squashed": Camera(256, 256, iris_size=(0.55, 0.7), squash=0.75, lights="pair"),
}


def resolve_camera(camera: Camera | str, rng: np.random.Generator) -> Camera:
    """Return `camera` itself, the preset of that name, or a random camera for "varied"."""
    if isinstance(camera, Camera):
        return camera
    if camera == VARIED_CAMERA:
        return sample_camera(rng)
    if camera not in CAMERAS:
        raise InputError(f"unknown camera {camera!r}: choose from {', '.join([*CAMERAS, VARIED_CAMERA])}")
    return CAMERAS[camera]


def sample_camera(rng: np.random.Generator) -> Camera:
    """Sample a camera that mixes the presets' properties, with an iris of 0.2 to 0.9 image heights."""
    image_formats = [(320, 240, 1.0), (320, 280, 1.0), (400, 300, 1.0), (640, 480, 1.0), (256, 256, 0.75)]
    width, height, squash = image_formats[rng.integers(len(image_formats))]
    min_iris_diameter = 96  # pixels
    iris_size = rng.uniform(min_iris_diameter / height, 0.9)
    return Camera(
        width,
        height,
        iris_size=(iris_size, iris_size),
        off_centre=0.7,
        roll=10.0,
        dilation=(0.22, 0.58),
        droop=(0.0, 0.5),
        squash=squash,
        pupil_level=rng.uniform(5, 55),
        sclera_level=rng.uniform(155, 215),
        skin_level=rng.uniform(140, 220),
        lights=rng.choice(["spot", "pair", "cluster", "ring"]).item(),
        spectacles=rng.random() < 0.15,
        gain=(0.65, 1.2),
        haze=max(0.0, rng.uniform(-0.3, 0.35)),
        vignette=rng.uniform(0, 0.7),
        blur=(0.4, 0.6 + iris_size * height / 300),
        noise=rng.uniform(1, 4),
        padding=min(0.12, (1 - iris_size) / 3) if rng.random() < 0.2 else 0.0,
        padding_level=int(rng.choice([0, 110])),
        tint=(rng.uniform(0.65, 1), rng.uniform(0.55, 1)) if rng.random() < 0.15 else None,
        jpeg_quality=int(rng.integers(55, 95)) if rng.random() < 0.3 else None,
    )
