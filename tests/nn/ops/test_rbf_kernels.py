"""Tests the native warp kernels against the NumPy reference implementation, without torch."""

import numpy as np
import pytest
from irisfast import _core
from irisfast.reference.warp import rbf_shift
from irisfast.runtime.devices import DeviceStream
from support.seeded_inputs import make_warp_inputs


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-11)])
@pytest.mark.parametrize(
    ("sizes", "scale"), [((1, 1, 2, 2), 1), ((7, 3, 37, 133), 0.01), ((5, 2, 300, 64), 0.3)]
)
def test_warp_kernels_forward_and_backward_match_reference(device, dtype, tolerance, sizes, scale):
    *inputs, grad_output = make_warp_inputs(*sizes, scale, dtype)
    batch_size, _, num_centres, latent_dim = sizes
    arrays = (*inputs, np.empty((batch_size, 2 * num_centres + latent_dim + 1), dtype))
    outputs = [np.zeros_like(inputs[i]) for i in (0, 0, 1, 2, 3, 5)]
    launch_arguments = (np.arange(batch_size), DeviceStream()) if device == "cpu" else (None, DeviceStream(0))
    getattr(_core, f"warp_forward_{dtype}")(arrays, outputs[0], *launch_arguments)
    getattr(_core, f"warp_backward_{dtype}")(arrays, (grad_output, *outputs[1:]), *launch_arguments)
    for actual, expected in zip(outputs, rbf_shift(*inputs, grad_output), strict=True):
        assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)
