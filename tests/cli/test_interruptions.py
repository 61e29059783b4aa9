"""Each writing command, run over an earlier output, survives a kill at a random point and a full disk."""

import re
import shutil
import signal

import numpy as np
import pytest
from irisfast import encode
from irisfast.io.formats.open_iris import write_templates
from irisfast.simulation.sets import write_simulated_set
from support.interruption import run_in_child
from support.trials import TRIALS

# In a|b, a produces the earlier output and b the interrupted one. Inputs are in the parent directory.
COMMANDS = {
    "simulate": "simulate -o out --identities 2 --samples 1 --truth truth --seed 0|1",
    "encode": "encode ../few -o out.iris --export out --preset default|osiris",
    "inspect": "inspect ../few -o out --preset default|osiris",
    "quality": "quality ../real.iris|../few.iris -o out.csv",
    "search": "search ../real.iris ../real.iris -o out.csv -k 1|3",
    "dedupe": "dedupe ../few.iris|../real.iris -o out.csv",
    "import": "convert ../real.jsonl out.iris --identity 0|png",
    "export": "convert ../few.iris|../real.iris out.jsonl",
    "evaluate": "evaluate ../real.iris -o out --shifts 15|2",
    "audit": "audit ../few.iris --real ../real.iris -o out --keep kept --false-alarm 0.01|0.1",
}
TINY_OPTIONS = "--size 32 --batch 4 --device cpu --threads 1"
GAN_OPTIONS = f"{TINY_OPTIONS} --set channels=2 --set fid_images=2 --set leak_images=0"
TORCH_COMMANDS = {
    "train": f"train dcgan ../few -o out {GAN_OPTIONS} --steps 2|4",
    "generate": "generate ../dcgan -o out --unfiltered --identities 2|4",
    "translate": "translate ../citgan ../few -o out --to print --seed 0|1",
    "detect": "detect ../bsif ../attacks|../more -o out.csv",
    "split": "utility split ../real -o out --seed 0|1",
    "utility": f"utility pad ../attacks --synthetic ../more --no-sources -o out {TINY_OPTIONS} "
    "--detector bsif --protocol baseline,augmented --test-share 0.5 --seeds 2 --bpcer 0.05|0.2",
}
TRAINING_COMMANDS = [
    f"train dcgan few -o dcgan {GAN_OPTIONS} --steps 1",
    f"train citgan attacks -o citgan {TINY_OPTIONS} --steps 1 --set capacity=tiny --set fid_images=2",
    f"train bsif attacks -o bsif {TINY_OPTIONS}",
]
# These files contain timestamps, so they differ between runs.
TIMESTAMPED_PATTERN = re.compile(r"metrics\.csv|tensorboard/|checkpoints/")
SUCCESS_STATUSES = (0, 3, 4)  # 3 and 4 are audit verdicts.


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("interruptions")
    for seed, (name, identities, samples) in enumerate([("few", 2, 1), ("real", 16, 2)]):
        write_simulated_set(directory / name, identities, samples, seed)
        gallery = encode(directory / name)
        gallery.save(directory / f"{name}.iris")
    write_templates(gallery, directory / "real.jsonl")
    return directory


@pytest.fixture(scope="module")
def trained_runs(inputs):
    if TRIALS == 1:
        pytest.skip("the commands that need torch run only in `make test-long`")
    for seed, name in enumerate(["attacks", "more"], 5):
        write_simulated_set(inputs / name, 6, 2, seed, attacks={"print": 2})
    for command in TRAINING_COMMANDS:
        run_to_completion(command.split(), inputs)


def read_outputs(directory):
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if not TIMESTAMPED_PATTERN.search(name)}


def select_visible(contents):
    return {name: data for name, data in contents.items() if "/." not in f"/{name}"}


def run_to_completion(arguments, directory):
    result = run_in_child(arguments, directory)
    assert result.status in SUCCESS_STATUSES, result.stderr
    return result


@pytest.mark.parametrize("name", COMMANDS | TORCH_COMMANDS)
def test_command_killed_or_out_of_space_leaves_complete_files_and_rerun_succeeds(name, inputs, request):
    if name in TORCH_COMMANDS:
        request.getfixturevalue("trained_runs")
    words = [word.split("|") for word in (COMMANDS | TORCH_COMMANDS)[name].split()]
    earlier_command = [word[0] for word in words]
    command = [word[-1] for word in words]
    earlier_directory = inputs / f"{name}-earlier"
    directory = inputs / name
    earlier_directory.mkdir()
    run_to_completion(earlier_command, earlier_directory)
    mutation_count = run_to_completion(command, shutil.copytree(earlier_directory, directory)).mutation_count
    old = read_outputs(earlier_directory)
    new = read_outputs(directory)
    assert old != new

    rng = np.random.default_rng(0)
    sizes = [len(data) for data in select_visible(new).values()]
    faults = [{"kill_at": index} for index in rng.permutation(mutation_count)[: 2 * TRIALS]]
    faults += [{"max_file_bytes": int(rng.choice(sizes) * rng.random())} for _ in range(TRIALS)]
    for fault in faults:
        shutil.rmtree(directory)
        result = run_in_child(command, shutil.copytree(earlier_directory, directory), **fault)
        actual = read_outputs(directory)
        for file, data in select_visible(actual).items():
            assert data in (old.get(file), new.get(file)), fault
        missing = (select_visible(old).keys() & new.keys()) - actual.keys()
        if "kill_at" in fault:
            assert result.status == -signal.SIGKILL
            # While a report is being replaced a file may be missing, but its replacement is then complete.
            assert all(new[file] in actual.values() for file in missing), fault
        else:
            assert result.status == 1 and result.stderr.rstrip().endswith("File too large"), result
            assert not missing, fault
        run_to_completion(command, directory)
        assert read_outputs(directory) == new, fault
