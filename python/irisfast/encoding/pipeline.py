"""Encodes any set as a gallery, block by block on an executor, with progress and checkpoints."""

import hashlib
import os
import pickle
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from irisfast.encoding.blocks import REASONS_KEY, TEMPLATES_KEY, Columns, EncodingSpec, encode_block
from irisfast.encoding.crops import CROP_SIZE
from irisfast.encoding.exports import IntermediateExporter
from irisfast.encoding.preprocessing import PreprocessingOptions
from irisfast.encoding.presets import Preset, get_preset
from irisfast.encoding.quality import EdgeDetector
from irisfast.encoding.segmenters import Segmenter, get_segmenter_name
from irisfast.errors import InputError
from irisfast.io.datasets.directories import make_output_stems
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.io.gallery.gallery import Gallery
from irisfast.io.provenance import add_provenance, relabel_gallery
from irisfast.io.sources import AnnotationSource, PathName, SetSource, is_gallery_source
from irisfast.runtime.devices import count_devices
from irisfast.runtime.executor import TASKS_PER_WORKER
from irisfast.runtime.locks import lock_output
from irisfast.runtime.options import ExecutionOptions
from irisfast.runtime.progress import Progress
from irisfast.runtime.resume import Checkpoint

MAX_BLOCK_SIZE = 32  # images; about a tenth of a second
_FIRST_INPUT_KEY = "first_input"  # in a checkpoint, the index of the first input that it covers


def encode(
    source: SetSource,
    preset: str | Preset = "default",
    *,
    identity: str | None = None,
    polar: bool = False,
    flip: str | None = None,
    masks: AnnotationSource | None = None,
    boundaries: AnnotationSource | None = None,
    segmenter: Segmenter | None = None,
    edges: EdgeDetector | None = None,
    export: PathName | None = None,
    crop_size: int = CROP_SIZE,
    device: str = "auto",
    threads: int | None = None,
    client: Any = None,
) -> Gallery:
    """Return the gallery of a directory, a manifest, a list of paths or arrays, or a uint8 array (N, H, W).

    An input that gives no template is listed in `failures`. A gallery is returned, and its path is opened.

    - `identity`: a regular expression whose groups, matched in an image's name, form its identity.
    - `polar`: the images are polar strips. `flip` reverses their "columns", "rows" or "both".
    - `masks`, `boundaries`: a user-supplied segmentation, each a directory or one item per image.
    - `segmenter`: a replacement for the built-in segmenter, such as a `LearnedSegmenter`.
    - `edges`: a replacement for the edge detector of the texture density.
    - `export`: an output directory for the strips, masks, boundaries and crops of `crop_size` pixels.
    - `client`: a Dask client whose workers run the encoding.
    """
    preset = get_preset(preset)
    execution = ExecutionOptions.from_call(device, threads, client)
    if client is None:
        count_devices(device, prefer_gpu=False)
    if is_gallery_source(source):
        if any(option is not None for option in (flip, masks, boundaries, export)):
            raise InputError("flip, masks, boundaries and export require images, but the source is a gallery")
        return _load_checked_gallery(source, preset, identity, get_segmenter_name(segmenter))

    preprocessing = PreprocessingOptions(preset, polar, flip, segmenter)
    images = open_set(source, identity=identity, masks=masks, boundaries=boundaries, polar=polar)
    if export is None:
        return encode_set(images, preprocessing, execution, edges)
    directory = Path(export).expanduser()
    exporter = IntermediateExporter(directory.absolute(), polar, crop_size)
    source_path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    with lock_output(directory):
        exporter.claim_files(make_output_stems(images.names), source_path)
        return encode_set(images, preprocessing, execution, edges, exporter)


def encode_set(
    images: ImageSet,
    preprocessing: PreprocessingOptions,
    execution: ExecutionOptions,
    edges: EdgeDetector | None = None,
    export: IntermediateExporter | None = None,
) -> Gallery:
    """Encode a listed set. The caller has claimed the files of `export`."""
    preset = preprocessing.preset
    spec = EncodingSpec(preprocessing, execution.device, edges, export)
    stems = [] if export is None else make_output_stems(images.names)
    if execution.client is not None:
        directories = (images.root, spec.export.directory if spec.export else None)
        spec = replace(
            spec, shared_directories=tuple(directory for directory in directories if directory is not None)
        )

    results = _encode_blocks(images, stems, spec, execution)
    if spec.export is not None:
        spec.export.write_manifests(images, stems, results.reasons)
    attributes = results.get_rows(0)
    chunks = [attributes.pop(TEMPLATES_KEY)] if attributes else []
    notes = {
        "polar": preprocessing.polar,
        "flip": preprocessing.flip,
        "segmenter": get_segmenter_name(preprocessing.segmenter),
    }
    gallery = Gallery.from_packed(
        chunks, preset.shape, encoder=preset.fingerprint, attributes=attributes, notes=notes
    )
    return add_provenance(gallery, images, results.reasons)


def load_gallery(source: SetSource, execution: ExecutionOptions) -> Gallery:
    """Return `source` if it is a gallery, open it if it is a gallery file, or else encode it."""
    if is_gallery_source(source):
        return _open_gallery(source)
    return encode_set(open_set(source), PreprocessingOptions(get_preset("default")), execution)


def _open_gallery(source: Any) -> Gallery:
    return source if isinstance(source, Gallery) else Gallery.open(source)


def _load_checked_gallery(
    source: Any, preset: Preset, identity: str | None, segmenter: str | None
) -> Gallery:
    gallery = _open_gallery(source)
    if preset.name != "default" and gallery.encoder not in (None, preset.fingerprint):
        raise InputError(
            f"the gallery comes from the encoder {gallery.encoder}, not from preset {preset.name}"
        )
    if segmenter not in (None, gallery.notes.get("segmenter")):
        raise InputError("the gallery was not made with this segmenter: give its images instead")
    return gallery if identity is None else relabel_gallery(gallery, identity)


class _ResultAccumulator:
    """Accumulates the results of consecutive blocks in preallocated arrays."""

    def __init__(self, capacity: int) -> None:
        self.reasons: list[str] = []
        self.template_count = 0
        self._capacity = capacity
        self._columns: Columns = {}

    def add_block(self, block: Columns) -> None:
        reasons = block.pop(REASONS_KEY).tolist()
        self.reasons += reasons
        start = self.template_count
        self.template_count += reasons.count("")
        for name, values in block.items():
            if name not in self._columns:
                self._columns[name] = np.empty((self._capacity, *values.shape[1:]), values.dtype)
            self._columns[name][start : self.template_count] = values

    def get_rows(self, first_template: int) -> Columns:
        return {name: values[first_template : self.template_count] for name, values in self._columns.items()}


def _encode_blocks(
    images: ImageSet, stems: Sequence[str], spec: EncodingSpec, execution: ExecutionOptions
) -> _ResultAccumulator:
    executor = execution.create_executor()
    results = _ResultAccumulator(len(images))
    directory = execution.checkpoint_directory
    checkpoint = Checkpoint(directory, directory and _compute_fingerprint(images, spec))
    for part in count():
        saved = checkpoint.load(part)
        if saved is None or saved.pop(_FIRST_INPUT_KEY) != len(results.reasons):
            break
        if spec.export is not None and not spec.export.has_files(
            stems[len(results.reasons) :], saved[REASONS_KEY]
        ):
            break
        results.add_block(saved)
    saved_input_count = len(results.reasons)
    saved_template_count = results.template_count

    input_count = len(images)
    block_size = int(np.clip(input_count // (TASKS_PER_WORKER * executor.worker_count), 1, MAX_BLOCK_SIZE))
    shared_spec = executor.broadcast(spec)
    spans = (slice(start, start + block_size) for start in range(saved_input_count, input_count, block_size))
    tasks = (
        (shared_spec, list(map(images.get_entry, range(input_count)[span])), stems[span]) for span in spans
    )
    blocks = closing(executor.map(encode_block, tasks))
    with Progress("Encoding", input_count, "images", saved_input_count) as progress, blocks as finished:
        for block in finished:
            progress.advance(len(block[REASONS_KEY]))
            results.add_block(block)
            if checkpoint.is_due:
                reasons = np.array(results.reasons[saved_input_count:])
                inputs = {_FIRST_INPUT_KEY: np.array(saved_input_count), REASONS_KEY: reasons}
                checkpoint.save(inputs | results.get_rows(saved_template_count), part)
                part += 1
                saved_input_count = len(results.reasons)
                saved_template_count = results.template_count
    return results


def _compute_fingerprint(images: ImageSet, spec: EncodingSpec) -> tuple[object, ...]:
    """Return everything that the results depend on. A file is represented by its size and timestamps."""
    hasher = hashlib.sha256()
    for entry in images:
        for part in (entry.image, entry.mask, entry.boundaries):
            hasher.update(pickle.dumps(_get_file_stamp(part) if isinstance(part, str) else part))
    preprocessing = spec.preprocessing
    functions = (
        get_segmenter_name(preprocessing.segmenter),
        getattr(spec.edge_detector, "__qualname__", spec.edge_detector),
    )
    settings = preprocessing.preset.fingerprint, preprocessing.polar, preprocessing.flip, spec.export
    return "encode", hasher.hexdigest(), settings, functions


def _get_file_stamp(path: str) -> tuple[object, ...]:
    try:
        status = os.stat(path)  # noqa: PTH116 (constructing a Path is slower than the call)
    except (OSError, ValueError):
        return (path,)
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
