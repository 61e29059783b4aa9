"""`generate`: writes a set of new identities from a trained run, and checks each before it is written."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from irisfast.errors import InputError, RunError, require_integer
from irisfast.inference.acceptance import AcceptanceStatistics, DropReason, format_drop_counts
from irisfast.inference.candidates import Candidates, CandidateSampler
from irisfast.inference.filters import CandidateFilter
from irisfast.inference.staging import StagedSet, iterate_image_names
from irisfast.io.datasets.directories import claim_image_files
from irisfast.io.datasets.image_set import MANIFEST_FILE_NAME
from irisfast.nn.devices import resolve_torch_device, set_torch_threads
from irisfast.nn.models.attributes import DEFAULT_POSE_SAMPLER, PoseSampler
from irisfast.nn.weights import compute_weights_digest
from irisfast.runtime.files import check_private_output, create_private_directory, list_owned_names
from irisfast.runtime.locks import lock_arguments
from irisfast.runtime.options import ExecutionOptions
from irisfast.runtime.progress import Progress
from irisfast.runtime.resume import keep_progress
from irisfast.simulation.cameras import CAMERAS
from irisfast.training.config import RunConfig, load_trained_recipe, read_config
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.recipes.base.gan import GeneratorRecipe, UnconditionalGanRecipe
from irisfast.training.recipes.base.identity import IdentityRecipe
from irisfast.training.run_directory import RunDirectory

logger = logging.getLogger(__name__)

MAX_IMAGE_COUNT = 20_000_000
MAX_SAMPLE_COUNT = 100
# Limits on a round, which is the candidates that are sampled and filtered together.
MAX_ROUND_IMAGES = 512
MAX_ROUND_PIXELS = 1 << 26

REMEDIES = {
    DropReason.NO_IRIS: "The generator does not produce irises yet: train it for more steps",
    DropReason.NEAR_REAL: "The generator copies its training set: train on more eyes, or for fewer steps",
    DropReason.DUPLICATE: "The generator has too little diversity: train for more steps, or at a larger size",
    DropReason.INCONSISTENT: (
        "The generator does not preserve identity: train it for more steps, with the verified objective"
    ),
    DropReason.NEAR_COPIES: "The styles differ too little: allow more poses, or train with a larger hold_min",
}


@dataclass(frozen=True)
class Generated:
    """The result of `generate`."""

    folder: Path  # the output directory
    identities: int  # the number that were kept
    samples: int  # per identity
    dropped: Mapping[str, int]  # the number of dropped identities, by reason
    step: int  # the training step of the weights
    release_threshold: float | None  # None for an unfiltered set
    calibrated: bool  # whether the training set has enough eyes to calibrate that threshold

    @property
    def drawn(self) -> int:
        """The number of candidate identities, kept or dropped."""
        return self.identities + sum(self.dropped.values())

    def describe(self) -> str:
        """Return the summary that the command prints."""
        unit = "images" if self.samples == 1 else f"identities of {self.samples} images"
        summary = (
            f"Wrote {self.identities:,} {unit} to {self.folder}, from the weights of step {self.step:,}."
        )
        if self.release_threshold is None:
            return f"{summary}\nThey were not checked, and may show real eyes: keep them private."
        return (
            f"{summary}\nSampled {self.drawn:,} and dropped {format_drop_counts(self.dropped)}.\n"
            f"The release threshold was {self.release_threshold:.4f}."
        )


@lock_arguments("output")
def generate(
    run: str | Path,
    output: str | Path,
    identities: int,
    samples: int = 1,
    *,
    seed: int = 0,
    angles: Sequence[int] = (),
    offsets: Sequence[tuple[int, int]] = (),
    pupils: Sequence[str] = (),
    render: str | None = None,
    weights: str = "best",
    filtered: bool = True,
    device: str = "auto",
    threads: int | None = None,
) -> Generated:
    """Write `identities` new identities of `samples` images each to the directory `output`, with a manifest.

    Only kept identities are numbered and the seed is not recorded, so the set reveals nothing about the
    dropped ones. Repeating an interrupted call resumes it.

    - `angles`, `offsets`, `pupils`: the poses to sample from. By default, all of them.
    - `render`: the name of a simulated camera, with which a polar model's strips are rendered as eyes.
    - `filtered`: if False, every candidate is written unchecked, and `output` is private like the run.
    """
    run_directory = RunDirectory(run)
    output = Path(output)
    execution = ExecutionOptions.from_call(device, threads)
    poses = PoseSampler(tuple(angles), tuple((x, y) for x, y in offsets), tuple(pupils))
    config = read_config(run_directory)
    _validate_request(config, identities, samples, seed, poses != DEFAULT_POSE_SAMPLER, render)
    if not filtered:
        check_private_output(output)
    data = TemplateDataset.load(run_directory, config.settings)
    recipe, step = load_trained_recipe(run_directory, weights, data=data)
    assert isinstance(recipe, GeneratorRecipe)
    candidate_filter = None
    if filtered:
        candidate_filter = CandidateFilter(data, identities, samples, render is not None, execution)
    threshold = None if candidate_filter is None else candidate_filter.release_threshold
    model_device = resolve_torch_device(device)
    model_key = compute_weights_digest(recipe.generator.state_dict()), data.gallery.notes["prepared_from"]
    job_key = "generate", model_key, identities, samples, seed, poses, render, threshold, model_device.type
    recipe.generator.to(model_device)
    sampler = CandidateSampler(recipe, samples, seed, poses, CAMERAS[render] if render else None, execution)

    names = [*list_owned_names(output, "generate"), *iterate_image_names(identities, samples)]
    claim_image_files(output, "generate", [*names, MANIFEST_FILE_NAME])
    if not filtered:
        create_private_directory(output)
    with keep_progress(output / "generate") as checkpoint_directory, set_torch_threads(threads):
        staged = StagedSet(output, checkpoint_directory, samples, job_key, execution)
        _fill_set(staged, sampler, candidate_filter, identities)
        statistics = staged.statistics
        if not statistics.is_rate_too_low:
            staged.publish(f"irisfast generate: release threshold {threshold:.4f}" if filtered else "")
    if statistics.is_rate_too_low:  # Raised after the block, which removes the useless checkpoint.
        raise RunError(_describe_low_rate(statistics, identities))
    return Generated(
        output, identities, samples, dict(statistics.drop_counts), step, threshold, data.limits.is_calibrated
    )


def _validate_request(
    config: RunConfig, identities: int, samples: int, seed: int, selects_poses: bool, render: str | None
) -> None:
    recipe = config.recipe
    if not issubclass(recipe, UnconditionalGanRecipe | IdentityRecipe):
        raise InputError(f"a {recipe.name} run does not make new eyes: run must be that of a generator")
    require_integer(seed, "seed", 0)
    if require_integer(samples, "samples", 1) > MAX_SAMPLE_COUNT:
        raise InputError(f"samples must be at most {MAX_SAMPLE_COUNT}, not {samples:,}")
    if require_integer(identities, "identities", 1) * samples > MAX_IMAGE_COUNT:
        raise InputError(
            f"identities × samples must be at most {MAX_IMAGE_COUNT:,}, not {identities * samples:,}"
        )
    if (samples > 1 or selects_poses) and not issubclass(recipe, IdentityRecipe):
        option = f"samples={samples}" if samples > 1 else "angles, offsets or pupils"
        raise InputError(
            f"{recipe.name} generates a new identity for every image, so it does not support {option}: "
            "use an identity-preserving recipe, iwarpgan or it-diffgan"
        )
    if render is not None and render not in CAMERAS:
        raise InputError(f"render must be one of {', '.join(CAMERAS)}, not {render!r}")
    if render is not None and config.settings.view != "polar":
        raise InputError(
            f"render requires a model of the polar view, and this model's view is {config.settings.view!r}: "
            "omit render"
        )


def _fill_set(
    staged: StagedSet, sampler: CandidateSampler, candidate_filter: CandidateFilter | None, target_count: int
) -> None:
    """Sample and filter rounds until `target_count` identities are kept or the acceptance rate is too low."""
    if staged.identity_count:
        logger.info("Resuming at %s identities", f"{staged.identity_count:,}")
        if candidate_filter is not None:
            candidate_filter.restore_identities(staged.list_image_paths())
    statistics = staged.statistics
    batches = sampler.iterate_batches(staged.batch_count)
    with Progress("Generating", target_count, "identities", staged.identity_count) as progress:
        while staged.identity_count < target_count:
            round_batches = _take_round(batches, statistics.estimate_remaining_candidates(target_count))
            candidates = Candidates.concatenate(round_batches)
            reasons = [DropReason.NONE] * len(candidates)
            if candidate_filter is not None:
                reasons = candidate_filter.check_candidates(candidates).tolist()
            kept_rows = statistics.record_round(reasons, target_count)
            if statistics.is_rate_too_low:
                return
            staged.add_round(candidates.take(kept_rows), len(round_batches))
            progress.advance(len(kept_rows))


def _take_round(batches: Iterator[Candidates], identity_count: int) -> list[Candidates]:
    """Return the next batches that hold `identity_count` identities, or reach the limits on a round."""
    round_batches = [next(batches)]
    batch_size, sample_count, height, width = round_batches[0].output_images.shape
    max_identity_count = min(MAX_ROUND_IMAGES, MAX_ROUND_PIXELS // (height * width)) // sample_count
    while len(round_batches) * batch_size < min(identity_count, max_identity_count):
        round_batches.append(next(batches))
    return round_batches


def _describe_low_rate(statistics: AcceptanceStatistics, target_count: int) -> str:
    sampled_count = statistics.kept_count + statistics.drop_counts.total()
    return (
        f"the acceptance rate became too low after {statistics.kept_count:,} of {target_count:,} identities, "
        f"so no set was written. Sampled {sampled_count:,} and dropped "
        f"{format_drop_counts(statistics.drop_counts)}. "
        f"{REMEDIES[statistics.find_dominant_reason()]}"
    )
