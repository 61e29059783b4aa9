"""The pixel detector: finds near-identical images where either one has no reliable template."""

from collections.abc import Iterator

import cv2
import numpy as np

from irisfast.auditing.datasets import AuditDataset
from irisfast.auditing.leaks.findings import Findings, Reason, Status
from irisfast.auditing.leaks.segmentation_checks import MIN_CONFIDENCE

SEARCH_SIZE = 40  # of the thumbnails that find a candidate
VERIFICATION_SIZE = 64  # of those that verify it
BAND_SIGMAS = (0.8, 2.0)  # of the difference of Gaussians, in thumbnail pixels
NOISE_FLOOR = 0.3  # grey levels
MIN_CANDIDATE_CORRELATION = 0.85
MIN_COPY_CORRELATION = 0.97  # different eyes with the same framing reach 0.92
BLUR_MATCHING_SIZE = 160  # the longer side at which two images are brought to the same sharpness
BLUR_SIGMAS = (0.7, 1.2, 2.0, 3.0, 4.2, 6.0)  # that are tried for this, in those pixels


class PixelIndex:
    """Thumbnails of the real images, which are read when they are first needed."""

    def __init__(self, real: AuditDataset, threads: int | None) -> None:
        self._real = real
        self._threads = threads
        self._thumbnails: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}  # by the requested rows

    def flag_copies(self, findings: Findings, real_findings: Findings) -> Findings:
        """Return `findings` with the copies flagged.

        An image without a reliable template is compared with all real images, and any other only with
        the real images that have none.
        """
        is_unreliable = _find_unreliable(findings, findings.status == Status.UNCHECKED)
        unreliable_real_rows = np.flatnonzero(_find_unreliable(real_findings, ~real_findings.releasable))
        is_candidate = findings.status != Status.LEAK
        copies = [
            *self._find_copies(findings.dataset, is_candidate & is_unreliable, np.arange(len(self._real))),
            *self._find_copies(findings.dataset, is_candidate & ~is_unreliable, unreliable_real_rows),
        ]
        rows, real_rows = np.array(copies, np.int64).reshape(-1, 2).T
        matches = findings.matches[rows]
        matches["distance"] = np.nan
        findings = findings.set_nearest(rows, real_rows, matches)
        return findings.set_reason(rows, Reason.SAME_PIXELS)

    def _find_copies(
        self, dataset: AuditDataset, is_selected: np.ndarray, real_rows: np.ndarray
    ) -> Iterator[tuple[int, int]]:
        if not is_selected.any() or all(part.images is None for part in dataset.parts):
            return
        real_rows, thumbnails = self._load_thumbnails(real_rows)
        if not len(real_rows):
            return

        def compare_block(rows: list[int], images: list[np.ndarray]) -> list[tuple[int, int]]:
            orientations = np.array(
                _list_orientations(np.array([create_thumbnail(image) for image in images]))
            )
            correlations = orientations.reshape(-1, SEARCH_SIZE**2) @ thumbnails.T
            correlations = correlations.reshape(-1, len(rows), len(real_rows)).max(axis=0)
            copies = []
            for index in np.flatnonzero(correlations.max(axis=1) >= MIN_CANDIDATE_CORRELATION):
                real_row = int(real_rows[correlations[index].argmax()])
                original = self._real.read_image(real_row)
                if original is not None and correlate_images(images[index], original) >= MIN_COPY_CORRELATION:
                    copies.append((rows[index], real_row))
            return copies

        for copies in dataset.map_images(
            compare_block, np.flatnonzero(is_selected), "comparing pixels", self._threads
        ):
            yield from copies

    def _load_thumbnails(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return those of `rows` that can be read, and their flattened thumbnails."""

        def create_thumbnails(
            block_rows: list[int], images: list[np.ndarray]
        ) -> tuple[list[int], np.ndarray]:
            return block_rows, np.array([create_thumbnail(image).ravel() for image in images])

        key = rows.tobytes()
        if key not in self._thumbnails:
            blocks = list(
                self._real.map_images(create_thumbnails, rows, "reading real images", self._threads)
            )
            readable_rows = np.array([row for block_rows, _ in blocks for row in block_rows], np.int64)
            thumbnails = [np.empty((0, SEARCH_SIZE**2), np.float32), *(block for _, block in blocks)]
            self._thumbnails[key] = readable_rows, np.concatenate(thumbnails)
        return self._thumbnails[key]


def create_thumbnail(image: np.ndarray, size: int = SEARCH_SIZE) -> np.ndarray:
    """Return band-passed detail of uniform contrast and unit norm, so that no edge outweighs the texture.

    A blank or nearly blank image has a smaller norm, and matches nothing.
    """
    resized = cv2.resize(image.astype(np.float32), (size, size), interpolation=cv2.INTER_AREA)
    fine, coarse = (cv2.GaussianBlur(resized, (0, 0), sigma) for sigma in BAND_SIGMAS)
    detail = (fine - coarse) / (cv2.GaussianBlur(np.abs(fine - coarse), (0, 0), BAND_SIGMAS[1]) + NOISE_FLOOR)
    return detail / max(float(np.linalg.norm(detail)), NOISE_FLOOR * size)


def correlate_images(probe: np.ndarray, reference: np.ndarray) -> float:
    """Return the correlation of two images' detail, in the best of eight orientations and at equal blur."""
    thumbnails = np.array(_list_orientations(create_thumbnail(probe)))
    orientation = int(np.argmax((thumbnails * create_thumbnail(reference)).sum(axis=(1, 2))))
    size = [max(round(BLUR_MATCHING_SIZE * side / max(reference.shape)), 1) for side in reference.shape[::-1]]
    images = [
        cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        for image in (_list_orientations(probe)[orientation], reference)
    ]
    unblurred = [create_thumbnail(image, VERIFICATION_SIZE) for image in images]
    correlations = [np.vdot(*unblurred)]
    for image, other in zip(images, unblurred[::-1], strict=True):
        blurred = (cv2.GaussianBlur(image, (0, 0), sigma) for sigma in BLUR_SIGMAS)
        correlations += [np.vdot(create_thumbnail(each, VERIFICATION_SIZE), other) for each in blurred]
    return float(max(correlations))


def _find_unreliable(findings: Findings, is_unchecked: np.ndarray) -> np.ndarray:
    dataset = findings.dataset
    is_unchecked[dataset.template_rows] |= dataset.get_attribute("confidence") < MIN_CONFIDENCE
    return is_unchecked


def _list_orientations(images: np.ndarray) -> list[np.ndarray]:
    """Return each 90° rotation of the last two axes, and its mirror image."""
    rotations = [np.rot90(images, count, (-2, -1)) for count in range(4)]
    return [*rotations, *(rotation[..., ::-1] for rotation in rotations)]
