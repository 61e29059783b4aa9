"""Writes metrics.csv and the TensorBoard log."""

import csv
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from irisfast.errors import InputError
from irisfast.runtime.files import atomic_write
from irisfast.training.run_directory import RunDirectory


class MetricsLogger:
    """Discards the rows from `first_step` on: no checkpoint has those steps, so they will be repeated."""

    def __init__(self, run: RunDirectory, columns: Sequence[str], first_step: int) -> None:
        self._path = run.metrics_path
        self._columns = columns
        try:
            text = self._path.read_text(encoding="utf-8-sig") if self._path.exists() else ""
            complete_lines = text.split("\n")[:-1]
            rows = [row for row in csv.DictReader(complete_lines) if int(row["step"]) < first_step]
        except (KeyError, TypeError, ValueError, csv.Error):
            raise InputError(
                f"{self._path} is no longer in the format that the run wrote: move it elsewhere to resume"
            ) from None
        with atomic_write(self._path, "w", private=True, encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        self._tensorboard = SummaryWriter(str(run.tensorboard_directory), purge_step=first_step)

    def write_row(self, row: Mapping[str, Any]) -> None:
        cells = {name: f"{value:.6g}" if isinstance(value, float) else value for name, value in row.items()}
        with self._path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns).writerow(cells)
        for name, value in row.items():
            if name != "step" and isinstance(value, int | float):
                self._tensorboard.add_scalar(name, value, row["step"])

    def write_samples(self, sample_grid: np.ndarray, step: int) -> None:
        self._tensorboard.add_image("samples", sample_grid, step, dataformats="HW")

    def close(self) -> None:
        self._tensorboard.close()
