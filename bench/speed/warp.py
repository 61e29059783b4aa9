"""Time `rbf_shift`, forward and backward, relative to indexed PyTorch and `torch.compile`.

python -m bench.speed.warp [cpu | cuda] [--size BATCH FUNCTIONS CENTRES]
"""

import statistics
import time
from collections.abc import Callable, Sequence

import torch
from irisfast.nn import rbf_shift
from torch import Tensor

from bench.common.arguments import create_parser

DEFAULT_SIZES = [(8, 64, 256), (32, 128, 512), (128, 200, 1024)]  # batch, functions, centres
LATENT_SIZE = 512
ROUND_COUNT = 5  # after one more to warm up
GPU_STEP_COUNT = 50  # per round


def compute_indexed_shift(
    latents: Tensor, centres: Tensor, weights: Tensor, scales: Tensor, index: Tensor, magnitude: Tensor
) -> Tensor:
    """Evaluate the direct formula, which lacks the underflow guard that `rbf_shift` pays for."""
    offsets = centres[index] - latents[:, None]
    selected_scales = scales[index]
    coefficients = weights[index] * selected_scales * torch.exp(-selected_scales * offsets.square().sum(2))
    return magnitude[:, None] * torch.nn.functional.normalize(torch.bmm(coefficients[:, None], offsets)[:, 0])


def create_inputs(batch_size: int, function_count: int, centre_count: int, device: str) -> list[Tensor]:
    with torch.device(device):
        inputs = [
            torch.randn(batch_size, LATENT_SIZE),
            0.1 * torch.randn(function_count, centre_count, LATENT_SIZE),
            torch.randn(function_count, centre_count).sign(),
            torch.full((function_count, centre_count), 1 / LATENT_SIZE),
            torch.randint(function_count, (batch_size,)),
            torch.rand(batch_size),
        ]
    return [tensor.requires_grad_(tensor.is_floating_point()) for tensor in inputs]


def time_step(function: Callable[..., Tensor], inputs: Sequence[Tensor], step_count: int) -> float:
    """Return the median seconds per step, with `step_count` steps queued without waiting, as in training."""
    differentiable_inputs = [tensor for tensor in inputs if tensor.requires_grad]
    output_gradient = torch.randn_like(inputs[0])
    seconds = []
    for _ in range(1 + ROUND_COUNT):
        start_time = time.perf_counter()
        for _ in range(step_count):
            gradients = torch.autograd.grad(function(*inputs), differentiable_inputs, output_gradient)
        gradients[0].cpu()  # waits for the device
        seconds.append((time.perf_counter() - start_time) / step_count)
    return statistics.median(seconds[1:])


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("device", nargs="?", default="cpu", help="cpu or cuda")
    parser.add_argument(
        "--size",
        type=int,
        nargs=3,
        metavar=("BATCH", "FUNCTIONS", "CENTRES"),
        help=f"None times {DEFAULT_SIZES}",
    )
    options = parser.parse_args()
    torch.manual_seed(0)
    compiled_shift = torch.compile(compute_indexed_shift, dynamic=False)
    step_count = 1 if options.device == "cpu" else GPU_STEP_COUNT
    for batch_size, function_count, centre_count in [options.size] if options.size else DEFAULT_SIZES:
        inputs = create_inputs(batch_size, function_count, centre_count, options.device)
        torch.testing.assert_close(rbf_shift(*inputs), compute_indexed_shift(*inputs), atol=1e-4, rtol=0)
        seconds = time_step(rbf_shift, inputs, step_count)
        indexed_seconds = time_step(compute_indexed_shift, inputs, step_count)
        compiled_seconds = time_step(compiled_shift, inputs, step_count)
        print(
            f"rbf_shift on {options.device}, B={batch_size} M={function_count} K={centre_count}: "
            f"{seconds * 1e3:.3f} ms, {indexed_seconds / seconds:.1f}x indexed PyTorch, "
            f"{compiled_seconds / seconds:.1f}x torch.compile",
            flush=True,
        )


if __name__ == "__main__":
    main()
