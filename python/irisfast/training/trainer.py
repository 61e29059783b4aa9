"""`train`: starts a run on an image set, or resumes one."""

import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from accelerate import Accelerator

from irisfast.errors import InputError
from irisfast.io.sources import SetSource
from irisfast.runtime.locks import lock_output
from irisfast.training.config import RunConfig, resolve_config
from irisfast.training.datasets.sources import open_training_set
from irisfast.training.datasets.stored_segmenter import store_segmenter
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.engine.auxiliary_runs import AuxiliaryRuns, check_given_runs
from irisfast.training.engine.distributed import create_accelerator
from irisfast.training.engine.evaluator import EvaluationMetrics, EvaluatorFactory
from irisfast.training.engine.loop import TrainingLoop
from irisfast.training.engine.recipe import Recipe
from irisfast.training.recipes import find_recipe
from irisfast.training.run_directory import RunDirectory

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    """The result of one call of `train`."""

    run: Path  # the run directory
    first_step: int  # 0, or the step at which the run was resumed
    step: int  # the number of steps that the run has completed
    evaluation: EvaluationMetrics | None  # the last of this call; only the main process has one
    finished: bool  # False if the time limit was reached


def train(
    recipe: str | type[Recipe],
    images: SetSource | None,
    run: str | Path | RunDirectory,
    settings: Mapping[str, Any] | None = None,
    *,
    identity: str | None = None,
    masks: Any = None,
    boundaries: Any = None,
    segmenter: str | Path | None = None,
    **more: Any,
) -> Training:
    """Train `recipe` on the set `images` in the directory `run`, until the run has `steps` steps in total.

    Settings are given as a mapping or as keywords. An existing run is resumed and keeps the settings that
    are not given; `images` may then be None. `identity`, `masks` and `boundaries` are as for
    `irisfast.encode`. `segmenter` is the run of a learned segmenter, of which this run keeps a copy.
    """
    directory = run if isinstance(run, RunDirectory) else RunDirectory(run)
    directory.check_claimable()
    recipe_type = find_recipe(recipe) if isinstance(recipe, str) else recipe
    config = resolve_config(recipe_type, directory, {**(settings or {}), **more})
    data_type = recipe_type.data_type
    if segmenter is not None and not issubclass(data_type, TemplateDataset):
        raise InputError(f"the recipe {recipe_type.name} makes no templates, and has no use for a segmenter")
    with ExitStack() as stack:
        accelerator = stack.enter_context(create_accelerator(config.settings))
        evaluator_factory = _create_evaluator_factory(config, accelerator)
        if accelerator.is_main_process:  # The other ranks only read.
            stack.enter_context(lock_output(directory.path))
            check_given_runs(directory, config)
            image_set = None
            if images is not None:
                image_set = open_training_set(
                    images, directory, data_type, identity, masks, boundaries, config.listing_version
                )
            stack.enter_context(directory.claim_directory())
            if image_set is not None:
                store_segmenter(segmenter, directory, TemplateDataset.is_prepared(directory))
                data_type.prepare(image_set, directory, config.settings)
        return _train_on_prepared_data(directory, config, evaluator_factory, accelerator)


def _create_evaluator_factory(config: RunConfig, accelerator: Accelerator) -> EvaluatorFactory | None:
    """Return None outside the main process, which alone evaluates."""
    if not accelerator.is_main_process:
        return None
    return config.recipe.evaluator_type.create_factory(config.settings, accelerator.device)


def _train_on_prepared_data(
    run: RunDirectory, config: RunConfig, evaluator_factory: EvaluatorFactory | None, accelerator: Accelerator
) -> Training:
    """Train the auxiliary runs, and then the recipe."""
    accelerator.wait_for_everyone()
    start_time = time.monotonic()
    data = config.recipe.data_type.load(run, config.settings)
    config = replace(config, settings=config.recipe.resolve_settings(config.settings, data))
    auxiliary_runs = AuxiliaryRuns(run, config, accelerator)
    if accelerator.is_main_process:
        config.save(run)
    for directory, auxiliary_config in auxiliary_runs.iterate_pending():
        if accelerator.is_main_process:
            logger.info("First training the auxiliary run %r, in %s", directory.path.name, directory.path)
        auxiliary_config = _deduct_elapsed_time(auxiliary_config, start_time)
        factory = _create_evaluator_factory(auxiliary_config, accelerator)
        if not _train_on_prepared_data(directory, auxiliary_config, factory, accelerator).finished:
            return Training(run.path, 0, 0, None, finished=False)
    recipe = _deduct_elapsed_time(config, start_time).build_recipe(data, auxiliary_runs.load_recipes())
    recipe.to(accelerator.device).initialize_weights()
    loop = TrainingLoop(run, recipe, accelerator)
    first_step = loop.step
    metrics = None
    if evaluator_factory is None:
        loop.run_worker_process()
    else:
        metrics = loop.run_main_process(evaluator_factory(recipe))
    accelerator.wait_for_everyone()
    return Training(run.path, first_step, loop.step, metrics, loop.step >= config.settings.steps)


def _deduct_elapsed_time(config: RunConfig, start_time: float) -> RunConfig:
    if config.settings.minutes is None:
        return config
    remaining_minutes = max(0.0, config.settings.minutes - (time.monotonic() - start_time) / 60)
    return replace(config, settings=replace(config.settings, minutes=remaining_minutes))
