"""Evaluates a translator: a sample grid, and the FID of its translations into each domain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irisfast.metrics.realism import compute_fid
from irisfast.nn.layers.domain_conditioning import Translator
from irisfast.training.datasets.base import PreparedDataset
from irisfast.training.engine.evaluator import EvaluationOutput
from irisfast.training.evaluators.fid import FidEvaluator, FidMetrics
from irisfast.training.evaluators.sampling import tile_images
from irisfast.training.random_streams import RandomStream
from irisfast.training.styles import encode_styles, select_domain_rows, translate_images

MAX_GRID_ROWS = 8


@dataclass(frozen=True)
class TranslatorMetrics(FidMetrics):
    """`fid` is the mean over the target domains, and `fid_images` their total."""

    def describe(self) -> str:
        return f"mean FID of the domains {self.fid:.4g} ({self.fid_extractor}, {self.fid_images:,} images)"


class TranslatorEvaluator(FidEvaluator):
    """The grid's first row has a real image of each domain. The others have a source and its translations."""

    metrics_type = TranslatorMetrics
    data: PreparedDataset

    def evaluate_model(self, model: Translator, step: int) -> EvaluationOutput:
        data = self.data
        labels = data.labels[1]
        domains = range(len(data.domains))
        rng = np.random.default_rng([self.settings.seed, RandomStream.TRANSLATOR_EVALUATION])
        grid_rows = np.array([select_domain_rows(data, domain, 1)[0] for domain in domains][:MAX_GRID_ROWS])
        columns = [[np.full_like(data.images[0], 255), *data.images[grid_rows]]]
        distances = []
        for domain in domains:
            real = self._read_real_images(domain)
            source_rows = rng.choice(np.flatnonzero((labels != domain) & (labels >= 0)), len(real))
            rows = np.concatenate([grid_rows, source_rows])
            styles = encode_styles(model, real, domain)[rng.integers(len(real), size=len(rows))]
            translations = translate_images(model, data.images[rows], labels[rows], domain, styles)
            distances.append(
                compute_fid(self.extractor(translations[len(grid_rows) :]), self._real_features[domain])
            )
            columns.append([real[-1], *translations[: len(grid_rows)]])
        image_count = sum(map(len, self._real_features))
        metrics = TranslatorMetrics(float(np.mean(distances)), self.extractor.name, image_count)
        cells = np.concatenate(np.stack(columns, axis=1))
        return EvaluationOutput(
            metrics, tile_images(data.view_transform.restore_aspect_ratio(cells), len(columns))
        )

    @cached_property
    def _real_features(self) -> list[np.ndarray]:
        return [self.extractor(self._read_real_images(domain)) for domain in range(len(self.data.domains))]

    def _read_real_images(self, domain: int) -> np.ndarray:
        return self.data.images[select_domain_rows(self.data, domain, self.settings.fid_images)]
