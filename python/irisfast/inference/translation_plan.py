"""Assigns a source image and a style reference to each output image of `translate`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from irisfast.errors import InputError, escape_unprintable
from irisfast.io.datasets.directories import make_output_stems
from irisfast.io.datasets.domains import BONA_FIDE, DOMAIN_COLUMN, assign_domains, format_domain_counts
from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.formats.images import compute_content_digest
from irisfast.io.gallery.gallery import Failure
from irisfast.io.sources import ImageSource
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.datasets.images import locate_irises, open_image_source
from irisfast.training.recipes.base.translator import DomainDataset, TranslatorRecipe

NO_REFERENCE = -1


@dataclass(frozen=True)
class TranslationTask:
    output_name: str  # relative to the output directory
    source_index: int
    reference_index: int  # NO_REFERENCE if the style is sampled


@dataclass(frozen=True)
class TranslationSet:
    """A set of sources or references, with its domains and view expressed as the run's are."""

    images: ImageSet
    domains: list[str]  # in the run's spelling, and "" where unknown
    domain_indices: np.ndarray  # int64 (N,): indices into the run's domains, or −1
    boundaries: Mapping[int, np.ndarray | None]  # of each readable image, by index
    failures: list[Failure]
    run_data: DomainDataset
    execution: ExecutionOptions

    @classmethod
    def load(
        cls, source: ImageSource, recipe: TranslatorRecipe, identity: str | None, execution: ExecutionOptions
    ) -> Self:
        """List a set, and find which images are readable.

        Top-level directories are domains only if the run has one of their names. Otherwise they are
        identities.
        """
        images = open_image_source(source, identity)
        run_domains = recipe.data.domains
        spellings = {name.casefold(): name for name in run_domains}
        top_directories = (name.partition("/")[0].casefold() for name in images.names)
        if DOMAIN_COLUMN in images.columns or any(name in spellings for name in top_directories):
            images = assign_domains(images)
        images = replace(images, notes=(f"identities by {images.identity_rule}", *images.notes))
        cells = images.columns.get(DOMAIN_COLUMN, [""] * len(images))
        domains = [spellings.get(cell.casefold(), cell) for cell in cells]
        indices = [run_domains.index(domain) if domain in run_domains else -1 for domain in domains]
        boundaries, failures = locate_irises(images, replace(recipe.settings, threads=execution.threads))
        if not boundaries:
            raise InputError(f"no image could be read ({escape_unprintable(': '.join(failures[0]))})")
        return cls(images, domains, np.array(indices, np.int64), boundaries, failures, recipe.data, execution)

    def list_readable_indices(self, domain: str | None = None) -> list[int]:
        """Return the indices of the readable images, optionally only those in `domain`."""
        return [index for index in self.boundaries if domain in (None, self.domains[index])]

    def read_batch(self, indices: Sequence[int]) -> tuple[np.ndarray, Sequence[int]]:
        """Return the images (N, H, W) in the run's view, and the digest of each original."""

        def read_image(index: int) -> tuple[np.ndarray, int]:
            image = self.images.read(index)
            return self.run_data.view_transform.transform_image(
                image, self.boundaries[index]
            ), compute_content_digest(image)

        framed, digests = zip(*self.execution.create_executor().map(read_image, zip(indices)), strict=True)
        return np.stack(framed), digests


def find_domain(name: str, domains: Sequence[str], owner: str) -> str:
    """Return the entry of `domains` that equals `name`, ignoring case. An error calls their set `owner`."""
    for domain in domains:
        if domain.casefold() == name.strip().casefold():
            return domain
    raise InputError(
        f"{owner} has no domain {name!r}: it has {escape_unprintable(', '.join(domains)) or 'none'}"
    )


def plan_translation(
    sources: TranslationSet,
    references: TranslationSet | None,
    target_domains: Sequence[str],
    source_domain: str | None,
    count: int | None,
    fill: bool,
    seed: int,
) -> dict[str, list[TranslationTask]]:
    """Return the tasks for each target domain. `count`, `fill` and `seed` are those of `translate`."""
    run_domains = sources.run_data.domains
    domain_sizes = Counter(
        filter(None, (sources.domains[index] for index in sources.list_readable_indices()))
    )
    if source_domain is not None:
        source_domain = find_domain(source_domain, sorted(domain_sizes), "the set")
    if fill:
        target_domains = target_domains or [domain for domain in run_domains if domain in domain_sizes]
        output_counts = _count_missing_images(domain_sizes, target_domains, count)
        if source_domain is None:
            source_domain = BONA_FIDE if BONA_FIDE in domain_sizes else domain_sizes.most_common(1)[0][0]
    available_indices = sources.list_readable_indices(source_domain)
    if not fill:
        output_counts = dict.fromkeys(target_domains, count or len(available_indices))
    tasks_by_domain = {}
    for domain, output_count in output_counts.items():
        rng = np.random.default_rng([seed, run_domains.index(domain)])
        source_indices = sorted(_sample_cyclically(available_indices, output_count, rng))
        available_references = _list_reference_indices(references, domain, len(output_counts))
        reference_indices = _sample_cyclically(available_references, output_count, rng)
        directories = (f"{domain}/{sources.images.identities[index] or ''}" for index in source_indices)
        stems = make_output_stems(
            [f"{directory}/{index:06}.png" for index, directory in enumerate(directories)]
        )
        names = (f"{stem}.png" for stem in stems)
        tasks_by_domain[domain] = list(map(TranslationTask, names, source_indices, reference_indices))
    return tasks_by_domain


def _count_missing_images(
    domain_sizes: Counter[str], target_domains: Sequence[str], count: int | None
) -> dict[str, int]:
    """Return how many images each target domain lacks of `count`, or of the largest domain's size."""
    if not domain_sizes:
        raise InputError(
            "fill (--fill) needs the set's domains: add a `domain` column, or use a directory for each domain"
        )
    target_size = count or max(domain_sizes.values())
    missing_counts = {
        domain: target_size - domain_sizes[domain]
        for domain in target_domains
        if domain_sizes[domain] < target_size
    }
    if not missing_counts:
        raise InputError(
            f"there is nothing to fill, as every target domain has at least {target_size:,} images: "
            f"the set has {format_domain_counts(list(domain_sizes.elements()))}"
        )
    return missing_counts


def _list_reference_indices(references: TranslationSet | None, domain: str, target_count: int) -> list[int]:
    if references is None:
        return [NO_REFERENCE]
    if not any(references.domains):
        if target_count > 1:
            raise InputError("references for several domains need a `domain` column, or a directory for each")
        return references.list_readable_indices()
    if indices := references.list_readable_indices(domain):
        return indices
    raise InputError(
        f"references has no readable {domain} image: it has {format_domain_counts(references.domains)}"
    )


def _sample_cyclically(indices: Sequence[int], count: int, rng: np.random.Generator) -> list[int]:
    """Return `count` of `indices` in random order. Each is used once before any is repeated."""
    return np.resize(rng.permutation(indices), count).tolist()
