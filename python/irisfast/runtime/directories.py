"""Stages the files of an output directory, and publishes them in place of the command's earlier output."""

import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from irisfast.errors import RunError
from irisfast.runtime.files import (
    LEGACY_REPORT_LISTING,
    OWNER_FILE,
    annotate_disk_full_errors,
    check_output_directory,
    create_private_directory,
    write_owners,
)
from irisfast.runtime.locks import create_transient_directory, lock_output

STAGING_NAME = ".irisfast.partial"
_LEGACY_STAGING_NAMES = (".report.partial", ".translate.partial")  # Left by a killed 0.1.0 command.


@contextmanager
def atomic_directory(
    directory: Path, command: str, index_name: str, *, index_first: bool = False
) -> Iterator[Path]:
    """Lock `directory`, yield an empty private staging directory, and publish its files on success.

    After an error the earlier output is unchanged. See `publish_directory` for the parameters.
    """
    check_output_directory(directory, command, [index_name])
    staging_root = directory / STAGING_NAME
    # The second lock adds the marker inside a directory that did not exist for the first.
    with lock_output(directory), create_transient_directory(directory.resolve()), lock_output(directory):
        for name in (STAGING_NAME, *_LEGACY_STAGING_NAMES):
            shutil.rmtree(directory / name, ignore_errors=True)
        # Writers recreate missing parent directories, so only a sentinel reveals deleted staged files.
        staging_directory = staging_root / secrets.token_hex(8)
        sentinel = staging_directory.with_suffix(".sentinel")
        try:
            with annotate_disk_full_errors(directory):
                create_private_directory(staging_root)
                sentinel.touch()
                staging_directory.mkdir()
                yield staging_directory
            if not sentinel.exists():
                raise RunError(
                    f"{staging_root} was deleted while the output was being written: run the command again"
                )
            publish_directory(staging_directory, directory, command, index_name, index_first=index_first)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
            # Another sentinel belongs to a process that took the lock over while this one was suspended.
            if set(staging_root.glob("*.sentinel")) <= {sentinel}:
                shutil.rmtree(staging_root, ignore_errors=True)


def publish_directory(
    staging_directory: Path, directory: Path, command: str, index_name: str, *, index_first: bool = False
) -> None:
    """Remove every file that `command` owns in `directory`, and move the staged files there.

    Other files stay, and a staged file that would replace one raises InputError before anything changes.
    Files of the earlier and the new output are never present together. The file `index_name` (a manifest or
    report.json) is removed first and published last, so that its presence marks a complete output. With
    `index_first` it is published first, so that no file is present without its description.
    """
    paths = (path for path in staging_directory.rglob("*") if path.is_file())
    names = [path.relative_to(staging_directory).as_posix() for path in paths]
    names.sort(key=lambda name: (name == index_name) != index_first)
    with lock_output(directory):
        owners = check_output_directory(directory, command, names)
        write_owners(directory, owners)  # It lists both outputs, so a rerun can remove either after a kill.
        owned_names = [name for name, owner in owners.items() if owner == command]
        owned_names.sort(key=lambda name: (name == index_name) == index_first)
        removed_names = _remove_files(directory, owned_names)
        (directory / LEGACY_REPORT_LISTING).unlink(missing_ok=True)
        for parent in {(directory / name).parent for name in names}:
            parent.mkdir(parents=True, exist_ok=True)
        for name in names:
            (staging_directory / name).replace(directory / name)
        stale_names = {name for name in removed_names.difference(names) if not (directory / name).exists()}
        _remove_empty_parents(directory, stale_names)
        if stale_names:
            write_owners(
                directory, {name: owner for name, owner in owners.items() if name not in stale_names}
            )


def _remove_files(directory: Path, names: Collection[str]) -> set[str]:
    """Return the names that no longer exist. Directories stay, and so does anything outside `directory`."""
    root = directory.resolve()
    parents = {(directory / name).parent for name in names}
    inner_parents = {parent for parent in parents if parent.resolve().is_relative_to(root)}
    removed_names = set()
    for name in names:
        path = directory / name
        if name != OWNER_FILE and path.parent in inner_parents and not path.is_dir():
            with suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()
            removed_names.add(name)
    return removed_names


def _remove_empty_parents(directory: Path, names: Collection[str]) -> None:
    for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (directory / parent).rmdir()
