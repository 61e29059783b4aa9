"""Selects the templates of a gallery that a metric counts."""

from dataclasses import replace

import numpy as np

from irisfast.io.gallery.failure_records import select_failure_fields
from irisfast.io.gallery.gallery import Gallery
from irisfast.io.gallery.templates import Templates

# Runs of selected templates that are shorter on average are copied, as every chunk adds overhead to a tile.
MIN_MEAN_RUN_LENGTH = 32


def find_first_copies(
    gallery: Gallery, is_candidate: np.ndarray | None = None, per_identity: bool = False
) -> np.ndarray:
    """Return bool (N,): whether a template's file is the first of any that are byte-identical.

    Only templates in the mask `is_candidate` are considered. With `per_identity`, identical files
    with different labels each count.
    """
    is_candidate = np.ones(len(gallery), bool) if is_candidate is None else is_candidate
    if "digest" not in gallery.attributes:
        return is_candidate
    keys = gallery.attributes["digest"].astype(np.uint64)[:, None]
    if per_identity:
        keys = np.column_stack([keys, gallery.labels().astype(np.uint64)])
    is_first = np.zeros(len(gallery), bool)
    is_first[np.flatnonzero(is_candidate)[np.unique(keys[is_candidate], axis=0, return_index=True)[1]]] = True
    return is_first


def select_templates(gallery: Gallery, is_selected: np.ndarray) -> Gallery:
    """Return `gallery.take(is_selected)` without copying long runs of templates."""
    if is_selected.all():
        return gallery
    runs = np.flatnonzero(np.diff(is_selected, prepend=False, append=False)).reshape(-1, 2).tolist()
    if is_selected.sum() <= MIN_MEAN_RUN_LENGTH * len(runs):
        return gallery.take(is_selected)
    indices = np.flatnonzero(is_selected)
    return replace(
        gallery,
        templates=Templates(chunk for run in runs for chunk in gallery.templates.slice_rows(*run).chunks),
        names=[gallery.names[index] for index in indices],
        identities=[gallery.identities[index] for index in indices],
        attributes={name: values[indices] for name, values in gallery.attributes.items()},
        **select_failure_fields(gallery, indices),
    )
