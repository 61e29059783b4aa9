"""Dask clusters that have no workers, lose their scheduler, or have less memory than the gallery."""

import threading
import time
from pathlib import Path

import irisfast
import numpy as np
import pytest
from irisfast import Gallery, RunError
from irisfast.io.gallery.templates import CodeShape
from irisfast.runtime import cluster as cluster_module
from irisfast.runtime.executor import Executor
from support.seeded_inputs import make_random_gallery

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

OPTIONS = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
WORKER_MEMORY_BYTES = 400_000_000


@pytest.fixture
def empty_client(monkeypatch):
    monkeypatch.setattr(cluster_module, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(cluster_module, "WORKER_TIMEOUT_SECONDS", 0.1)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **OPTIONS) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_search_without_workers_raises_after_timeout(empty_client):
    gallery = make_random_gallery(9, 0)
    with pytest.raises(RunError, match=r"no workers for 0\.1 seconds.*IRISFAST_WORKER_TIMEOUT"):
        irisfast.search(gallery, gallery, client=empty_client)


@pytest.mark.parametrize("reason", ["requested", "variable"])
def test_map_with_queued_worker_waits_past_default_timeout(empty_client, monkeypatch, reason):
    if reason == "requested":
        monkeypatch.setattr(type(empty_client.cluster), "requested", {"queued job"})
    else:
        monkeypatch.setenv("IRISFAST_WORKER_TIMEOUT", "600")
    threading.Timer(0.5, empty_client.cluster.scale, [1]).start()
    assert list(Executor(client=empty_client).map(abs, [(-1,)])) == [1]


def test_map_task_error_is_raised_unchanged(empty_client):
    empty_client.cluster.scale(1)
    empty_client.wait_for_workers(1)
    with pytest.raises(FileNotFoundError):
        list(Executor(client=empty_client).map(Path.read_bytes, [(Path("missing"),)]))


def test_map_after_scheduler_closes_raises_run_error(empty_client, monkeypatch):
    monkeypatch.setenv("IRISFAST_WORKER_TIMEOUT", "600")
    cluster = empty_client.cluster
    threading.Timer(0.2, cluster.sync, [cluster.scheduler.close]).start()
    for _ in ("while waiting", "afterwards"):
        with pytest.raises(RunError, match="connection to the Dask scheduler was lost"):
            list(Executor(client=empty_client).map(time.sleep, [(0,)]))


def test_search_gallery_larger_than_worker_memory_finishes(tmp_path):
    shape = CodeShape(16, 256, 4)
    chunk = np.random.default_rng(0).integers(0, 2**64, (4096, *shape.packed), np.uint64)
    path = tmp_path / "large.iris"
    Gallery.from_packed([chunk] * 25, shape).save(path)
    assert path.stat().st_size > WORKER_MEMORY_BYTES
    gallery = Gallery.open(path)
    probes = Gallery.from_packed([chunk[7:8]], shape)
    with (
        distributed.LocalCluster(n_workers=1, memory_limit=WORKER_MEMORY_BYTES, **OPTIONS) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        worker_addresses = set(client.nthreads())
        watchdog = threading.Timer(120, client.close)  # A paused worker would otherwise hang the test.
        watchdog.start()
        try:
            result = irisfast.search(probes, gallery, 25, shifts=0, device="cpu", client=client)
        finally:
            watchdog.cancel()
            path.unlink()
        assert set(client.nthreads()) == worker_addresses  # No worker was restarted for its memory use.
    assert sorted(result.index[0]) == list(range(7, len(gallery), 4096))
