"""Yadav's thesis (2024), 5.2.2: StyleGAN3 whose discriminator sees diffused images and their step t."""

from dataclasses import dataclass

from irisfast.nn.augment.adaptive import ForwardDiffusion
from irisfast.nn.geometry import View
from irisfast.training.recipes.base.regularization import AugmentationController
from irisfast.training.recipes.stylegan3 import Stylegan3, Stylegan3Settings
from irisfast.training.settings import define_setting


@dataclass(frozen=True, kw_only=True)
class DiffusionSettings(Stylegan3Settings):
    view: View = "crop"
    size: int = 256
    gamma_levels: int = 1
    adapt_images: int = 100_000
    t_min: int = define_setting(5, minimum=1)  # the range of the last diffusion step T
    t_max: int = define_setting(1000, minimum=1)  # the upper limit of the last diffusion step T
    noise: float = 0.05  # σ

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_order("t_min", "t_max")


class DiffusionStylegan3(Stylegan3):
    name = "diffusion-stylegan3"
    settings_type = DiffusionSettings
    settings: DiffusionSettings
    augmentation: AugmentationController[ForwardDiffusion]

    def create_transform(self) -> ForwardDiffusion:
        settings = self.settings
        return ForwardDiffusion(settings.overfit_target, settings.t_min, settings.t_max, settings.noise)

    def get_schedule_values(self, step: int) -> dict[str, float]:
        diffusion_steps = float(self.augmentation.transform.get_max_timestep())
        return {**super().get_schedule_values(step), "diffusion_steps": diffusion_steps}
