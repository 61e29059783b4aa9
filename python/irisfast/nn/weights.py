"""Reads and writes weights files: safetensors, with JSON metadata in the header."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from irisfast.errors import InputError, escape_unprintable
from irisfast.nn import require_modules
from irisfast.runtime.files import atomic_write

require_modules("safetensors")

import safetensors.torch  # noqa: E402

FORMAT_VERSION = 1  # A file without a "format" key has version 1.
WEIGHT_FILES = {"best": "best.safetensors", "newest": "model.safetensors"}  # Relative to the run directory.


def write_tensors(path: Path, tensors: Mapping[str, Tensor], **metadata: Any) -> None:
    """Atomically write `tensors` and the JSON-serialisable `metadata`, with a checksum of both."""
    host_tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"format": FORMAT_VERSION, **metadata}
    header = {"irisfast": json.dumps({**metadata, "checksum": _compute_checksum(host_tensors, metadata)})}
    with atomic_write(path, private=True) as file:
        file.write(safetensors.torch.save(host_tensors, header))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return a file's tensors and metadata, after verifying its format version and checksum."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            names = file.keys()
            metadata = json.loads((file.metadata() or {}).get("irisfast", "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except FileNotFoundError:
        raise InputError(f"{path} does not exist: train the run first") from None
    except (safetensors.SafetensorError, ValueError) as error:
        raise _make_damaged_file_error(path, str(error)) from error
    if metadata.get("format", 1) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {metadata['format']}, but this irisfast reads versions up to "
            f"{FORMAT_VERSION}: upgrade irisfast"
        )
    stored_checksum = metadata.pop("checksum", None)  # Some files of version 1 have none.
    if stored_checksum is not None and stored_checksum != _compute_checksum(tensors, metadata):
        raise _make_damaged_file_error(path, "checksum mismatch")
    return tensors, metadata


def load_weights(network: nn.Module, tensors: Mapping[str, Tensor], source: object) -> None:
    """Load `tensors` into `network`. If keys or shapes differ, raise an `InputError` that names `source`."""
    expected_shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    actual_shapes = {key: tensor.shape for key, tensor in tensors.items()}
    if expected_shapes != actual_shapes:
        mismatched_key = min(key for key, _ in expected_shapes.items() ^ actual_shapes.items())
        raise InputError(
            f"{source} does not fit the network that its settings describe (state-dict key "
            f"{escape_unprintable(mismatched_key)} differs): it is from another run, or the settings were "
            "edited"
        )
    network.load_state_dict(tensors)


def compute_weights_digest(tensors: Mapping[str, Tensor]) -> str:
    """Return eight hex digits of a SHA-256 digest that identify a model's weights."""
    content = b"".join(tensors[name].numpy().tobytes() for name in sorted(tensors))
    return hashlib.sha256(content).hexdigest()[:8]


def resolve_weights_path(source: str | Path) -> Path:
    """Return the path of the best weights if `source` is a run directory, and otherwise `source` itself."""
    return Path(source) / WEIGHT_FILES["best"] if Path(source).is_dir() else Path(source)


def read_model(source: str | Path, recipe: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the weights and settings of a `recipe` model, from a weights file or a run's best weights."""
    path = resolve_weights_path(source)
    if not path.is_file():
        raise InputError(f"{source} is not a run of `irisfast train {recipe}`, nor its weights file")
    tensors, metadata = read_tensors(path)
    if metadata.get("recipe") != recipe:
        actual_recipe = metadata.get("recipe", "third-party")
        raise InputError(f"{source} contains {actual_recipe} weights, not {recipe} weights")
    return tensors, metadata["settings"]


def _compute_checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, Any]) -> int:
    """Return the CRC-32 of the metadata, followed by the tensors' bytes sorted by name."""
    checksum = zlib.crc32(json.dumps(metadata).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].detach().flatten().view(torch.uint8).numpy().data, checksum)
    return checksum


def _make_damaged_file_error(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged ({cause}): delete it, and run the training command again")
