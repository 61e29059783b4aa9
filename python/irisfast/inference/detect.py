"""`detect`: scores every image of a set with a trained presentation attack detector."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from torch import nn

from irisfast.errors import InputError
from irisfast.io.datasets.bona_fide import assign_optional_domains, find_bona_fide
from irisfast.io.datasets.domains import DOMAIN_COLUMN, is_simulated
from irisfast.io.datasets.image_set import ImageSet
from irisfast.io.sources import ImageSource
from irisfast.metrics.detection import Detection
from irisfast.nn.devices import resolve_torch_device, set_torch_threads
from irisfast.nn.geometry import ViewTransform, is_strip
from irisfast.nn.matcher import INFERENCE_BATCH_SIZE, run_inference
from irisfast.runtime.options import ExecutionOptions
from irisfast.runtime.progress import Progress
from irisfast.training.config import load_trained_recipe, read_config
from irisfast.training.datasets.images import open_image_source, read_image_with_boundaries
from irisfast.training.recipes.base.detector import DetectorRecipe
from irisfast.training.run_directory import RunDirectory

# These texts are written to the `note` column.
NO_IRIS_NOTE = "no iris was found, so the whole image was scored"
STRIP_NOTE = "a polar strip, which this detector takes for an eye"


@dataclass(frozen=True, eq=False, repr=False)
class Detected:
    """The result of `detect`. `names`, `domains`, `scores` and `notes` have one entry per input."""

    names: list[str]  # the name of each input
    domains: list[str]  # "" where unknown
    scores: np.ndarray  # float32: above 0 for an attack, and NaN for an unreadable image
    notes: list[str]  # the read error, a caveat about the score, or ""
    detection: Detection | None  # None unless the set has both bona fide images and attacks
    remarks: list[str]  # messages on how the set and its domains were interpreted
    simulated: bool  # whether the manifest states that any image comes from the simulator


def detect(
    run: str | Path,
    images: ImageSource,
    *,
    bona_fide: str | None = None,
    weights: str = "best",
    device: str = "auto",
    threads: int | None = None,
) -> Detected:
    """Score a set with a `detector`, `rd-pad` or `bsif` run, and compute error rates if it has domains.

    `bona_fide` is a comma-separated list of the bona fide domains. It defaults to those that the run was
    trained with, or else to the conventional names.
    """
    execution = ExecutionOptions.from_call(device, threads)
    run_directory = RunDirectory(run)
    config = read_config(run_directory)
    if not issubclass(config.recipe, DetectorRecipe):
        raise InputError(f"{run} is a {config.recipe.name} run: expected a detector, rd-pad or bsif run")
    image_set = assign_optional_domains(open_image_source(images), default_domain="")
    domains = list(image_set.columns[DOMAIN_COLUMN])
    bona_fide_domains, remark = _resolve_bona_fide(
        domains, bona_fide, config.settings.get_immutable_values()["bona_fide"]
    )
    network = load_trained_recipe(run_directory, weights)[0].model.to(resolve_torch_device(device))
    scores = np.full(len(image_set), np.nan, np.float32)
    notes = []
    view_transform = ViewTransform(config.settings.view, config.settings.geometry)
    with set_torch_threads(threads), Progress("Scoring", len(image_set), "images") as progress:
        for index, (score, note) in enumerate(_score_images(network, view_transform, image_set, execution)):
            scores[index] = score
            notes.append(note)
            progress.advance()
    detection = Detection.of(scores, domains, bona_fide_domains)
    return Detected(
        names=list(image_set.names),
        domains=domains,
        scores=scores,
        notes=notes,
        detection=detection if detection.curve().has_both else None,
        remarks=[*image_set.notes, *filter(None, [remark])],
        simulated=is_simulated(image_set),
    )


def _resolve_bona_fide(
    domains: list[str], requested_names: str | None, training_names: str | None
) -> tuple[set[str], str]:
    """Return the bona fide domains and a remark on them.

    Scoring does not need them, so ambiguous domains raise InputError only if names were specified.
    """
    if requested_names is None and training_names is not None:
        folded_domains = {domain.casefold() for domain in domains}
        present = [name for name in training_names.split(",") if name.strip().casefold() in folded_domains]
        requested_names = ",".join(present) or None
    try:
        bona_fide_domains = find_bona_fide(domains, requested_names)
    except InputError as error:
        if requested_names is not None:
            raise
        return set(), f"no error rates: {error}"
    if bona_fide_domains:
        return bona_fide_domains, f"bona fide: {', '.join(sorted(bona_fide_domains))}"
    if not any(domains):
        return set(), ""
    return set(), "no error rates: no domain is known to be bona fide; name it with --bona-fide (bona_fide)"


def _score_images(
    network: nn.Module, view_transform: ViewTransform, images: ImageSet, execution: ExecutionOptions
) -> Iterator[tuple[float, str]]:
    """Yield the score and the note of each image, in order."""

    def load_input(index: int) -> tuple[np.ndarray | None, str]:
        try:
            image, boundaries = read_image_with_boundaries(images, index, view_transform.view)
        except InputError as error:
            return None, str(error)
        if is_strip(image):
            note = STRIP_NOTE if view_transform.view != "polar" else ""
        else:
            note = NO_IRIS_NOTE if boundaries is None and view_transform.view != "eye" else ""
        return view_transform.transform_image(image, boundaries), note

    inputs = execution.create_executor().map(load_input, zip(range(len(images))))
    while batch := list(islice(inputs, INFERENCE_BATCH_SIZE)):
        readable = [pixels for pixels, _ in batch if pixels is not None]
        scores = iter(run_inference(network, np.stack(readable)).tolist() if readable else [])
        yield from ((np.nan if pixels is None else next(scores), note) for pixels, note in batch)
