"""Time the trainer's step, relative to a bare loop over the same networks and losses.

    python -m bench.speed.trainer [--recipe dcgan] [--size 64] [--steps 100] [--device auto] [--threads N]

The bare loop has its data on the device already, and keeps no EMA, log or checkpoint. Start-up and the
periodic evaluation are outside both timings. The two alternate, and the fastest round of each counts.
"""

import csv
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from irisfast.nn.devices import resolve_torch_device
from irisfast.simulation.sets import write_simulated_set
from irisfast.training.config import read_config
from irisfast.training.engine.batches import Batch
from irisfast.training.run_directory import RunDirectory
from irisfast.training.trainer import train

from bench.common.arguments import add_execution_arguments, create_parser

WARM_UP_STEP_COUNT = 20  # up to the first row of metrics.csv


def time_trainer(
    recipe_name: str, image_directory: Path, run_directory: Path, step_count: int, settings: Mapping[str, Any]
) -> float:
    """Train a new run, and return its seconds per step after the warm-up."""
    last_step = WARM_UP_STEP_COUNT + step_count
    train(
        recipe_name,
        image_directory,
        run_directory,
        settings,
        steps=last_step,
        evaluate_every=10**9,
        leak_images=0,
    )
    with (run_directory / "metrics.csv").open(newline="") as file:
        seconds = {int(row["step"]): float(row["seconds"]) for row in csv.DictReader(file)}
    return (seconds[last_step] - seconds[WARM_UP_STEP_COUNT]) / step_count


def time_bare_loop(run_directory: Path, step_count: int) -> float:
    """Return the seconds per step of a bare loop with the configuration of a run."""
    config = read_config(RunDirectory(run_directory))
    settings = config.settings
    device = resolve_torch_device(settings.device)
    recipe = config.build_recipe().to(device)
    updates = []
    for task in recipe.create_tasks():
        parameters = list(task.networks[0].parameters())
        optimizer = torch.optim.Adam(parameters, task.learning_rate, task.betas, fused=True)
        updates.append((task, parameters, optimizer))
    geometry = settings.geometry
    images = torch.rand(settings.batch, 1, geometry.height, geometry.width, device=device) * 2 - 1
    labels = torch.zeros(settings.batch, dtype=torch.long, device=device)

    def time_steps(steps: range) -> float:
        start_time = time.perf_counter()
        for step in steps:
            for task, parameters, optimizer in updates:
                if step % task.interval == 0:
                    with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                        loss = task.loss(Batch(images, labels, labels, step))
                    loss.backward(inputs=parameters)
                    optimizer.step()
                    optimizer.zero_grad()
        loss.item()  # waits for the device
        return time.perf_counter() - start_time

    time_steps(range(WARM_UP_STEP_COUNT))
    return time_steps(range(WARM_UP_STEP_COUNT, WARM_UP_STEP_COUNT + step_count)) / step_count


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--recipe", default="dcgan", help="the recipe to train")
    parser.add_argument("--size", type=int, default=64, help="image size in pixels")
    parser.add_argument("--batch", type=int, default=32, help="batch size")
    parser.add_argument("--steps", type=int, default=100, help="number of timed steps per round")
    parser.add_argument("--rounds", type=int, default=3, help="number of timed rounds")
    add_execution_arguments(parser)
    options = parser.parse_args()
    settings = {"size": options.size, "batch": options.batch, "device": options.device}
    torch.set_num_threads(options.threads or torch.get_num_threads())
    trainer_seconds = []
    bare_seconds = []
    with tempfile.TemporaryDirectory() as directory:
        image_directory = Path(directory, "eyes")
        write_simulated_set(image_directory, identities=20, samples=2)
        for round_index in range(options.rounds):
            run_directory = Path(directory, f"run-{round_index}")
            trainer_seconds.append(
                time_trainer(options.recipe, image_directory, run_directory, options.steps, settings)
            )
            bare_seconds.append(time_bare_loop(run_directory, options.steps))
    print(
        f"{options.recipe}, {options.size} pixels, batch {options.batch}, "
        f"{resolve_torch_device(options.device)}: trainer {1000 * min(trainer_seconds):.2f} ms per step, "
        f"bare loop {1000 * min(bare_seconds):.2f} ms, ratio {min(trainer_seconds) / min(bare_seconds):.3f}"
    )


if __name__ == "__main__":
    main()
