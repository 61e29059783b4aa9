"""The CPU matcher's public functions, relative to its peers. Run `make bench` on an idle machine."""

import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import irisfast
import numpy as np
import pytest
from irisfast import Gallery, _core

from bench.common.peers import (
    FaissUnmasked,
    NumKongMasked,
    NumKongUnmasked,
    PairMatcher,
    TorchInt8,
    build_plain_loop,
)
from bench.common.random_templates import create_random_gallery
from bench.speed.conftest import RateRecorder

PROBE_COUNT = 3001
GALLERY_SIZE = 5003
LARGE_GALLERY_SIZE = 100_003
PAIR_COUNT = PROBE_COUNT * GALLERY_SIZE
MIN_TORCH_INT8_RATE = 5000  # pairs per second; below this, its benchmark takes minutes
ONE_THREAD: dict[str, Any] = {"device": "cpu", "threads": 1}
CAPABILITIES_ABOVE_AVX2 = (
    "skylake",
    "icelake",
    "genoa",
    "turin",
    "sapphire",
    "sapphireamx",
    "graniteamx",
    "diamond",
)

Peer = TypeVar("Peer", bound=NumKongMasked | NumKongUnmasked | FaissUnmasked)


@pytest.fixture(scope="module")
def probes() -> Gallery:
    return create_random_gallery(PROBE_COUNT, 1)


@pytest.fixture(scope="module")
def gallery() -> Gallery:
    return create_random_gallery(GALLERY_SIZE, 2)


@pytest.fixture(scope="module")
def large_gallery() -> Gallery:
    return create_random_gallery(LARGE_GALLERY_SIZE, 3)


@pytest.fixture(scope="module")
def plain_loop(tmp_path_factory: pytest.TempPathFactory) -> PairMatcher:
    return build_plain_loop(tmp_path_factory.mktemp("plain_loop"))


@pytest.fixture(params=["best", "AVX2"])
def isa_group(request: pytest.FixtureRequest) -> Iterator[str]:
    """Restrict irisfast and NumKong to one instruction set, and yield the name of the benchmark group."""
    if request.param == "best":
        yield get_default_group()
        return
    import numkong

    if "avx2" not in _core.list_supported_isas():
        pytest.skip("this CPU has no AVX2")
    previous_isa = _core.get_isa()
    disabled_capabilities = [name for name in CAPABILITIES_ABOVE_AVX2 if numkong.get_capabilities().get(name)]
    _core.select_isa("avx2")
    for name in disabled_capabilities:
        numkong.disable_capability(name)
    yield "one thread, both restricted to AVX2"
    _core.select_isa(previous_isa)
    for name in disabled_capabilities:
        numkong.enable_capability(name)


def get_default_group() -> str:
    return f"one thread, {_core.get_isa()}"


def tune_peer(
    create_peer: Callable[[Gallery, Gallery, int], Peer], probes: Gallery, gallery: Gallery
) -> tuple[Peer, Gallery]:
    """Return the peer with the probe count and block size that win a short trial, and its probes."""
    trial_gallery = gallery.take(slice(1024))

    def measure_seconds_per_probe(candidate: tuple[int, int]) -> float:
        probe_count, block_size = candidate
        peer = create_peer(probes.take(slice(probe_count)), trial_gallery, block_size)
        return min(timeit.repeat(peer.compute_products, number=1, repeat=3)) / probe_count

    probe_count, block_size = min(
        product((2, 8, 32, 128), (64, 128, 256, 1024)), key=measure_seconds_per_probe
    )
    peer_probes = probes.take(slice(probe_count))
    return create_peer(peer_probes, gallery, block_size), peer_probes


def test_numkong_masked_products(
    recorder: RateRecorder, isa_group: str, probes: Gallery, gallery: Gallery
) -> None:
    peer, probes = tune_peer(NumKongMasked, probes, gallery)
    label = "NumKong, masked, products only"
    recorder.measure_rate(isa_group, label, len(probes) * len(gallery), peer.compute_products, rounds=7)
    assert np.array_equal(peer.compute_distances(), irisfast.distances(probes, gallery))


def test_numkong_masked_distances(
    recorder: RateRecorder, isa_group: str, probes: Gallery, gallery: Gallery
) -> None:
    """Time all that a user of NumKong needs, including rotating, packing, and the minimum in NumPy."""
    probes = probes.take(slice(301))
    recorder.measure_rate(
        isa_group,
        "NumKong, masked, to distances",
        len(probes) * len(gallery),
        lambda: NumKongMasked(probes, gallery).compute_distances(),
        rounds=2,
    )


@pytest.mark.parametrize("name", ["search", "within", "distances", "evaluate"])
def test_public_function_one_thread(
    recorder: RateRecorder, isa_group: str, probes: Gallery, gallery: Gallery, name: str
) -> None:
    operations: dict[str, Callable[[], object]] = {
        "search": partial(irisfast.search, probes, gallery, **ONE_THREAD),
        "within": partial(irisfast.within, probes, gallery, 0.477, **ONE_THREAD),
        "distances": partial(irisfast.distances, probes, gallery, **ONE_THREAD),
        "evaluate": partial(irisfast.evaluate, gallery, **ONE_THREAD),
    }
    pair_count = GALLERY_SIZE * (GALLERY_SIZE - 1) // 2 if name == "evaluate" else PAIR_COUNT
    recorder.measure_rate(isa_group, name, pair_count, operations[name], rounds=2)


@pytest.mark.parametrize(
    ("label", "peer_type"), [("NumKong, no masks", NumKongUnmasked), ("FAISS, no masks", FaissUnmasked)]
)
def test_unmasked_peer_products(
    recorder: RateRecorder,
    probes: Gallery,
    gallery: Gallery,
    label: str,
    peer_type: type[NumKongUnmasked | FaissUnmasked],
) -> None:
    peer, probes = tune_peer(peer_type, probes, gallery)
    recorder.measure_rate(
        get_default_group(), label, len(probes) * len(gallery), peer.compute_products, rounds=7
    )


def test_torch_int8_products(recorder: RateRecorder, probes: Gallery, gallery: Gallery) -> None:
    pytest.importorskip("torch").set_num_threads(1)
    trial = TorchInt8(probes.take(slice(1)), gallery.take(slice(32)))
    trial_rate = 32 / min(timeit.repeat(trial.compute_products, number=1, repeat=3))
    if trial_rate < MIN_TORCH_INT8_RATE:
        pytest.skip(f"torch's int8 product does {trial_rate:,.0f} pairs/s on this CPU, too slow to time")
    probes = probes.take(slice(64))
    gallery = gallery.take(slice(2048))
    peer = TorchInt8(probes, gallery)
    assert np.array_equal(peer.compute_distances(), irisfast.distances(probes, gallery))
    label = "torch int8, masked"
    recorder.measure_rate(get_default_group(), label, len(probes) * len(gallery), peer.compute_products)


@pytest.mark.parametrize(
    ("label", "options"),
    [
        ("search, 31 shifts", {}),
        ("two threads", {"threads": 2}),
        ("all 256 shifts", {"shifts": "all"}),
        ("normalized", {"score": "normalized"}),
        ("normalized, all shifts", {"score": "normalized", "shifts": "all"}),
        ("normalized, all shifts, mirrored", {"score": "normalized", "shifts": "all", "mirror": True}),
    ],
)
def test_search_with_options(
    recorder: RateRecorder, probes: Gallery, gallery: Gallery, label: str, options: dict[str, Any]
) -> None:
    search = partial(irisfast.search, probes, gallery, **ONE_THREAD | options)
    recorder.measure_rate("options", label, PAIR_COUNT, search, rounds=2)


@pytest.mark.parametrize("label", ["plain C++ loop", "NumKong, products only", "irisfast"])
@pytest.mark.parametrize(("probe_count", "gallery_size"), [(1, LARGE_GALLERY_SIZE), (100, 100)])
def test_search_few_probes(
    recorder: RateRecorder,
    plain_loop: PairMatcher,
    probes: Gallery,
    large_gallery: Gallery,
    label: str,
    probe_count: int,
    gallery_size: int,
) -> None:
    probes = probes.take(slice(probe_count))
    gallery = large_gallery.take(slice(gallery_size))
    pairs = np.ascontiguousarray(np.argwhere(np.ones((probe_count, gallery_size))))
    operation: Callable[[], object]
    if label == "irisfast":
        operation = partial(irisfast.search, probes, gallery, **ONE_THREAD)
    elif label.startswith("NumKong"):
        operation = NumKongMasked(probes, gallery).compute_products
    else:
        operation = partial(plain_loop, probes, gallery, pairs)
    recorder.measure_rate(
        f"search, {probe_count} × {gallery_size:,}", label, len(pairs), operation, rounds=15
    )


@pytest.mark.parametrize("label", ["plain C++ loop", "irisfast"])
def test_compare_listed_pairs(
    recorder: RateRecorder, plain_loop: PairMatcher, large_gallery: Gallery, label: str
) -> None:
    pairs = np.random.default_rng(0).integers(len(large_gallery), size=(1_000_003, 2))
    expected = irisfast.compare(large_gallery, large_gallery, pairs[:99], **ONE_THREAD).distance
    assert np.array_equal(plain_loop(large_gallery, large_gallery, pairs[:99]), expected)
    operation: Callable[[], object]
    if label == "irisfast":
        operation = partial(irisfast.compare, large_gallery, large_gallery, pairs, **ONE_THREAD)
    else:
        operation = partial(plain_loop, large_gallery, large_gallery, pairs)
    recorder.measure_rate(
        f"a million listed pairs among {LARGE_GALLERY_SIZE:,}", label, len(pairs), operation
    )


def test_search_open_iris_score(recorder: RateRecorder, probes: Gallery, gallery: Gallery) -> None:
    probes = probes.take(slice(101))
    search = partial(irisfast.search, probes, gallery, score="open-iris", **ONE_THREAD)
    recorder.measure_rate(get_default_group(), "search, open-iris score", len(probes) * len(gallery), search)


def test_search_command_whole_process(
    recorder: RateRecorder, probes: Gallery, gallery: Gallery, tmp_path: Path
) -> None:
    probes.save(tmp_path / "probes.iris")
    gallery.save(tmp_path / "gallery.iris")
    command = [sys.executable, "-m", "irisfast", "search", "probes.iris", "gallery.iris"]
    command += ["-o", "matches.csv", "--threads=1", "--device=cpu"]
    run_command = partial(subprocess.run, command, cwd=tmp_path, check=True)
    recorder.measure_rate(
        get_default_group(), "irisfast search, whole process", PAIR_COUNT, run_command, rounds=2
    )
