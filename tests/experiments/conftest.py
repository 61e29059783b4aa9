import shutil

import pytest
from irisfast.simulation.sets import write_simulated_set


@pytest.fixture(scope="session")
def synthetic_set(tmp_path_factory):
    """Four eyes that are not in `attack_set`, each with two bona fide captures and two lenses."""
    directory = tmp_path_factory.mktemp("synthetic")
    write_simulated_set(directory, identities=4, samples=2, seed=1, attacks={"lens": 2})
    return directory


@pytest.fixture
def tiny_settings():
    return {"backbone": "test_resnet", "size": 32, "batch": 4, "steps": 2, "device": "cpu"}


@pytest.fixture
def tiny_flags(tiny_settings):
    return [f"--set={name}={value}" for name, value in tiny_settings.items()]


@pytest.fixture
def copy_subjects(attack_set, tmp_path):
    """A function that copies the bona fide images of some subjects to a new set in `tmp_path`."""

    def create_set(name, subjects, prefix=""):
        for subject in subjects:
            shutil.copytree(
                attack_set / "bona-fide" / f"{subject:04}", tmp_path / name / f"{prefix}{subject}"
            )
        return tmp_path / name

    return create_set
