"""A run's directory: its configuration, weights and checkpoints. It is as sensitive as the training set."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from irisfast.errors import InputError
from irisfast.nn.weights import WEIGHT_FILES, read_tensors, write_tensors
from irisfast.runtime.files import LOCK_NAME, create_private_directory
from irisfast.runtime.locks import lock_output

MAX_CHECKPOINT_COUNT = 2
MARKER_FILE = ".train.lock"  # The first file of a run, which marks the directory as one.
AUXILIARY_DIRECTORY = "helpers"


class RunDirectory:
    """The paths of a run. Several runs can share one `data_directory` of prepared images."""

    def __init__(self, path: str | Path, data_directory: Path | None = None) -> None:
        self.path = Path(path)
        self.config_path = self.path / "config.json"
        self.metrics_path = self.path / "metrics.csv"
        self.fingerprint_path = self.path / "fingerprint.txt"  # Survives deletion of the data directory.
        self.data_directory = data_directory or self.path / "data"
        self.checkpoint_directory = self.path / "checkpoints"
        self.sample_directory = self.path / "samples"
        self.tensorboard_directory = self.path / "tensorboard"

    def check_claimable(self) -> None:
        """Reject a directory with other content, because a run hides all of it from git and other users."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, and a run needs a directory")
        names = sorted(path.name for path in self.path.glob("*") if not path.name.startswith(LOCK_NAME))
        if names and MARKER_FILE not in names and not (self.config_path.exists() and self.list_checkpoints()):
            raise InputError(
                f"{self.path} contains {names[0]} and is not a training run: choose a new directory"
            )
        model_paths = (path for path in map(self.get_weights_path, WEIGHT_FILES) if path.exists())
        if not self.list_checkpoints() and any(read_tensors(path)[1].get("step") for path in model_paths):
            raise InputError(
                f"{self.path} has no checkpoint left to resume from, and a restart would replace its "
                "trained weights: choose a new directory"
            )

    @contextmanager
    def claim_directory(self) -> Iterator[None]:
        """Lock and create the run directory."""
        with lock_output(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / MARKER_FILE).touch()
            create_private_directory(self.path)
            yield

    def get_auxiliary_run(self, name: str) -> "RunDirectory":
        """Return the directory of an auxiliary run, which shares this run's prepared data."""
        return RunDirectory(self.path / AUXILIARY_DIRECTORY / name, self.data_directory)

    def has_started(self) -> bool:
        """Return whether any network has been trained, after which the data and settings are fixed."""
        return bool(self.list_checkpoints() or any(self.path.glob(f"{AUXILIARY_DIRECTORY}/*/*.safetensors")))

    def get_weights_path(self, name: str) -> Path:
        """Return the path of the "best" or the "newest" EMA weights."""
        if name not in WEIGHT_FILES:
            raise InputError(f"weights must be {' or '.join(WEIGHT_FILES)}, not {name!r}")
        return self.path / WEIGHT_FILES[name]

    def list_checkpoints(self) -> list[Path]:
        """Return the paths of the checkpoints, oldest first."""
        return sorted(self.checkpoint_directory.glob("step-*.safetensors"))

    def save_checkpoint(self, tensors: Mapping[str, Tensor], step: int, seconds: float) -> None:
        """Write all state to one file, so that a kill at any moment leaves a complete checkpoint."""
        write_tensors(
            self.checkpoint_directory / f"step-{step:09}.safetensors", tensors, step=step, seconds=seconds
        )
        for stale in [
            *self.list_checkpoints()[:-MAX_CHECKPOINT_COUNT],
            *self.checkpoint_directory.glob(".step-*"),
        ]:
            stale.unlink()
