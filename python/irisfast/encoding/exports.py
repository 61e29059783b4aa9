"""Writes the intermediate results of encoding: strips, masks, boundaries and iris-centred crops."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from irisfast.encoding.crops import crop_iris
from irisfast.encoding.preprocessing import PreprocessedImage
from irisfast.errors import InputError
from irisfast.io.datasets.directories import check_output_outside_set, claim_image_files
from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.formats.contours import write_contours
from irisfast.io.formats.images import write_png
from irisfast.io.formats.tables import write_csv
from irisfast.runtime.files import create_private_directory

CROP_SIZES = range(16, 4097)

_STRIP_FILES = ("strips/{}.png", "strip-masks/{}.png")
_EYE_FILES = ("masks/{}.png", "crops/{}.png", "boundaries/{}.json")
_STRIP_MANIFEST = "strips.csv"
_CROP_MANIFEST = "crops.csv"


@dataclass(frozen=True)
class IntermediateExporter:
    """An output directory with one subdirectory per file type, each with the layout of the set."""

    directory: Path
    polar: bool
    crop_size: int

    def claim_files(self, stems: Sequence[str], source: Path | None) -> None:
        """Validate the settings, create the directory, and record `encode` as the owner of its files."""
        if source is not None:
            check_output_outside_set(self.directory, source)
        if self.crop_size not in CROP_SIZES:
            raise InputError(
                f"crop_size must be {CROP_SIZES[0]} to {CROP_SIZES[-1]} pixels, not {self.crop_size}"
            )
        if not self.directory.exists():
            create_private_directory(self.directory)
        files = [file for stem in stems for file in self._list_files(stem)]
        claim_image_files(self.directory, "encode", [*files, _STRIP_MANIFEST, _CROP_MANIFEST])

    def write_files(self, stem: str, sample: PreprocessedImage) -> None:
        strip, strip_mask, *other_paths = (self.directory / file for file in self._list_files(stem))
        write_png(strip, sample.strip)
        write_png(strip_mask, sample.strip_mask)
        if sample.contours is not None:
            mask, crop, boundaries = other_paths
            write_png(mask, sample.mask)
            write_png(crop, crop_iris(sample.image, sample.contours.boundaries, self.crop_size))
            write_contours(boundaries, sample.contours)

    def has_files(self, stems: Sequence[str], reasons: Iterable[str]) -> bool:
        """Return whether all files that an interrupted run wrote for these images still exist."""
        written = (stem for stem, reason in zip(stems, reasons, strict=False) if not reason)
        return all((self.directory / file).exists() for stem in written for file in self._list_files(stem))

    def remove_files(self, stem: str) -> None:
        """Remove the files that an earlier run wrote for an image that now fails."""
        for file in self._list_files(stem):
            (self.directory / file).unlink(missing_ok=True)

    def write_manifests(self, images: ImageSet, stems: Sequence[str], reasons: Sequence[str]) -> None:
        """Write manifests of the strips and crops, with the identities and other columns of their sources."""
        encoded_rows = [index for index, reason in enumerate(reasons) if not reason]
        columns = [images.identities, *images.columns.values()]
        header = ["identity", *images.columns]
        tables = {_STRIP_MANIFEST: dict(zip(("path", "mask"), _STRIP_FILES, strict=True))}
        if not self.polar:
            tables[_CROP_MANIFEST] = {"path": _EYE_FILES[1]}
        for name, files in tables.items():
            rows = (
                [*(file.format(stems[row]) for file in files.values()), *(cells[row] for cells in columns)]
                for row in encoded_rows
            )
            write_csv(self.directory / name, [*files, *header], rows)

    def _list_files(self, stem: str) -> list[str]:
        return [file.format(stem) for file in (_STRIP_FILES if self.polar else _STRIP_FILES + _EYE_FILES)]
