"""The two regularisers of a discriminator that several recipes use: lazy R1 and adaptive augmentation."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor

from irisfast.nn import losses
from irisfast.nn.augment.adaptive import AdaptiveAugmentation

ADAPTATION_INTERVAL = 4  # steps

TransformT = TypeVar("TransformT", bound=AdaptiveAugmentation)


@dataclass(frozen=True)
class LazyR1:
    """The R1 penalty is expensive, so it is computed every `interval` steps and weighted by `interval`."""

    interval: int

    def track_gradient(self, real_images: Tensor, step: int) -> Tensor:
        """Return the discriminator's input, which requires a gradient on the penalised steps."""
        return real_images.detach().requires_grad_(step % self.interval == 0)

    def add_penalty(self, loss: Tensor, real_logits: Tensor, real_images: Tensor, gamma: float) -> Tensor:
        """`real_images` come from `track_gradient`, and `real_logits` has one value for each."""
        if not real_images.requires_grad:
            return loss
        return loss + gamma * self.interval * losses.compute_r1_penalty(real_logits, real_images)


@dataclass(frozen=True)
class AugmentationController(Generic[TransformT]):
    """Adapts the strength of `transform`, which needs at least `ramp_images` images to go from 0 to 1.

    The recipe registers `transform` as a submodule, so that its buffers are checkpointed.
    """

    transform: TransformT
    batch_size: int
    ramp_images: int

    def update_strength(self, step: int) -> None:
        if (step + 1) % ADAPTATION_INTERVAL == 0:
            self.transform.update_strength(ADAPTATION_INTERVAL * self.batch_size / self.ramp_images)
