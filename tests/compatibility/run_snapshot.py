"""Trains each recipe for two steps through `train`, and describes everything that the run stores."""

import json
from collections import defaultdict
from unittest.mock import patch

import numpy as np
from compatibility.expectations import IMAGE_DIRECTORY
from compatibility.output_snapshot import describe_file
from irisfast.training import train
from safetensors import safe_open
from safetensors.torch import load_file
from torch.nn.modules.module import register_module_module_registration_hook
from torch.optim.optimizer import register_optimizer_step_post_hook

_COMMON = {"size": 32, "batch": 4, "steps": 2, "device": "cpu", "threads": 1}
_IMAGES = {"fid_images": 2, "leak_images": 0}
_DCGAN = {**_IMAGES, "channels": 2}
_STYLEGAN = {**_IMAGES, "capacity": "tiny", "batch": 2, "r1_every": 2}
_IDENTITY = {**_IMAGES, "channels": 4, "paths": 3, "centres": 4, "helper_steps": 1}
_IT_DIFFGAN = {**_STYLEGAN, **_IDENTITY, "batch": 4, "encoder_steps": 1, "probe_images": 4}
_TRANSLATOR = {"capacity": "tiny", "fid_images": 2, "r1_every": 2}
_MID_STYLEGAN = {**_TRANSLATOR, "path_every": 2, "matcher_steps": 1}
_RD_PAD = {"channels": 2, "rasgan_steps": 1}
_POLAR = {"view": "polar", "size": 64, "height": 32}

# The part of a name before the dot is the recipe.
VARIANTS = {
    "dcgan": _DCGAN,
    "dcgan.polar": _DCGAN | _POLAR,
    "wgan": _DCGAN | {"critic_steps": 2},
    "rasgan": _DCGAN | {"size": 64},
    "stylegan3": _STYLEGAN,
    "stylegan3.polar": _STYLEGAN | _POLAR,
    "diffusion-stylegan3": _STYLEGAN,
    "iwarpgan": _IDENTITY | {"objective": "paper"},
    "iwarpgan.polar": _IDENTITY | _POLAR,
    "it-diffgan": _IT_DIFFGAN,
    "it-diffgan.polar": _IT_DIFFGAN | _POLAR,
    "citgan": _TRANSLATOR,
    "stargan2": _TRANSLATOR | _POLAR,
    "mid-stylegan": _MID_STYLEGAN,
    "mid-stylegan.no-skips": _MID_STYLEGAN | {"skips": False, "multi_domain": False, "perceptual": 0},
    "matcher": {"backbone": "test_resnet", "features": 8},
    "matcher.polar": _POLAR,
    "attributes": {"channels": 2},
    "attributes.polar": {"channels": 2} | _POLAR,
    "detector": {"backbone": "test_resnet"},
    "rd-pad": _RD_PAD,
    "rd-pad.one-class": _RD_PAD | {"method": 1, "score": "features"},
    "bsif": {},
    "segmenter": {"channels": 2, "simulated": 2},
    "segmenter.polar": {"channels": 2, "simulated": 2} | _POLAR,
}
_DOMAIN_RECIPES = {"citgan", "stargan2", "mid-stylegan", "detector", "rd-pad", "bsif"}


def get_training_arguments(variant):
    """Return the recipe, the image set and the settings of a variant."""
    recipe = variant.partition(".")[0]
    images = IMAGE_DIRECTORY if recipe in _DOMAIN_RECIPES else IMAGE_DIRECTORY / "bona-fide"
    # A seed per variant identifies the run's random streams, and defeats caches of shuffled epochs.
    return recipe, images, {**_COMMON, "seed": 1000 + list(VARIANTS).index(variant), **VARIANTS[variant]}


def train_and_describe(variant, run_directory):
    """Return the description of the run and of each auxiliary run, and the random streams that they used."""
    recipe, images, settings = get_training_arguments(variant)
    modules = {}
    optimizers = {}

    def record_module(parent, name, child):
        modules[id(parent)] = parent

    def record_optimizer(optimizer, arguments, keywords):
        optimizers[id(optimizer)] = optimizer

    with (
        register_module_module_registration_hook(record_module),
        register_optimizer_step_post_hook(record_optimizer),
        patch.object(np.random, "default_rng", wraps=np.random.default_rng) as default_rng,
        patch.object(np.random, "SeedSequence", wraps=np.random.SeedSequence) as seed_sequence,
    ):
        train(recipe, images, run_directory, settings)

    recipes = [
        module for module in modules.values() if hasattr(module, "name") and hasattr(module, "settings")
    ]
    parameter_names = {id(value): name for module in recipes for name, value in module.named_parameters()}
    parameter_orders = {}
    for optimizer in optimizers.values():
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        moments = b"".join(
            optimizer.state[parameter]["exp_avg"].numpy().tobytes() for parameter in parameters
        )
        parameter_orders[moments] = [parameter_names[id(parameter)] for parameter in parameters]

    streams = set()
    for function_name, mock in {"default_rng": default_rng, "SeedSequence": seed_sequence}.items():
        for keys in (call.args[0] for call in mock.call_args_list if call.args):
            if isinstance(keys, list | tuple) and keys[0] == settings["seed"]:
                streams.add(f"{function_name}({', '.join(['seed', *(str(int(key)) for key in keys[1:])])})")
    runs = {
        config.parent.relative_to(run_directory).as_posix(): describe_run(config.parent, parameter_orders)
        for config in sorted(run_directory.rglob("config.json"))
    }
    return {"random_streams": sorted(streams), "runs": runs}


def describe_run(run_directory, parameter_orders):
    """Describe one run. `parameter_orders` maps an optimizer's first moments to its parameters' names."""
    checkpoint_path = max(run_directory.glob("checkpoints/step-*.safetensors"))
    checkpoint = load_file(checkpoint_path)
    model = load_file(run_directory / "model.safetensors")
    assert model.keys() == select_tensors(checkpoint, "average.").keys()
    config = json.loads((run_directory / "config.json").read_text(encoding="utf-8"))
    del config["irisfast"]  # The package version.
    files = {
        path.relative_to(run_directory).as_posix(): describe_file(path)
        for pattern in ("*.*", "data/*", "samples/*", "checkpoints/*")
        for path in sorted(run_directory.glob(pattern))
        if not path.name.startswith(".") and path.name != "config.json" and path.suffix != ".iris"
    }
    for path in (checkpoint_path, run_directory / "model.safetensors", run_directory / "best.safetensors"):
        with safe_open(path, "pt") as file:
            files[path.relative_to(run_directory).as_posix()] = list(json.loads(file.metadata()["irisfast"]))
    optimizers = {}
    for task in sorted({name.split("/")[1] for name in checkpoint if name.startswith("adam/")}):
        state = select_tensors(checkpoint, f"adam/{task}/")
        first_moments = [state[f"{index}/exp_avg"] for index in range(len(state) // 3)]
        optimizers[task] = parameter_orders[b"".join(moment.numpy().tobytes() for moment in first_moments)]
    return {
        "config": config,
        "files": files,
        "fingerprints": read_fingerprints(run_directory),
        "tensors": describe_tensors(select_tensors(checkpoint, "recipe.")),
        "model_modules": sorted({name.partition(".")[0] for name in model}),
        "optimizers": {task: group_by_module(dict.fromkeys(names, "")) for task, names in optimizers.items()},
    }


def read_fingerprints(run_directory):
    fingerprints = {path.name: path.read_text() for path in run_directory.glob("fingerprint.txt")}
    for path in sorted(run_directory.glob("data/*.json")):
        if fingerprint := json.loads(path.read_text(encoding="utf-8")).get("prepared_from"):
            fingerprints[path.name] = fingerprint
    for path in sorted(run_directory.glob("data/*.npz")):
        with np.load(path) as arrays:
            fingerprints[path.name] = str(arrays["prepared_from"])
    return fingerprints


def select_tensors(tensors, prefix):
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def describe_tensors(tensors):
    return group_by_module({name: f"[{','.join(map(str, tensors[name].shape))}]" for name in sorted(tensors)})


def group_by_module(suffixes):
    """Return one line per module, in order: "generator.layers.0: weight[4,2] bias[4]"."""
    members = defaultdict(list)
    for name, suffix in suffixes.items():
        module_name, _, member = name.rpartition(".")
        members[module_name].append(member + suffix)
    return [f"{module_name}: {' '.join(names)}" for module_name, names in members.items()]
