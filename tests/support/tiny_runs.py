"""Settings under which a recipe trains in a moment, and readers of what a run wrote."""

import csv

from irisfast.training.run_directory import RunDirectory
from safetensors.torch import load_file

NOISE_RECIPES = ["dcgan", "wgan", "rasgan", "stylegan3", "diffusion-stylegan3"]


def make_tiny_settings(recipe="dcgan", **changes):
    own = {"channels": 4}
    if "stylegan3" in recipe or recipe == "it-diffgan":  # Every schedule moves within a few steps.
        own = {
            "batch": 2,
            "r1_every": 2,
            "gamma_images": 4,
            "gamma_levels": 2,
            "adapt_images": 20,
            "overfit_target": 0,
        }
    if recipe in ("iwarpgan", "it-diffgan"):
        own |= {"batch": 4, "channels": 4, "paths": 3, "centres": 4}
    if recipe == "it-diffgan":
        own |= {"encoder_steps": 2, "probe_images": 4}
    common = {"size": 32, "batch": 4, "steps": 4, "fid_images": 4, "leak_images": 0, "log_every": 2}
    return {**common, "device": "cpu", "threads": 1, **own, **changes}


def make_tiny_translator_settings(**changes):
    common = {"size": 32, "batch": 4, "capacity": "tiny", "fid_images": 2, "r1_every": 2}
    return {**common, "device": "cpu", "threads": 1, **changes}


def load_newest_checkpoint(run):
    return load_file(RunDirectory(run).list_checkpoints()[-1])


def are_tensors_equal(a, b):
    return a.keys() == b.keys() and all(a[name].equal(b[name]) for name in a)


def read_metrics(run):
    with (run / "metrics.csv").open(newline="") as file:
        return list(csv.DictReader(file))
