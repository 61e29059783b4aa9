"""Streams open-iris's serialised templates in and out: JSON for one template, JSON Lines for many."""

import binascii
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from irisfast.errors import InputError
from irisfast.io.datasets.directories import list_files
from irisfast.io.datasets.listing import get_suffix
from irisfast.io.gallery.gallery import Failure, Gallery
from irisfast.io.gallery.templates import UNPACK_BATCH_SIZE, CodeShape, pack_templates, unpack_templates
from irisfast.runtime.files import annotate_disk_full_errors, atomic_write, check_replaceable
from irisfast.runtime.locks import lock_arguments
from irisfast.runtime.progress import Progress

CODE_SHAPE = CodeShape(16, 256, 4)
SINGLE_SUFFIX = ".json"
LINES_SUFFIXES = (".jsonl", ".ndjson")
UNSPECIFIED_ENCODER = "open-iris (version not stated)"
MAX_RECORD_BYTES = 1 << 24

_CODE_KEYS = ("iris_codes", "mask_codes")
_ENCODER_KEY = "irisfast_encoder"  # open-iris ignores keys that it does not know
_CODE_BYTES = CODE_SHAPE.size // 8
_READ_BUFFER_BYTES = 1 << 20


def read_templates(
    path: str | Path,
    encoder: str | None = None,
    *,
    skip_bad: bool = False,
    temporary_directory: Path | None = None,
) -> Gallery:
    """Read a .json or .jsonl file, or a directory of them, into a gallery that maps a temporary file.

    The format does not identify the encoder, so `encoder` is recorded as given. A damaged record raises
    InputError, or with `skip_bad` becomes a failure of the gallery.
    """
    files = _list_template_files(Path(path))
    total_bytes = sum(file.stat().st_size for file, _ in files)
    with (
        annotate_disk_full_errors(temporary_directory or Path(tempfile.gettempdir())),
        tempfile.TemporaryFile(dir=temporary_directory) as spool_file,
        Progress("Reading", total_bytes, "bytes") as progress,
    ):
        importer = _TemplateImporter(spool_file)
        for file, stem in files:
            for location, name, text in _read_records(file, stem):
                try:
                    importer.add_record(text, name)
                except InputError as error:
                    if not skip_bad:
                        raise InputError(f"{location}: {error}") from error
                    importer.failures.append(Failure(name, str(error)))
                progress.advance(len(text))
        if not importer.names:
            causes = (f"; {name}: {reason}" for name, reason in importer.failures[:1])
            raise InputError(f"no templates found in {path}{''.join(causes)}")
        return importer.build_gallery(encoder)


@lock_arguments("path")
def write_templates(gallery: Gallery, path: str | Path) -> None:
    """Write one template as .json, or any number as .jsonl. Names become `image_id`."""
    path = Path(path)
    if gallery.shape != CODE_SHAPE:
        raise InputError(
            f"open-iris's format holds codes of shape {tuple(CODE_SHAPE)}, not {tuple(gallery.shape)}"
        )
    if path.suffix.lower() not in LINES_SUFFIXES and len(gallery) != 1:
        raise InputError(f"a .json file holds one template: write these {len(gallery):,} to a .jsonl file")
    check_replaceable(path, _is_irisfast_export, "an earlier export")
    version = json.dumps(gallery.notes.get("iris_code_version", "v0.1"))
    with atomic_write(path, private=True) as file, Progress("Writing", len(gallery), "templates") as progress:
        for start in range(0, len(gallery), UNPACK_BATCH_SIZE):
            batch = gallery.templates.slice_rows(
                start, min(start + UNPACK_BATCH_SIZE, len(gallery))
            ).to_numpy()
            codes, masks = (
                np.packbits(bits.reshape(len(batch), -1), axis=1)
                for bits in unpack_templates(batch, CODE_SHAPE)
            )
            lines = []
            for index, code, mask in zip(range(start, start + len(batch)), codes, masks, strict=True):
                labels = {"image_id": gallery.names[index], "identity": gallery.identities[index]}
                metadata_text = json.dumps({**labels, _ENCODER_KEY: gallery.encoder}).removeprefix("{")
                lines.append(
                    b'{"iris_codes": "%b", "mask_codes": "%b", '
                    % (_encode_base64(code), _encode_base64(mask))
                )
                lines.append(f'"iris_code_version": {version}, {metadata_text}\n'.encode())
            file.write(b"".join(lines))
            progress.advance(len(batch))


@dataclass
class _TemplateImporter:
    """Accumulates records. Packed templates are written to a file, so that only labels stay in memory."""

    spool_file: IO[bytes]
    names: list[str] = field(default_factory=list)
    identities: list[object] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    pending: list[bytes] = field(default_factory=list)
    origin: tuple[str, str | None] | None = None  # the version tag and the encoder, which all records share
    weighted_count: int = 0

    def add_record(self, text: bytes, name: str) -> None:
        record = _parse_record(text)
        template = record.get("iris_template", record)  # the pipeline's output nests the template
        metadata = record.get("metadata")
        objects = [item for item in (template, record, metadata) if isinstance(item, dict)]
        image_ids = (item[key] for key in ("image_id", "id") for item in objects if item.get(key) is not None)
        name = str(next(image_ids, name))
        if template is None:
            self.failures.append(Failure(name, _format_pipeline_error(record.get("error"))))
            return
        bits = [_decode_bits(template, key) for key in _CODE_KEYS]
        encoder = template.get(_ENCODER_KEY, UNSPECIFIED_ENCODER)
        origin = str(template.get("iris_code_version", "v0.1")), None if encoder is None else str(encoder)
        if self.origin not in (None, origin):
            raise InputError(f"this template's version and encoder are {origin}, the others' {self.origin}")
        self.origin = origin
        self.names.append(name)
        self.identities.append(record.get("identity"))
        self.weighted_count += "weights" in template
        self.pending += bits
        if len(self.pending) == 2 * UNPACK_BATCH_SIZE:
            self._flush()

    def build_gallery(self, stated_encoder: str | None) -> Gallery:
        assert self.origin is not None
        self._flush()
        self.spool_file.flush()
        templates = np.memmap(self.spool_file, np.uint64, "r", shape=(len(self.names), *CODE_SHAPE.packed))
        version, encoder = self.origin
        if stated_encoder is not None and encoder not in (None, UNSPECIFIED_ENCODER, stated_encoder):
            raise InputError(f"these templates record the encoder {encoder}, not {stated_encoder}")
        notes = {
            "iris_code_version": version,
            "identity_rule": "the records' identity key",
            "left_out": [f"left out the weights of {self.weighted_count:,} templates"]
            if self.weighted_count
            else [],
        }
        fields = {"encoder": stated_encoder or encoder, "failures": self.failures, "notes": notes}
        return Gallery.from_packed([np.asarray(templates)], CODE_SHAPE, self.identities, self.names, **fields)

    def _flush(self) -> None:
        # Bits are most significant first, in the order of `Gallery.to_arrays`: row, column, filter, part.
        stored = np.frombuffer(b"".join(self.pending), np.uint8).reshape(-1, 2, _CODE_BYTES)
        codes, masks = (
            np.unpackbits(stored[:, part]).view(bool).reshape(-1, *CODE_SHAPE) for part in range(2)
        )
        self.spool_file.write(pack_templates(codes, masks)[0].tobytes())
        self.pending.clear()


def _list_template_files(path: Path) -> list[tuple[Path, str]]:
    """Return each file, with the default name of its records."""
    if path.is_dir():
        names = [name for name in list_files(path) if get_suffix(name) in (SINGLE_SUFFIX, *LINES_SUFFIXES)]
        return [(path / name, name.rpartition(".")[0]) for name in names]
    if not path.is_file():
        raise InputError(f"{path}: no such file or directory")
    return [(path, path.stem)]


def _read_records(path: Path, stem: str) -> Iterator[tuple[str, str, bytes]]:
    """Yield each record's location for error messages, its default name, and its text."""
    with path.open("rb", _READ_BUFFER_BYTES) as file:
        if path.suffix.lower() == SINGLE_SUFFIX:
            yield str(path), stem, file.read(MAX_RECORD_BYTES + 1)
            return
        for line_number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES + 1), b""), 1):
            if not line.isspace():
                yield f"{path}, line {line_number}", f"{stem}:{line_number}", line
            # Skip the remainder of an oversized line, which is not a new record.
            while len(line) > MAX_RECORD_BYTES and not line.endswith(b"\n"):
                line = file.readline(MAX_RECORD_BYTES + 1)


def _parse_record(text: bytes) -> dict[str, Any]:
    if len(text) > MAX_RECORD_BYTES:
        raise InputError(
            f"a record must not exceed {MAX_RECORD_BYTES >> 20} MiB: store multiple templates in a .jsonl "
            "file"
        )
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"not a single valid JSON object ({error}); a .jsonl file holds one on each line"
        ) from error
    if not isinstance(record, dict):
        raise InputError("not a JSON object; store multiple templates in a .jsonl file, one on each line")
    return record


def _decode_bits(template: Any, key: str) -> bytes:
    if not isinstance(template, dict) or not isinstance(template.get(key), str):
        raise InputError(f"not an open-iris template: it has no base64 text under {key}")
    try:
        data = binascii.a2b_base64(template[key], strict_mode=True)
    except ValueError as error:
        raise InputError(f"{key} is not base64: {error}") from error
    if len(data) != _CODE_BYTES:
        raise InputError(
            f"{key} has {8 * len(data):,} bits, and a code of {tuple(CODE_SHAPE)} has {CODE_SHAPE.size:,}"
        )
    return data


def _format_pipeline_error(error: Any) -> str:
    if isinstance(error, dict):
        error = f"{error.get('error_type')}: {error.get('message')}"
    return f"open-iris gave no template: {error}"


def _encode_base64(data: np.ndarray) -> bytes:
    return binascii.b2a_base64(data.data, newline=False)


def _is_irisfast_export(path: Path) -> bool:
    with path.open("rb") as file:
        return f'"{_ENCODER_KEY}": '.encode() in file.readline(MAX_RECORD_BYTES)
