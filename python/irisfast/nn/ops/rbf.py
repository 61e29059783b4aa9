"""The fused RBF warp as a torch custom operator. The equations are in csrc/common/warp.h."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from irisfast import _core
from irisfast.errors import InputError
from irisfast.runtime.devices import DeviceStream, count_devices
from irisfast.runtime.executor import Executor

MIN_ELEMENTS_PER_THREAD = 1 << 21  # Elements of `centres` read. Less work finishes before a thread starts.
FORWARD_KERNELS = {torch.float32: _core.warp_forward_float32, torch.float64: _core.warp_forward_float64}
BACKWARD_KERNELS = {torch.float32: _core.warp_backward_float32, torch.float64: _core.warp_backward_float64}


def rbf_shift(
    z: Tensor, centres: Tensor, weights: Tensor, scales: Tensor, index: Tensor, magnitude: Tensor
) -> Tensor:
    """Return magnitude · ∇f / |∇f| at z, for f(z) = Σ weights · exp(−scales · |z − centres|²).

    The shapes are z (B, d), centres (M, K, d), weights and scales (M, K), and magnitude (B,). index (B,)
    selects each row's function: an index out of range raises an error on the CPU, and gives a row of NaN on
    a GPU. The result is (B, d), and is 0 where ∇f is 0. It is computed in float32, also under autocast,
    unless an input is float64.
    """
    _validate_inputs(z, centres, weights, scales, index, magnitude)
    float_inputs = z, centres, weights, scales, magnitude
    input_dtype = z.dtype
    for tensor in float_inputs:
        input_dtype = torch.promote_types(input_dtype, tensor.dtype)
    compute_dtype = torch.promote_types(input_dtype, torch.float32)
    z, centres, weights, scales, magnitude = (
        tensor if tensor.dtype == compute_dtype else tensor.to(compute_dtype) for tensor in float_inputs
    )
    shift, _ = torch.ops.irisfast.rbf_shift.default(z, centres, weights, scales, index.long(), magnitude)
    if input_dtype == compute_dtype or not input_dtype.is_floating_point:
        return shift
    return shift.to(input_dtype)


def _validate_inputs(
    z: Tensor, centres: Tensor, weights: Tensor, scales: Tensor, index: Tensor, magnitude: Tensor
) -> None:
    if z.ndim != 2 or centres.ndim != 3 or centres.shape[2] != z.shape[1]:
        raise InputError(
            f"z must be (B, d) and centres (M, K, d), not {tuple(z.shape)} and {tuple(centres.shape)}"
        )
    for name, tensor, expected_shape in (
        ("centres", centres, centres.shape),
        ("weights", weights, centres.shape[:2]),
        ("scales", scales, centres.shape[:2]),
        ("index", index, z.shape[:1]),
        ("magnitude", magnitude, z.shape[:1]),
    ):
        if tensor.shape != expected_shape:
            raise InputError(f"{name} must have the shape {tuple(expected_shape)}, not {tuple(tensor.shape)}")
        if tensor.device != z.device:
            raise InputError(f"{name} must be on the device of z, {z.device}, not on {tensor.device}")
    if index.is_floating_point():
        raise InputError(f"index must have an integer dtype, not {index.dtype}")


def _to_native_arrays(*tensors: Tensor | None) -> tuple:
    """Convert tensors to arguments of a native kernel. Outputs are contiguous, so they are never copied."""
    return tuple(
        t if t is None else t.contiguous() if t.is_cuda else t.detach().contiguous().numpy() for t in tensors
    )


def _launch_kernel(
    kernel: Callable[..., None], inputs: tuple[Tensor, ...], outputs: Any, partition_by_function: bool
) -> None:
    """Run `kernel` on the current CUDA stream, or on up to torch's thread count.

    With `partition_by_function`, all rows that select one function run on the same thread.
    """
    z, centres, _, _, index, *_ = inputs
    arrays = _to_native_arrays(*inputs)
    if z.is_cuda:
        count_devices("cuda")  # Raises an error if irisfast's kernels cannot run on a GPU.
        kernel(
            arrays,
            outputs,
            None,
            DeviceStream(z.device.index, torch.cuda.current_stream(z.device).cuda_stream),
        )
        return
    row_order = np.argsort(index.numpy(), kind="stable")  # Rows of one function reuse its cached centres.
    thread_count = min(torch.get_num_threads(), z.numel() * centres.shape[1] // MIN_ELEMENTS_PER_THREAD)
    if thread_count <= 1:
        kernel(arrays, outputs, row_order, DeviceStream())
        return
    split_offsets = len(row_order) * np.arange(1, thread_count) // thread_count
    if partition_by_function:
        sorted_index = index.numpy()[row_order]
        split_offsets = np.searchsorted(sorted_index, sorted_index[split_offsets])
    tasks = ((arrays, outputs, rows, DeviceStream()) for rows in np.split(row_order, split_offsets))
    for _ in Executor(thread_count).map(kernel, tasks):
        pass


def _allocate_forward_outputs(z: Tensor, centres: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
    """Allocate the shift, and the state for backward: two values per centre, the direction and its norm."""
    batch_size, latent_dim = z.shape
    return z.new_empty(batch_size, latent_dim), z.new_empty(batch_size, 2 * centres.shape[1] + latent_dim + 1)


def _run_forward(*inputs: Tensor) -> tuple[Tensor, Tensor]:
    shift, state = _allocate_forward_outputs(*inputs)
    (output,) = _to_native_arrays(shift)
    _launch_kernel(FORWARD_KERNELS[shift.dtype], (*inputs, state), output, partition_by_function=False)
    return shift, state


def _allocate_gradients(
    grad_output: Tensor, needs_centres_grad: bool, *inputs: Tensor, zero_fill: bool = False
) -> tuple[Tensor, ...]:
    z, centres, weights, scales, _, magnitude, _ = inputs
    centres_shape = centres.shape if needs_centres_grad else (0,)
    shapes = z.shape, centres_shape, weights.shape, scales.shape, magnitude.shape
    if zero_fill:  # np.zeros maps its pages lazily, so functions that no row selects cost nothing.
        return tuple(torch.from_numpy(np.zeros(shape, f"f{grad_output.element_size()}")) for shape in shapes)
    return tuple(grad_output.new_empty(shape) for shape in shapes)


def _run_backward(grad_output: Tensor, needs_centres_grad: bool, *inputs: Tensor) -> tuple[Tensor, ...]:
    gradients = _allocate_gradients(
        grad_output, needs_centres_grad, *inputs, zero_fill=not grad_output.is_cuda
    )
    grad_centres = gradients[1] if needs_centres_grad else None
    outputs = _to_native_arrays(grad_output, gradients[0], grad_centres, *gradients[2:])
    _launch_kernel(BACKWARD_KERNELS[grad_output.dtype], inputs, outputs, partition_by_function=True)
    return gradients


def _setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs, output[1])


def _compute_gradients(ctx: Any, grad_output: Tensor | None, _: Tensor | None) -> tuple[Tensor | None, ...]:
    if grad_output is None:
        return (None,) * 6
    needs_centres_grad = ctx.needs_input_grad[1]
    grad_z, grad_centres, grad_weights, grad_scales, grad_magnitude = (
        torch.ops.irisfast.rbf_shift_backward.default(grad_output, needs_centres_grad, *ctx.saved_tensors)
    )
    return (
        grad_z,
        grad_centres if needs_centres_grad else None,
        grad_weights,
        grad_scales,
        None,
        grad_magnitude,
    )


def _reject_double_backward(*_: Any) -> None:
    raise RuntimeError("rbf_shift can be differentiated only once: double backward is not implemented")


_INPUT_SCHEMA = "Tensor z, Tensor centres, Tensor weights, Tensor scales, Tensor index, Tensor magnitude"
_library = torch.library.Library("irisfast", "FRAGMENT")
_library.define(f"rbf_shift({_INPUT_SCHEMA}) -> (Tensor, Tensor)")
_library.define(
    f"rbf_shift_backward(Tensor grad_output, bool needs_centres_grad, {_INPUT_SCHEMA}, Tensor state)"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)
for _dispatch_key in ("CPU", "CUDA"):
    _library.impl("rbf_shift", _run_forward, _dispatch_key)
    _library.impl("rbf_shift_backward", _run_backward, _dispatch_key)
torch.library.register_fake("irisfast::rbf_shift", _allocate_forward_outputs, lib=_library)
torch.library.register_fake("irisfast::rbf_shift_backward", _allocate_gradients, lib=_library)
torch.library.register_autograd(
    "irisfast::rbf_shift", _compute_gradients, setup_context=_setup_context, lib=_library
)
torch.library.register_autograd("irisfast::rbf_shift_backward", _reject_double_backward, lib=_library)
