"""Samples candidate identities from a trained generator, in batches that depend only on seed and index."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import cv2
import numpy as np
import torch

from irisfast.encoding.presets import get_preset
from irisfast.nn.geometry import quantize_images
from irisfast.nn.models.attributes import POSES, PoseSampler
from irisfast.runtime.options import ExecutionOptions
from irisfast.simulation.cameras import Camera
from irisfast.simulation.rendering import render_eye
from irisfast.training.evaluators.sampling import compute_batch_size, create_noise_rng
from irisfast.training.recipes.base.gan import GeneratorRecipe
from irisfast.training.recipes.base.identity import IdentityRecipe

NO_POSE = -1
PUPIL_ORDER = ("contracted", "usual", "dilated")  # each covers a third of a camera's dilation range


@dataclass(frozen=True, eq=False)
class Candidates:
    """A batch of N candidate identities, each with the same number of samples."""

    generated: np.ndarray  # uint8 (N, samples, H, W), in the model's view
    pose_indices: np.ndarray  # (N, samples): indices into POSES, or NO_POSE
    rendered: np.ndarray | None = None  # uint8 (N, samples, H', W'): the strips rendered as eyes

    def __len__(self) -> int:
        return len(self.pose_indices)

    @property
    def output_images(self) -> np.ndarray:
        """The images that are written if their identity is kept."""
        return self.generated if self.rendered is None else self.rendered

    def take(self, rows: np.ndarray) -> Self:
        rendered = None if self.rendered is None else self.rendered[rows]
        return type(self)(self.generated[rows], self.pose_indices[rows], rendered)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        rendered = [batch.rendered for batch in batches if batch.rendered is not None]
        return cls(
            np.concatenate([batch.generated for batch in batches]),
            np.concatenate([batch.pose_indices for batch in batches]),
            np.concatenate(rendered) if rendered else None,
        )


@dataclass(frozen=True)
class CandidateSampler:
    recipe: GeneratorRecipe
    sample_count: int  # per identity
    seed: int
    poses: PoseSampler
    camera: Camera | None  # renders each strip as an eye, if given
    execution: ExecutionOptions

    def iterate_batches(self, first_batch_index: int) -> Iterator[Candidates]:
        """Yield batches without end. Their size is fixed, so no identity depends on how many are consumed."""
        view_transform = self.recipe.data.view_transform
        identity_count = max(
            1, compute_batch_size(self.recipe.generator, view_transform.geometry) // self.sample_count
        )
        shape = (identity_count, self.sample_count)
        for batch_index in count(first_batch_index):
            with torch.inference_mode():
                images, pose_indices = self._sample_images(identity_count, batch_index)
                generated = view_transform.restore_aspect_ratio(quantize_images(images[:, 0]))
            rendered = None
            if self.camera is not None:
                first_identity = batch_index * identity_count
                eyes = self._render_eyes(generated, pose_indices.tolist(), first_identity, self.camera)
                rendered = eyes.reshape(*shape, *eyes.shape[1:])
            yield Candidates(
                generated.reshape(*shape, *generated.shape[1:]), pose_indices.numpy().reshape(shape), rendered
            )

    def _sample_images(self, identity_count: int, batch_index: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a batch's images, with each identity's samples consecutive, and their pose indices."""
        recipe = self.recipe
        rng = create_noise_rng(self.seed, batch_index)
        if isinstance(recipe, IdentityRecipe):
            return recipe.sample_identities(
                recipe.generator, identity_count, self.sample_count, rng, self.poses
            )
        return recipe.sample_images(recipe.generator, identity_count, rng), torch.full(
            (identity_count,), NO_POSE
        )

    def _render_eyes(
        self, strips: np.ndarray, pose_indices: list[int], first_identity: int, camera: Camera
    ) -> np.ndarray:
        texture_size = np.maximum(get_preset("default").strip_shape, strips.shape[1:])[::-1].tolist()

        def render_strip(index: int, strip: np.ndarray) -> np.ndarray:
            identity, sample = divmod(index, self.sample_count)
            texture = cv2.resize(strip, texture_size, interpolation=cv2.INTER_CUBIC)
            posed_camera = _apply_pose(camera, pose_indices[index])
            return render_eye(texture, first_identity + identity, sample, self.seed, posed_camera).image

        return np.stack(list(self.execution.create_executor().map(render_strip, enumerate(strips))))


def _apply_pose(camera: Camera, pose_index: int) -> Camera:
    """Restrict the dilation to the pose's pupil. The roll is zero, as the strip is already rotated."""
    if pose_index == NO_POSE:
        return camera
    pupil_index = PUPIL_ORDER.index(POSES[pose_index].pupil)
    edges = np.linspace(*camera.dilation, len(PUPIL_ORDER) + 1)
    return replace(camera, roll=0.0, dilation=(edges[pupil_index], edges[pupil_index + 1]))
