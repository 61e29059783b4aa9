"""The classical detector: BSIF and a support vector machine, after Doyle and Bowyer (2015)."""

from dataclasses import dataclass, replace

import numpy as np

from irisfast.nn.models.detectors import BsifDetector
from irisfast.training.datasets.detection import DetectionDataset
from irisfast.training.engine.recipe import OptimizationTask
from irisfast.training.recipes.base.detector import DetectorRecipe, DetectorSettings, compute_row_outputs
from irisfast.training.settings import define_setting


@dataclass(frozen=True, kw_only=True)
class BsifSettings(DetectorSettings):
    size: int = 128
    cost: float = define_setting(0.01, minimum=1e-9)  # the SVM's regularisation parameter C


class Bsif(DetectorRecipe):
    """It is fitted without gradient descent, so it has no optimization tasks, and its run has one step."""

    name = "bsif"
    settings_type = BsifSettings
    settings: BsifSettings
    network: BsifDetector

    def build_networks(self) -> None:
        self.network = BsifDetector()

    @classmethod
    def resolve_settings(cls, settings: BsifSettings, data: DetectionDataset) -> BsifSettings:
        return replace(settings, steps=1)

    def initialize_weights(self) -> None:
        data = self.data
        self.network.features.fit_filters(data.images, self.bona_fide_rows, self.settings.seed)
        rows = np.union1d(self.bona_fide_rows, self.attack_rows)
        features = compute_row_outputs(self.network.features, data.images, rows)
        self.network.fit_svm(features, data.is_attack[rows], self.settings.cost)

    def create_tasks(self) -> list[OptimizationTask]:
        return []
