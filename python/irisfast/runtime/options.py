"""The execution options of one public call, which it passes to every layer below it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from irisfast.errors import require_integer
from irisfast.runtime.devices import check_device
from irisfast.runtime.executor import Executor
from irisfast.runtime.resume import get_checkpoint_directory


@dataclass(frozen=True)
class ExecutionOptions:
    """Where work runs and where it saves checkpoints. No option changes a result."""

    device: str = "auto"
    threads: int | None = None  # None uses every available core
    client: Any = None  # a Dask client
    checkpoint_directory: Path | None = None

    def __post_init__(self) -> None:
        check_device(self.device)
        if self.threads is not None:
            require_integer(self.threads, "threads", 1)

    @classmethod
    def from_call(cls, device: str = "auto", threads: int | None = None, client: Any = None) -> Self:
        """Combine a public function's arguments with the enclosing `keep_progress` block, if there is one."""
        return cls(device, threads, client, get_checkpoint_directory())

    def with_current_checkpoints(self) -> Self:
        """Return the options for a later public call on an object that stored them."""
        return replace(self, checkpoint_directory=get_checkpoint_directory())

    def create_executor(self) -> Executor:
        return Executor(self.threads, self.client)

    def to_local(self) -> Self:
        """Return the options for a job that is too small to benefit from a cluster, a GPU or a checkpoint."""
        device = "cpu" if self.device == "cpu" else "auto"
        return replace(self, device=device, client=None, checkpoint_directory=None)
