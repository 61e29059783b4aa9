"""Other libraries' implementations of the same bit counts at 31 shifts, each tuned as far as we could.

A peer's `compute_products` is all that is timed. It leaves out rotating, packing, dividing and taking the
minimum, which irisfast's time includes. `compute_distances` adds those steps, to verify the peer's result.
"""

import ctypes
import platform
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from irisfast import Gallery

if TYPE_CHECKING:
    from torch import Tensor

SHIFTS = range(-15, 16)

PairMatcher = Callable[[Gallery, Gallery, np.ndarray], np.ndarray]


class NumKongMasked:
    """Three AND products of rotated probes, against gallery blocks that stay in the cache."""

    def __init__(self, probes: Gallery, gallery: Gallery, block_size: int = 128) -> None:
        import numkong

        self._multiply = numkong.dots_packed
        self._probes = [_expand_shifts(plane) for plane in _split_planes(probes)]
        ones, zeros, mask = map(_flatten_to_bytes, _split_planes(gallery))
        self._blocks = [
            [
                numkong.dots_pack(plane[start : start + block_size], dtype="uint1")
                for plane in (zeros, ones, mask)
            ]
            for start in range(0, len(gallery), block_size)
        ]

    def compute_products(self) -> None:
        for _ in self._iterate_counts():
            pass

    def compute_distances(self) -> np.ndarray:
        blocks = (map(np.asarray, block) for block in self._iterate_counts())
        return np.hstack(
            [_compute_min_ratios(one_zero + zero_one, compared) for one_zero, zero_one, compared in blocks]
        )

    def _iterate_counts(self) -> Iterator[list[Any]]:
        for block in self._blocks:
            yield [self._multiply(probes, plane) for probes, plane in zip(self._probes, block, strict=True)]


class NumKongUnmasked:
    def __init__(self, probes: Gallery, gallery: Gallery, block_size: int = 128) -> None:
        import numkong

        self._compute_hamming = numkong.hammings_packed
        self._probes = _expand_shifts(_split_planes(probes)[0])
        codes = _flatten_to_bytes(_split_planes(gallery)[0])
        self._blocks = [
            numkong.hammings_pack(codes[start : start + block_size], dtype="uint1")
            for start in range(0, len(codes), block_size)
        ]

    def compute_products(self) -> None:
        for block in self._blocks:
            self._compute_hamming(self._probes, block)


class FaissUnmasked:
    """An index for each block that fits the cache, which is faster than a single index."""

    def __init__(self, probes: Gallery, gallery: Gallery, block_size: int = 256) -> None:
        import faiss

        faiss.omp_set_num_threads(1)
        self._probes = _expand_shifts(_split_planes(probes)[0])
        codes = _flatten_to_bytes(_split_planes(gallery)[0])
        self._indexes = []
        for start in range(0, len(codes), block_size):
            index = faiss.IndexBinaryFlat(8 * codes.shape[1])
            index.add(codes[start : start + block_size])
            self._indexes.append(index)

    def compute_products(self) -> None:
        for index in self._indexes:
            index.search(self._probes, 1)


class TorchInt8:
    """Two int8 matrix products: of signs (+1, −1, or 0 where masked), and of masks."""

    def __init__(self, probes: Gallery, gallery: Gallery, device: str = "cpu") -> None:
        import torch

        def create_operands(planes: Iterator[np.ndarray]) -> "tuple[Tensor, Tensor]":
            ones, zeros, mask = (
                torch.from_numpy(np.unpackbits(plane, 1).view(np.int8)).to(device) for plane in planes
            )
            return ones - zeros, mask

        self._multiply = torch._int_mm
        self._probes = create_operands(map(_expand_shifts, _split_planes(probes)))
        self._gallery = create_operands(map(_flatten_to_bytes, _split_planes(gallery)))

    def compute_products(self) -> "list[Tensor]":
        operands = zip(self._probes, self._gallery, strict=True)
        return [self._multiply(probes, gallery.T) for probes, gallery in operands]

    def compute_distances(self) -> np.ndarray:
        correlation, compared = self.compute_products()
        return _compute_min_ratios(((compared - correlation) // 2).cpu().numpy(), compared.cpu().numpy())


def build_plain_loop(build_directory: Path) -> PairMatcher:
    """Compile plain_loop.cpp for this CPU. The result computes the distances of int64 (L, 2) index pairs."""
    source = Path(__file__).with_name("plain_loop.cpp")
    library = build_directory / "plain_loop.so"
    flags = ["-march=native", "-mprefer-vector-width=512"] if platform.machine() == "x86_64" else []
    subprocess.run(["c++", "-O3", *flags, "-shared", "-fPIC", source, "-o", library], check=True)
    compute_min_ratios = ctypes.CDLL(str(library)).compute_min_ratios

    def compute_distances(probes: Gallery, gallery: Gallery, pairs: np.ndarray) -> np.ndarray:
        inputs = probes.templates.to_numpy(), gallery.templates.to_numpy(), pairs
        distances = np.empty(len(pairs), np.float32)
        compute_min_ratios(*(array.ctypes for array in inputs), ctypes.c_int64(len(pairs)), distances.ctypes)
        return distances

    return compute_distances


def _split_planes(gallery: Gallery) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bit planes of the usable ones, the usable zeros and the mask."""
    code, mask = gallery.templates.to_numpy().swapaxes(0, 1)
    return code & mask, ~code & mask, mask


def _expand_shifts(words: np.ndarray) -> np.ndarray:
    """Return packed (N, 1, columns) words at each shift, as rows of bytes (N × 31, 2048)."""
    shifted = np.stack([np.roll(words, shift, -1) for shift in SHIFTS], axis=1)
    return shifted.reshape(len(words) * len(SHIFTS), -1).view(np.uint8)


def _flatten_to_bytes(words: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(words).reshape(len(words), -1).view(np.uint8)


def _compute_min_ratios(differing: np.ndarray, compared: np.ndarray) -> np.ndarray:
    ratios = differing.astype(np.float32) / compared.astype(np.float32)
    return ratios.reshape(-1, len(SHIFTS), ratios.shape[1]).min(axis=1)
