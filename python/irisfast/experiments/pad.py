"""Measures whether a synthetic set improves presentation attack detection (PAD)."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from irisfast.encoding.segmenters import Segmenter
from irisfast.errors import InputError, escape_unprintable
from irisfast.experiments.comparisons import ComparisonPlan
from irisfast.experiments.defaults import (
    DEFAULT_BPCER,
    DEFAULT_DETECTOR,
    DEFAULT_SEED_COUNT,
    DEFAULT_TEST_FRACTION,
)
from irisfast.experiments.image_table import Role, open_sources
from irisfast.experiments.pad_protocols import PROTOCOLS, PadPlanner, ProtocolNotApplicableError
from irisfast.experiments.preparation import ExperimentConfig, load_experiment_images, split_experiment_images
from irisfast.experiments.results import EER, MetricKey, Utility
from irisfast.experiments.runner import ExperimentRunner
from irisfast.io.datasets.bona_fide import assign_optional_domains, require_bona_fide
from irisfast.io.datasets.domains import BONA_FIDE, DOMAIN_COLUMN, assign_domains
from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.sources import ImageSource, UnionSource
from irisfast.metrics.detection import Detection, list_resolvable_bpcers
from irisfast.metrics.verification import Verification
from irisfast.runtime.locks import lock_arguments
from irisfast.training.datasets.images import open_image_source
from irisfast.training.recipes import RECIPES
from irisfast.training.recipes.base.detector import DetectorRecipe

logger = logging.getLogger(__name__)

DETECTOR_RECIPES = {name: recipe for name, recipe in RECIPES.items() if issubclass(recipe, DetectorRecipe)}


@lock_arguments("output")
def pad_utility(
    real: ImageSource,
    synthetic: ImageSource,
    output: str | Path,
    settings: Mapping[str, Any] | None = None,
    *,
    sources: UnionSource,
    test: ImageSource | None = None,
    test_share: float = DEFAULT_TEST_FRACTION,
    seeds: int = DEFAULT_SEED_COUNT,
    detector: str = DEFAULT_DETECTOR,
    protocols: Sequence[str] | None = None,
    bpcer: float = DEFAULT_BPCER,
    bona_fide: str | None = None,
    identity: str | None = None,
    segmenter: Segmenter | None = None,
) -> Utility:
    """Train an attack detector with and without the synthetic images, and test it on unseen subjects.

    - `detector`: the name of the recipe to which `settings` apply.
    - `protocols`: the protocols of Yadav's thesis to run. By default, all that are applicable to the sets.
    - `bpcer`: the operating point at which each attack type's APCER is reported.
    - `bona_fide`: a comma-separated list of the bona fide domains.

    The other arguments are those of `recognition_utility`.
    """
    settings = dict(settings or {})
    _validate_request(detector, protocols or (), bpcer, settings)
    bona_fide = bona_fide or settings.get("bona_fide")
    config = ExperimentConfig.from_arguments(
        DETECTOR_RECIPES[detector], output, {**settings, "bona_fide": BONA_FIDE}, seeds, test_share, segmenter
    )
    real_sets = {
        role: assign_domains(open_image_source(source, identity))
        for role, source in ((Role.REAL, real), (Role.TEST, test))
        if source is not None
    }
    synthetic_set = assign_optional_domains(open_image_source(synthetic))
    canonical_domains = _map_domains(real_sets, synthetic_set, bona_fide)
    source_sets = [
        (role, assign_optional_domains(content) if isinstance(content, ImageSet) else content)
        for role, content in open_sources(sources)
    ]
    table = load_experiment_images(
        config, [*real_sets.items(), (Role.SYNTHETIC, synthetic_set), *source_sets]
    )
    domains = np.array([canonical_domains.get(domain, domain) for domain in table.domains], object)
    is_attack = ~np.isin(domains, ["", BONA_FIDE])
    split = split_experiment_images(config, table, is_attack, is_searched=np.ones(len(table), bool))
    _require_both_classes(set(domains[split.is_train]), "the training split")
    _require_both_classes(set(domains[split.is_test]), "the test split")

    planner = PadPlanner(split, domains, test_share, config.settings.seed)
    plans, skipped = _plan_protocols(planner, protocols)
    fdrs = list_resolvable_bpcers(int((domains[split.is_test] == BONA_FIDE).sum()))
    runner = ExperimentRunner(config, split, planner.test_rows, is_attack, is_usable=domains != "")
    return runner.run_comparisons("pad", plans, partial(_compute_metrics, fdrs, bpcer), skipped)


def _validate_request(
    detector: str, protocols: Sequence[str], bpcer: float, settings: Mapping[str, Any]
) -> None:
    if detector not in DETECTOR_RECIPES:
        raise InputError(f"detector must be one of {', '.join(DETECTOR_RECIPES)}, not {detector!r}")
    if unknown_names := [name for name in protocols if name not in PROTOCOLS]:
        raise InputError(f"each of protocols must be one of {', '.join(PROTOCOLS)}, not {unknown_names[0]!r}")
    if not 0 <= bpcer < 1:
        raise InputError(f"bpcer must be at least 0 and below 1, not {bpcer!r}")
    if settings.get("rasgan"):
        raise InputError(
            "each arm trains its own RaSGAN, because an existing one may have been trained on test subjects: "
            "remove the setting rasgan"
        )


def _map_domains(
    real_sets: Mapping[Role, ImageSet], synthetic_set: ImageSet, bona_fide: str | None
) -> dict[str, str]:
    """Map each case-folded domain name to BONA_FIDE, or to itself if it is an attack type."""
    domains_by_role = {role: _collect_domains(images) for role, images in real_sets.items()}
    real_domains = set().union(*domains_by_role.values())
    synthetic_domains = _collect_domains(synthetic_set) - {BONA_FIDE}
    all_domains = real_domains | synthetic_domains
    bona_fide_domains = require_bona_fide(all_domains if real_domains else (), bona_fide) | {BONA_FIDE}
    if unknown_domains := sorted(synthetic_domains - real_domains - bona_fide_domains):
        raise InputError(
            escape_unprintable(
                f"the synthetic set has the domain {unknown_domains[0]}, but the real sets have only "
                f"{', '.join(sorted(real_domains))}: use the same names, for directories or in a manifest's "
                "domain column"
            )
        )
    canonical_domains = {name: name for name in real_domains} | dict.fromkeys(bona_fide_domains, BONA_FIDE)
    for role, names in domains_by_role.items():
        _require_both_classes({canonical_domains[name] for name in names}, f"the {role} set")
    logger.info("bona fide: %s", escape_unprintable(", ".join(sorted(bona_fide_domains & all_domains))))
    return canonical_domains


def _collect_domains(images: ImageSet) -> set[str]:
    return {name.casefold() for name in images.columns[DOMAIN_COLUMN]} - {""}


def _require_both_classes(domains: set[str], set_description: str) -> None:
    if BONA_FIDE not in domains:
        raise InputError(f"{set_description} has no bona fide images")
    if not domains - {"", BONA_FIDE}:
        raise InputError(f"{set_description} has no attacks")


def _plan_protocols(
    planner: PadPlanner, requested_names: Sequence[str] | None
) -> tuple[list[ComparisonPlan], dict[str, str]]:
    """Return the plans, and why each skipped protocol is not applicable. A requested one is never skipped."""
    default_names = [name for name in PROTOCOLS if name != "baseline"]  # The others include the baseline arm.
    plans = []
    skipped = {}
    for name in dict.fromkeys(requested_names or default_names):
        try:
            plans += PROTOCOLS[name](planner)
        except ProtocolNotApplicableError as error:
            if requested_names:
                raise InputError(f"the protocol {name} cannot run: {error}") from None
            skipped[name] = str(error)
    return plans, skipped


def _compute_metrics(
    fdrs: Sequence[float], bpcer: float, scores: np.ndarray, domains: np.ndarray
) -> tuple[dict[MetricKey, float], Verification]:
    detection = Detection.of(scores, domains, BONA_FIDE)
    metrics = {EER: detection.eer, **{MetricKey("tdr", fdr): detection.tdr_at(fdr) for fdr in fdrs}}
    for attack, apcer in detection.apcer_at(bpcer).items():
        metrics[MetricKey("apcer", bpcer, attack)] = apcer
    return metrics, detection.curve()
