"""Training as separate processes: killed, and distributed over two ranks."""

import os
import subprocess
import sys
import time

import pytest

pytest.importorskip("accelerate")

from irisfast.training.run_directory import RunDirectory
from irisfast.training.trainer import train
from safetensors.torch import load_file
from support.tiny_runs import are_tensors_equal, load_newest_checkpoint, make_tiny_settings, read_metrics

WORKER_SCRIPT = """
import os, sys
from safetensors.torch import save_file
from irisfast.training import train
from irisfast.training.engine.state import TrainingState

def train_step(self, batch, original=TrainingState.train_step):
    original(self, batch)
    state = {name: tensor.contiguous() for name, tensor in self.state_dict().items()}
    save_file({**state, "images": batch.images}, f"{run}-{os.environ['RANK']}")

TrainingState.train_step = train_step
for recipe, run, settings in JOBS:
    train(recipe, sys.argv[1], run, settings)
"""


def test_train_after_sigkill_resumes_to_identical_weights(eyes, tmp_path):
    killed = tmp_path / "killed"
    uninterrupted = tmp_path / "uninterrupted"
    settings = make_tiny_settings(checkpoint_seconds=0)
    options = [f"--set={name}={value}" for name, value in settings.items()]
    options.append("--steps=99999")
    command = [sys.executable, "-m", "irisfast", "train", "dcgan", eyes, "-o", killed, *options]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not list(killed.glob("checkpoints/step-*1?.safetensors")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -9
    with (killed / "metrics.csv").open("a") as log:
        log.write("99998,1,1\r\n9")  # Rows after the last checkpoint, the second truncated.
    steps = int(RunDirectory(killed).list_checkpoints()[-1].stem.removeprefix("step-")) + 5
    assert train("dcgan", eyes, killed, settings, steps=steps).first_step == steps - 5
    train("dcgan", eyes, uninterrupted, settings, steps=steps)
    assert are_tensors_equal(load_newest_checkpoint(killed), load_newest_checkpoint(uninterrupted))
    actual, expected = (
        [(row["step"], row["loss_generator"]) for row in read_metrics(run)] for run in (killed, uninterrupted)
    )
    assert actual == expected


def test_train_on_two_ranks_keeps_them_synchronized_and_resumes(eyes, tmp_path):
    style = make_tiny_settings("stylegan3", batch=4)
    jobs = [
        ("wgan", str(tmp_path / "wgan"), make_tiny_settings(critic_steps=2)),
        ("rasgan", str(tmp_path / "rasgan"), make_tiny_settings()),
        (
            "iwarpgan",
            str(tmp_path / "iwarpgan"),
            make_tiny_settings("iwarpgan", view="polar", batch=8, helper_steps=1),
        ),
        (
            "it-diffgan",
            str(tmp_path / "it-diffgan"),
            make_tiny_settings("it-diffgan", view="polar", batch=8, helper_steps=1),
        ),
        ("stylegan3", str(tmp_path / "uninterrupted"), style | {"steps": 5}),
        ("stylegan3", str(tmp_path / "resumed"), style | {"steps": 3}),
        ("stylegan3", str(tmp_path / "resumed"), style | {"steps": 5}),
    ]
    script = tmp_path / "two_ranks.py"
    script.write_text(WORKER_SCRIPT.replace("JOBS", repr(jobs)))
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    subprocess.run(
        [*launch, script, eyes], check=True, timeout=600, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    for name in ("wgan", "rasgan", "iwarpgan", "it-diffgan", "uninterrupted"):
        first, second = (load_file(tmp_path / f"{name}-{rank}") for rank in (0, 1))
        shards = first.pop("images"), second.pop("images")
        assert len(shards[0]) == (4 if name in ("iwarpgan", "it-diffgan") else 2)
        assert not shards[0].equal(shards[1])
        assert are_tensors_equal(first, second) and are_tensors_equal(
            first, load_newest_checkpoint(tmp_path / name)
        )
    assert are_tensors_equal(
        load_newest_checkpoint(tmp_path / "uninterrupted"), load_newest_checkpoint(tmp_path / "resumed")
    )
