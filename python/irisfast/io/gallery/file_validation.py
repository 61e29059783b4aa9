"""Validates the header and the columns of a `.iris` file, so that its reader can rely on them."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from irisfast.errors import InputError
from irisfast.io.gallery.templates import CodeShape
from irisfast.runtime.memory import convert_memory_errors

ATTRIBUTE_PREFIX = "attribute."


def _is_shape(value: Any) -> bool:
    return isinstance(value, list) and all(type(size) is int and size > 0 for size in value)


_HEADER_CHECKS: dict[str, Callable[[Any], bool]] = {
    "shape": lambda value: _is_shape(value) and len(value) == 3,
    "encoder": lambda value: isinstance(value, str | None),
    "source": lambda value: isinstance(value, str | None),
    "notes": lambda value: isinstance(value, dict),
    "failures": lambda value: (
        isinstance(value, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in value)
    ),
    "attributes": lambda value: isinstance(value, dict) and all(map(_is_shape, value.values())),
    "batch_size": lambda value: type(value) is int and value > 0,
    "checksums": lambda value: isinstance(value, list) and len(value) > 0,
}


@contextmanager
def report_damage(path: Path | str) -> Iterator[None]:
    """Convert Arrow, JSON and validation errors to an InputError that names `path`.

    System and programming errors propagate unchanged.
    """
    try:
        with convert_memory_errors():
            yield
    except (pa.ArrowException, OSError, InputError, json.JSONDecodeError, UnicodeDecodeError) as error:
        if isinstance(error, OSError) and error.errno is not None:  # Arrow's format errors have no errno.
            raise
        raise InputError(f"{path} is truncated, damaged or not a gallery: {error}") from error


def parse_header(text: bytes) -> dict[str, Any]:
    header = json.loads(text)
    for key, is_valid in _HEADER_CHECKS.items():
        if not (isinstance(header, dict) and key in header and is_valid(header[key])):
            raise InputError(f"its header field {key} is missing or invalid")
    return header


def check_schema(schema: pa.Schema, shape: CodeShape, attribute_shapes: dict[str, list[int]]) -> None:
    types = dict(zip(schema.names, schema.types, strict=True))
    if len(types) != len(schema) or set(schema.names[:3]) != {"template", "name", "identity"}:
        raise InputError("its columns are not template, name, identity and the attributes")
    if types["template"] != pa.binary(8 * math.prod(shape.packed)):
        raise InputError(f"its templates do not have the shape {tuple(shape)}")
    if not {types["name"], types["identity"]} <= {pa.string(), pa.large_string()}:
        raise InputError("its names or identities are not text")
    sizes = {
        name: column_type.list_size if pa.types.is_fixed_size_list(column_type) else None
        for name, column_type in list(types.items())[3:]
    }
    if None in sizes.values():
        raise InputError("an attribute column is not a fixed-size list")
    for name, attribute_shape in attribute_shapes.items():
        if sizes.get(ATTRIBUTE_PREFIX + name) != math.prod(attribute_shape):
            raise InputError(f"its attribute {name} does not have the shape {attribute_shape}")
