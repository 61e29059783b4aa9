"""Measures whether a synthetic set improves a deep matcher (Yadav's thesis, sections 4.5.3 and 5.4.3)."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from irisfast.encoding.segmenters import Segmenter
from irisfast.errors import InputError
from irisfast.experiments.comparisons import Arm, ComparisonPlan, Trial
from irisfast.experiments.defaults import DEFAULT_SEED_COUNT, DEFAULT_TEST_FRACTION
from irisfast.experiments.image_table import Role, open_sources
from irisfast.experiments.preparation import ExperimentConfig, load_experiment_images, split_experiment_images
from irisfast.experiments.results import EER, MetricKey, Utility
from irisfast.experiments.runner import ExperimentRunner
from irisfast.experiments.train_test_split import TrainTestSplit
from irisfast.io.sources import ImageSource, UnionSource
from irisfast.metrics.features import verify_features
from irisfast.metrics.verification import Verification
from irisfast.runtime.locks import lock_arguments
from irisfast.training.datasets.images import index_labels, open_image_source
from irisfast.training.recipes.matcher import AllImagesMatcherRecipe

REPORTED_FMRS = (1e-2, 1e-3, 1e-4, 1e-5)


@lock_arguments("output")
def recognition_utility(
    real: ImageSource,
    synthetic: ImageSource,
    output: str | Path,
    settings: Mapping[str, Any] | None = None,
    *,
    sources: UnionSource,
    test: ImageSource | None = None,
    test_share: float = DEFAULT_TEST_FRACTION,
    seeds: int = DEFAULT_SEED_COUNT,
    identity: str | None = None,
    segmenter: Segmenter | None = None,
) -> Utility:
    """Train the deep matcher with and without the synthetic images, and test both models on unseen eyes.

    - `output`: the directory for the trained models, from which a repeated call resumes.
    - `settings`: those of the `matcher` recipe.
    - `sources`: the sets that the generator was trained on or given, or their runs. An empty list declares
      that it used no real eye.
    - `test`: a separate test set. Without one, the fraction `test_share` of `real` is held out, from subjects
      that are not in `sources`.
    - `seeds`: the number of models that are trained per arm, at least 2.
    """
    config = ExperimentConfig.from_arguments(
        AllImagesMatcherRecipe, output, settings or {}, seeds, test_share, segmenter
    )
    real_sets = [
        (role, open_image_source(source, identity))
        for role, source in ((Role.REAL, real), (Role.TEST, test))
        if source is not None
    ]
    sets = [*real_sets, (Role.SYNTHETIC, open_image_source(synthetic)), *open_sources(sources)]
    table = load_experiment_images(config, sets)
    is_attack = np.zeros(len(table), bool)
    split = split_experiment_images(config, table, is_attack, is_searched=table.roles != Role.SYNTHETIC)

    real_rows = np.flatnonzero(split.is_train & table.has_template)
    synthetic_rows = np.flatnonzero(split.is_synthetic & table.has_template)
    for description, rows in (("real training", real_rows), ("synthetic", synthetic_rows)):
        if len(rows) < 2:
            raise InputError(f"at least 2 {description} images must have a usable iris, but {len(rows)} do")
    augmented_rows = np.concatenate([real_rows, synthetic_rows])
    test_rows = _select_test_rows(split)
    labels = table.identities[test_rows].astype(str)
    trials = [
        Trial("Real", Arm("real", real_rows), labels),
        Trial("Real + synthetic", Arm("augmented", augmented_rows), labels),
    ]
    plan = ComparisonPlan("augmented", "Synthetic images added", trials)
    is_usable = np.isin(np.arange(len(table)), np.concatenate([augmented_rows, test_rows]))
    runner = ExperimentRunner(config, split, test_rows, is_attack, is_usable)
    compute_metrics = partial(_compute_metrics, _list_resolvable_fmrs(labels))
    return runner.run_comparisons("recognition", [plan], compute_metrics, skipped={})


def _select_test_rows(split: TrainTestSplit) -> np.ndarray:
    """Return the labelled test images that have a template. As in `evaluate`, identical ones count once."""
    table = split.table
    rows = np.flatnonzero(split.is_test & table.has_template & (table.identities != ""))
    rows = np.sort(rows[np.unique(table.pixel_digests[rows], return_index=True)[1]])
    identity_count = len(set(table.identities[rows]))
    if not 1 < identity_count < len(rows):
        raise InputError(
            f"the test set has {len(rows):,} usable images of {identity_count:,} labelled identities, and "
            "needs both genuine and impostor pairs: use a subdirectory for each eye, identity (--identity), "
            "or a manifest's identity column"
        )
    return rows


def _list_resolvable_fmrs(labels: np.ndarray) -> list[float]:
    sample_counts = np.unique(labels, return_counts=True)[1]
    impostor_pair_count = (len(labels) ** 2 - np.square(sample_counts).sum()) // 2
    return [fmr for fmr in REPORTED_FMRS if fmr * impostor_pair_count >= 1]


def _compute_metrics(
    fmrs: Sequence[float], features: np.ndarray, labels: np.ndarray
) -> tuple[dict[MetricKey, float], Verification]:
    scores = verify_features(features, index_labels(labels.tolist()))
    return {EER: scores.eer, **{MetricKey("tar", fmr): 1 - scores.fnmr_at(fmr) for fmr in fmrs}}, scores
