"""The library from many Python threads at once, and from forked processes such as a data loader's."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import irisfast
import numpy as np
import pytest
from irisfast import Gallery
from irisfast.io.formats.images import write_png
from irisfast.matching import tile_shapes
from irisfast.simulation import simulate_eye
from numpy.testing import assert_equal
from support.seeded_inputs import make_random_gallery
from support.trials import TRIALS

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:This DataLoader")


@pytest.fixture
def run_workload(tmp_path, monkeypatch):
    """A function that runs each kind of native call on its own thread pool, with shared inputs."""
    monkeypatch.setattr(tile_shapes, "CPU_TILE_SHAPE", (64, 128))
    for index in range(3):
        write_png(tmp_path / f"eyes/{index}.png", simulate_eye(index, 0).image)
    make_random_gallery(140, 0, (2, 256, 4), identities=np.arange(140) // 4).save(tmp_path / "a.iris")
    gallery = Gallery.open(tmp_path / "a.iris")
    options = {"threads": 3, "device": "cpu"}

    def run_calls(index=0):
        encoded = irisfast.encode(tmp_path / "eyes", **options)
        encoded.save(tmp_path / f"{index}.iris")
        return [
            Gallery.open(tmp_path / f"{index}.iris").templates.digest,
            irisfast.distances(gallery, gallery, **options),
            vars(irisfast.search(gallery, gallery, 3, **options)),
            irisfast.within(gallery, gallery, 0.42, **options).pairs,
            irisfast.evaluate(gallery, **options).eer,
        ]

    return run_calls


def test_library_concurrent_threads_equal_single_thread(run_workload):
    # The threads run first, so that they also race in one-time initialisation.
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run_workload, range(4 * TRIALS)))
    assert_equal(results, [run_workload()] * len(results))


def test_lazy_exports_concurrent_first_access_succeeds():
    code = (
        "import concurrent.futures, irisfast, sys; sys.setswitchinterval(1e-5); "
        "names = 'Gallery encode search evaluate dedupe unwrap segment audit'.split(); "
        "list(concurrent.futures.ThreadPoolExecutor(8).map(irisfast.__getattr__, names))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


def test_library_forked_during_a_call_works_in_child(run_workload):
    expected = run_workload()
    stop_event = threading.Event()

    def run_until_stopped():
        while not stop_event.is_set():
            run_workload()

    with ThreadPoolExecutor(1) as pool:
        background_future = pool.submit(run_until_stopped)
        try:
            for index in range(1, 1 + 2 * TRIALS):
                check = lambda: assert_equal(run_workload(index), expected)  # noqa: B023, E731
                child = multiprocessing.get_context("fork").Process(target=check)
                child.start()
                child.join(300)
                child.kill()
                assert child.exitcode == 0
        finally:
            stop_event.set()
    background_future.result()


def test_library_in_data_loader_workers_equals_main_process(run_workload):
    data = pytest.importorskip("torch.utils.data")
    expected = run_workload()
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 300}
    loader = data.DataLoader(range(1, 3), None, collate_fn=run_workload, **options)
    assert_equal(list(loader), [expected] * 2)
