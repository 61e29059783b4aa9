"""The table and the console summary of a gallery's quality measures."""

from collections.abc import Iterator

import numpy as np

from irisfast.encoding.quality import MEASURES
from irisfast.errors import InputError
from irisfast.io.gallery.failure_records import get_failure_identities
from irisfast.io.gallery.gallery import Gallery

_NUMERIC_COLUMNS = (*MEASURES, "confidence")
QUALITY_COLUMNS = ("path", "identity", *_NUMERIC_COLUMNS, "failure")


def iterate_quality_rows(gallery: Gallery) -> Iterator[list[object]]:
    """Yield a row for each template, and then for each failure. A measure that does not apply is NaN."""
    if len(gallery) and gallery.attributes.keys().isdisjoint(MEASURES):
        raise InputError("the gallery was not encoded from images, so it holds no quality measures")
    missing_column = np.full(len(gallery), np.nan, np.float32)
    table = np.column_stack([gallery.attributes.get(name, missing_column) for name in _NUMERIC_COLUMNS])
    for name, identity, values in zip(gallery.names, gallery.identities, table, strict=True):
        yield [name, identity, *values, None]
    for (name, reason), identity in zip(gallery.failures, get_failure_identities(gallery), strict=True):
        yield [name, identity, *[None] * len(_NUMERIC_COLUMNS), reason]


def format_quality_summary(gallery: Gallery) -> Iterator[str]:
    """Yield a header, and a line with the percentiles of each measure that has any value."""
    if len(gallery):
        yield f"{'':22}{'5%':>9}{'median':>9}{'95%':>9}"
    for name in MEASURES:
        if name in gallery.attributes and np.isfinite(values := gallery.attributes[name]).any():
            yield f"{name:22}" + "".join(f"{value:9.2f}" for value in np.nanpercentile(values, [5, 50, 95]))
