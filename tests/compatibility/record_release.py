"""Writes the expectations in data/. Run it only against a released package, never the working tree:

    PYTHONPATH=RELEASE/python:tests python -m compatibility.record_release RELEASE [SECTION...]

RELEASE is a checkout of the release with its extension built. The sections are interface, outputs and
recipes. stored_texts.json, images/ and dcgan-run/ are not regenerated.
"""

import contextlib
import inspect
import json
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import irisfast
from compatibility import interface_snapshot, output_snapshot
from compatibility.expectations import DATA_DIRECTORY

TORCH_MODULES = ("irisfast.nn", "irisfast.training", "irisfast.experiments")
# Import paths that pages other than api.md show, with the members that they use.
OTHER_NAMES = {
    "irisfast.io.provenance.manifest_column": [],
    "irisfast.metrics.realism.Embedder": ["name"],
    "irisfast.training.recipes.dcgan.Dcgan": ["fakes", "fixed_fakes", "generator_loss", "discriminator_loss"],
}
CONSTRUCTED_TYPES = {"Gallery", "Camera", "Segmentation", "SoftGabor", "DeepMatcher", "LearnedSegmenter"}


def write_expected(name, value):
    path = DATA_DIRECTORY / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def describe_value(value, member_names):
    if not callable(value):
        return {"keys": list(value)}
    if not inspect.isclass(value):
        return {"signature": interface_snapshot.describe_signature(value)}
    description = {
        "members": {name: interface_snapshot.describe_member(value, name) for name in member_names}
    }
    if value.__name__ in CONSTRUCTED_TYPES:
        description["signature"] = interface_snapshot.describe_signature(value)
    if issubclass(value, tuple):
        description["tuple_fields"] = list(value._fields)
    return description


def describe_api(reference_text):
    """Describe each name and member that the Python reference lists."""
    member_names = dict(OTHER_NAMES)
    for section in reference_text.split("\n## ")[1:]:
        title, *entries = section.split("\n### ")
        for entry in entries:
            path = f"{title.split()[0]}.{entry.split()[0]}".replace("`", "")
            member_names[path] = re.findall(r"^([a-z]\w*)[:(]", entry.partition("```")[2], re.MULTILINE)
    api = {"names": {}, "types": {}}
    for path, members in member_names.items():
        module_name, _, name = path.rpartition(".")
        if module_name == "Types":
            candidates = interface_snapshot.find_classes(name)
            value = next(
                candidate
                for candidate in candidates
                if None not in [interface_snapshot.describe_member(candidate, member) for member in members]
            )
            needs_torch = value.__module__.startswith(TORCH_MODULES)
            api["types"][name] = {"needs_torch": needs_torch, **describe_value(value, members)}
        else:
            value = getattr(import_module(module_name), name)
            needs_torch = module_name.startswith(TORCH_MODULES)
            api["names"][path] = {"needs_torch": needs_torch, **describe_value(value, members)}
    return api


def record_release(release_directory, sections, work_directory):
    if not Path(irisfast.__file__).resolve().is_relative_to(release_directory):
        sys.exit(
            f"irisfast was imported from {irisfast.__file__}: put {release_directory}/python on PYTHONPATH"
        )
    if "interface" in sections:
        write_expected("api", describe_api((release_directory / "docs/api.md").read_text(encoding="utf-8")))
        write_expected("commands", interface_snapshot.describe_commands())
        presets = ("default", "open-iris", "osiris")
        write_expected("presets", {name: output_snapshot.describe_preset(name) for name in presets})
    if "recipes" in sections:
        from compatibility.run_snapshot import VARIANTS, train_and_describe

        for variant in VARIANTS:
            write_expected(f"recipes/{variant}", train_and_describe(variant, work_directory / variant))
    if "outputs" in sections:
        output_snapshot.write_input_sets(work_directory)
        with contextlib.chdir(work_directory):
            for name, commands in (output_snapshot.SCENARIOS | output_snapshot.TORCH_SCENARIOS).items():
                write_expected(f"outputs/{name}", output_snapshot.run_scenario(commands, work_directory))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        record_release(
            Path(sys.argv[1]).resolve(), sys.argv[2:] or ["interface", "recipes", "outputs"], Path(temporary)
        )
