"""The runs that a recipe needs before it can train: validated and copied if given, or else configured."""

import logging
import shutil
from collections.abc import Iterator
from typing import Any

from accelerate import Accelerator

from irisfast.errors import InputError
from irisfast.runtime.files import atomic_write
from irisfast.training.config import RunConfig, load_trained_recipe, read_config, resolve_config
from irisfast.training.datasets.templates import TemplateDataset, contains_images_of
from irisfast.training.engine.recipe import AuxiliaryRunSpec, Recipe
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import PER_CALL_SETTINGS, Settings

logger = logging.getLogger(__name__)

_SHARED_SETTINGS = ("view", "size", "height", "seed", "precision", *PER_CALL_SETTINGS)


class AuxiliaryRuns:
    """The auxiliary runs of `parent`, whose data is prepared.

    A given run's training set is compared with the parent's templates on construction. Nothing is trained
    yet at that point, so the parent can still take another set.
    """

    def __init__(self, parent: RunDirectory, config: RunConfig, accelerator: Accelerator) -> None:
        self._parent = parent
        self._settings = config.settings
        self._accelerator = accelerator
        self._specs = config.recipe.list_auxiliary_runs(config.settings)
        for source, spec in _list_uncopied_sources(parent, config):
            if spec.requires_same_set:
                _check_same_set(source, parent)

    def iterate_pending(self) -> Iterator[tuple[RunDirectory, RunConfig]]:
        """Copy the given runs, and yield each of the others for the caller to train."""
        is_main_process = self._accelerator.is_main_process
        for name, spec in self._specs.items():
            run = self._parent.get_auxiliary_run(name)
            if self._parent.list_checkpoints():  # The parent has learned from it, so it cannot change.
                if is_main_process and spec.source is None:
                    _warn_if_shorter(run, self._collect_values(spec).get("steps", 0))
            elif spec.source is None:
                yield run, resolve_config(spec.recipe, run, self._collect_values(spec))
            else:
                if is_main_process and not run.config_path.exists():
                    _copy_run(RunDirectory(spec.source), run, spec.all_networks)
                self._accelerator.wait_for_everyone()

    def load_recipes(self) -> dict[str, Recipe]:
        """Return each run's trained recipe, on the training device."""
        recipes = {}
        for name, spec in self._specs.items():
            recipe, _ = load_trained_recipe(
                self._parent.get_auxiliary_run(name), all_networks=spec.all_networks
            )
            recipes[name] = recipe.to(self._accelerator.device)
        return recipes

    def _collect_values(self, spec: AuxiliaryRunSpec) -> dict[str, Any]:
        values = {name: getattr(self._settings, name) for name in _SHARED_SETTINGS} | dict(spec.settings)
        if spec.max_steps is not None and "steps" not in values:
            values["steps"] = min(spec.recipe.settings_type.from_values(values).steps, spec.max_steps)
        return values


def check_given_runs(parent: RunDirectory, config: RunConfig) -> None:
    """Reject a given run of another recipe, view or size, before any time is spent on preparing data."""
    for source, spec in _list_uncopied_sources(parent, config):
        given = read_config(source)
        if given.recipe is not spec.recipe:
            raise InputError(
                f"{source.path} is a {given.recipe.name} run, and a {spec.recipe.name} run is needed"
            )
        actual = _describe_input(given.settings, spec.matching_settings)
        expected = _describe_input(config.settings, spec.matching_settings)
        if actual != expected:
            raise InputError(f"{source.path} was trained on {actual}, and this run has {expected}")


def _list_uncopied_sources(
    parent: RunDirectory, config: RunConfig
) -> list[tuple[RunDirectory, AuxiliaryRunSpec]]:
    return [
        (RunDirectory(spec.source), spec)
        for name, spec in config.recipe.list_auxiliary_runs(config.settings).items()
        if spec.source is not None and not parent.get_auxiliary_run(name).config_path.exists()
    ]


def _check_same_set(source: RunDirectory, parent: RunDirectory) -> None:
    is_same_set = TemplateDataset.is_prepared(source) and (
        TemplateDataset.read_fingerprint(source) == TemplateDataset.read_fingerprint(parent)
        # Version 1 may list fewer of the same set's images, and label them differently.
        or (read_config(source).listing_version == 1 and contains_images_of(parent, source))
    )
    if not is_same_set:
        raise InputError(
            f"{source.path} was trained on other images than these. It may have memorised eyes that this run "
            "could not check its output against: give the set that it was trained on"
        )


def _describe_input(settings: Settings, setting_names: tuple[str, ...]) -> str:
    text = f"the {settings.view} view at {settings.geometry.width}×{settings.geometry.height}"
    return text + "".join(f" with {name}={getattr(settings, name)}" for name in setting_names)


def _warn_if_shorter(run: RunDirectory, requested_steps: int) -> None:
    if (steps := read_config(run).settings.steps) < requested_steps:
        logger.warning(
            f"the auxiliary run {run.path.name!r} stays at {steps:,} steps. In a new run directory, these "
            f"settings would give it {requested_steps:,}"
        )


def _copy_run(source: RunDirectory, target: RunDirectory, all_networks: bool) -> None:
    """Copy the configuration last, because it marks the copy as complete."""
    checkpoints = source.list_checkpoints()[-1:] if all_networks else []
    for path in [source.get_weights_path("best"), *checkpoints, source.config_path]:
        if not path.is_file():
            raise InputError(f"{path} does not exist: train that run first")
        target_path = target.path / path.relative_to(source.path)
        with path.open("rb") as content, atomic_write(target_path, private=True) as output:
            shutil.copyfileobj(content, output)
