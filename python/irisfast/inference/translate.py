"""`translate`: converts a set to other domains. The result shows the same eyes, and is equally sensitive."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from irisfast.errors import InputError, escape_unprintable, require_integer
from irisfast.inference.translation_plan import TranslationSet, TranslationTask, find_domain, plan_translation
from irisfast.io.datasets.directories import check_output_outside_set, claim_image_files
from irisfast.io.datasets.domains import DIGEST_COLUMN, DOMAIN_COLUMN, SIMULATED_COLUMN
from irisfast.io.datasets.image_set import MANIFEST_FILE_NAME
from irisfast.io.formats.images import encode_png
from irisfast.io.formats.tables import write_csv
from irisfast.io.gallery.gallery import Failure
from irisfast.io.sources import ImageSource
from irisfast.nn.devices import resolve_torch_device, set_torch_threads
from irisfast.runtime.directories import atomic_directory
from irisfast.runtime.files import check_private_output, create_private_directory, list_owned_names
from irisfast.runtime.locks import lock_arguments
from irisfast.runtime.options import ExecutionOptions
from irisfast.runtime.progress import Progress
from irisfast.training.config import load_trained_recipe, read_config
from irisfast.training.recipes.base.translator import DomainDataset, TranslatorRecipe
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import derive_seed
from irisfast.training.styles import create_style_sampler, encode_styles, translate_images

MANIFEST_COLUMNS = (
    "path",
    "identity",
    DOMAIN_COLUMN,
    "source",
    DIGEST_COLUMN,
    "reference",
    SIMULATED_COLUMN,
    "sensitivity",
)
SENSITIVITY_NOTE = "as sensitive as its source"
MAX_IMAGES_PER_DOMAIN = 10_000_000
TRANSLATION_BATCH_SIZE = 64


@dataclass(frozen=True)
class Translated:
    """The result of `translate`."""

    folder: Path  # the output directory
    counts: Mapping[str, int]  # the number of images written, by domain
    failures: Sequence[Failure]  # the unreadable sources and references
    step: int  # the training step of the weights

    def describe(self) -> str:
        """Return the summary that the command prints."""
        counts = ", ".join(f"{count:,} {escape_unprintable(domain)}" for domain, count in self.counts.items())
        failed = f" {len(self.failures):,} inputs could not be read." if self.failures else ""
        return (
            f"Wrote {sum(self.counts.values()):,} images ({counts}) to {self.folder}, from the weights of "
            f"step {self.step:,}.{failed}\n"
            "They keep their sources' identities, and are as sensitive as the source: keep them private."
        )


class _TranslatedImage(NamedTuple):
    name: str
    pixels: np.ndarray
    metadata: tuple[str | None, ...]  # the manifest's cells after `path`


@lock_arguments("output")
def translate(
    run: str | Path,
    images: ImageSource,
    output: str | Path,
    to: str | Sequence[str] = (),
    *,
    source: str | None = None,
    references: ImageSource | None = None,
    count: int | None = None,
    fill: bool = False,
    identity: str | None = None,
    seed: int = 0,
    weights: str = "best",
    device: str = "auto",
    threads: int | None = None,
) -> Translated:
    """Translate the set `images` to the domains `to`, and write a new set to the private directory `output`.

    - `source`: translate only the images of this domain.
    - `references`: the set from which styles are extracted. By default, styles are sampled.
    - `count`: the number of images per domain, for which sources are reused. By default, one per source.
    - `fill`: count the set's own images towards `count`, which then defaults to its largest domain's size.
    """
    run_directory = RunDirectory(run)
    output = Path(output)
    execution = ExecutionOptions.from_call(device, threads)
    config = read_config(run_directory)
    if not issubclass(config.recipe, TranslatorRecipe):
        raise InputError(
            f"a {config.recipe.name} run does not translate: train citgan, stargan2 or mid-stylegan"
        )
    data = DomainDataset.load(run_directory, config.settings)
    targets = [find_domain(name, data.domains, "the run") for name in ([to] if isinstance(to, str) else to)]
    _validate_request(targets, count, fill, seed, output, [images, references])
    recipe, step = load_trained_recipe(run_directory, weights, data=data)
    recipe.to(resolve_torch_device(device))
    assert isinstance(recipe, TranslatorRecipe)

    source_set = TranslationSet.load(images, recipe, identity, execution)
    reference_set = None if references is None else TranslationSet.load(references, recipe, None, execution)
    input_sets = [source_set] if reference_set is None else [source_set, reference_set]
    tasks_by_domain = plan_translation(source_set, reference_set, targets, source, count, fill, seed)
    names = [task.output_name for tasks in tasks_by_domain.values() for task in tasks]
    _check_inputs_outside(output, input_sets)
    claim_image_files(
        output, "translate", [*list_owned_names(output, "translate"), *names, MANIFEST_FILE_NAME]
    )
    create_private_directory(output)
    with set_torch_threads(threads):
        translated_images = (
            image
            for domain, tasks in tasks_by_domain.items()
            for image in _translate_to_domain(recipe, source_set, reference_set, domain, tasks, seed)
        )
        _write_set(output, translated_images, len(names))
    counts = {domain: len(tasks) for domain, tasks in tasks_by_domain.items()}
    failures = [failure for input_set in input_sets for failure in input_set.failures]
    return Translated(output, counts, failures, step)


def _validate_request(
    target_domains: Sequence[str],
    count: int | None,
    fill: bool,
    seed: int,
    output_directory: Path,
    sources: Sequence[ImageSource | None],
) -> None:
    require_integer(seed, "seed", 0)
    if not target_domains and not fill:
        raise InputError(
            "no target domain: name the domain with `to` (--to), or balance the domains with `fill` (--fill)"
        )
    if count is not None and require_integer(count, "count", 1) > MAX_IMAGES_PER_DOMAIN:
        raise InputError(f"count must be at most {MAX_IMAGES_PER_DOMAIN:,}, not {count:,}")
    for source in sources:
        if isinstance(source, str | Path):
            check_output_outside_set(output_directory, Path(source))
    check_private_output(output_directory)


def _check_inputs_outside(output_directory: Path, input_sets: Sequence[TranslationSet]) -> None:
    """Reject input images in `output_directory`, which publishing would delete."""
    images = (image for input_set in input_sets for image in input_set.images.images)
    for directory in {Path(image).parent for image in images if isinstance(image, str)}:
        if directory.resolve().is_relative_to(output_directory.resolve()):
            raise InputError(
                f"the input images in {directory} are inside {output_directory}: choose another output"
            )


def _translate_to_domain(
    recipe: TranslatorRecipe,
    sources: TranslationSet,
    references: TranslationSet | None,
    domain: str,
    tasks: Sequence[TranslationTask],
    seed: int,
) -> Iterator[_TranslatedImage]:
    data = recipe.data
    translator = recipe.translator
    images = sources.images
    target_index = data.domains.index(domain)
    sample_style = create_style_sampler(translator, data, target_index) if references is None else None
    simulated_cells = images.columns.get(SIMULATED_COLUMN, [""] * len(images))
    for start in range(0, len(tasks), TRANSLATION_BATCH_SIZE):
        batch = tasks[start : start + TRANSLATION_BATCH_SIZE]
        source_indices = [task.source_index for task in batch]
        framed, digests = sources.read_batch(source_indices)
        if references is not None:
            framed_references, _ = references.read_batch([task.reference_index for task in batch])
            styles = encode_styles(translator, framed_references, target_index)
        else:
            assert sample_style is not None
            seeds = (derive_seed(seed, target_index, start + offset) for offset in range(len(batch)))
            styles = torch.cat(list(map(sample_style, seeds)))
        source_domains = sources.domain_indices[source_indices]
        outputs = translate_images(translator, framed, source_domains, target_index, styles)
        for task, digest, pixels in zip(
            batch, digests, data.view_transform.restore_aspect_ratio(outputs), strict=True
        ):
            is_simulated = data.is_simulated or simulated_cells[task.source_index].lower() == "true"
            metadata = (
                images.identities[task.source_index],
                domain,
                images.names[task.source_index],
                f"{digest:016x}",
                "" if references is None else references.images.names[task.reference_index],
                str(is_simulated).lower(),
                SENSITIVITY_NOTE,
            )
            yield _TranslatedImage(task.output_name, pixels, metadata)


def _write_set(output_directory: Path, images: Iterator[_TranslatedImage], image_count: int) -> None:
    """Write the set. The manifest is published first, so that no image lacks the record of its source."""
    rows = []
    with (
        atomic_directory(output_directory, "translate", MANIFEST_FILE_NAME, index_first=True) as staging,
        Progress("Translating", image_count, "images") as progress,
    ):
        for image in images:
            path = staging / image.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_png(image.pixels))
            rows.append((image.name, *image.metadata))
            progress.advance()
        write_csv(staging / MANIFEST_FILE_NAME, MANIFEST_COLUMNS, rows, private=True)
