"""Groups the templates of one set by eye, in memory that is linear in the size of the set."""

from dataclasses import dataclass, replace
from math import comb
from typing import Unpack

import numpy as np
from scipy.sparse import coo_array

from irisfast.encoding.pipeline import load_gallery
from irisfast.errors import InputError
from irisfast.io.gallery.gallery import Gallery
from irisfast.io.gallery.templates import CodeShape
from irisfast.io.provenance import require_templates
from irisfast.io.sources import SetSource
from irisfast.matching.config import Shifts
from irisfast.matching.matcher import Matcher, Options, ReductionResult
from irisfast.matching.peak_test import find_confirmed_matches
from irisfast.matching.reductions import ReductionSpec
from irisfast.metrics.groups import (
    label_components,
    list_duplicate_groups,
    renumber_groups,
    sample_stratified,
)
from irisfast.metrics.impostor_tail import (
    CHANCE_LINKS,
    ImpostorTailModel,
    create_default_tail,
    estimate_tail_from_rotations,
    fit_tail,
)
from irisfast.metrics.label_checks import create_links
from irisfast.metrics.verification import Verification
from irisfast.runtime.options import ExecutionOptions

NEIGHBOUR_COUNT = 8  # per template; further rounds join the parts of a larger group
REPRESENTATIVE_COUNT = 3  # per group, in those rounds


@dataclass(frozen=True, eq=False, repr=False)
class Grouping:
    """The eyes of a set, as found by matching."""

    groups: np.ndarray  # int64 (N,): the eye of each template, numbered in order of appearance
    threshold: float  # a pair at or below this distance is linked
    chance_links: float  # the maximum expected number of links between different eyes
    tail: ImpostorTailModel  # fitted to this set
    floored: bool  # whether the tail of real impostors set the threshold, because this set's is wider
    nearest: np.ndarray  # int64 (N,): the index of the nearest other template, or −1
    distance: np.ndarray  # float32 (N,): the distance to that template
    scores: Verification  # by the set's labels; a pair with an unknown label counts as an impostor pair

    @property
    def eyes(self) -> int:
        """The number of distinct eyes."""
        return int(self.groups.max(initial=-1)) + 1

    @property
    def duplicates(self) -> list[np.ndarray]:
        """The template indices of each group that has two or more members."""
        return list_duplicate_groups(self.groups)

    def __repr__(self) -> str:
        return f"Grouping({len(self.groups)} templates, {self.eyes} eyes, threshold={self.threshold:.4f})"


def create_audit_matcher(shape: CodeShape, execution: ExecutionOptions | None = None) -> Matcher:
    """Return the normalized score over the full circle, mirrored if codes of this shape can be mirrored."""
    can_mirror = shape.columns % 2 == 0 and shape.bits % 2 == 0
    return Matcher("normalized", "all", can_mirror, None, execution or ExecutionOptions())


def dedupe(
    gallery: SetSource,
    chance_links: float = CHANCE_LINKS,
    *,
    threshold: float | None = None,
    shifts: Shifts = None,
    **options: Unpack[Options],
) -> Grouping:
    """Group a Gallery, or anything that `encode` takes, by eye. Labels are not needed.

    As in an audit, every rotation and the mirror image are searched, unless `shifts` or `mirror` restrict
    that. Without a normalized `threshold`, one is chosen at which impostor pairs are expected to make
    `chance_links` links in total. It is never below the threshold that real impostors would give.
    """
    check_link_settings(chance_links, threshold)
    matcher = Matcher.from_call("normalized", "all" if shifts is None else shifts, **options)
    templates = load_gallery(gallery, matcher.execution)
    require_templates(templates)
    if "mirror" not in options:
        matcher = replace(matcher, mirror=create_audit_matcher(templates.shape).mirror)
    real_tail = create_default_tail(templates, matcher.create_config(templates, templates))
    return group_by_eye(templates, matcher, chance_links, threshold, real_tail=real_tail)


def check_link_settings(chance_links: float, threshold: float | None) -> None:
    if not 0 < chance_links < np.inf:
        raise InputError(f"chance_links, the number of chance links, must be above 0, not {chance_links!r}")
    if threshold is not None and not 0 <= threshold < 0.5:
        raise InputError(f"threshold must be a distance from 0 to below 0.5, not {threshold!r}")


def group_by_eye(
    gallery: Gallery,
    matcher: Matcher,
    chance_links: float = CHANCE_LINKS,
    threshold: float | None = None,
    title: str = "grouping",
    real_tail: ImpostorTailModel | None = None,
) -> Grouping:
    """Match a set against itself and group it.

    The impostor tail of a mode-collapsed generator is so wide that no two of its images would be linked, so
    `real_tail` gives the threshold a lower bound.
    """
    labels = gallery.labels()
    pair_count = comb(len(gallery), 2)
    spec = ReductionSpec(k=NEIGHBOUR_COUNT, histograms=True)
    neighbours = matcher.reduce_pairs(gallery, None, spec, (labels, labels), title)
    scores = Verification.from_histograms(neighbours.genuine_histogram, neighbours.impostor_histogram)
    fallback = estimate_tail_from_rotations(gallery, matcher.create_config(gallery, gallery))
    tail = fit_tail(scores.genuine + scores.impostor, pair_count, fallback, few_eyes=True)
    is_floored = False
    if threshold is None:
        fitted_threshold = tail.compute_threshold(pair_count, chance_links)
        threshold = max(fitted_threshold, (real_tail or tail).compute_threshold(pair_count, chance_links))
        is_floored = tail.fitted and threshold > fitted_threshold
    else:
        chance_links = pair_count * tail.compute_rate(threshold)
    links = _find_all_links(gallery, matcher, neighbours, threshold)
    groups = _grow_groups(gallery, matcher.to_local(), links, max(tail.anchor, threshold))
    nearest = neighbours.index[:, 0]
    return Grouping(
        groups, threshold, chance_links, tail, is_floored, nearest, neighbours.distance[:, 0], scores
    )


def find_confirmed_links(
    gallery: Gallery, matcher: Matcher, neighbours: ReductionResult, threshold: float
) -> np.ndarray:
    """Return the LINK records of neighbours within `threshold`, without templates that fail the peak test."""
    labels = gallery.labels()
    is_genuine = (labels >= 0) & (labels == labels[neighbours.index[:, 0]])
    # A genuine pair needs no peak test, which a negative threshold skips.
    thresholds = np.where(is_genuine, -1, threshold)
    is_valid = is_genuine | find_confirmed_matches(gallery, gallery, neighbours, thresholds, matcher)
    links = _list_links(neighbours, threshold, np.arange(len(gallery)))
    return links[is_valid[links["first"]] & is_valid[links["second"]]]


def _list_links(neighbours: ReductionResult, threshold: float, template_indices: np.ndarray) -> np.ndarray:
    rows, ranks = np.nonzero(neighbours.distance <= threshold)
    pairs = template_indices[np.column_stack([rows, neighbours.index[rows, ranks]])]
    return create_links(pairs, neighbours.distance[rows, ranks])


def _find_all_links(
    gallery: Gallery, matcher: Matcher, neighbours: ReductionResult, threshold: float
) -> np.ndarray:
    """Return links that connect every group, nearest first.

    A link is missing only if both of its templates have a saturated neighbour list. A few such templates
    of each group are matched again, until none is saturated.
    """
    links = find_confirmed_links(gallery, matcher, neighbours, threshold)
    saturated = np.intersect1d(np.flatnonzero(neighbours.distance[:, -1] <= threshold), links["first"])
    spec = ReductionSpec(k=NEIGHBOUR_COUNT, impostors_only=True)
    while len(saturated) > 1:
        components = label_components(len(gallery), links["first"], links["second"])
        sampled = sample_stratified(components[saturated], len(saturated), REPRESENTATIVE_COUNT)
        representatives = saturated[sampled]
        labels = components[representatives]
        neighbours = matcher.reduce_pairs(
            gallery.take(representatives), None, spec, (labels, labels), "joining groups"
        )
        links = np.concatenate([links, _list_links(neighbours, threshold, representatives)])
        saturated = representatives[neighbours.distance[:, -1] <= threshold]
    return links[np.argsort(links["distance"], kind="stable")]


def _grow_groups(
    gallery: Gallery, matcher: Matcher, links: np.ndarray, max_seed_distance: float
) -> np.ndarray:
    """Return the group of each template.

    The closest unassigned pair seeds a group, which grows along links to templates that are within
    `max_seed_distance` of both seeds. A chance link or a blend of two eyes therefore cannot join two groups.
    """
    count = len(gallery)
    graph = coo_array((np.ones(len(links), bool), (links["first"], links["second"])), shape=(count, count))
    graph = (graph + graph.T).tocsr()
    # Most components are complete graphs, and are groups as they are.
    components = label_components(count, links["first"], links["second"])
    lacks_link = np.diff(graph.indptr) < np.bincount(components)[components] - 1
    is_unassigned = np.isin(components, components[lacks_link])
    groups = np.where(is_unassigned, np.arange(count), count + components)
    links = links[is_unassigned[links["first"]]]

    def get_unassigned_neighbours(member: int) -> set[int]:
        neighbours = graph.indices[graph.indptr[member] : graph.indptr[member + 1]]
        return set(neighbours[is_unassigned[neighbours]].tolist())

    def filter_near_seed(seed: int, candidates: set[int]) -> set[int]:
        unlinked = np.array(sorted(candidates - get_unassigned_neighbours(seed)), np.int64)
        if not len(unlinked):
            return candidates
        pairs = np.column_stack([np.full_like(unlinked, seed), unlinked])
        distances = matcher.match_pairs(gallery, gallery, pairs)["distance"]
        return candidates.difference(unlinked[distances > max_seed_distance].tolist())

    for first, second in zip(links["first"], links["second"], strict=True):
        if not (is_unassigned[first] and is_unassigned[second]):
            continue
        frontier = {int(first), int(second)}
        visited = set(frontier)
        while frontier:
            groups[list(frontier)] = first
            is_unassigned[list(frontier)] = False
            candidates = set().union(*map(get_unassigned_neighbours, frontier)) - visited
            visited |= candidates
            frontier = filter_near_seed(second, filter_near_seed(first, candidates))
    return renumber_groups(groups)
