"""StyleGAN3 as in the study of Cartesian and polar synthetic irises (Sensors, 2024), with its cycling γ."""

from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from irisfast.nn import losses
from irisfast.nn.augment.adaptive import AdaAugmentPipe, AdaptiveAugmentation
from irisfast.nn.geometry import View
from irisfast.nn.models.stylegan3 import CAPACITIES, AliasFreeGenerator, ResidualDiscriminator
from irisfast.training.engine.batches import Batch
from irisfast.training.engine.recipe import OptimizationTask
from irisfast.training.recipes.base.gan import GeneratorSettings, UnconditionalGanRecipe
from irisfast.training.recipes.base.regularization import AugmentationController, LazyR1
from irisfast.training.settings import define_setting

# The default γ is one of these factors times pixel count / batch size.
GAMMA_FACTORS = {"gamma_min": 0.001, "gamma_max": 0.004}


@dataclass(frozen=True, kw_only=True)
class Stylegan3Settings(GeneratorSettings):
    view: View = "eye"
    size: int = 512
    steps: int = 725_000  # 23.2 million images
    capacity: Literal["paper", "small", "slim", "tiny"] = "paper"  # the size of the networks
    learning_rate: float = define_setting(2.5e-3, mutable=True)  # the optimizer's learning rate
    # The lowest weight of the R1 penalty; default: 0.001 × pixel count / batch.
    gamma_min: float | None = None
    # The highest weight of the R1 penalty; default: 0.004 × pixel count / batch.
    gamma_max: float | None = None
    # The number of R1 weights in the cycle from `gamma_min` to `gamma_max`.
    gamma_levels: int = define_setting(4, minimum=1)
    gamma_images: int = define_setting(20_000, minimum=1)  # per level
    r1_every: int = define_setting(16, minimum=1)  # the interval between R1 penalties, in steps
    overfit_target: float = define_setting(0.6, maximum=1)  # 1 disables augmentation
    adapt_images: int = define_setting(500_000, minimum=1)  # to ramp the strength from 0 to 1

    def __post_init__(self) -> None:
        self.check_order("gamma_min", "gamma_max")

    @classmethod
    def get_cpu_defaults(cls, polar: bool) -> dict[str, Any]:
        return {"capacity": "tiny"}

    def compute_gamma(self, step: int) -> float:
        """Return R1's weight, which cycles from its minimum to its maximum in equal increments."""
        scale = self.geometry.height * self.geometry.width / self.batch
        low = GAMMA_FACTORS["gamma_min"] * scale if self.gamma_min is None else self.gamma_min
        high = max(low, GAMMA_FACTORS["gamma_max"] * scale) if self.gamma_max is None else self.gamma_max
        level = step * self.batch // self.gamma_images % self.gamma_levels
        return min(low, high) + max(0, high - low) * level / max(1, self.gamma_levels - 1)


class Stylegan3(UnconditionalGanRecipe):
    name = "stylegan3"
    settings_type = Stylegan3Settings
    settings: Stylegan3Settings
    augmentation: AugmentationController[Any]
    BETAS = (0.0, 0.99)

    def build_networks(self) -> None:
        settings = self.settings
        capacity = CAPACITIES[settings.capacity]
        transform = self.create_transform()
        self.latent_size = capacity.latent_dim
        self.r1 = LazyR1(settings.r1_every)
        self.augmentation = AugmentationController(transform, settings.batch, settings.adapt_images)
        self.add_module("disturb", transform)  # its key in checkpoints
        self.generator = AliasFreeGenerator(settings.geometry, capacity)
        self.discriminator = ResidualDiscriminator(settings.geometry, capacity, transform.CONDITION_DIM)

    def create_transform(self) -> AdaptiveAugmentation:
        """Create the augmentation of the discriminator's inputs."""
        return AdaAugmentPipe(self.settings.geometry, self.settings.overfit_target)

    def create_tasks(self) -> list[OptimizationTask]:
        return self.create_adversarial_tasks(self.settings.learning_rate, self.BETAS)

    def discriminate_augmented(self, images: Tensor) -> Tensor:
        return self.discriminator(*self.augmentation.transform(images))

    def discriminator_loss(self, batch: Batch) -> Tensor:
        images, condition = self.augmentation.transform(batch.images)
        images = self.r1.track_gradient(images, batch.step)
        real_logits = self.discriminator(images, condition)
        fake_logits = self.discriminate_augmented(self.fixed_fakes(batch))
        self.augmentation.transform.record_logits(real_logits)
        loss = losses.compute_logistic_discriminator_loss(real_logits, fake_logits)
        return self.r1.add_penalty(loss, real_logits, images, self.settings.compute_gamma(batch.step))

    def generator_loss(self, batch: Batch) -> Tensor:
        return losses.compute_logistic_generator_loss(self.discriminate_augmented(self.fakes(batch)))

    def finish_step(self, step: int) -> None:
        self.augmentation.update_strength(step)

    def get_schedule_values(self, step: int) -> dict[str, float]:
        strength = float(self.augmentation.transform.strength)
        return {"gamma": self.settings.compute_gamma(step), "strength": strength}
