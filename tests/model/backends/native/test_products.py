"""Matrix products against torch, on odd shapes and extreme values."""

import math

import pytest
import torch

from heedful_model import _native
from tests.model.backends.native.layers import native, product, reference

SHAPES = pytest.mark.parametrize(
    ("rows", "inputs", "outputs"),
    [(1, 1, 1), (2, 31, 15), (3, 33, 17), (5, 77, 100), (7, 512, 33), (13, 95, 65), (70, 4100, 40)],
)


@SHAPES
def test_products_are_within_the_rounding_of_8_bits(rows, inputs, outputs, int8):
    x, weight, bias = torch.randn(rows, inputs), torch.randn(outputs, inputs), torch.randn(outputs)
    error = native(int8, product(weight, bias), x) - reference(product(weight, bias), x)
    assert error.abs().max() < 0.07 * math.sqrt(inputs)
    assert error.square().mean().sqrt() < 0.015 * math.sqrt(inputs)


@pytest.mark.parametrize("inputs", [32, 500, 16384])
@pytest.mark.parametrize(
    "pattern", [[1], [1, -1], [1, 0], [1, 1, 0, 0], [1] * 2 + [0] * 30], ids=str
)
def test_no_sum_saturates_or_overflows(inputs, pattern, int8):
    """Rows that are parallel to the weights make every sum as large as it can be."""
    row = torch.tensor(pattern * inputs, dtype=torch.float32)[:inputs]
    both = torch.stack([row, -row])
    expected = both @ both.T
    torch.testing.assert_close(native(int8, product(both), both), expected, rtol=0.03, atol=0)


def test_an_outlier_blurs_only_its_own_block(int8):
    x, weight = torch.randn(1, 512), torch.randn(40, 512)
    x[0, 3], weight[:, :32] = 5000, 0
    error = native(int8, product(weight), x) - x @ weight.T
    assert error.square().mean().sqrt() < 0.015 * math.sqrt(512)


def test_rows_keep_their_own_scales_and_their_own_faults(runtime):
    x, weight = torch.randn(1, 70).repeat(7, 1), torch.randn(20, 70)
    scales = torch.tensor([1, 1e-12, 1e15, 0])[:, None]
    x[:4] *= scales
    x[4, 69], x[5, 0], x[6, 34] = math.nan, math.inf, -math.inf
    y = native(runtime, product(weight, None, "relu"), x)
    torch.testing.assert_close(y[1:3] / scales[1:3], y[:1].expand(2, -1), rtol=0, atol=0.3)
    assert not y[3].any()
    assert y[4].isnan().all()
    assert y[5:].isnan().all() if runtime.precision.name == "int8" else y[5:].isinf().any(1).all()


def test_all_instruction_sets_compute_the_same_products(runtime):
    x, weight = torch.randn(9, 200) ** 3, torch.randn(50, 200) ** 3
    first = _native.Runtime(_native.supported_isas()[-1], 1, runtime.precision)
    together = native(runtime, product(weight), x)
    assert torch.equal(together, torch.cat([native(first, product(weight), r[None]) for r in x]))


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu"])
def test_activations_gates_and_residuals(activation, runtime):
    inputs = torch.cat([torch.linspace(-9, 9, 99), torch.tensor([-1e4, -100, 100, 1e4])])
    x = torch.randn(3, len(inputs))

    def build(ops):  # with no weights, the bias is what is activated
        linear = ops.linear(torch.zeros(len(inputs), len(inputs)), inputs, activation)
        return lambda x, rows: linear(x, rows, times=x, plus=x)

    torch.testing.assert_close(native(runtime, build, x), reference(build, x))


@SHAPES
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_float32_products_round_nothing_but_their_sums(rows, inputs, outputs, dtype, float32):
    x, weight, bias = torch.randn(rows, inputs), torch.randn(outputs, inputs), torch.randn(outputs)
    weight = weight.to(dtype).float()
    assert _native.Matrix(float32, weight.numpy(), None).bits == 8 * dtype.itemsize
    error = native(float32, product(weight, bias), x) - (x.double() @ weight.double().T + bias)
    assert error.abs().max() < 2e-7 * (inputs + 4)


@pytest.mark.parametrize("place", [0, 1000, -1])
@pytest.mark.parametrize("value", [1 + 2**-20, 1e-9, 70_001])
def test_one_weight_that_needs_32_bits_gets_them(place, value, float32):
    weight = torch.ones(37, 37)
    weight.view(-1)[place] = value
    assert torch.equal(native(float32, product(weight), torch.eye(37)), weight.T)


def test_inputs_with_large_weights_do_not_blur_the_others(int8):
    """As in real models, the large weights meet small activations."""
    x, weight = torch.randn(8, 512), torch.randn(64, 512)
    x[:, ::50] /= 30
    weight[:, ::50] *= 30
    error = native(int8, product(weight), x) - x @ weight.T
    assert error.square().mean().sqrt() < 0.04 * math.sqrt(512)  # 0.13 with one scale for all


@pytest.mark.parametrize(("rows", "width"), [(1, 77), (5, 2048), (70, 300)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_skipping_a_relus_zeros_changes_no_bit(rows, width, dtype, runtime):
    x, hidden = torch.randn(rows, 20), torch.randn(width, 20)
    bias, weight = torch.full((width,), -9.0), torch.randn(45, width).to(dtype).float()
    x[3::4], weight[7, 5] = 0, math.inf
    x[4:5, 0] = math.nan

    def both(ops):
        return lambda x, rows: ops.linear(weight, None)(
            ops.linear(hidden, bias, "relu")(x, rows), rows
        )

    between = native(runtime, product(hidden, bias, "relu"), x)
    assert 0 < (between > 0).float().mean() < 0.04
    apart = native(runtime, product(weight), between)
    torch.testing.assert_close(native(runtime, both, x), apart, rtol=0, atol=0, equal_nan=True)
    assert apart[:, 7].isnan().all()
    assert apart[0, 8:].isfinite().all()
