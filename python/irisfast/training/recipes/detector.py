"""A timm backbone that classifies images as attacks or bona fide. With DenseNet-121 it is D-NetPAD."""

from dataclasses import dataclass
from typing import Any

from irisfast.nn.models.detectors import BackboneDetector
from irisfast.training.engine.recipe import OptimizationTask
from irisfast.training.recipes.base.detector import DetectorRecipe, DetectorSettings
from irisfast.training.settings import define_setting

CPU_DEFAULTS = {"backbone": "resnet10t", "steps": 300, "evaluate_every": 100}


@dataclass(frozen=True, kw_only=True)
class BackboneDetectorSettings(DetectorSettings):
    steps: int = 5000
    backbone: str = "densenet121"  # the name of a timm model
    pretrained: bool = False  # whether to start from the backbone's pretrained weights
    learning_rate: float = define_setting(3e-4, mutable=True)  # the optimizer's learning rate

    @classmethod
    def get_cpu_defaults(cls, polar: bool) -> dict[str, Any]:
        return super().get_cpu_defaults(polar) | CPU_DEFAULTS


class BackboneDetectorRecipe(DetectorRecipe):
    name = "detector"
    settings_type = BackboneDetectorSettings
    settings: BackboneDetectorSettings
    network: BackboneDetector

    def build_networks(self) -> None:
        self.network = BackboneDetector(self.settings.geometry, self.settings.backbone)

    def initialize_weights(self) -> None:
        if self.settings.pretrained:
            self.network.load_pretrained()

    def create_tasks(self) -> list[OptimizationTask]:
        return [self.create_detector_task(self.settings.learning_rate)]
