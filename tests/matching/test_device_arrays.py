"""torch and CuPy arrays stay on their GPU, and work is ordered on the caller's stream."""

import sys
from contextlib import nullcontext
from dataclasses import replace

import irisfast
import numpy as np
import pytest
from irisfast import Gallery, _core
from irisfast.runtime.arrays import to_host
from numpy.testing import assert_array_equal
from support import fake_cupy
from support.seeded_inputs import make_eye_inputs, make_random_codes

pytestmark = pytest.mark.gpu


class TorchLibrary:
    def __init__(self):
        self.torch = pytest.importorskip("torch")
        if not self.torch.cuda.is_available():
            pytest.skip("needs a GPU that torch can use")
        self.array_type = self.torch.Tensor

    def create_side_stream(self):
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    def upload_with_delay(self, array):
        """Return a device copy that the current stream fills only after a delay."""
        source = self.torch.tensor(array, device="cuda")
        result = self.torch.zeros_like(source)
        self.torch.cuda._sleep(100_000_000)
        return result.copy_(source)


class CuPyLibrary:
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.array_type = self.cupy.ndarray

    def create_side_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def upload_with_delay(self, array):
        source = self.cupy.asarray(array)
        result = self.cupy.zeros_like(source)
        delay_source = (
            'extern "C" __global__ void wait() { for (auto t = clock64(); clock64() - t < 100000000;); }'
        )
        self.cupy.RawKernel(delay_source, "wait")((1,), (1,), ())
        result[...] = source
        return result


class FakeLibrary:
    array_type = fake_cupy.ndarray
    create_side_stream = nullcontext
    upload_with_delay = staticmethod(fake_cupy.asarray)


@pytest.fixture(params=[TorchLibrary, CuPyLibrary, FakeLibrary])
def library(request, monkeypatch):
    if (request.param is FakeLibrary) != (_core.get_device_name(0) == "emulated GPU"):
        pytest.skip("fake arrays require the emulated GPU, and real arrays a real GPU")
    if request.param is FakeLibrary:
        monkeypatch.setitem(sys.modules, "cupy", fake_cupy)
    library = request.param()
    with library.create_side_stream():
        yield library


def assert_device_array_equal(library, actual, expected):
    assert isinstance(actual, library.array_type)
    assert_array_equal(to_host(actual), expected)


def test_matching_functions_device_arrays_return_equal_device_arrays(library, tmp_path):
    arrays = make_random_codes(70, 1), make_random_codes(41, 2)
    probes, gallery = (Gallery.from_arrays(*pair) for pair in arrays)
    gpu_sets = [Gallery.from_arrays(*map(library.upload_with_delay, pair)) for pair in arrays]
    assert_device_array_equal(
        library, irisfast.distances(*gpu_sets), irisfast.distances(probes, gallery, device="cpu")
    )
    expected = irisfast.search(probes, gallery, 3, device="cpu")
    assert_device_array_equal(library, irisfast.search(*gpu_sets, 3).index, expected.index)
    assert_device_array_equal(library, irisfast.search(probes, gpu_sets[1], 3).shift, expected.shift)
    assert_device_array_equal(
        library,
        irisfast.within(*gpu_sets, 0.48).pairs,
        irisfast.within(probes, gallery, 0.48, device="cpu").pairs,
    )
    labelled = [
        replace(gallery, identities=[str(i // 2) for i in range(70)]) for gallery in (probes, gpu_sets[0])
    ]
    assert irisfast.evaluate(labelled[1]).d_prime == irisfast.evaluate(labelled[0], device="cpu").d_prime
    assert isinstance(irisfast.distances(*gpu_sets, device="cpu"), np.ndarray)
    gpu_sets[0].save(tmp_path / "a.iris")
    assert_array_equal(Gallery.open(tmp_path / "a.iris").to_arrays(), arrays[0])


def test_encoding_functions_device_arrays_return_equal_device_arrays(library):
    inputs = make_eye_inputs(3 if isinstance(library, FakeLibrary) else 1100)  # on a GPU, more than one batch
    expected = irisfast.encode_segmented(*inputs, device="cpu").templates.to_numpy()
    assert_device_array_equal(
        library,
        irisfast.encode_segmented(*map(library.upload_with_delay, inputs)).templates.chunks[0],
        expected,
    )
    strips = irisfast.unwrap(*map(library.upload_with_delay, inputs))
    assert_device_array_equal(library, strips.images, irisfast.unwrap(*inputs, device="cpu").images)
    assert_device_array_equal(
        library, irisfast.encode_strips(strips.images, strips.masks).templates.chunks[0], expected
    )
