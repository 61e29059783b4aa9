"""Runs commands on small simulated sets, and describes the names, keys and columns of their files."""

import csv
import hashlib
import json
import re
import shutil

import irisfast
import numpy as np
import pyarrow as pa
from compatibility.expectations import IMAGE_DIRECTORY
from support.commands import run_cli

_TINY = "--size 32 --batch 4 --steps 1 --device cpu --threads 1"
_UTILITY = f"real --synthetic {{}} --no-sources --seeds 2 {_TINY}"

# Each scenario's commands run in order in a directory that holds the sets of write_input_sets, and write
# their files under `out`.
SCENARIOS = {
    "simulate": ["simulate -o out/set --identities 1 --samples 1 --attacks print=1 --truth out/truth"],
    "encode": [
        "encode eyes -o out/eyes.iris --export out/export",
        "encode eyes -o peer.iris --preset open-iris",
        "convert peer.iris out/peer.jsonl",
        "inspect eyes/0000/00.jpg -o out/inspect",
        "quality eyes -o out/quality.csv",
    ],
    "match": [
        "search eyes eyes -o out/nearest.csv -k 2",
        "search eyes eyes -o out/within.csv --threshold 0.45",
        "dedupe synthetic --polar -o out/groups.csv",
        "evaluate eyes -o out/evaluation",
    ],
    "audit": [
        "audit synthetic --real strips --holdout holdout --polar --real-polar -o out/report",
        "audit holdout --real strips --polar --real-polar -o clean --keep out/release",
        "audit synthetic holdout --polar -o out/several",
        "audit eyes -o out/eyes",
    ],
}
TORCH_SCENARIOS = {
    "audit-with-networks": [
        f"train matcher strips -o deep --polar {_TINY}",
        "audit synthetic --real strips --polar --real-polar --matcher deep --realism "
        "--extractor random-features -o out/report",
    ],
    "inference": [
        f"train dcgan eyes -o gan --set channels=2 --set fid_images=2 --set leak_images=0 {_TINY}",
        "generate gan -o out/generated --identities 2 --unfiltered",
        f"train citgan attacks -o translator --set capacity=tiny --set fid_images=2 {_TINY}",
        "translate translator attacks -o out/translated --to print --count 2",
        "train bsif attacks -o detector --size 32 --device cpu",
        "detect detector attacks -o out/scores.csv",
    ],
    "utility": [
        "simulate -o real --identities 8 --samples 2 --attacks print=1,lens=1 --seed 5",
        "utility split real -o out/split",
        f"utility recognition {_UTILITY.format('eyes')} --set backbone=test_resnet -o out/recognition",
        f"utility pad {_UTILITY.format('attacks')} --detector bsif --protocol augmented -o out/pad",
    ],
}
_WORKING_FILES = re.compile(r"(^|/)\.|^(recognition|pad)/private/.*/")  # Hidden files, and nested runs.


def write_input_sets(directory):
    shutil.copytree(IMAGE_DIRECTORY, directory / "attacks")
    shutil.copytree(IMAGE_DIRECTORY / "bona-fide", directory / "eyes")
    shutil.copy(directory / "eyes/0000/00.jpg", directory / "eyes/0000/02.jpg")
    (directory / "eyes/0001/02.jpg").write_bytes(b"not an image")
    for seed, (name, identity_count) in enumerate({"strips": 32, "synthetic": 10, "holdout": 10}.items(), 1):
        arguments = f"--polar --identities {identity_count} --samples 2 --seed {seed}".split()
        assert run_cli("simulate", "-o", directory / name, *arguments) == 0
    for manifest in directory.glob("synthetic/*.csv"):
        manifest.unlink()
    shutil.copytree(directory / "strips/0000", directory / "synthetic/0010")  # A leak.
    shutil.copytree(directory / "synthetic/0000", directory / "synthetic/0011")  # A duplicate identity.
    (directory / "synthetic/0001/02.png").write_bytes(b"not an image")


def run_scenario(commands, directory):
    """Run `commands`, with `directory` as the current one, and describe the files that they wrote."""
    output_directory = directory / "out"
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir()
    for command in commands:
        status = run_cli(*command.split())
        assert status in ((0, 3, 4) if command.startswith("audit") else (0,)), f"{command}: status {status}"
    paths = {path.relative_to(output_directory).as_posix(): path for path in output_directory.rglob("*")}
    return {
        re.sub(r"\d+", "N", name): describe_file(path)
        for name, path in sorted(paths.items())
        if path.is_file() and not _WORKING_FILES.search(name)
    }


def describe_file(path):
    """Return the columns of a CSV file, or the key paths of a JSON, .npz or gallery file."""
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return next(csv.reader(file))
    if path.suffix in (".json", ".jsonl"):
        text = path.read_text(encoding="utf-8")
        return list_key_paths(json.loads(text if path.suffix == ".json" else text.splitlines()[0]))
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return list(arrays)
    if path.suffix == ".iris":
        schema = pa.ipc.open_file(path).schema
        header = json.loads(schema.metadata[b"irisfast.header"])
        return [*schema.names, *map(bytes.decode, schema.metadata), *list_key_paths(header, "header")]
    return []


def list_key_paths(value, prefix=""):
    """Return the dotted path of every key in a JSON value. `[]` stands for any item of a list."""
    paths = []
    if isinstance(value, dict):
        for key, item in value.items():
            path = f"{prefix}.{key}" if prefix else key
            paths += [path, *list_key_paths(item, path)]
    elif isinstance(value, list):
        for item in value:
            paths += list_key_paths(item, f"{prefix}[]")
    return list(dict.fromkeys(paths))


def compute_digest(array):
    return f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"


def describe_preset(preset):
    """Return the fingerprint and digests of codes and distances. Integer arithmetic makes them portable."""
    shape = (4, 128 if preset == "open-iris" else 64, 360 if preset == "open-iris" else 512)
    strips = np.frombuffer(hashlib.shake_128(b"strips").digest(np.prod(shape)), np.uint8).reshape(shape)
    masks = np.ones(shape, bool)
    for index, mask in enumerate(masks):
        mask[20:, 40 * index : 40 * index + 70] = False
    gallery = irisfast.encode_strips(strips, masks, preset, device="cpu")
    codes, code_masks = gallery.to_arrays()
    return {
        "fingerprint": gallery.encoder,
        "codes": compute_digest(codes & code_masks),
        "masks": compute_digest(code_masks),
        "distances": compute_digest(irisfast.distances(gallery, gallery, device="cpu")),
        "distances, all shifts": compute_digest(irisfast.distances(gallery, gallery, "all", device="cpu")),
    }
