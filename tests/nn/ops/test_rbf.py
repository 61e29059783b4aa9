"""Tests rbf_shift as a torch operator."""

import pytest
from support.seeded_inputs import make_warp_inputs

torch = pytest.importorskip("torch")

from irisfast import InputError  # noqa: E402
from irisfast.nn import rbf_shift  # noqa: E402
from irisfast.nn.ops import rbf  # noqa: E402

requires_torch_gpu = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="needs a GPU that torch can use"
)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, requires_torch_gpu])])
def device_type(request):
    return request.param


def make_inputs(device_type, *sizes, dtype="float32"):
    *inputs, grad_output = (
        torch.tensor(array, device=device_type) for array in make_warp_inputs(*sizes, dtype)
    )
    return [tensor.requires_grad_(tensor.is_floating_point()) for tensor in inputs], grad_output


def compute_reference_shift(z, centres, weights, scales, index, magnitude):
    """Evaluate the definition with autograd, in float64."""
    f = (
        weights[index].double()
        * torch.exp(-scales[index].double() * (z[:, None].double() - centres[index]).square().sum(2))
    ).sum(1)
    (gradient,) = torch.autograd.grad((f / f.detach().abs()).sum(), z, create_graph=True)
    return magnitude[:, None] * gradient / gradient.norm(dim=1, keepdim=True)


def run_forward_backward(function, inputs, grad_output):
    shift = function(*inputs)
    return shift, *torch.autograd.grad(
        shift, [t for t in inputs if t.requires_grad], grad_output.to(shift.dtype)
    )


@pytest.mark.parametrize("scale", [1 / 512, 0.12, 1.0])
def test_rbf_shift_multithreaded_matches_float64_reference(device_type, scale, monkeypatch):
    monkeypatch.setattr(rbf, "MIN_ELEMENTS_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    inputs, grad_output = make_inputs(device_type, 16, 5, 64, 512, scale)
    float64_inputs = [t.detach().double().requires_grad_() if t.requires_grad else t for t in inputs]
    for actual, expected in zip(
        run_forward_backward(rbf_shift, inputs, grad_output),
        run_forward_backward(compute_reference_shift, float64_inputs, grad_output),
        strict=True,
    ):
        assert (actual - expected).norm() <= 5e-4 * expected.norm()


@pytest.mark.parametrize("scale", [1e-30, 1e-8, 1e4, 1e30])
@pytest.mark.parametrize("z_scale", [1e-6, 1.0, 1e6])
def test_rbf_shift_extreme_scales_stays_finite(device_type, scale, z_scale):
    inputs, grad_output = make_inputs(device_type, 4, 2, 16, 64, scale)
    inputs[0].data *= z_scale
    inputs[0].data[0] = inputs[1].data[inputs[4][0], 3]  # exactly on a centre
    inputs[2].data[:, 5] = 0
    shift, *gradients = run_forward_backward(rbf_shift, inputs, grad_output)
    torch.testing.assert_close(shift.norm(dim=1), inputs[5].abs())
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_rbf_shift_zero_weights_returns_zeros(device_type):
    inputs, grad_output = make_inputs(device_type, 3, 2, 4, 8, 0.1)
    inputs[2].data.zero_()
    assert not any(result.any() for result in run_forward_backward(rbf_shift, inputs, grad_output))


def test_rbf_shift_float64_passes_gradcheck(device_type):
    assert torch.autograd.gradcheck(rbf_shift, make_inputs(device_type, 3, 2, 4, 5, 0.3, dtype="float64")[0])


def test_rbf_shift_operators_pass_opcheck(device_type):
    inputs, grad_output = make_inputs(device_type, 3, 2, 4, 5, 0.3)
    torch.library.opcheck(torch.ops.irisfast.rbf_shift.default, tuple(inputs))
    inputs = [tensor.detach() for tensor in inputs]
    _, state = torch.ops.irisfast.rbf_shift(*inputs)
    torch.library.opcheck(torch.ops.irisfast.rbf_shift_backward.default, (grad_output, True, *inputs, state))


def test_rbf_shift_compiled_strided_or_autocast_matches_eager(device_type):
    inputs, grad_output = make_inputs(device_type, 6, 3, 8, 16, 0.1)
    expected = run_forward_backward(rbf_shift, inputs, grad_output)
    compiled = torch.compile(rbf_shift, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(run_forward_backward(compiled, inputs, grad_output), expected)
    strided = [inputs[0].T.contiguous().T, *inputs[1:]]
    torch.testing.assert_close(
        run_forward_backward(rbf_shift, strided, grad_output.T.contiguous().T), expected
    )
    with torch.autocast(device_type, torch.bfloat16):
        torch.testing.assert_close(
            rbf_shift(inputs[0].bfloat16(), *inputs[1:]), expected[0], atol=0.02, rtol=0
        )
    inputs[1].requires_grad_(False)
    torch.testing.assert_close(
        run_forward_backward(rbf_shift, inputs, grad_output), expected[:2] + expected[3:]
    )


def test_rbf_shift_invalid_or_empty_inputs_follow_contract(device_type):
    inputs, _ = make_inputs(device_type, 3, 2, 4, 5, 0.3)
    with pytest.raises(InputError, match=r"weights must have the shape \(2, 4\)"):
        rbf_shift(*inputs[:2], inputs[2].T, *inputs[3:])
    with pytest.raises(RuntimeError, match="only once"):
        torch.autograd.grad(rbf_shift(*inputs).square().sum(), inputs[0], create_graph=True)[
            0
        ].sum().backward()
    assert rbf_shift(inputs[0][:0], *inputs[1:4], inputs[4][:0], inputs[5][:0]).shape == (0, 5)
    inputs[4][1] = 2
    if device_type == "cpu":
        with pytest.raises(InputError, match="outside the table"):
            rbf_shift(*inputs)
    else:
        assert rbf_shift(*inputs).isnan().all(dim=1).tolist() == [False, True, False]
