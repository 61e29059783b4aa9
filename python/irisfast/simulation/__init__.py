"""Procedural eyes with exact ground truth."""

from irisfast.simulation.attacks import ATTACKS, simulate_attack
from irisfast.simulation.cameras import CAMERAS, Camera
from irisfast.simulation.captures import simulate_eye, simulate_strip
from irisfast.simulation.rendering import SimulatedEye, render_eye
from irisfast.simulation.texture import iris_texture

__all__ = [
    "ATTACKS",
    "CAMERAS",
    "Camera",
    "SimulatedEye",
    "iris_texture",
    "render_eye",
    "simulate_attack",
    "simulate_eye",
    "simulate_strip",
]
