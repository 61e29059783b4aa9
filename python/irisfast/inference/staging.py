"""Holds a generated set in a private directory until it is complete, with a checkpoint to resume from."""

import shutil
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from irisfast.auditing.results import FILTER_COLUMN
from irisfast.inference.acceptance import AcceptanceStatistics
from irisfast.inference.candidates import NO_POSE, Candidates
from irisfast.io.datasets.image_set import MANIFEST_FILE_NAME
from irisfast.io.formats.images import encode_png
from irisfast.io.formats.tables import write_csv
from irisfast.nn.models.attributes import POSES
from irisfast.runtime.directories import publish_directory
from irisfast.runtime.files import create_private_directory
from irisfast.runtime.options import ExecutionOptions
from irisfast.runtime.resume import Checkpoint

POSE_COLUMNS = ("angle", "offset_x", "offset_y", "pupil")


def iterate_image_names(identity_count: int, sample_count: int) -> Iterator[str]:
    """Yield the relative path of each image of a set, in order."""
    return (_format_name(index, sample_count) for index in range(identity_count * sample_count))


def _format_name(image_index: int, sample_count: int) -> str:
    identity, sample = divmod(image_index, sample_count)
    return f"{identity:06}/{sample:02}.png"


class StagedSet:
    """The identities that have been kept so far. The constructor resumes from a checkpoint if there is one.

    `job_key` holds everything that the set depends on. Only its hash is stored, until the set is published.
    """

    def __init__(
        self,
        output_directory: Path,
        checkpoint_directory: Path,
        sample_count: int,
        job_key: object,
        execution: ExecutionOptions,
    ) -> None:
        self.batch_count = 0  # of the sampler's batches that have been consumed
        self.statistics = AcceptanceStatistics()
        self._output_directory = output_directory
        self._staging_directory = create_private_directory(checkpoint_directory) / "set"
        self._sample_count = sample_count
        self._execution = execution
        self._checkpoint = Checkpoint(checkpoint_directory, job_key)
        self._checksum = 0  # CRC-32 of the staged files, in order
        self._pose_indices: list[int] = []  # one for each staged image
        if saved := self._checkpoint.load():
            self._restore_checkpoint(saved)
        if not self._pose_indices:
            shutil.rmtree(self._staging_directory, ignore_errors=True)

    @property
    def identity_count(self) -> int:
        return len(self._pose_indices) // self._sample_count

    def list_image_paths(self) -> list[Path]:
        names = iterate_image_names(self.identity_count, self._sample_count)
        return [self._staging_directory / name for name in names]

    def add_round(self, kept: Candidates, batch_count: int) -> None:
        """Write the identities that were kept from `batch_count` batches, and checkpoint if that is due."""
        images = kept.output_images.reshape(-1, *kept.output_images.shape[2:])
        tasks = enumerate(images, len(self._pose_indices))
        for content in self._execution.create_executor().map(self._write_image, tasks):
            self._checksum = zlib.crc32(content, self._checksum)
        self._pose_indices += kept.pose_indices.ravel().tolist()
        self.batch_count += batch_count
        if self._checkpoint.is_due:
            self._save_checkpoint()

    def publish(self, filter_record: str) -> None:
        """Move the images to the output directory, and then the manifest, which states `filter_record`."""
        self._save_checkpoint()
        has_poses = self._pose_indices[0] != NO_POSE
        pose_cells = [(pose.angle, *pose.offset, pose.pupil) if has_poses else () for pose in POSES]
        names = iterate_image_names(self.identity_count, self._sample_count)
        rows = (
            (name, name.partition("/")[0], filter_record, *pose_cells[pose_index])
            for name, pose_index in zip(names, self._pose_indices, strict=True)
        )
        header = ["path", "identity", FILTER_COLUMN, *(POSE_COLUMNS if has_poses else ())]
        write_csv(self._staging_directory / MANIFEST_FILE_NAME, header, rows)
        publish_directory(self._staging_directory, self._output_directory, "generate", MANIFEST_FILE_NAME)

    def _write_image(self, image_index: int, image: np.ndarray) -> bytes:
        path = self._staging_directory / _format_name(image_index, self._sample_count)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = encode_png(image)
        path.write_bytes(content)
        return content

    def _save_checkpoint(self) -> None:
        self._checkpoint.save(
            {
                "counts": np.array([self.batch_count, self._checksum]),
                "poses": np.array(self._pose_indices, np.int8),
                **self.statistics.to_arrays(),
            }
        )

    def _restore_checkpoint(self, saved: Mapping[str, np.ndarray]) -> None:
        """Restore the state in `saved`, but only if every image is still the one that was checked."""
        batch_count, expected_checksum = saved["counts"].tolist()
        checksum = 0
        published_names = []  # A kill may have interrupted `publish`.
        for name in iterate_image_names(len(saved["poses"]) // self._sample_count, self._sample_count):
            path = self._staging_directory / name
            if not path.exists():
                path = self._output_directory / name
                published_names.append(name)
            checksum = zlib.crc32(path.read_bytes() if path.exists() else b"", checksum)
        if checksum != expected_checksum:
            return
        for name in published_names:
            (self._staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._output_directory / name, self._staging_directory / name)
        self.batch_count = batch_count
        self._checksum = checksum
        self._pose_indices = saved["poses"].tolist()
        self.statistics = AcceptanceStatistics.from_arrays(saved, self.identity_count)
