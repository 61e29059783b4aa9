"""Killed and interrupted runs, and runs on a Dask cluster."""

import os
import signal
import subprocess
import sys
import threading
import time

import irisfast
import numpy as np
import pytest
from irisfast import Gallery, InputError
from irisfast.matching import scheduler, tile_shapes
from irisfast.matching.matcher import Matcher
from irisfast.matching.reductions import ReductionSpec, ReductionState
from irisfast.runtime import resume
from numpy.testing import assert_equal
from support.seeded_inputs import make_random_gallery

SMALL_SHAPE = (4, 32, 4)
ALL_REDUCTIONS = ReductionSpec(k=2, histograms=True, threshold=0.38)

# Runs the command with small tiles and a checkpoint after each, and kills it in tile $KILL_AT.
COUNTING_COMMAND = """
import atexit, itertools, os
from irisfast.cli import main
from irisfast.matching import scheduler, tile_shapes
from irisfast.runtime import resume
tile_shapes.CPU_TILE_SHAPE = (64, 64)
resume.MIN_SAVE_INTERVAL_SECONDS = 0
resume.MAX_SAVE_TIME_FRACTION = 1e9
calls = itertools.count()
match_tile = scheduler.match_tile
def count_and_match(*task):
    if next(calls) == int(os.environ["KILL_AT"]):
        os.kill(os.getpid(), 9)
    return match_tile(*task)
scheduler.match_tile = count_and_match
atexit.register(lambda: print("tiles", next(calls)))
main()
"""


def run_search(directory, *options, kill_at=-1):
    """Return the number of tiles that the command computed, or None if it was killed."""
    arguments = ["search", "a.iris", "a.iris", "-o", "out.csv", "--threads=1", "--device=cpu", *options]
    result = subprocess.run(
        [sys.executable, "-c", COUNTING_COMMAND, *arguments],
        cwd=directory,
        env=os.environ | {"KILL_AT": str(kill_at)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == (0 if kill_at < 0 else -9), result.stderr
    return int(result.stdout.split()[-1]) if kill_at < 0 else None


def test_search_command_after_kill_resumes_unless_inputs_changed(tmp_path):
    make_random_gallery(640, 0, SMALL_SHAPE).save(tmp_path / "a.iris")
    total_tile_count = run_search(tmp_path, "-k3")
    expected = (tmp_path / "out.csv").read_bytes()
    (tmp_path / "out.csv").unlink()

    run_search(tmp_path, "-k3", kill_at=30)
    assert not (tmp_path / "out.csv").exists()
    assert run_search(tmp_path, "-k3") <= total_tile_count - 25
    assert (tmp_path / "out.csv").read_bytes() == expected
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.iris", "out.csv"]

    run_search(tmp_path, "-k3", kill_at=30)
    assert run_search(tmp_path, "-k3", "--shifts=3") == total_tile_count
    run_search(tmp_path, "-k3", kill_at=30)
    make_random_gallery(640, 1, SMALL_SHAPE).save(tmp_path / "a.iris")
    assert run_search(tmp_path, "-k3") == total_tile_count


def test_reduce_pairs_resumed_with_other_thread_count_is_identical(tmp_path, monkeypatch):
    gallery = make_random_gallery(500, 0, SMALL_SHAPE, identities=np.arange(500) // 4)
    arguments = gallery, None, ALL_REDUCTIONS, (gallery.labels(),) * 2
    expected = Matcher.from_call(device="cpu").reduce_pairs(*arguments)
    monkeypatch.setattr(resume, "MIN_SAVE_INTERVAL_SECONDS", 0)
    match_tile = scheduler.match_tile
    with resume.keep_progress(tmp_path / "out"):
        monkeypatch.setattr(
            scheduler,
            "match_tile",
            lambda task, tile, *arguments: 1 / 0 if tile.rows.start else match_tile(task, tile, *arguments),
        )
        with pytest.raises(ZeroDivisionError):
            Matcher.from_call(device="cpu", threads=4).reduce_pairs(*arguments)
        assert list(tmp_path.glob(".out.resume/*.npz"))
        monkeypatch.setattr(scheduler, "match_tile", match_tile)
        assert_equal(
            vars(Matcher.from_call(device="cpu", threads=1).reduce_pairs(*arguments)), vars(expected)
        )


def test_reduce_pairs_on_sigint_stops_native_call(monkeypatch, request):
    # A shell's background job inherits SIG_IGN for SIGINT.
    original_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, original_handler))
    gallery = make_random_gallery(2000, 0, (64, 64, 4))
    match_tile = scheduler.match_tile
    results = []

    def interrupt_and_match(*task):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        results.append(match_tile(*task))

    monkeypatch.setattr(tile_shapes, "CPU_TILE_SHAPE", (2048, 2048))
    monkeypatch.setattr(scheduler, "match_tile", lambda *task: (time.sleep(0.2), interrupt_and_match(*task)))
    with pytest.raises(KeyboardInterrupt):
        Matcher.from_call(shifts="all", device="cpu", threads=1).reduce_pairs(
            gallery, gallery, ReductionSpec(histograms=True)
        )
    assert results[0].histograms.sum() < len(gallery) ** 2 // 2


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("is_mapped", [False, True])
def test_reduce_pairs_on_cluster_with_killed_worker_equals_local_result(
    client, is_mapped, tmp_path, monkeypatch
):
    gallery = make_random_gallery(700, 0, SMALL_SHAPE, identities=np.arange(700) // 4)
    if is_mapped:
        gallery.save(tmp_path / "a.iris")
        gallery = Gallery.open(tmp_path / "a.iris")
    arguments = gallery, None, ALL_REDUCTIONS, (gallery.labels(),) * 2
    expected = Matcher.from_call(device="cpu").reduce_pairs(*arguments)

    client.wait_for_workers(2)
    worker_pid = next(iter(client.run(os.getpid).values()))
    merged = []
    merge = ReductionState.merge

    def merge_and_kill(state, tile_state):
        merged.append(merge(state, tile_state))
        if len(merged) == 10:
            os.kill(worker_pid, signal.SIGKILL)

    monkeypatch.setattr(tile_shapes, "CLUSTER_TILE_SHAPE", (64, 64))
    monkeypatch.setattr(ReductionState, "merge", merge_and_kill)
    assert_equal(vars(Matcher.from_call(client=client).reduce_pairs(*arguments)), vars(expected))
    assert len(merged) > 50


def count_finished_tiles(client):
    def count(dask_scheduler):
        prefix = dask_scheduler.task_prefixes.get("match_tile")
        return 0 if prefix is None else prefix.state_counts["memory"]

    return client.run_on_scheduler(count)


def test_public_functions_with_client_run_tiles_on_cluster(client, tmp_path):
    probes = make_random_gallery(90, 1, SMALL_SHAPE)
    gallery = make_random_gallery(200, 2, SMALL_SHAPE, identities=np.arange(200) // 4)
    for call in (
        lambda **options: vars(irisfast.search(probes, gallery, 2, **options)),
        lambda **options: irisfast.within(probes, gallery, 0.4, **options).pairs,
        lambda **options: irisfast.evaluate(gallery, **options).eer,
    ):
        tile_count = count_finished_tiles(client)
        assert_equal(call(client=client), call())
        assert count_finished_tiles(client) > tile_count
    tile_count = count_finished_tiles(client)

    gallery.save(tmp_path / "a.iris")
    for name, options in (("local.csv", []), ("cluster.csv", ["--scheduler", client.scheduler.address])):
        subprocess.run(
            [sys.executable, "-m", "irisfast", "search", "a.iris", "a.iris", "-o", name, *options],
            cwd=tmp_path,
            check=True,
        )
    assert count_finished_tiles(client) > tile_count
    assert (tmp_path / "cluster.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()


def test_search_gallery_file_missing_on_worker_raises_input_error(client, tmp_path):
    make_random_gallery(9, 3, SMALL_SHAPE).save(tmp_path / "a.iris")
    gallery = Gallery.open(tmp_path / "a.iris")
    (tmp_path / "a.iris").unlink()
    with pytest.raises(InputError, match="a worker cannot see"):
        irisfast.search(gallery, gallery, client=client)
