"""Time matching and encoding on a GPU, through each array library, relative to the peers.

    python -m bench.speed.gpu [--size 100000] [--images 20099]

bench/gpu.sh builds the extension for the GPU, and then runs this.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import irisfast
import numpy as np
import torch
from irisfast import Gallery, _core
from irisfast.matching.matcher import Matcher
from irisfast.runtime.arrays import Array, move_to_device_of
from irisfast.simulation import simulate_eye

from bench.common.arguments import create_parser
from bench.common.peers import TorchInt8
from bench.common.random_templates import create_random_gallery

UNIT_SCALES = {"G pairs": 1e9, "M images": 1e6}
DISTINCT_IMAGE_COUNT = 101
PEER_THRESHOLD = 0.4755


def measure_rate(
    label: str, item_count: float, operation: Callable[[], object], rounds: int = 3, unit: str = "G pairs"
) -> float:
    """Print and return the median rate over `rounds` calls, after a warm-up call unless `rounds` is 1."""
    durations = []
    for _ in range(rounds + (rounds > 1)):
        torch.cuda.synchronize()
        start_time = time.perf_counter()
        operation()
        torch.cuda.synchronize()
        durations.append(time.perf_counter() - start_time)
    seconds = statistics.median(durations[-rounds:])
    rate = item_count / seconds / UNIT_SCALES[unit]
    print(f"{label:62} {seconds * 1e3:10.2f} ms {rate:8.3f} {unit}/s", flush=True)
    return rate


def create_prototypes() -> dict[str, Array]:
    """Return an array of each installed array library, by that library's label."""
    prototypes: dict[str, Array] = {"torch": torch.empty(1, device="cuda")}
    if find_spec("cupy"):
        import cupy

        prototypes["CuPy"] = cupy.empty(1)
    return {**prototypes, "host arrays": np.empty(0)}


def move_gallery(gallery: Gallery, prototype: Array) -> Gallery:
    """Return the gallery in the array library and on the device of `prototype`."""
    return replace(gallery, templates=gallery.templates.to_device_of(prototype))


def upload_gallery(gallery: Gallery, max_count: int | None = None) -> Gallery:
    """Return the first `max_count` templates as torch tensors on the GPU."""
    return move_gallery(gallery.take(slice(max_count)), create_prototypes()["torch"])


def format_size(probes: Gallery, gallery: Gallery) -> str:
    return f"{len(probes):,} × {len(gallery):,}"


def time_search(probes: Gallery, gallery: Gallery) -> float:
    """Time a search through each array library and through the command. Return the rate with torch."""
    label = f"search, {format_size(probes, gallery)}"
    pair_count = len(probes) * len(gallery)
    rates = {}
    for name, prototype in create_prototypes().items():
        search = partial(irisfast.search, move_gallery(probes, prototype), move_gallery(gallery, prototype))
        rates[name] = measure_rate(f"{label}, {name}", pair_count, search, 2)
    with tempfile.TemporaryDirectory() as directory:
        probes.save(Path(directory, "probes.iris"))
        gallery.save(Path(directory, "gallery.iris"))
        command = [
            sys.executable,
            "-m",
            "irisfast",
            "search",
            "probes.iris",
            "gallery.iris",
            "-o",
            "matches.csv",
        ]
        run_command = partial(subprocess.run, command, cwd=directory, check=True, capture_output=True)
        measure_rate(f"{label}, command line", pair_count, run_command, 1)
    return rates["torch"]


def time_other_functions(host_probes: Gallery, host_gallery: Gallery) -> None:
    probes = upload_gallery(host_probes)
    gallery = upload_gallery(host_gallery)
    size = len(gallery)
    within = partial(irisfast.within, probes, gallery, 0.475)
    measure_rate(f"within, {format_size(probes, gallery)}, torch", len(probes) * size, within, 1)
    measure_rate(f"evaluate, {size:,}, torch", size * (size - 1) / 2, partial(irisfast.evaluate, gallery), 2)
    one_probe = upload_gallery(host_probes, 1)
    for sets in (one_probe, gallery), (upload_gallery(host_probes, 100), upload_gallery(host_gallery, 100)):
        measure_rate(
            f"search, {format_size(*sets)}", len(sets[0]) * len(sets[1]), partial(irisfast.search, *sets), 9
        )
    pairs = np.random.default_rng(0).integers(size, size=(10 * size, 2))
    measure_rate(
        f"compare, {len(pairs):,} listed pairs", len(pairs), partial(irisfast.compare, probes, gallery, pairs)
    )
    for name, algorithm in _core.CudaAlgorithm.__members__.items():
        compute_matrix = partial(Matcher(algorithm=algorithm).compute_matrix, one_probe, gallery)
        measure_rate(f"distances by {name}, {format_size(one_probe, gallery)}", size, compute_matrix)


def time_options(probes: Gallery, gallery: Gallery) -> None:
    pair_count = len(probes) * len(gallery)
    search = partial(irisfast.search, probes, gallery)
    measure_rate(
        f"distances, {format_size(probes, gallery)}", pair_count, partial(irisfast.distances, probes, gallery)
    )
    measure_rate("  search", pair_count, search)
    measure_rate("  search, k = 100", pair_count, partial(search, 100))
    measure_rate("  normalized", pair_count, partial(search, score="normalized"))
    audit_search = partial(search, 1, "all", "normalized", mirror=True)
    measure_rate("  normalized, full circle, mirrored", pair_count, audit_search, 2)
    measure_rate("  open-iris score", pair_count, partial(search, score="open-iris"), 1)
    for name, algorithm in _core.CudaAlgorithm.__members__.items():
        compute_matrix = partial(Matcher(algorithm=algorithm).compute_matrix, probes, gallery)
        measure_rate(f"  distances by {name}", pair_count, compute_matrix, 2)


def time_torch_int8(probes: Gallery, gallery: Gallery) -> float:
    peer = TorchInt8(probes, gallery, device="cuda")
    assert np.array_equal(peer.compute_distances(), irisfast.distances(probes, gallery, device="cuda"))
    label = f"torch int8, products only, {format_size(probes, gallery)}"
    return measure_rate(label, len(probes) * len(gallery), peer.compute_products, 20)


def time_cuda_iris_matcher(probes: Gallery, gallery: Gallery) -> float:
    """Time cuda-iris-matcher's threshold search. It also stores templates by column, but as int32."""
    import cuda_iris_matcher as peer

    def upload_planes(templates: Gallery) -> list[torch.Tensor]:
        words = templates.templates.to_numpy()
        return [torch.tensor(words[:, plane, 0].view(np.int32), device="cuda") for plane in (0, 1)]

    labels = [torch.arange(len(each), dtype=torch.int32, device="cuda") for each in (probes, gallery)]
    inputs = *upload_planes(probes), *upload_planes(gallery), *labels

    def count_matches() -> int:
        outputs = peer.masked_hamming_ab_cuda(
            *inputs,
            PEER_THRESHOLD,
            PEER_THRESHOLD,
            include_flags=peer.INCLUDE_TM | peer.INCLUDE_FM,
            dims=(16, 256, 2, 2),
        )
        return int(outputs[3])

    expected_count = len(irisfast.within(probes, gallery, PEER_THRESHOLD))
    print(f"pairs within {PEER_THRESHOLD}: cuda-iris-matcher {count_matches()}, irisfast {expected_count}")
    return measure_rate(
        f"cuda-iris-matcher, {format_size(probes, gallery)}", len(probes) * len(gallery), count_matches
    )


def time_matching(size: int) -> None:
    probes = create_random_gallery(size, 1)
    gallery = create_random_gallery(size, 2)
    search_rate = time_search(probes, gallery)
    time_other_functions(probes, gallery)
    time_options(upload_gallery(probes, 9001), upload_gallery(gallery, 15013))
    peer_rates = {"torch int8": time_torch_int8(probes.take(slice(512)), gallery.take(slice(16384)))}
    if find_spec("cuda_iris_matcher"):
        peer_rates["cuda-iris-matcher"] = time_cuda_iris_matcher(
            probes.take(slice(20_000)), gallery.take(slice(20_000))
        )
    for name, rate in peer_rates.items():
        print(f"search on torch arrays is {search_rate / rate:.1f}x {name}")


def time_encoding(image_count: int) -> None:
    eyes = [simulate_eye(identity, 0) for identity in range(min(image_count, DISTINCT_IMAGE_COUNT))]
    eyes = [eyes[index % len(eyes)] for index in range(image_count)]
    host_arrays = (
        np.stack([eye.image for eye in eyes]),
        np.stack([eye.boundaries for eye in eyes]),
        np.stack([eye.mask for eye in eyes]),
    )
    height, width = eyes[0].image.shape
    for name, prototype in create_prototypes().items():
        arrays = [move_to_device_of(array, prototype) for array in host_arrays]
        for preset, count in (
            ("default", image_count),
            ("open-iris", image_count),
            ("default", min(image_count, 10)),
        ):
            images, boundaries, masks = (array[:count] for array in arrays)
            measure_rate(
                f"unwrap and encode {count:,} × {width}×{height}, {preset}, {name}",
                count,
                partial(irisfast.encode_segmented, images, boundaries, masks, preset, device="cuda"),
                unit="M images",
            )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="number of templates in each set")
    parser.add_argument("--images", type=int, default=20_099, help="number of images to encode")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a CUDA device, and torch finds none")
    print(torch.cuda.get_device_name())
    time_encoding(options.images)
    time_matching(options.size)


if __name__ == "__main__":
    main()
