"""Commands still write the released files, keys and columns, and presets the released codes."""

import pytest
from compatibility.expectations import find_differences, load_expected
from compatibility.output_snapshot import (
    SCENARIOS,
    TORCH_SCENARIOS,
    describe_preset,
    run_scenario,
    write_input_sets,
)

PRESETS = load_expected("presets")


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compatibility")
    write_input_sets(directory)
    return directory


@pytest.mark.parametrize(
    ("name", "commands"), (SCENARIOS | TORCH_SCENARIOS).items(), ids=[*SCENARIOS, *TORCH_SCENARIOS]
)
def test_commands_on_simulated_sets_write_released_keys(name, commands, input_directory, monkeypatch):
    if name in TORCH_SCENARIOS:
        pytest.importorskip("accelerate")
    monkeypatch.chdir(input_directory)
    assert find_differences(load_expected(f"outputs/{name}"), run_scenario(commands, input_directory)) == []


@pytest.mark.parametrize("preset", PRESETS)
def test_encode_strips_on_fixed_input_gives_released_codes_and_distances(preset):
    assert describe_preset(preset) == PRESETS[preset]
