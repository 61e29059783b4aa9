"""The training loop: intervals of steps, each followed by a log row, and an evaluation or checkpoint."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, fields
from typing import Any

import torch
from accelerate import Accelerator

from irisfast.errors import RunError
from irisfast.io.formats.images import encode_png
from irisfast.nn.weights import read_tensors, write_tensors
from irisfast.runtime.files import atomic_write
from irisfast.runtime.progress import Progress
from irisfast.training.engine.batches import iterate_batches
from irisfast.training.engine.evaluator import EvaluationMetrics, Evaluator
from irisfast.training.engine.metrics_logger import MetricsLogger
from irisfast.training.engine.recipe import Recipe
from irisfast.training.engine.state import TrainingState
from irisfast.training.run_directory import RunDirectory

logger = logging.getLogger(__name__)


class TrainingLoop:
    """Trains from the run's newest checkpoint. Only the main process evaluates and writes files."""

    def __init__(self, run: RunDirectory, recipe: Recipe, accelerator: Accelerator) -> None:
        self._run = run
        self._recipe = recipe
        self._settings = recipe.settings
        self._accelerator = accelerator
        self._state = TrainingState(recipe, accelerator)
        self.step = 0
        self._previous_seconds = 0.0
        checkpoints = run.list_checkpoints()
        if checkpoints:
            tensors, metadata = read_tensors(checkpoints[-1])
            self._state.load_state_dict(tensors, checkpoints[-1])
            self.step = metadata["step"]
            self._previous_seconds = metadata["seconds"]
        self._is_resumed = bool(checkpoints)
        self._should_stop = self.step >= recipe.settings.steps
        self._start_time = time.monotonic()
        self._checkpoint_time = self._start_time
        accelerator.wait_for_everyone()  # Every process reads the checkpoint before another is written.

    def run_worker_process(self) -> None:
        while not self._should_stop:
            self._train_interval()

    def run_main_process(self, evaluator: Evaluator) -> EvaluationMetrics | None:
        """Train and write the run's files. Return the last evaluation, or None if no step was left."""
        metrics = None
        first_new_step = self.step + 1 if self._is_resumed else 0
        metrics_logger = MetricsLogger(self._run, self._list_columns(evaluator), first_new_step)
        with (
            closing(metrics_logger),
            Progress("Training", self._settings.steps, "steps", self.step) as progress,
        ):
            if self._is_resumed:
                logger.info(f"Resuming at step {self.step:,}")
                self._save_model()  # The process may have been killed between the checkpoint and the model.
                if not self._run.get_weights_path("best").exists():
                    self._save_model("best")
            else:
                self._record_step({}, metrics_logger, evaluator)
            while not self._should_stop:
                losses = self._train_interval(progress)
                is_due = self._should_stop or self.step % self._settings.evaluate_every == 0
                metrics = self._record_step(losses, metrics_logger, evaluator if is_due else None)
        return metrics

    def _train_interval(self, progress: Progress | None = None) -> dict[str, float]:
        """Train up to the next row of the log, and return the mean losses."""
        settings = self._settings
        intervals = settings.log_every, settings.evaluate_every
        end_step = min(settings.steps, *((self.step // interval + 1) * interval for interval in intervals))
        steps = range(self.step, end_step)
        for batch in iterate_batches(self._recipe.data, self._recipe.sample_rows, steps, self._accelerator):
            self._state.train_step(batch)
            if progress:
                progress.advance()
        self.step = end_step
        losses = self._state.pop_mean_losses()
        for task_name, loss in losses.items():
            if not math.isfinite(loss):
                raise self._create_divergence_error(f"the {task_name}'s loss")
        self._should_stop = self.step == settings.steps or self._is_past_time_limit()
        return losses

    def _is_past_time_limit(self) -> bool:
        """Return whether any process has passed the limit, so that all stop at the same step."""
        if self._settings.minutes is None:
            return False
        is_past = time.monotonic() - self._start_time >= 60 * self._settings.minutes
        return bool(self._state.average_over_processes(torch.tensor(float(is_past))))

    def _list_columns(self, evaluator: Evaluator) -> list[str]:
        losses = [f"loss_{task.name}" for task in self._state.tasks]
        metrics = [entry.name for entry in fields(evaluator.metrics_type)]
        return ["step", "images", "seconds", *losses, *self._recipe.get_schedule_values(0), *metrics]

    def _record_step(
        self, losses: Mapping[str, float], metrics_logger: MetricsLogger, evaluator: Evaluator | None
    ) -> EvaluationMetrics | None:
        """Log the step, and evaluate if there is an `evaluator`.

        The checkpoint is written last, so that all records up to it are complete.
        """
        step = self.step
        now = time.monotonic()
        seconds = self._previous_seconds + now - self._start_time
        row: dict[str, Any] = {"step": step, "images": step * self._settings.batch, "seconds": seconds}
        row |= {f"loss_{task_name}": loss for task_name, loss in losses.items()}
        row |= self._recipe.get_schedule_values(step)
        should_save = (
            evaluator is not None or now - self._checkpoint_time >= self._settings.checkpoint_seconds
        )
        if should_save and not all(tensor.isfinite().all() for tensor in self._state.state_dict().values()):
            raise self._create_divergence_error("a weight")
        metrics = None
        if evaluator is not None:
            metrics = self._evaluate_model(evaluator, metrics_logger)
            row |= asdict(metrics)
            logger.info(f"Step {step:,}: {metrics.describe()}")
        metrics_logger.write_row(row)
        if should_save:
            self._run.save_checkpoint(self._state.state_dict(), step, seconds)
            self._save_model()
            self._checkpoint_time = time.monotonic()
        return metrics

    def _evaluate_model(self, evaluator: Evaluator, metrics_logger: MetricsLogger) -> EvaluationMetrics:
        output = evaluator.evaluate_model(self._state.ema_model, self.step)
        png_files = {self._run.path / name: content for name, content in output.plots.items()}
        if output.sample_grid is not None:
            metrics_logger.write_samples(output.sample_grid, self.step)
            png_files[self._run.sample_directory / f"step-{self.step:09}.png"] = encode_png(
                output.sample_grid
            )
        for path, content in png_files.items():
            with atomic_write(path, private=True) as file:
                file.write(content)
        # Scores of different methods or stages are not comparable, so a change restarts the selection.
        method, score = output.metrics.get_selection_score()
        method = [*method, output.stage]
        best_path = self._run.get_weights_path("best")
        best = read_tensors(best_path)[1] if self.step and best_path.exists() else {}
        if best.get("method") != method or not score > best.get("figure", math.inf):
            self._save_model("best", {"method": method, "figure": score})
        return output.metrics

    def _save_model(self, name: str = "newest", selection: Mapping[str, Any] | None = None) -> None:
        metadata = {
            "step": self.step,
            "recipe": self._recipe.name,
            "settings": self._settings.get_immutable_values(),
        }
        state = self._state.ema_model.state_dict()
        write_tensors(self._run.get_weights_path(name), state, **(selection or {}), **metadata)

    def _create_divergence_error(self, subject: str) -> RunError:
        return RunError(
            f"{subject} is not finite by step {self.step:,}. The last checkpoint is intact: "
            "resume from it with a lower learning_rate, or with precision float32"
        )
