"""Validates an experiment's arguments, loads its sets, and splits them into training and test images."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from irisfast.encoding.segmenters import Segmenter
from irisfast.errors import InputError, require_integer
from irisfast.experiments.image_table import ExperimentSet, ImageTable, Role, load_image_table
from irisfast.experiments.subject_links import find_subject_links
from irisfast.experiments.train_test_split import (
    OVERLAP_FILE,
    TrainTestSplit,
    sample_split,
    validate_test_fraction,
    verify_split,
)
from irisfast.nn.devices import resolve_native_device, resolve_torch_device
from irisfast.runtime.files import create_private_directory, register_outputs
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.engine.recipe import Recipe
from irisfast.training.settings import Settings

PRIVATE_DIRECTORY = "private"
MIN_SEED_COUNT = 2  # for a variance between seeds


@dataclass(frozen=True)
class ExperimentConfig:
    recipe: type[Recipe]
    output_directory: Path
    setting_values: Mapping[str, Any]  # as `train` takes them
    settings: Settings
    seeds: range
    test_fraction: float
    segmenter: Segmenter | None
    execution: ExecutionOptions  # for encoding and matching

    @classmethod
    def from_arguments(
        cls,
        recipe: type[Recipe],
        output: str | Path,
        setting_values: Mapping[str, Any],
        seed_count: int,
        test_fraction: float,
        segmenter: Segmenter | None,
    ) -> Self:
        """Validate the arguments of a public function, without accessing any file."""
        validate_test_fraction(test_fraction)
        if (process_count := int(os.environ.get("WORLD_SIZE", 1))) > 1:
            raise InputError(
                f"an experiment runs in one process, but WORLD_SIZE is {process_count}: start it without "
                "torchrun"
            )
        # Without a validation set there is no model selection: every arm is tested with its final weights.
        setting_values = {**setting_values, "validation": 0}
        settings = recipe.settings_type.from_values(setting_values)
        resolve_torch_device(settings.device)  # Raises if the GPU is missing.
        seeds = range(settings.seed, settings.seed + require_integer(seed_count, "seeds", MIN_SEED_COUNT))
        execution = ExecutionOptions.from_call(resolve_native_device(settings.device), settings.threads)
        return cls(recipe, Path(output), setting_values, settings, seeds, test_fraction, segmenter, execution)

    @property
    def private_directory(self) -> Path:
        """The directory for everything that is as sensitive as the real images."""
        return self.output_directory / PRIVATE_DIRECTORY


def load_experiment_images(config: ExperimentConfig, sets: Sequence[ExperimentSet]) -> ImageTable:
    """Claim the output directory, encode the sets, and check that the experiment can use them."""
    register_outputs(config.output_directory, "utility", [PRIVATE_DIRECTORY])
    create_private_directory(config.private_directory)
    table = load_image_table(sets, config.segmenter, config.execution)
    if config.settings.view != "polar" and (polar_roles := sorted(table.polar_roles - {Role.SOURCES})):
        raise InputError(
            f"the {polar_roles[0]} images are polar strips, but the setting view is "
            f"{config.settings.view!r}: set it to 'polar' (--polar)"
        )
    source_digests = set(table.source_digests[table.roles == Role.SYNTHETIC])
    if missing_digests := source_digests - {"", *table.pixel_digests}:
        raise InputError(
            f"the synthetic set was translated from {len(missing_digests):,} images that are in none of the "
            "given sets: add their set to sources (--sources)"
        )
    return table


def split_experiment_images(
    config: ExperimentConfig, table: ImageTable, is_attack: np.ndarray, is_searched: np.ndarray
) -> TrainTestSplit:
    """Verify the user's test set, or else sample one. The masks are those of `find_subject_links`."""
    links = find_subject_links(table, is_attack, is_searched, config.execution)
    if (table.roles == Role.TEST).any():
        return verify_split(table, links, config.private_directory / OVERLAP_FILE)
    return sample_split(table, links, config.test_fraction, config.settings.seed)
