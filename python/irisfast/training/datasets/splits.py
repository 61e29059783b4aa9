"""Subject labels, and the validation splits.

Each recipe's split is fixed by its stored runs: a resumed run must never train on its validation rows.
"""

import re

import numpy as np

from irisfast.io.datasets.image_set import ImageSet
from irisfast.training.random_streams import RandomStream

SUBJECT_COLUMN = "subject"
_SIDE_SUFFIX = re.compile(r"(?<=.)[/_-](?:l|r|left|right|os|od)$|(?<=\d)[lr]$", re.IGNORECASE)


def list_subjects(images: ImageSet) -> list[str | None]:
    """Return each image's subject: the manifest's, or else its identity without the side."""
    cells = images.columns.get(SUBJECT_COLUMN, [""] * len(images))
    return [
        cell or remove_side_suffix(identity) for cell, identity in zip(cells, images.identities, strict=True)
    ]


def remove_side_suffix(identity: str | None) -> str | None:
    """Return `identity` without its left/right suffix."""
    return identity and _SIDE_SUFFIX.sub("", identity)


def fill_unknown_labels(labels: np.ndarray) -> np.ndarray:
    """Replace each label of −1 by a new label of its own."""
    return np.where(labels >= 0, labels, labels.max() + 1 + np.arange(len(labels)))


def select_held_out_groups(
    groups: np.ndarray,
    classes: np.ndarray,
    fraction: float,
    seed: int = 0,
    is_eligible: np.ndarray | None = None,
) -> np.ndarray:
    """Return a bool mask (N,) of whole groups, sampled until they contain `fraction` of each class.

    A group is sampled only if all of its rows are eligible, and no class loses its last group.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    classes = np.unique(classes, return_inverse=True)[1]
    counts = np.zeros((groups.max(initial=-1) + 1, classes.max(initial=-1) + 1), np.int64)
    np.add.at(counts, (groups, classes), 1)
    order = np.random.default_rng([seed, RandomStream.STRATIFIED_SPLIT]).permutation(len(counts))
    if is_eligible is not None:
        order = order[~np.isin(order, groups[~is_eligible])]
    totals = counts.sum(axis=0)
    selected_counts = np.zeros_like(totals)
    is_selected = np.zeros(len(counts), bool)
    for label in np.argsort(totals, kind="stable"):  # The rarest class has the fewest candidates.
        for group in order[counts[order, label] > 0]:
            if selected_counts[label] >= fraction * totals[label]:
                break
            if not is_selected[group] and (selected_counts + counts[group] < totals).all():
                is_selected[group] = True
                selected_counts += counts[group]
    return is_selected[groups]


def split_identities(labels: np.ndarray, fraction: float, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the rows of each training identity, in shuffled order, and the validation rows.

    `fraction` counts identities, not rows. At least two remain for training, if there are two.
    """
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    rng = np.random.default_rng([seed, RandomStream.IDENTITY_SPLIT])
    groups = [groups[index] for index in rng.permutation(len(groups))]
    validation_count = min(int(fraction * len(groups)), max(len(groups) - 2, 0))
    return groups[validation_count:], np.concatenate([order[:0], *groups[:validation_count]])
