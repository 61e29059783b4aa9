"""Reads .npy and .npz files, and distinguishes invalid content (InputError) from system errors."""

import errno
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

import numpy as np

from irisfast.errors import InputError, get_first_line

# zipfile raises RuntimeError for a flipped "encrypted" flag, and NumPy tokenizes an array's header.
_FORMAT_ERRORS = (BadZipFile, EOFError, RuntimeError, SyntaxError, TokenError, ValueError, zlib.error)


def read_npz(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, _convert_format_errors(path), np.lib.npyio.NpzFile(file) as archive:
        return dict(archive)


def map_npy(path: Path) -> np.ndarray:
    with _convert_format_errors(path):
        return np.lib.format.open_memmap(path, mode="r")


@contextmanager
def _convert_format_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_FORMAT_ERRORS, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a bad offset
            raise
        raise InputError(f"{path.name} is not a valid NumPy file: {get_first_line(error)}") from error
