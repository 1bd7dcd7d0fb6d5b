"""The fused steps, beside the same steps in PyTorch."""

import pytest

pytest.importorskip("torch")

import tilesweep
import torch

F = torch.nn.functional
EPS = 1e-5


def normal(*shape, device, dtype=torch.bfloat16):
    return torch.randn(shape, device=device).to(dtype)


def plain_norm(h, weight, eps=EPS):
    wide = h.float()
    normalized = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)
    return (weight * normalized.to(weight.dtype)).to(h.dtype)


def plain_activation(gate, up, activation):
    gate, up = gate.double(), up.double()
    if activation == "swigluoai":
        gate = gate.clamp(max=7)
        return gate * torch.sigmoid(1.702 * gate) * (up.clamp(-7, 7) + 1)
    return (F.silu(gate) if activation == "silu" else F.gelu(gate, approximate="tanh")) * up


def same_bits(a, b):
    return a.shape == b.shape and torch.equal(a.flatten().view(torch.uint8), b.flatten().view(torch.uint8))


@pytest.mark.parametrize(
    ("dtype", "weight_dtype", "k"),
    [
        (torch.bfloat16, torch.bfloat16, 4096),
        (torch.float16, torch.float16, 1001),
        (torch.bfloat16, torch.float32, 64),
    ],
)
def test_the_norm_rounds_as_transformers_does(device, dtype, weight_dtype, k):
    x = normal(2, 9, k + 8, device=device, dtype=dtype)[..., 8:]
    residual = normal(9, 2, k, device=device, dtype=dtype).transpose(0, 1)
    weight, before = normal(k, device=device, dtype=weight_dtype), residual.clone()
    y, h = tilesweep.rms_norm(x, weight, 0.5, residual)
    assert torch.equal(h, x + residual) and torch.equal(residual, before)
    expected = plain_norm(h, weight, 0.5)
    torch.testing.assert_close(y, expected, rtol=2 * torch.finfo(dtype).eps, atol=1e-6)
    assert (y != expected).float().mean() < 0.002


@pytest.mark.parametrize(
    ("activation", "interleaved"), [("silu", False), ("gelu_tanh", False), ("swigluoai", True)]
)
def test_an_activation_follows_its_definition_at_every_gate(device, activation, interleaved):
    gate = torch.arange(-(2**15), 2**15, device=device).short().view(torch.bfloat16)
    gate = gate[(gate.abs() < 1e30) | gate.isnan()]
    up = 4 * normal(len(gate), device=device)
    x = torch.stack((gate, up), dim=-1 if interleaved else 0).flatten()
    y = tilesweep.gated_activation(x, activation, interleaved=interleaved)
    expected = plain_activation(gate, up, activation)
    torch.testing.assert_close(y.double(), expected, rtol=0.004, atol=1e-12, equal_nan=True)


@pytest.mark.parametrize("quantize", ["row", "block", "tensor"])
def test_fused_quantisation_has_the_bits_of_the_separate_one(device, quantize):
    k = 1160
    x, residual, weight = (
        normal(3, 2, 2 * k, device=device),
        normal(3, 2, k, device=device),
        normal(k, device=device),
    )
    x[0, 0] = residual[0, 0] = 0
    x[1, 1, 5] = torch.inf
    given = torch.tensor([0.004], device=device) if quantize == "tensor" else None

    def separate(y):
        if given is None:
            return tilesweep.quantize_rowwise(y, group_size=128 if quantize == "block" else None)
        return tilesweep.quantize_static(y, given), given

    y, h = tilesweep.rms_norm(x[..., :k], weight, EPS, residual)
    fused = tilesweep.rms_norm(x[..., :k], weight, EPS, residual, quantize=quantize, scale=given)
    assert all(map(same_bits, fused, (*separate(y), h))) and len(fused) == 3
    q, scale = tilesweep.gated_activation(x, quantize=quantize, scale=given)
    assert all(map(same_bits, (q, scale), separate(tilesweep.gated_activation(x))))


def test_static_quantisation_saturates_and_feeds_a_product(device):
    x, scale = normal(5, 256, device=device), torch.tensor(0.004, device=device)
    q = tilesweep.quantize_static(x, scale)
    largest = torch.finfo(q.dtype).max
    assert same_bits(q, (x.float() * scale.reciprocal()).clamp(-largest, largest).to(q.dtype))
    assert q.float().max() == largest
    wq, w_scale = tilesweep.quantize_rowwise(normal(32, 256, device=device))
    expected = (q.float() * scale) @ (wq.float() * w_scale[:, None]).T
    torch.testing.assert_close(
        tilesweep.scaled_linear(q, wq, scale, w_scale).float(), expected, rtol=0.01, atol=0.05
    )


def test_no_rows_give_empty_results(device):
    x = normal(0, 256, device=device)
    results = tilesweep.rms_norm(x, normal(256, device=device), EPS, x, quantize="block")
    assert [each.shape for each in results] == [(0, 256), (0, 2), (0, 256)]
    assert tilesweep.gated_activation(x).shape == (0, 128)


def all_steps(x, weight, scale):
    y, h = tilesweep.rms_norm(x, weight, EPS, x)
    fused = tilesweep.rms_norm(y, weight, EPS, h, quantize="tensor", scale=scale)
    return *fused, *tilesweep.gated_activation(y, quantize="block"), tilesweep.quantize_static(h, scale)


def test_they_compile_into_one_graph_for_any_number_of_rows(device):
    compiled = torch.compile(
        all_steps, fullgraph=True, dynamic=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    weight, scale = normal(272, device=device), torch.tensor(0.01, device=device)
    for rows in (3, 7):
        x = normal(rows, 272, device=device)
        assert all(map(same_bits, compiled(x, weight, scale), all_steps(x, weight, scale)))


@pytest.mark.gpu
def test_a_captured_chain_waits_for_each_link():
    x, weight = normal(4, 8192, device="cuda"), normal(8192, device="cuda")

    def chain(wait):
        y, h = x, x
        for _ in range(20):
            y, h = tilesweep.rms_norm(y, weight, EPS, h)
            wait()
        return tilesweep.gated_activation(y, quantize="row")

    chain(torch.cuda.synchronize)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = chain(lambda: None)
    for _ in range(20):
        x.normal_()
        graph.replay()
        assert all(map(same_bits, captured, chain(torch.cuda.synchronize)))


def test_they_are_logged_tuned_and_explained(restart_library, tmp_path):
    restart_library(TILESWEEP_MISS_LOG=tmp_path / "misses.csv")
    x, weight, scale = (
        normal(1, 64, device="cpu"),
        normal(64, device="cpu", dtype=torch.float32),
        torch.ones(1),
    )
    samples = {
        "RMS_NORM residual=true weight_dtype=fp32": lambda: tilesweep.rms_norm(x, weight, EPS, x),
        "GATED_ACTIVATION quantize=block": lambda: tilesweep.gated_activation(x, quantize="block"),
        "QUANT_STATIC": lambda: tilesweep.quantize_static(x, scale),
    }
    for sample in samples.values():
        sample()
    assert [row.split(",")[0] for row in (tmp_path / "misses.csv").read_text().splitlines()[1:]] == list(
        samples
    )
    tilesweep.tune(samples.values(), max_m=1, out=tmp_path / "tables")
    for name, sample in samples.items():
        found = tilesweep.explain(sample)
        assert (found["family"], found["tuned"]) == (name.split()[0], True)


@pytest.mark.parametrize(
    ("call", "error", "complaint"),
    [
        (lambda x: tilesweep.rms_norm(x.float(), x[0], EPS), TypeError, "x is torch.float32"),
        (lambda x: tilesweep.rms_norm(x, x[0].half(), EPS), TypeError, "weight is torch.float16"),
        (lambda x: tilesweep.rms_norm(x, x[0, 1:], EPS), ValueError, "weight has shape"),
        (lambda x: tilesweep.rms_norm(x, x[0], EPS, x[1:]), ValueError, "residual has shape"),
        (lambda x: tilesweep.rms_norm(x, x[0], -1), ValueError, "epsilon is -1"),
        (
            lambda x: tilesweep.rms_norm(x, x[0].clone().requires_grad_(), EPS),
            NotImplementedError,
            "no gradient",
        ),
        (lambda x: tilesweep.gated_activation(x[:, 1:]), ValueError, "2K"),
        (lambda x: tilesweep.gated_activation(x, "relu"), ValueError, "activation is 'relu'"),
        (lambda x: tilesweep.gated_activation(x, quantize="column"), ValueError, "quantize is 'column'"),
        (lambda x: tilesweep.gated_activation(x, quantize="tensor"), TypeError, "a scale must be given"),
        (lambda x: tilesweep.gated_activation(x, scale=torch.ones(1)), TypeError, "only then"),
        (lambda x: tilesweep.quantize_static(x, torch.ones(2)), ValueError, "scale has shape"),
        (lambda x: tilesweep.quantize_static(x, 0.5), TypeError, "must be tensors"),
    ],
)
def test_bad_arguments_are_named(call, error, complaint):
    with pytest.raises(error, match=complaint):
        call(normal(2, 8, device="cpu"))
