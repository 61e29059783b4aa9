"""The base class of the recipes that generate several samples of one identity, and their loss terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor, nn

from irisfast.nn import losses
from irisfast.nn.geometry import normalize_pixels
from irisfast.nn.layers.latent_warp import Reconstructor
from irisfast.nn.models.attributes import (
    ATTRIBUTE_VECTORS,
    DEFAULT_POSE_SAMPLER,
    PoseSampler,
    apply_attributes,
    sample_attributes,
)
from irisfast.training.engine.batches import Batch
from irisfast.training.engine.recipe import AuxiliaryRunSpec, Recipe
from irisfast.training.evaluators.identity import IdentityEvaluator
from irisfast.training.recipes.base.gan import GeneratorRecipe, GeneratorSettings
from irisfast.training.recipes.base.iris_code_loss import IrisCodeLoss
from irisfast.training.recipes.matcher import MatcherRecipe
from irisfast.training.settings import define_setting

IMPOSTOR_MARGIN = 0.5  # The distance of unrelated unit vectors, up to which a loss raises a distance.


@dataclass(frozen=True, kw_only=True)
class IdentitySettings(GeneratorSettings):
    MIN_BATCH_PER_PROCESS = 4  # two identities in two styles

    view: Literal["crop", "polar"] = "crop"
    batch: int = define_setting(32, minimum=4)
    objective: Literal["verified", "paper"] = "verified"  # The paper's lacks the next three terms.
    push: float = 10.0  # the weight of the loss that separates generated iris codes from real ones
    spread: float = 30.0  # the weight of the loss that separates the iris codes of different identities
    hold: float = 20.0  # the weight of the loss that keeps the distance of an identity's two styles in range
    hold_min: float = define_setting(0.1, maximum=0.5)  # the range of the Hamming distance of two styles
    hold_max: float = define_setting(0.12, maximum=0.5)  # the upper end of that range
    # The number of learned paths in the latent space.
    paths: int = define_setting(256, minimum=1, maximum=4096)
    # The number of radial basis functions per path.
    centres: int = define_setting(64, minimum=1, maximum=4096)
    # With few strides, identities that share their last path are similar.
    strides: int = define_setting(10, minimum=1, maximum=100)
    shift_min: float = define_setting(25.0, maximum=180)  # of a stride, in degrees on the latent sphere
    shift_max: float = define_setting(40.0, maximum=180)  # the maximum length of a stride, in degrees
    warp_weight: float = 0.1  # the weight of the reconstructor's loss, for recovering the path and the shift
    # The weight of the loss that separates an image's deep features from its source's.
    identity_weight: float = 1.0
    attribute_weight: float = 0.1  # the weight of the attribute loss
    matcher: str | None = None  # A run of the matcher recipe. Without one, it is trained first.
    helper_steps: int | None = define_setting(None, minimum=1, mutable=True)  # of each auxiliary run

    def __post_init__(self) -> None:
        self.check_order("hold_min", "hold_max")
        self.check_order("shift_min", "shift_max")

    def specify_auxiliary_run(
        self, recipe: type[Recipe], source: str | None, **values: Any
    ) -> AuxiliaryRunSpec:
        """The run has no more steps than its parent, unless `helper_steps` is set."""
        steps = {} if self.helper_steps is None else {"steps": self.helper_steps}
        return AuxiliaryRunSpec(recipe, source, values | steps, max_steps=self.steps)


@dataclass(frozen=True)
class LatentWalks:
    """The walks through latent space from source images to new identities."""

    sources: Tensor  # (N, 1, H, W)
    paths: Tensor  # (N, strides)
    magnitudes: Tensor  # (N, strides), in radians


class IdentityRecipe(GeneratorRecipe):
    """Its generator warps source images into new identities, and renders those in reference images' styles.

    Images are rendered upright. The pose is applied last, by the transform that poses the training images.
    """

    evaluator_type = IdentityEvaluator
    settings: IdentitySettings
    generator: Any
    reconstructor: Reconstructor

    @classmethod
    def list_auxiliary_runs(cls, settings: Any) -> dict[str, AuxiliaryRunSpec]:
        return {"matcher": settings.specify_auxiliary_run(MatcherRecipe, settings.matcher)}

    @property
    def matcher(self) -> nn.Module:
        return self.auxiliary_recipes["matcher"].model

    @cached_property
    def iris_code_loss(self) -> IrisCodeLoss:
        return IrisCodeLoss(self.data, next(self.parameters()).device, self.settings.threads)

    def sample_images(self, generator: nn.Module, count: int, rng: torch.Generator | None = None) -> Tensor:
        return self.sample_identities(generator, count, 1, rng)[0]

    def sample_identities(
        self,
        generator: Any,
        identity_count: int,
        sample_count: int,
        rng: torch.Generator | None,
        poses: PoseSampler = DEFAULT_POSE_SAMPLER,
    ) -> tuple[Tensor, Tensor]:
        """Return images (identity_count × sample_count, 1, H, W) by identity, and their indices in POSES."""
        device = next(generator.parameters()).device
        images = self.data.images
        rows = torch.randint(len(images), (identity_count * (1 + sample_count),), generator=rng).numpy()
        real = normalize_pixels(torch.from_numpy(images[rows][:, None]).to(device))
        identities = _apply_walks(generator, self.sample_walks(real[:identity_count], rng))
        pose_indices = poses.sample_indices(identity_count, sample_count, rng).flatten()
        attributes = ATTRIBUTE_VECTORS[pose_indices].to(device)
        identities = identities.repeat_interleave(sample_count, dim=0)
        upright = generator.render_images(identities, real[identity_count:], attributes)
        return self.apply_pose(upright, attributes), pose_indices

    def sample_walks(self, sources: Tensor, rng: torch.Generator | None = None) -> LatentWalks:
        settings = self.settings
        shape = len(sources), settings.strides
        paths = torch.randint(settings.paths, shape, generator=rng)
        length, direction = torch.rand(2, *shape, generator=rng)
        degrees = settings.shift_min + length * (settings.shift_max - settings.shift_min)
        magnitudes = torch.where(direction < 0.5, -degrees, degrees).deg2rad()
        return LatentWalks(sources, paths.to(sources.device), magnitudes.to(sources.device))

    def compute_identity_codes(self, walks: LatentWalks) -> Tensor:
        return _apply_walks(self.generator, walks)

    def apply_pose(self, images: Tensor, attributes: Tensor) -> Tensor:
        return apply_attributes(images, attributes, self.settings.geometry)

    @torch.no_grad()
    def generate_upright(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return a new identity from each image, in its neighbour's style, and the attributes used."""
        walks = self.sample_walks(batch.images)
        attributes = sample_attributes(len(batch), batch.images.device)
        identities = self.compute_identity_codes(walks)
        return self.generator.render_images(identities, batch.images.roll(1, dims=0), attributes), attributes

    def sample_mated_inputs(self, batch: Batch) -> tuple[LatentWalks, Tensor, Tensor]:
        """Return walks from half of the batch, and two references and attribute vectors for each walk.

        All first references come before all second ones.
        """
        half = len(batch) // 2
        references = batch.images[: 2 * half].roll(1, dims=0)
        walks = self.sample_walks(batch.images[:half])
        return walks, references, sample_attributes(2 * half, references.device)

    def compute_warp_loss(self, walks: LatentWalks, upright: Tensor) -> Tensor:
        """Return the reconstructor's loss (eq. 4.8, 5.10) plus the frozen matcher's (eq. 4.10, 5.11)."""
        fakes = upright[: len(walks.sources)]
        reconstruction = self.reconstructor.compute_loss(walks.sources, fakes, walks.paths, walks.magnitudes)
        separation = losses.compute_separation_loss(
            self.matcher(fakes), self.matcher(walks.sources), IMPOSTOR_MARGIN
        )
        return self.settings.warp_weight * reconstruction + self.settings.identity_weight * separation

    def compute_verified_loss(self, batch: Batch, upright: Tensor, use_push: bool = True) -> Tensor:
        """Return the iris-code terms, which the papers lack, for images from `sample_mated_inputs`."""
        settings = self.settings
        if settings.objective == "paper":
            return upright.new_zeros(())
        terms = self.iris_code_loss
        codes = terms.encode_images(upright)
        loss = settings.hold * terms.compute_hold_loss(codes, settings.hold_min, settings.hold_max)
        if settings.spread:
            loss = loss + settings.spread * terms.compute_spread_loss(codes)
        if use_push and settings.push:
            loss = loss + settings.push * terms.compute_push_loss(codes, batch.rows[: len(upright) // 2])
        return loss


def _apply_walks(generator: Any, walks: LatentWalks) -> Tensor:
    return generator.warp_identities(walks.sources, walks.paths, walks.magnitudes)
