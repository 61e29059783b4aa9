import pytest
from irisfast import _core
from irisfast.simulation.sets import write_simulated_set


def pytest_collection_modifyitems(items):
    gpu_count, reason = _core.count_devices()
    for item in items:
        if item.get_closest_marker("gpu") and not gpu_count:
            item.add_marker(pytest.mark.skip(reason=f"needs a GPU: {reason}"))


@pytest.fixture(scope="session")
def attack_set(tmp_path_factory):
    """A directory of 10 simulated identities, each with two bona fide captures, two prints and a lens."""
    directory = tmp_path_factory.mktemp("attacks")
    write_simulated_set(directory, identities=10, samples=2, attacks={"print": 2, "lens": 1})
    return directory


@pytest.fixture(params=[*_core.list_supported_isas(), pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Run a test on every instruction set of this CPU, and on a GPU. The value is the `device` argument."""
    if request.param == "cuda":
        yield "cuda"
        return
    original_isa = _core.get_isa()
    _core.select_isa(request.param)
    yield "cpu"
    _core.select_isa(original_isa)


@pytest.fixture(scope="session")
def eyes(tmp_path_factory):
    """A directory of 5 simulated identities with 2 images each."""
    directory = tmp_path_factory.mktemp("eyes")
    write_simulated_set(directory, identities=5, samples=2)
    return directory


@pytest.fixture(scope="session")
def attacks(tmp_path_factory):
    """A directory of 6 bona fide images, 3 lenses and 3 prints."""
    directory = tmp_path_factory.mktemp("attacks")
    write_simulated_set(directory, identities=3, samples=2, attacks={"print": 1, "lens": 1})
    return directory
