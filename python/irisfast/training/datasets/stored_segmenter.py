"""A run's copy of its learned segmenter, with which its output is checked as its training set was."""

from pathlib import Path

from irisfast.errors import InputError
from irisfast.nn.segmenter import LearnedSegmenter
from irisfast.nn.weights import resolve_weights_path
from irisfast.runtime.files import atomic_write
from irisfast.training.run_directory import RunDirectory

SEGMENTER_FILE = "segmenter.safetensors"


def store_segmenter(source: str | Path | None, run: RunDirectory, is_prepared: bool) -> None:
    """Copy the segmenter `source` into the run. A started run keeps the one that it started with.

    If its data was deleted, the set's fingerprint shows afterwards whether `source` is that one.
    """
    name = None if source is None else LearnedSegmenter(source, "cpu").name
    if run.has_started() and (is_prepared or source is None):
        stored = load_stored_segmenter(run, "cpu")
        if name not in (None, stored and stored.name):
            raise InputError(f"{run.path} was trained with another segmenter: choose a new directory")
    elif source is None:
        (run.data_directory / SEGMENTER_FILE).unlink(missing_ok=True)
    else:
        with atomic_write(run.data_directory / SEGMENTER_FILE, private=True) as file:
            file.write(resolve_weights_path(source).read_bytes())


def load_stored_segmenter(run: RunDirectory, device: str) -> LearnedSegmenter | None:
    path = run.data_directory / SEGMENTER_FILE
    return LearnedSegmenter(path, device) if path.exists() else None
