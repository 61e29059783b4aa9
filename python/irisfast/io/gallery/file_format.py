"""The `.iris` file: a memory-mapped Arrow IPC file with a JSON header and checksums."""

import json
import math
import mmap
import os
import secrets
import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import xxhash

from irisfast.errors import InputError
from irisfast.io.gallery.fields import GalleryFields
from irisfast.io.gallery.file_validation import ATTRIBUTE_PREFIX, check_schema, parse_header, report_damage
from irisfast.io.gallery.templates import CodeShape, FileOrigin, Templates
from irisfast.runtime.files import atomic_write, check_replaceable
from irisfast.runtime.locks import lock_arguments
from irisfast.runtime.memory import convert_memory_errors

FORMAT_VERSION = 1
BATCH_SIZE = 4096
VERSION_KEY = b"irisfast.version"
HEADER_KEY = b"irisfast.header"
CHECKSUM_KEY = b"irisfast.checksum"
SEAL_KEY = b"irisfast.seal"  # the checksum of the whole file

_READ_CHUNK_BYTES = 1 << 18  # This much stays in the CPU cache until it is hashed.
_HASH_CHUNK_WORDS = 1 << 21  # 16 MiB, the most that verification keeps resident
_FAULT_AROUND_BYTES = 1 << 21  # A page fault may also map this much on either side.

GalleryT = TypeVar("GalleryT")


def check_gallery_output(path: Path) -> None:
    """Raise InputError if `path` holds something other than a gallery."""
    check_replaceable(path, _has_gallery_header, "a gallery")


@convert_memory_errors()
@lock_arguments("path")
def write_gallery(gallery: GalleryFields, path: Path) -> None:
    check_gallery_output(path)
    starts = range(0, max(len(gallery), 1), BATCH_SIZE)
    # The header comes first and lists the batches' checksums. Two passes keep only one batch in memory.
    header = json.dumps(
        {
            "shape": gallery.shape,
            "encoder": gallery.encoder,
            "source": gallery.source,
            "notes": dict(gallery.notes),
            "failures": gallery.failures,
            "attributes": {name: values.shape[1:] for name, values in gallery.attributes.items()},
            "batch_size": BATCH_SIZE,
            "checksums": [_compute_batch_checksum(_make_batch(gallery, start)) for start in starts],
            "sealed": True,
        }
    ).encode()
    seal_placeholder = secrets.token_hex(
        8
    ).encode()  # random, so that it occurs only at the seal's two offsets
    metadata = {
        VERSION_KEY: str(FORMAT_VERSION),
        HEADER_KEY: header,
        CHECKSUM_KEY: _compute_checksum(header),
        SEAL_KEY: seal_placeholder,
    }
    schema = _make_batch(gallery, len(gallery)).schema.with_metadata(metadata)
    with atomic_write(path, private=True) as file:
        with pa.ipc.new_file(file, schema) as writer:
            for start in starts:
                writer.write_batch(_make_batch(gallery, start))
        file.flush()
        seal, seal_offsets = _compute_seal(file.fileno(), seal_placeholder)
        for offset in seal_offsets:
            file.seek(offset)
            file.write(seal)


def read_gallery(path: Path, build_gallery: Callable[..., GalleryT]) -> GalleryT:
    """Map and verify a gallery file, and pass its fields to `build_gallery` as keyword arguments."""
    if not path.is_file():
        raise InputError(f"there is no gallery file at {path}")
    file = _GalleryFile(path, verify_seal=True)
    with report_damage(path):
        header = file.header
        batches = [file.read_batch(batch_index) for batch_index in range(len(header["checksums"]))]
        origin = FileOrigin(_reopen_templates, str(path.resolve()), file.checksum)
        return build_gallery(
            templates=Templates(map(file.get_templates, batches), origin),
            shape=file.shape,
            names=[name for batch in batches for name in batch["name"].to_pylist()],
            identities=[identity for batch in batches for identity in batch["identity"].to_pylist()],
            encoder=header["encoder"],
            failures=header["failures"],
            attributes={
                name: _read_attribute(batches, name).reshape(-1, *shape)
                for name, shape in header["attributes"].items()
            },
            source=header["source"],
            notes=header["notes"],
        )


class _GalleryFile:
    """A mapped file with a verified header. Unless the seal is verified, each batch is on its first read."""

    def __init__(self, path: Path, verify_seal: bool = False) -> None:
        with path.open("rb") as file:
            with report_damage(path):
                if not os.fstat(file.fileno()).st_size:
                    raise InputError("it is empty")
                self._mapping = _map_file(file.fileno())
                self._buffer = pa.py_buffer(self._mapping)
                self._reader = pa.ipc.open_file(self._buffer)
                metadata = self._reader.schema.metadata or {}
                version_text = metadata.get(VERSION_KEY, b"")
                if not version_text.isdigit() or (version := int(version_text)) < 1:
                    raise InputError("it has no format version")
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has gallery format version {version}, and this irisfast reads version "
                    f"{FORMAT_VERSION}: upgrade irisfast"
                )
            with report_damage(path):
                self._read_header(metadata)
                self._verified_batches: set[int] = set()
                if verify_seal and self.header.get("sealed", False):
                    seal = metadata.get(SEAL_KEY)
                    if not seal or _compute_seal(file.fileno(), seal)[0] != seal:
                        raise InputError("it fails its checksum")
                    self._verified_batches.update(range(self._reader.num_record_batches))

    def read_batch(self, batch_index: int) -> pa.RecordBatch:
        batch = self._reader.get_batch(batch_index)
        batch.validate(full=True)
        if batch_index not in self._verified_batches:
            if _compute_batch_checksum(batch, self.release_pages) != self.header["checksums"][batch_index]:
                raise InputError(f"batch {batch_index} fails its checksum")
            self._verified_batches.add(batch_index)
        return batch

    def get_templates(self, batch: pa.RecordBatch) -> np.ndarray:
        return _get_template_words(batch).reshape(len(batch), *self.shape.packed)

    def release_pages(self, arrays: Sequence[np.ndarray]) -> None:
        """Remove mapped `arrays` from the resident set. They stay readable, from the page cache."""
        for array in arrays:
            offset = array.ctypes.data - self._buffer.address
            if 0 <= offset < self._buffer.size:  # Arrow copies a compressed batch.
                start = max(offset - offset % mmap.PAGESIZE - _FAULT_AROUND_BYTES, 0)
                stop = min(offset + array.nbytes + _FAULT_AROUND_BYTES, self._buffer.size)
                self._mapping.madvise(mmap.MADV_DONTNEED, start, stop - start)

    def _read_header(self, metadata: dict[bytes, bytes]) -> None:
        header_text = metadata.get(HEADER_KEY, b"")
        self.checksum = _compute_checksum(header_text)
        if self.checksum.encode() != metadata.get(CHECKSUM_KEY):
            raise InputError("its header fails its checksum")
        self.header = parse_header(header_text)
        self.shape = CodeShape(*self.header["shape"]).validate()
        check_schema(self._reader.schema, self.shape, self.header["attributes"])
        if len(self.header["checksums"]) != self._reader.num_record_batches:
            raise InputError("the number of checksums in its header differs from its number of batches")


def _map_file(descriptor: int) -> mmap.mmap:
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)


def _compute_seal(descriptor: int, mark: bytes) -> tuple[bytes, tuple[int, int]]:
    """Return the checksum of a file without its first and last `mark`, and the offsets of those two.

    Arrow stores its schema at both ends. The file is hashed through reads, so that no page stays resident.
    """
    with _map_file(descriptor) as data:
        first = data.find(mark)
        last = data.rfind(mark)
        size = len(data)
    hasher = xxhash.xxh3_64()
    for start, stop in ((0, first), (first + len(mark), last), (last + len(mark), size)):
        for offset in range(start, stop, _READ_CHUNK_BYTES):
            hasher.update(os.pread(descriptor, min(_READ_CHUNK_BYTES, stop - offset), offset))
    return hasher.hexdigest().encode(), (first, last)


@lru_cache(maxsize=8)
def _open_on_worker(path: str, checksum: str) -> _GalleryFile:
    if not Path(path).is_file():
        raise InputError(f"a worker cannot see {path}: put the gallery on a file system that workers share")
    file = _GalleryFile(Path(path))
    if file.checksum != checksum:
        raise InputError(f"the gallery that a worker sees at {path} differs from the one that was opened")
    return file


def _reopen_templates(path: str, checksum: str, start: int, stop: int) -> Templates:
    file = _open_on_worker(path, checksum)
    batch_size = file.header["batch_size"]
    first_batch = start // batch_size
    with report_damage(path):
        batches = [
            file.read_batch(batch_index) for batch_index in range(first_batch, math.ceil(stop / batch_size))
        ]
    chunks = [file.get_templates(batch) for batch in batches]
    templates = Templates(chunks).slice_rows(
        start - first_batch * batch_size, stop - first_batch * batch_size
    )
    # Dask counts mapped pages as the worker's memory, and pauses the worker until they are released.
    buffers = (buffer for batch in batches for column in batch.columns[1:] for buffer in column.buffers())
    label_arrays = [np.frombuffer(buffer, np.uint8) for buffer in buffers if buffer]
    weakref.finalize(templates, file.release_pages, [*templates.chunks, *label_arrays])
    return templates


def _make_batch(gallery: GalleryFields, start: int) -> pa.RecordBatch:
    rows = slice(start, min(start + BATCH_SIZE, len(gallery)))
    words = gallery.templates.slice_rows(rows.start, rows.stop).to_numpy()
    template_type = pa.binary(8 * math.prod(gallery.shape.packed))
    columns = {
        "template": pa.Array.from_buffers(template_type, len(words), [None, pa.py_buffer(words.reshape(-1))]),
        "name": _make_text_column(gallery.names[rows]),
        "identity": _make_text_column(gallery.identities[rows]),
    }
    for name, values in gallery.attributes.items():
        columns[ATTRIBUTE_PREFIX + name] = pa.FixedSizeListArray.from_arrays(
            pa.array(values[rows].reshape(-1)), math.prod(values.shape[1:])
        )
    return pa.record_batch(columns)


def _make_text_column(texts: list[str] | list[str | None]) -> pa.Array:
    """Return a UTF-8 column, with backslash escapes for the undecodable bytes of file names."""
    return pa.array([text and text.encode(errors="backslashreplace") for text in texts], pa.string())


def _read_attribute(batches: list[pa.RecordBatch], name: str) -> np.ndarray:
    return np.concatenate([batch[ATTRIBUTE_PREFIX + name].flatten().to_numpy(False) for batch in batches])


def _get_template_words(batch: pa.RecordBatch) -> np.ndarray:
    column = batch["template"]
    return np.frombuffer(column.buffers()[1] or b"", np.uint64, len(column) * column.type.byte_width // 8)


def _compute_batch_checksum(
    batch: pa.RecordBatch, release_pages: Callable[[Sequence[np.ndarray]], None] = lambda arrays: None
) -> str:
    """Hash the values, and not Arrow's buffers, whose padding may differ."""
    hasher = xxhash.xxh3_64()
    words = _get_template_words(batch)
    for start in range(0, len(words), _HASH_CHUNK_WORDS):
        chunk = words[start : start + _HASH_CHUNK_WORDS]
        hasher.update(chunk.data)
        release_pages([chunk])
    hasher.update(
        json.dumps([batch.schema.names, batch["name"].to_pylist(), batch["identity"].to_pylist()]).encode()
    )
    for column in batch.columns[3:]:
        values = column.flatten().to_numpy(False)
        hasher.update(values.dtype.str.encode() + values.tobytes())
    return hasher.hexdigest()


def _compute_checksum(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def _has_gallery_header(path: Path) -> bool:
    """Return whether the file starts like a gallery. A damaged one counts, so that it can be replaced."""
    with path.open("rb") as file:
        if file.read(6) != b"ARROW1":
            return False
        try:
            file.seek(8)
            return VERSION_KEY in (pa.ipc.open_stream(file).schema.metadata or {})
        except (pa.ArrowException, OSError):
            return False
