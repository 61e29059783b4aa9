"""Operations on integer arrays that assign each element to a group."""

import numpy as np
from scipy.sparse import coo_array, csgraph


def label_components(node_count: int, first_nodes: np.ndarray, second_nodes: np.ndarray) -> np.ndarray:
    """Return the connected component of each node of an undirected graph."""
    edges = (np.ones(len(first_nodes), bool), (first_nodes, second_nodes))
    return csgraph.connected_components(coo_array(edges, shape=(node_count, node_count)), directed=False)[1]


def renumber_groups(groups: np.ndarray) -> np.ndarray:
    """Return the same groups, numbered from 0 in order of appearance."""
    _, first_indices, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse]


def list_duplicate_groups(groups: np.ndarray) -> list[np.ndarray]:
    """Return the member indices of each group that has more than one member."""
    indices = np.flatnonzero(np.bincount(groups)[groups] > 1)
    indices = indices[np.argsort(groups[indices], kind="stable")]
    return np.split(indices, np.flatnonzero(np.diff(groups[indices])) + 1) if len(indices) else []


def list_cyclic_pairs(groups: np.ndarray, shuffle: bool = False) -> np.ndarray:
    """Return (L, 2) indices that pair each element with the next of its group, cyclically.

    Elements that are alone in their group, or whose group is negative, are in no pair. With `shuffle`, the
    cycle follows a seeded random order instead of the index order.
    """
    count = len(groups)
    order = np.random.default_rng(0).permutation(count) if shuffle else np.arange(count)
    order = order[np.argsort(groups[order], kind="stable")]
    sorted_groups = groups[order]
    successors = np.arange(1, count + 1)
    is_last = successors == np.searchsorted(sorted_groups, sorted_groups, "right")
    successors[is_last] = np.searchsorted(sorted_groups, sorted_groups[is_last])
    pairs = np.column_stack([order, order[successors]])[np.argsort(order)]
    return pairs[(pairs[:, 0] != pairs[:, 1]) & (groups >= 0)]


def sample_stratified(groups: np.ndarray, max_count: int, max_per_group: int | None = None) -> np.ndarray:
    """Return up to `max_count` sorted indices. No group is sampled twice before each is sampled once."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    order = np.argsort(groups[shuffled], kind="stable")
    sorted_groups = groups[shuffled][order]
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(sorted_groups, sorted_groups)
    sampled = np.argsort(ranks, kind="stable")[:max_count]
    if max_per_group is not None:
        sampled = sampled[ranks[sampled] < max_per_group]
    return np.sort(shuffled[sampled])
