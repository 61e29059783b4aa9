"""A set of templates with their names, identities and provenance."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from irisfast.errors import InputError
from irisfast.io.datasets.labels import parse_label
from irisfast.io.gallery.failure_records import concatenate_failure_records, select_failure_fields
from irisfast.io.gallery.templates import CodeShape, Templates, pack_templates, unpack_templates
from irisfast.runtime.arrays import Array, to_host, validate_array


class Failure(NamedTuple):
    """An input that gave no template: a failure to enrol."""

    name: str  # the input's name
    reason: str  # why it gave no template


@dataclass(frozen=True, eq=False, repr=False)
class Gallery:
    """Templates of one shape from one encoder. `dataclasses.replace` does not copy the templates."""

    templates: Templates  # the packed codes and masks
    shape: CodeShape  # the dimensions of each code
    names: list[str]  # one per template
    identities: list[str | None]  # None where unknown
    encoder: str | None = None  # the encoder's fingerprint; None for codes of unknown origin
    failures: list[Failure] = field(default_factory=list)  # the inputs that gave no template
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)  # numeric, one row per template
    source: str | None = None  # the directory that names are relative to
    notes: Mapping[str, Any] = field(default_factory=dict)  # metadata of the whole set, as JSON values

    def __post_init__(self) -> None:
        columns: dict[str, Sized] = {"names": self.names, "identities": self.identities, **self.attributes}
        for name, values in columns.items():
            if len(values) != len(self):
                raise InputError(f"there are {len(self)} templates but {len(values)} {name}")
        for name, array in self.attributes.items():
            if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
                raise InputError(
                    f"the attribute {name} must be a NumPy array of numbers, one row per template"
                )

    def __len__(self) -> int:
        return len(self.templates)

    def __repr__(self) -> str:
        return f"Gallery({len(self)} templates of {tuple(self.shape)}, {len(self.failures)} failures)"

    @classmethod
    def from_packed(
        cls,
        pieces: Iterable[Array],
        shape: CodeShape,
        identities: Iterable[object] | None = None,
        names: Iterable[object] | None = None,
        **fields: Any,
    ) -> "Gallery":
        """Wrap arrays of packed templates without copying them. `names` defaults to the indices."""
        arrays = [
            validate_array(chunk, "packed templates", "uint64", "N, 2, planes, columns") for chunk in pieces
        ]
        if any(tuple(array.shape[1:]) != shape.validate().packed for array in arrays):
            raise InputError(f"each template of code shape {tuple(shape)} must be packed as {shape.packed}")
        templates = Templates(arrays or [np.empty((0, *shape.packed), np.uint64)])
        count = len(templates)
        labels = [
            parse_label(value)
            for value in ([None] * count if identities is None else _to_python_values(identities))
        ]
        name_texts = [str(name) for name in (range(count) if names is None else _to_python_values(names))]
        return cls(templates, shape, name_texts, labels, **fields)

    @classmethod
    def from_arrays(
        cls,
        codes: Array,
        masks: Array,
        identities: Iterable[object] | None = None,
        names: Iterable[object] | None = None,
    ) -> "Gallery":
        """Create a gallery from bool (N, rows, columns, bits) codes and masks, where true marks a usable bit.

        torch and CuPy device arrays are packed on their GPU and stay there.
        """
        packed, shape = pack_templates(codes, masks)
        return cls.from_packed([packed], shape, identities, names)

    def to_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes and masks, each bool (N, rows, columns, bits)."""
        return unpack_templates(self.templates.to_numpy(), self.shape)

    def take(self, indices: Sequence[int] | np.ndarray | slice) -> "Gallery":
        """Return the templates that indices, a bool array or a slice select, with their identities' failures.

        A selection of every template keeps all failures.
        """
        rows = np.arange(len(self))[indices]
        return replace(
            self,
            templates=Templates([self.templates.take(rows)]),
            names=[self.names[index] for index in rows.tolist()],
            identities=[self.identities[index] for index in rows.tolist()],
            attributes={name: values[rows] for name, values in self.attributes.items()},
            **select_failure_fields(self, rows),
        )

    @staticmethod
    def concatenate(galleries: Sequence["Gallery"]) -> "Gallery":
        """Concatenate galleries without copying templates, keeping the attributes that all of them have."""
        if not galleries:
            raise InputError("galleries must contain at least one gallery to concatenate")
        first = next((gallery for gallery in galleries if gallery.encoder is not None), galleries[0])
        for gallery in galleries:
            first.check_fits(gallery)
        non_empty = [gallery for gallery in galleries if len(gallery)] or [first]
        common_names = [
            name for name in non_empty[0].attributes if all(name in g.attributes for g in non_empty)
        ]
        notes = reduce(_merge_notes, (gallery.notes for gallery in galleries))
        return replace(
            first,
            templates=Templates(chunk for gallery in non_empty for chunk in gallery.templates.chunks),
            names=[name for gallery in non_empty for name in gallery.names],
            identities=[identity for gallery in non_empty for identity in gallery.identities],
            attributes={
                name: np.concatenate([g.attributes[name] for g in non_empty]) for name in common_names
            },
            failures=[failure for gallery in galleries for failure in gallery.failures],
            source=first.source if all(gallery.source == first.source for gallery in galleries) else None,
            notes={**notes, **concatenate_failure_records(galleries)},
        )

    def labels(self) -> np.ndarray:
        """Return int32 (N,) identity indices in order of first appearance, with −1 where unknown."""
        label_indices: dict[str, int] = {}
        labels = [
            -1 if name is None else label_indices.setdefault(name, len(label_indices))
            for name in self.identities
        ]
        return np.array(labels, np.int32)

    def check_fits(self, other: "Gallery") -> None:
        """Raise InputError if `other` has a different shape or encoder, which makes distances meaningless."""
        if self.shape != other.shape:
            raise InputError(
                f"codes of shape {tuple(self.shape)} and {tuple(other.shape)} do not fit each other: use one "
                "preset"
            )
        if None not in (self.encoder, other.encoder) and self.encoder != other.encoder:
            raise InputError(
                f"these templates come from different encoders ({self.encoder} and {other.encoder}): "
                "encode both sets with one preset"
            )

    def save(self, path: str | Path) -> None:
        """Write a `.iris` file, readable only by its owner. An existing file must be a gallery."""
        from irisfast.io.gallery.file_format import write_gallery  # Only file access loads Arrow.

        write_gallery(self, Path(path).expanduser())

    @staticmethod
    def open(path: str | Path) -> "Gallery":
        """Map a `.iris` file into memory, and verify its checksums."""
        from irisfast.io.gallery.file_format import read_gallery  # Only file access loads Arrow.

        return read_gallery(Path(path).expanduser(), _build_gallery)


def _build_gallery(failures: list[list[object]], **fields: Any) -> Gallery:
    return Gallery(failures=[Failure(*map(str, pair)) for pair in failures], **fields)


def _merge_notes(first: Any, second: Any) -> Any:
    """Merge mappings recursively and concatenate lists, such as a column's values. Otherwise keep `first`."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return {**second, **{key: _merge_notes(value, second.get(key)) for key, value in first.items()}}
    return first + second if isinstance(first, list) and isinstance(second, list) else first


def _to_python_values(values: Iterable[object]) -> Iterable[object]:
    return to_host(values).tolist() if hasattr(values, "__dlpack__") else values
