"""Atomic file writes, and the ownership records that keep a command from overwriting the user's files."""

import errno
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from irisfast.errors import InputError, RunError

OWNER_FILE = ".irisfast"
LOCK_NAME = ".irisfast-lock"
LEGACY_REPORT_LISTING = ".report.files"  # Version 0.1.0 lists a report's files here, not in OWNER_FILE.

_MAX_NAME_BYTES = 255  # NAME_MAX of common file systems
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_write(
    path: Path, mode: str = "wb", *, private: bool = False, durable: bool = True, **options: Any
) -> Iterator[IO[Any]]:
    """Open a temporary file that replaces `path` when the block ends without an exception.

    A `private` file is readable only by its owner. A `durable` file also survives a power failure, at the
    cost of an fsync: disable it for many small files that can be regenerated.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is fixed, so that a rerun removes the file of a killed process.
    temporary_path = get_hidden_path(path, ".partial")
    temporary_path.unlink(missing_ok=True)
    descriptor = os.open(temporary_path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    created_status = os.fstat(descriptor)

    def is_same_file() -> bool:
        return temporary_path.exists() and os.path.samestat(created_status, temporary_path.stat())

    try:
        with annotate_disk_full_errors(path), os.fdopen(descriptor, mode, **options) as file:
            yield file
            file.flush()
            if durable:
                os.fsync(descriptor)
            if not is_same_file():
                raise RunError(f"another process is writing {path}")
            temporary_path.replace(path)
    finally:
        if is_same_file():
            temporary_path.unlink()


@contextmanager
def annotate_disk_full_errors(path: Path) -> Iterator[None]:
    """Add `path` to a disk-full OSError, because a failed write does not include a file name."""
    try:
        yield
    except OSError as error:
        if error.errno in _DISK_FULL_ERRNOS and error.filename is None:
            error.filename = str(path)
        raise


def get_hidden_path(path: Path, suffix: str, max_name_bytes: int = _MAX_NAME_BYTES) -> Path:
    """Return the sibling `.NAME` + `suffix` of `path`, with a hash for NAME if it would be too long."""
    name = os.fsencode(f".{path.name}{suffix}")
    fits = len(name) <= max_name_bytes
    return path.parent / (os.fsdecode(name) if fits else f".{hashlib.sha256(name).hexdigest()}{suffix}")


def check_replaceable(path: Path, is_earlier_output: Callable[[Path], bool], kind: str) -> None:
    """Raise InputError if `path` exists and is not an earlier output of `kind`. Call it before the work."""
    is_empty = path.is_file() and not path.is_symlink() and path.stat().st_size == 0  # mktemp creates these.
    if os.path.lexists(path) and not (is_empty or (path.is_file() and is_earlier_output(path))):
        raise InputError(f"{path} exists and is not {kind}: move it, or choose another output")
    check_writable(path.parent)


def check_output_directory(directory: Path, command: str, names: Iterable[str]) -> dict[str, str]:
    """Raise InputError if `directory` contains one of `names` that `command` did not write.

    Call it before the work. It writes nothing, and returns the command that would own each name afterwards.
    Ownership is recorded per file, because users add their own files to an output directory.
    """
    check_writable(directory)
    owners = read_owners(directory)
    root = str(directory)
    directory_exists = directory.exists()
    for name in names:
        if directory_exists and owners.get(name) != command and os.path.lexists(f"{root}/{name}"):
            raise InputError(
                f"{directory / name} was not written by `irisfast {command}`: "
                "move it, or choose another output directory"
            )
        owners[name] = command
    return owners


def register_outputs(directory: Path, command: str, names: Iterable[str]) -> None:
    """Check and create `directory`, and record `command` as the owner of `names` in it."""
    write_owners(directory, check_output_directory(directory, command, names))


def write_owners(directory: Path, owners: Mapping[str, str]) -> None:
    with atomic_write(directory / OWNER_FILE) as file:
        file.write(json.dumps(owners).encode())


def read_owners(directory: Path) -> dict[str, str]:
    """Return the command that wrote each relative path. A missing or invalid record gives no owners."""
    try:
        owners = dict(json.loads((directory / OWNER_FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return {}
    listing = directory / LEGACY_REPORT_LISTING
    if "report.json" in owners and listing.exists():
        names = listing.read_text(encoding="utf-8", errors="replace").splitlines()
        owners = dict.fromkeys(names, owners["report.json"]) | owners
    for name in ("train.csv", "test.csv"):  # Version 0.1.0 records a split under the report's command.
        if owners.get(name) == "utility":
            owners[name] = "utility split"
    return owners


def list_owned_names(directory: Path, command: str) -> list[str]:
    return [name for name, owner in read_owners(directory).items() if owner == command]


def is_writable(directory: Path) -> bool:
    """Return whether files can be created in `directory`, after creating it if necessary."""
    ancestor = _find_existing_ancestor(directory)
    return ancestor.is_dir() and os.access(ancestor, os.W_OK | os.X_OK)


def check_writable(directory: Path) -> None:
    """Raise InputError unless `is_writable(directory)`. Call it before the work, not after."""
    ancestor = _find_existing_ancestor(directory)
    if not ancestor.is_dir():
        raise InputError(f"{ancestor} is a file, and the output requires a directory")
    if not is_writable(ancestor):
        raise InputError(f"there is no permission to write in {ancestor}: choose another output")


def _find_existing_ancestor(path: Path) -> Path:
    return next(ancestor for ancestor in (path, *path.absolute().parents) if ancestor.exists())


def check_private_output(directory: Path) -> None:
    """Raise InputError for a directory of the user's, which must not be hidden from git and other users."""
    names = {path.name for path in directory.iterdir()} if directory.is_dir() else set()
    if OWNER_FILE not in names and not all(name.startswith(OWNER_FILE) for name in names):
        raise InputError(
            f"{directory} is not empty, and this set makes its directory private: choose a new directory"
        )


def create_private_directory(directory: Path) -> Path:
    """Create a directory that only its owner can read and that git ignores."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory.chmod(0o700)
    if not (directory / ".gitignore").exists():
        with atomic_write(directory / ".gitignore", private=True) as file:
            file.write(b"*\n")
    return directory
