"""A run's configuration, and the loading of its trained recipe."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from irisfast import __version__
from irisfast.errors import InputError
from irisfast.nn.weights import load_weights, read_tensors
from irisfast.runtime.files import atomic_write
from irisfast.training.datasets.base import PreparedDataset
from irisfast.training.engine.recipe import Recipe
from irisfast.training.recipes import find_recipe
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import PER_CALL_SETTINGS, Settings, derive_seed

LISTING_VERSION = 2


@dataclass(frozen=True)
class RunConfig:
    """The content of config.json."""

    recipe: type[Recipe]
    settings: Settings
    listing_version: int = LISTING_VERSION  # of the rules by which the run lists and labels its image set

    def build_recipe(
        self, data: PreparedDataset | None = None, auxiliary_recipes: Mapping[str, Recipe] | None = None
    ) -> Recipe:
        """Create the recipe with its random initial weights, which depend only on the seed."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(self.settings.seed))
            return self.recipe(self.settings, data, auxiliary_recipes or {})

    def save(self, run: RunDirectory) -> None:
        record = {
            "irisfast": __version__,
            "recipe": self.recipe.name,
            "settings": asdict(self.settings),
            "listing_version": self.listing_version,
        }
        with atomic_write(run.config_path, "w", private=True, encoding="utf-8") as file:
            json.dump(record, file, indent=2)


def read_config(run: RunDirectory, custom_recipe: type[Recipe] | None = None) -> RunConfig:
    """Read a run's config.json. It may name `custom_recipe`, which need not be in the registry."""
    try:
        record = json.loads(run.config_path.read_text(encoding="utf-8-sig"))
        name = record["recipe"]
        recipe = custom_recipe if custom_recipe and custom_recipe.name == name else find_recipe(name)
        settings = recipe.settings_type.from_values(record["settings"])
        return RunConfig(recipe, settings, record.get("listing_version", 1))
    except FileNotFoundError:
        raise InputError(f"{run.path} is not a training run: it has no {run.config_path.name}") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{run.config_path} is not the configuration of a run: {error}") from error


def resolve_config(recipe: type[Recipe], run: RunDirectory, values: Mapping[str, Any]) -> RunConfig:
    """Return the configuration of a new run, or a started run's with `values` applied."""
    if not run.has_started():
        return RunConfig(recipe, recipe.settings_type.from_values(values))
    stored = read_config(run, recipe)
    if stored.recipe is not recipe:
        raise InputError(f"{run.path} contains a {stored.recipe.name} run: choose a new directory")
    inherited = {
        name: value for name, value in asdict(stored.settings).items() if name not in PER_CALL_SETTINGS
    }
    if "extractor" in values:
        inherited.pop("extractor_weights", None)
    settings = recipe.settings_type.from_values({**inherited, **values})
    if conflicts := settings.find_conflicts(stored.settings):
        raise InputError(
            f"{run.path} cannot be resumed, because {' and '.join(conflicts)}: choose a new directory"
        )
    return replace(stored, settings=settings)


def load_trained_recipe(
    run: RunDirectory,
    weights: str = "best",
    *,
    data: PreparedDataset | None = None,
    all_networks: bool = False,
) -> tuple[Recipe, int]:
    """Return the recipe, frozen and on the CPU, with the EMA `weights` as its model, and their step.

    `data` is for a recipe that samples from its training images. With `all_networks`, the networks outside
    the model are loaded from the newest checkpoint.
    """
    recipe = read_config(run).build_recipe(data)
    tensors, metadata = read_tensors(run.get_weights_path(weights))
    if all_networks:
        if not run.list_checkpoints():
            raise InputError(f"{run.path} has no checkpoint, which stores the networks outside its model")
        path = run.list_checkpoints()[-1]
        state = {
            key.removeprefix("recipe."): tensor
            for key, tensor in read_tensors(path)[0].items()
            if key.startswith("recipe.")
        }
        load_weights(recipe, state, path)
    load_weights(recipe.model, tensors, run.get_weights_path(weights))
    return recipe.eval().requires_grad_(False), metadata["step"]
