"""Families of plants: altered copies of real images, put into a synthetic set for the audit to find."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import irisfast
import numpy as np
from irisfast.encoding.segmentation import Segmentation
from irisfast.simulation import simulate_eye

from bench.common import alterations
from bench.common.alterations import Alteration, Rng

SIMULATED_IDENTITY_COUNT = 1_000_000  # enough that the simulated tiles of two grids rarely match

PlantFactory = Callable[[np.ndarray, Segmentation, Rng], np.ndarray]


@dataclass(frozen=True)
class PlantFamily:
    name: str
    create_plant: PlantFactory
    uses_held_out_capture: bool = False  # the source image is not in the real set, but its identity is
    is_polar: bool = False


def flip_image(image: np.ndarray, boundaries: np.ndarray, rng: Rng) -> np.ndarray:
    return np.ascontiguousarray(np.flip(image, int(rng.integers(2))))


def chain_alterations(*steps: Alteration) -> PlantFactory:
    def create_plant(image: np.ndarray, segmentation: Segmentation, rng: Rng) -> np.ndarray:
        for alter in steps:
            image = alter(image, segmentation.boundaries, rng)
        return image

    return create_plant


def apply_mask(image: np.ndarray, segmentation: Segmentation, rng: Rng) -> np.ndarray:
    return image * segmentation.mask


def cut_out_disc(image: np.ndarray, segmentation: Segmentation, rng: Rng) -> np.ndarray:
    """Blacken everything outside the limbus."""
    limbus = np.rint(segmentation.boundaries[1]).astype(np.int32)
    return image * cv2.fillPoly(np.zeros_like(image), [limbus], 1)


def create_grid(
    row_count: int, column_count: int, image: np.ndarray, segmentation: Segmentation, rng: Rng
) -> np.ndarray:
    """Put the image at a random position in a grid. The other tiles are simulated, so only one is a leak."""
    identities = rng.integers(SIMULATED_IDENTITY_COUNT, size=row_count * column_count - 1).tolist()
    tiles = [cv2.resize(simulate_eye(identity, 0).image, image.shape[::-1]) for identity in identities]
    tiles.insert(int(rng.integers(len(tiles) + 1)), image)
    return np.block([tiles[start : start + column_count] for start in range(0, len(tiles), column_count)])


def create_reversed_strip(image: np.ndarray, segmentation: Segmentation, rng: Rng) -> np.ndarray:
    """Unwrap the iris into a polar strip whose row 0 is at the limbus."""
    strips = irisfast.unwrap(image[None], segmentation.boundaries[None], device="cpu")
    return np.ascontiguousarray(strips.images[0, ::-1])


PLANT_FAMILIES = (
    PlantFamily("flipped", chain_alterations(flip_image)),
    PlantFamily("rotated", chain_alterations(alterations.rotate_image)),
    PlantFamily("blurred", chain_alterations(alterations.blur_image)),
    PlantFamily("rescaled", chain_alterations(alterations.rescale_image)),
    PlantFamily("recompressed", chain_alterations(alterations.compress_jpeg)),
    PlantFamily("another capture", chain_alterations(), uses_held_out_capture=True),
    PlantFamily(
        "another capture, altered in all five ways",
        chain_alterations(
            alterations.blur_image,
            flip_image,
            alterations.rotate_image,
            alterations.rescale_image,
            alterations.compress_jpeg,
        ),
        uses_held_out_capture=True,
    ),
    PlantFamily("iris times its mask", apply_mask),
    PlantFamily("iris disc on black", cut_out_disc),
    PlantFamily("2 × 2 grid", partial(create_grid, 2, 2)),
    PlantFamily("pair side by side", partial(create_grid, 1, 2)),
    PlantFamily("strip with the limbus in row 0", create_reversed_strip, is_polar=True),
)
