"""Renders an audit's closest pairs for review.html. They show real eyes, so that page is private."""

import base64
from dataclasses import dataclass, field

import cv2
import numpy as np

from irisfast.auditing.datasets import AuditDataset
from irisfast.auditing.leaks.findings import Finding, Findings
from irisfast.auditing.leaks.variants import Variant
from irisfast.auditing.results import Audit
from irisfast.io.formats.images import encode_png
from irisfast.reference.matching import mirror_codes

MAX_FLAGGED_PAIRS = 40
MAX_UNFLAGGED_PAIRS = 10
THUMBNAIL_SIZE = 220  # the longer side of an image, in pixels
STRIP_SIZE = (512, 64)  # width and height
JPEG_QUALITY = 85
MASKED_COLOUR = (228, 231, 235)
DIFFERING_COLOUR = (213, 94, 0)
AGREEING_COLOUR = (0, 114, 178)


@dataclass(frozen=True)
class ReviewPair:
    """The images of one pair as data URLs, the synthetic one first. Unavailable ones are omitted."""

    finding: Finding
    image_urls: list[str | None]
    strip_urls: list[str] = field(default_factory=list)
    bit_map_url: str | None = None
    common_bit_count: int = 0
    agreement_rate: float = 0.0


def list_review_pairs(audit: Audit) -> list[ReviewPair]:
    """Return the closest leaks, the leaks nearest to the threshold, and the closest unflagged images."""
    if audit.leak_test is None:
        return []
    findings = audit.images
    rows = np.argsort(np.nan_to_num(findings.matches["distance"], nan=-1), kind="stable")
    rows = rows[findings.real_rows[rows] >= 0]
    flagged_rows = rows[findings.is_flagged[rows]].tolist()
    unflagged_rows = rows[~findings.is_flagged[rows]].tolist()
    half = MAX_FLAGGED_PAIRS // 2
    selected_rows = [
        *flagged_rows[:half],
        *flagged_rows[half:][-half:],
        *unflagged_rows[:MAX_UNFLAGGED_PAIRS],
    ]
    return [_render_pair(findings, row, audit.leak_test.real) for row in selected_rows]


def _render_pair(findings: Findings, row: int, real: AuditDataset) -> ReviewPair:
    finding = findings[row]
    variant = findings.variants[row]
    sides = [(findings.dataset, row), (real, findings.real_rows[row])]
    images = (dataset.read_image(index) for dataset, index in sides)
    image_urls = [None if image is None else _create_jpeg_url(image, THUMBNAIL_SIZE) for image in images]
    if finding.distance is None or variant not in (None, Variant.REVERSED_ROWS):
        return ReviewPair(finding, image_urls)

    _, shift, common_bit_count, is_mirrored = findings.matches[row].item()
    probe_strip, real_strip = (_read_strip(dataset, index) for dataset, index in sides)
    strip_urls = []
    if probe_strip is not None and real_strip is not None:
        probe_strip = probe_strip[::-1] if variant else probe_strip
        probe_strip = _align_strip(probe_strip, shift / real.gallery.shape.columns, is_mirrored)
        strip_urls = [_create_jpeg_url(strip, STRIP_SIZE[0]) for strip in (probe_strip, real_strip)]
    if variant:
        return ReviewPair(finding, image_urls, strip_urls)

    probe, reference = (
        dataset.gallery.take(dataset.template_rows == index).to_arrays() for dataset, index in sides
    )
    aligned_probe = np.roll(mirror_codes(*probe) if is_mirrored else probe, shift, axis=3)
    bit_map, agreement_rate = _render_bit_map(aligned_probe, np.array(reference))
    bit_map_url = _create_data_url("png", encode_png(bit_map))
    return ReviewPair(finding, image_urls, strip_urls, bit_map_url, common_bit_count, agreement_rate)


def _read_strip(dataset: AuditDataset, row: int) -> np.ndarray | None:
    if (strip := dataset.read_image(row, unwrap=True)) is None:
        return None
    return cv2.equalizeHist(cv2.resize(strip, STRIP_SIZE, interpolation=cv2.INTER_AREA))


def _align_strip(strip: np.ndarray, rotation: float, is_mirrored: bool) -> np.ndarray:
    """Mirror a strip if necessary, and then rotate it by `rotation`, a fraction of the circle."""
    width = strip.shape[1]
    if is_mirrored:
        strip = strip[:, (width // 2 - np.arange(width)) % width]
    return np.roll(strip, round(rotation * width), axis=1)


def _render_bit_map(probe: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, float]:
    """Return an RGB map of agreeing bits, with a band for each bit of a cell, and the agreement rate.

    Both arrays are bool (code and mask, 1, rows, columns, bits).
    """
    is_usable = probe[1, 0] & reference[1, 0]
    is_equal = probe[0, 0] == reference[0, 0]
    colour_indices = (is_usable * (1 + is_equal)).transpose(2, 0, 1).reshape(-1, is_usable.shape[1])
    palette = np.array([MASKED_COLOUR, DIFFERING_COLOUR, AGREEING_COLOUR], np.uint8)
    return palette[colour_indices], float(is_equal[is_usable].mean())


def _create_jpeg_url(image: np.ndarray, longer_side: int) -> str:
    size = [max(round(side * longer_side / max(image.shape)), 1) for side in image.shape[::-1]]
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    _, data = cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return _create_data_url("jpeg", data.tobytes())


def _create_data_url(image_format: str, data: bytes) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"
