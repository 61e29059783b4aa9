"""Time `generate`, relative to the sum of its stages timed separately: sampling, encoding and matching.

    python -m bench.speed.generation RUN [--identities 500] [--device auto] [--threads N]

Each stage processes as many images as `generate` sampled, in one call, and writes no files. The matching is
of every template against the training set, and of every pair of accepted ones. The fastest round counts.
"""

import tempfile
import time
from itertools import pairwise

import irisfast
from irisfast.auditing.identities.grouping import create_audit_matcher
from irisfast.inference.generate import Generated, generate
from irisfast.matching.reductions import ReductionSpec
from irisfast.nn.devices import resolve_torch_device, set_torch_threads
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.config import load_trained_recipe, read_config
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.evaluators.sampling import sample_batches, take_images
from irisfast.training.recipes.base.gan import GeneratorRecipe
from irisfast.training.run_directory import RunDirectory

from bench.common.arguments import add_execution_arguments, create_parser


def time_stages(run: RunDirectory, result: Generated, device: str, threads: int | None) -> list[float]:
    """Return the seconds of sampling, encoding and matching, for the image counts of `result`."""
    data = TemplateDataset.load(run, read_config(run).settings)
    recipe = load_trained_recipe(run, data=data)[0].to(resolve_torch_device(device))
    assert isinstance(recipe, GeneratorRecipe)
    geometry = recipe.settings.geometry
    matcher = create_audit_matcher(data.gallery.shape, ExecutionOptions(device, threads).to_local())

    timestamps = [time.perf_counter()]
    with set_torch_threads(threads):
        samples = take_images(sample_batches(recipe.sample_images, recipe.model, geometry, 0), result.drawn)
        images = data.view_transform.restore_aspect_ratio(samples[: result.drawn])
    timestamps.append(time.perf_counter())
    templates = irisfast.encode(
        images, polar=geometry.periodic, device=matcher.execution.device, threads=threads
    )
    timestamps.append(time.perf_counter())
    matcher.reduce_pairs(templates, data.gallery, ReductionSpec(k=1))
    matcher.reduce_pairs(templates.take(slice(result.identities)), None, ReductionSpec(k=1))
    timestamps.append(time.perf_counter())
    return [end - start for start, end in pairwise(timestamps)]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("run", help="the run directory of a generator")
    parser.add_argument("--identities", type=int, default=500, help="number of identities to generate")
    parser.add_argument("--rounds", type=int, default=3, help="number of timed rounds")
    add_execution_arguments(parser)
    options = parser.parse_args()
    generate_seconds = []
    stage_seconds = []
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as directory:
            start_time = time.perf_counter()
            result = generate(
                options.run, directory, options.identities, device=options.device, threads=options.threads
            )
            generate_seconds.append(time.perf_counter() - start_time)
        stage_seconds.append(time_stages(RunDirectory(options.run), result, options.device, options.threads))
    fastest_stages = min(stage_seconds, key=sum)
    print(
        f"{result.identities:,} identities from {result.drawn:,} candidates: generate "
        f"{min(generate_seconds):.2f} s"
    )
    print("sampling {:.2f} s, encoding {:.2f} s, matching {:.2f} s".format(*fastest_stages))
    print(f"ratio {min(generate_seconds) / sum(fastest_stages):.2f}")


if __name__ == "__main__":
    main()
