"""The plug-in's compiler pass, on graphs with stand-ins for vLLM's two norm operators."""

import pytest

torch = pytest.importorskip("torch")

import tilesweep  # noqa: E402
from tilesweep.vllm import norms  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

M, K = 5, 256


@pytest.fixture(scope="module", autouse=True)
def operators():
    def rms_norm(x, weight, epsilon, variance_size=None):
        mean_square = x[..., :variance_size].float().square().mean(-1, keepdim=True)
        return (x * (mean_square + epsilon).rsqrt()).to(x.dtype) * weight

    def fused_add_rms_norm(x, residual, *others):
        return rms_norm(x + residual, *others), x + residual

    others = "Tensor weight, float epsilon, int? variance_size=None"
    with torch.library._scoped_library("vllm_ir", "FRAGMENT") as library:
        library.define(f"rms_norm(Tensor x, {others}) -> Tensor")
        library.define(f"fused_add_rms_norm(Tensor x, Tensor residual, {others}) -> (Tensor, Tensor)")
        for function in (rms_norm, fused_add_rms_norm):
            library.impl(function.__name__, function, "CompositeExplicitAutograd")
        yield


def fuse(model):
    """Checks that the pass keeps a model's results, and lists the kernels that it leaves."""
    x, residual, weight, w = (torch.randn(shape).bfloat16() for shape in ((M, K), (M, K), (K,), (128, K)))
    inputs = (x, residual, weight, w, torch.tensor(0.05))
    traced = make_fx(model, tracing_mode="fake")(*inputs)
    norms.fuse_norms(traced.graph)
    traced.graph.lint()
    traced.recompile()
    for result, expected in zip(traced(*inputs), model(*inputs), strict=True):
        assert (result.float() - expected.float()).norm() < 0.02 * expected.float().norm()
    names = (str(node.target).split(".") for node in traced.graph.nodes)
    return [f"{name[0]}.{name[1]}" for name in names if name[0] in ("tilesweep", "vllm_ir")]


def norm(*args):
    return torch.ops.vllm_ir.rms_norm(*args[:2], 1e-5, *args[2:])


def add_norm(x, residual, weight):
    return torch.ops.vllm_ir.fused_add_rms_norm(x, residual, weight, 1e-5)


QUANTIZATIONS = {
    "row": lambda y, scale: tilesweep.quantize_rowwise(y),
    "block": lambda y, scale: tilesweep.quantize_rowwise(y, group_size=128),
    "tensor": lambda y, scale: (tilesweep.quantize_static(y, scale),),
}


@pytest.mark.parametrize("quantize", QUANTIZATIONS.values(), ids=QUANTIZATIONS)
def test_a_norm_and_its_quantisations_become_one_kernel(quantize):
    def model(x, residual, weight, w, scale):
        first = quantize(norm(x * 2, weight), scale)
        y, residual = add_norm(x, residual, weight)
        return *first, *quantize(y, scale), *quantize(y, scale), residual

    assert fuse(model) == ["tilesweep.rms_norm"] * 2


def test_an_output_with_other_users_stays_in_16_bits():
    def model(x, residual, weight, w, scale):
        y, residual = add_norm(x, residual, weight)
        return *tilesweep.quantize_rowwise(y), tilesweep.linear(y.view(-1, K), w), residual

    assert fuse(model) == ["tilesweep.rms_norm", "tilesweep.quantize", "tilesweep.gemm"]


def test_an_int8_quantisation_is_not_fused():
    def model(x, residual, weight, w, scale):
        return tilesweep.quantize_rowwise(norm(x, weight), torch.int8)

    assert fuse(model) == ["tilesweep.rms_norm", "tilesweep.quantize"]


LEFT = {
    "work after it": lambda x, weight: norm(x, weight).cos(),
    "work before it": lambda x, weight: norm(x.cos(), weight),
    "a norm of each head": lambda x, weight: norm(x.view(M, 1, K), weight),
    "a computed weight": lambda x, weight: norm(x, weight + 1),
    "part of a row": lambda x, weight: norm(x, weight, 64),
}


@pytest.mark.parametrize("step", LEFT.values(), ids=LEFT)
def test_other_norms_stay_with_vllm(step):
    def model(x, residual, weight, w, scale):
        return (tilesweep.linear(step(x, weight), w),)

    assert fuse(model) == ["vllm_ir.rms_norm", "tilesweep.gemm"]


def test_a_graph_without_our_layers_is_unchanged():
    assert fuse(lambda x, residual, weight, w, scale: (norm(x, weight),)) == ["vllm_ir.rms_norm"]
