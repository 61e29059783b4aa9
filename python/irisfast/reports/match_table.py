"""The table that `irisfast search` writes."""

from collections.abc import Iterator

import numpy as np

from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.api import Hits, Neighbours

MATCH_COLUMNS = (
    "probe",
    "gallery",
    "distance",
    "shift",
    "rotation",
    "bits",
    "mirrored",
    "probe_identity",
    "gallery_identity",
    "reason",
)
NO_OVERLAP_REASON = "too few bits in common with any other template"
ROWS_PER_CHUNK = 65536


def iterate_match_rows(probes: Gallery, gallery: Gallery, matches: Neighbours | Hits) -> Iterator[tuple]:
    """Yield a row for each pair, and then one with the reason for each probe that could not be searched."""
    selection: slice | np.ndarray
    if isinstance(matches, Hits):
        selection = slice(None)
        probe_indices = matches.probe
        unscored_indices = []
    else:
        selection = matches.index >= 0
        probe_indices = np.nonzero(selection)[0]
        unscored_indices = np.flatnonzero(~selection[:, 0]).tolist()
    fields = matches.index, matches.distance, matches.shift, matches.bits, matches.mirrored
    columns = [probe_indices, *(field[selection] for field in fields)]
    for start in range(0, len(probe_indices), ROWS_PER_CHUNK):
        chunk = (column[start : start + ROWS_PER_CHUNK] for column in columns)
        probe_chunk, reference_chunk, distances, shifts, bit_counts, is_mirrored = chunk
        for probe_index, reference_index, *match_cells in zip(
            probe_chunk.tolist(),
            reference_chunk.tolist(),
            distances,  # As float32, a distance is printed without spurious digits.
            shifts.tolist(),
            (shifts * 360 / probes.shape.columns).round(2).tolist(),
            bit_counts.tolist(),
            is_mirrored.tolist(),
            strict=True,
        ):
            yield (
                probes.names[probe_index],
                gallery.names[reference_index],
                *match_cells,
                probes.identities[probe_index],
                gallery.identities[reference_index],
                None,
            )
    unscored_probes = ((probes.names[index], NO_OVERLAP_REASON) for index in unscored_indices)
    for name, reason in (*unscored_probes, *probes.failures):
        yield name, *[None] * (len(MATCH_COLUMNS) - 2), reason
