"""tilesweep.moe, and the products' activations, grouped biases and grouped row scales."""

import functools

import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from tilesweep import _library, _submit

from .cases import assert_rounded, error

pytestmark = pytest.mark.usefixtures("no_grad")
E, H, WIDTH, TOP_K = 5, 256, 128, 2


def gated(values, activation):
    gate, up = values.chunk(2, -1)
    if activation == "swigluoai":
        gate = gate.clamp(max=7)
        return gate * torch.sigmoid(1.702 * gate) * (up.clamp(-7, 7) + 1)
    if activation == "silu":
        return gate * torch.sigmoid(gate) * up
    return torch.nn.functional.gelu(gate, approximate="tanh") * up


def random(device, *shape):
    return torch.randn(shape, device=device).bfloat16()


def weight(format, device, *shape):
    """A weight, its scale, and the values that they stand for."""
    if format in ("int4", "mxfp4"):
        codes = torch.randint(16, shape, dtype=torch.uint8, device=device)
        scales = torch.randint(120, 123, (*shape[:-1], shape[-1] // 32), dtype=torch.uint8, device=device)
        scales = scales if format == "mxfp4" else torch.exp2(scales - 127.0).bfloat16()
        packed = tilesweep.pack_4bit(codes, scales, format=format)
        return packed, None, packed.dequantize().double()
    w = random(device, *shape) * torch.linspace(0.02, 0.1, shape[-2], device=device).bfloat16()[:, None]
    if format == "bf16":
        return w, None, w.double()
    q, scale = tilesweep.quantize_weight(w, "block" if format == "block" else "row")
    if format == "block":
        return q, scale, q.double() * scale.repeat_interleave(128, -1).repeat_interleave(128, -2)
    if format == "expert":
        scale = scale[:, 0] * torch.arange(1, len(scale) + 1, device=device)
    return q, scale, q.double() * scale.view(*scale.shape, *[1] * (q.dim() - scale.dim()))


class Layer:
    def __init__(self, format, device, activation="silu", bias=False):
        self.first, self.second = weight(format, device, E, 2 * WIDTH, H), weight(format, device, E, H, WIDTH)
        self.biases = [random(device, E, n) if bias else None for n in (2 * WIDTH, H)]
        self.activation = activation

    def __call__(self, x, ids, weights, **options):
        (w1, s1, _), (w2, s2, _) = self.first, self.second
        biases = {"gate_up_bias": self.biases[0], "down_bias": self.biases[1]}
        return tilesweep.moe(x, w1, w2, ids, weights, s1, s2, activation=self.activation, **biases, **options)

    def exact(self, x, ids, weights):
        total = 0
        for expert in range(E):
            b1, b2 = (0 if each is None else each[expert] for each in self.biases)
            hidden = gated(x.double() @ self.first[2][expert].T + b1, self.activation)
            share = (weights.double() * (ids == expert)).sum(-1, keepdim=True)
            total = total + (hidden @ self.second[2][expert].T + b2) * share
        return total


def routed(device, *rows):
    """Some ids are no expert's."""
    ids = torch.randint(-1, E + 1, (*rows, TOP_K), device=device)
    return random(device, *rows, H), ids, torch.rand(ids.shape, device=device)


@pytest.mark.parametrize(
    ("format", "activation", "bias"),
    [
        ("bf16", "silu", False),
        ("row", "silu", False),
        ("expert", "silu", False),
        ("block", "silu", False),
        ("int4", "gelu_tanh", False),
        ("mxfp4", "swigluoai", True),
    ],
)
def test_a_layer_in_each_format(format, activation, bias, device):
    layer, (x, ids, weights) = Layer(format, device, activation, bias), routed(device, 3, 7)
    weights = weights.bfloat16()
    result = layer(x, ids, weights)
    assert error(result, layer.exact(x, ids, weights)) < (0.01 if layer.first[1] is None else 0.06)
    assert torch.equal(layer(x, ids.int().flatten(0, 1), weights.float().flatten(0, 1)), result)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    torch.compiler.reset()
    assert torch.equal(compiled(x, ids, weights), result)


def test_strides_outputs_and_no_tokens(device):
    layer, (x, ids, weights) = Layer("bf16", device), routed(device, 21)
    expected = layer(x, ids, weights)
    wide = torch.cat((x, x), 1)
    assert torch.equal(layer(wide[:, H:], ids.T.contiguous().T, weights), expected)
    assert torch.equal(layer(x, ids, weights, out=wide[:, :H]), expected) and torch.equal(wide[:, H:], x)
    tall = torch.cat((x, x))
    assert torch.equal(layer(tall[:21], ids, weights, out=tall[1:22]), expected)
    mapped = torch.vmap(layer)(*(each.unflatten(0, (3, 7)) for each in (x, ids, weights)))
    assert error(mapped.flatten(0, 1), expected) < 0.01
    assert layer(x, ids, weights, out=x) is x and torch.equal(x, expected)
    assert layer(x[:0], ids[:0], weights[:0]).shape == (0, H)


def test_bad_operands_are_named():
    x, ids, weights = routed("cpu", 4)
    (w1, _, _), (w2, _, _) = weight("bf16", "cpu", E, 2 * WIDTH, H), weight("bf16", "cpu", E, H, WIDTH)
    (q1, s1), (q2, s2) = tilesweep.quantize_weight(w1), tilesweep.quantize_weight(w2)
    packed = weight("mxfp4", "cpu", E, H, WIDTH)[0]
    for kind, text, operands, options in [
        (TypeError, "x is torch.float32", (x.float(), w1, w2, ids, weights), {}),
        (ValueError, "w_down has shape", (x, w1, w2.mT, ids, weights), {}),
        (ValueError, "w_gate_up has shape", (x, w1[0], w2, ids, weights), {}),
        (ValueError, "topk_ids has shape", (x, w1, w2, ids[:3], weights[:3]), {}),
        (ValueError, "topk_weights has shape", (x, w1, w2, ids, weights[:, :1]), {}),
        (TypeError, "topk_ids is torch.float32", (x, w1, w2, weights, ids), {}),
        (TypeError, "needs down_scale", (x, q1, q2, ids, weights, s1), {}),
        (ValueError, "down_scale has shape", (x, q1, q2, ids, weights, s1, s2[1:]), {}),
        (ValueError, "the same format", (x, q1, w2, ids, weights, s1), {}),
        (TypeError, "both be packed", (x, w1, packed, ids, weights), {}),
        (ValueError, "activation is 'relu'", (x, w1, w2, ids, weights), {"activation": "relu"}),
        (ValueError, "down_bias has shape", (x, w1, w2, ids, weights), {"down_bias": x[0]}),
    ]:
        with pytest.raises(kind, match=text):
            tilesweep.moe(*operands, **options)
    with torch.enable_grad(), pytest.raises(NotImplementedError, match="moe has no gradient"):
        tilesweep.moe(x, w1, w2, ids, weights.requires_grad_())


@pytest.mark.gpu
def test_a_captured_layer_follows_new_routing():
    layer, inputs = Layer("block", "cuda"), routed("cuda", 21)
    tilesweep.warm_up([lambda: layer(*(each[:1] for each in inputs))], 21)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = layer(*inputs)
    for _ in range(3):
        for each, new in zip(inputs, routed("cuda", 21), strict=True):
            each.copy_(new)
        graph.replay()
        assert torch.equal(result, layer(*inputs))


@pytest.mark.parametrize(
    ("format", "activation"),
    [("bf16", "silu"), ("bf16", "gelu_tanh"), ("row", "swigluoai"), ("int4", "silu")],
)
def test_a_gated_product(format, activation, device):
    x, bias, (w, scale, values) = random(device, 9, H), random(device, 64), weight(format, device, 64, H)
    function, operands, exact = tilesweep.linear, (x, w, bias), x.double()
    if scale is not None:
        q, x_scale = tilesweep.quantize_rowwise(x)
        function, operands, exact = (
            tilesweep.scaled_linear,
            (q, w, x_scale, scale, bias),
            q.double() * x_scale[:, None],
        )
    call = functools.partial(function, activation=activation, constant_weights=True)
    result = call(*operands)
    assert_rounded(result, gated(exact @ values.T + bias, activation))
    torch.compiler.reset()
    assert torch.equal(torch.compile(call, backend="aot_eager", fullgraph=True)(*operands), result)


@pytest.mark.parametrize("format", ["bf16", "row", "expert"])
def test_a_grouped_product_with_a_bias_and_an_activation(format, device):
    x, bias, (w, scale, values) = (
        random(device, 9, H),
        random(device, 3, 64),
        weight(format, device, 3, 64, H),
    )
    operand, x_scale = (x, None) if scale is None else tilesweep.quantize_rowwise(x)
    exact = x.double() if scale is None else operand.double() * x_scale[:, None]
    offsets = torch.tensor([4, 4, 9], dtype=torch.int32, device=device)
    result = tilesweep.grouped_linear(operand, w, offsets, x_scale, scale, bias=bias, activation="silu")
    expected = torch.cat((exact[:4] @ values[0].T + bias[0], exact[4:] @ values[2].T + bias[2]))
    assert_rounded(result, gated(expected, "silu"))


@torch.enable_grad()
def test_a_gated_linear_has_gradients():
    x, w = random("cpu", 9, H).requires_grad_(), weight("bf16", "cpu", 64, H)[0].requires_grad_()
    ours = torch.autograd.grad(tilesweep.linear(x, w, activation="silu").sum(), (x, w))
    theirs = torch.autograd.grad(gated(x.float() @ w.float().T, "silu").sum(), (x, w))
    assert max(map(error, ours, theirs)) < 0.02


def test_weights_that_had_to_be_copied_are_not_constant():
    x, w = random("cpu", 2, 32), random("cpu", 32, 32)
    with _submit.recording() as calls:
        for each in (w, w[::2], w.T):
            tilesweep.linear(x, each, constant_weights=True)
    assert [_library.GEMM_ARGS.unpack(call.args)[-1] for call in calls] == [1, 1, 0]
    with pytest.raises(ValueError, match="as many gates as ups"):
        tilesweep.linear(x, w[:3], activation="silu")
