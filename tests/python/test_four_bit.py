"""pack_4bit, and products with packed weights."""

import copy
import functools

import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from torch import nn

from .cases import FP8, assert_rounded
from .four_bit_cases import make_weight, saved_and_loaded, words

M, N, K = 6, 40, 256
KINDS = {
    "int4": functools.partial(make_weight, "int4"),
    "int4 with zeros": functools.partial(make_weight, "int4", group=32, zeros=True),
    "mxfp4": functools.partial(make_weight, "mxfp4"),
    "nvfp4": functools.partial(make_weight, "nvfp4"),
}
pytestmark = pytest.mark.usefixtures("no_grad")


def random(*shape, device="cpu"):
    return torch.randn(shape, device=device).bfloat16()


def check(result, x, w, bias=0):
    assert_rounded(result.cpu(), x.cpu().double() @ w.values().T + torch.as_tensor(bias).cpu().double())


@pytest.mark.parametrize("kind", KINDS)
def test_a_product_has_batch_dimensions_a_bias_and_an_out(kind, device):
    w, x, bias = KINDS[kind](N, K), random(2, M // 2, K, device=device), random(N, device=device)
    out = torch.empty(2, M // 2, N, dtype=torch.bfloat16, device=device)
    assert tilesweep.linear(x, w.packed(device), bias, out=out) is out
    check(out, x, w, bias)
    assert torch.equal(tilesweep.linear(x, w.packed().to(device), bias), out)
    assert tilesweep.linear(x[:0], w.packed(device), bias).shape == (0, M // 2, N)


def test_fp16_with_a_scale_for_each_row_of_odd_length(device):
    w, x = make_weight("int4", 7, 75, group=75, dtype=torch.float16), random(M, 75, device=device).half()
    check(tilesweep.linear(x, w.packed(device)), x, w)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(N, K), (3, 21, 384)])
def test_unpacking_gives_back_every_bit(kind, shape, device):
    w = KINDS[kind](*shape)
    packed = w.packed(device)
    assert packed.shape == shape and packed.device.type == device and packed.format in repr(packed)
    for each in (packed.to("cpu"), saved_and_loaded(packed), copy.deepcopy(packed)):
        back = each.unpack()
        assert torch.equal(back.codes.cpu(), w.codes) and back.scales.dtype == w.scales.dtype
        assert torch.equal(back.scales.float().cpu(), w.scales.float())
        assert back.zeros is None if w.zeros is None else torch.equal(back.zeros.cpu(), w.zeros)
        torch.testing.assert_close(each.dequantize().cpu(), w.values().float(), rtol=1e-6, atol=0)


def test_each_matrix_may_have_its_own_global_scale():
    w, factors = make_weight("nvfp4", 3, 3, 32), torch.tensor([1.0, 2.0, 4.0])
    packed = tilesweep.pack_4bit(w.codes, w.scales, format="nvfp4", global_scale=factors * w.global_scale)
    torch.testing.assert_close(packed.dequantize(), w.values().float() * factors[:, None, None])


def test_the_experts_of_gpt_oss_multiply_in_groups(device):
    weights = {
        "gate_up_proj": make_weight("mxfp4", 3, 2 * 32, 96),
        "down_proj": make_weight("mxfp4", 3, 96, 32),
    }
    state = {"experts.gate_up_proj_bias": random(3, 64)}
    for name, w in weights.items():
        state[f"experts.{name}_blocks"] = words(w.codes).view(torch.uint8).unflatten(-1, (-1, 16))
        state[f"experts.{name}_scales"] = w.scales
    experts = tilesweep.read_gpt_oss_experts(state, "experts", device)
    gate_first = [*range(0, 64, 2), *range(1, 64, 2)]
    assert torch.equal(experts.gate_up_bias.cpu(), state["experts.gate_up_proj_bias"][:, gate_first])
    assert torch.equal(experts.down.dequantize().cpu(), weights["down_proj"].values().float())
    x, offsets = random(M, 96, device=device), torch.tensor([2, 2, M], dtype=torch.int32, device=device)
    values, rows = weights["gate_up_proj"].values()[:, gate_first], x.cpu().double()
    compiled = torch.compile(tilesweep.grouped_linear, fullgraph=True, backend="aot_eager")
    for function in (tilesweep.grouped_linear, compiled):
        result = function(x, experts.gate_up, offsets).cpu()
        assert_rounded(result, torch.cat([rows[:2] @ values[0].T, rows[2:] @ values[2].T]))
    with pytest.raises(ValueError, match=r"has no mlp\.gate_up_proj_blocks"):
        tilesweep.read_gpt_oss_experts(state, "mlp")


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_and_mapped_products_are_the_same(dynamic, device):
    def twice(x, w, bias, out):
        return 2 * tilesweep.linear(x, w, bias, out=out)

    torch.compiler.reset()
    compiled = torch.compile(twice, fullgraph=True, backend="aot_eager", dynamic=dynamic)
    x, bias, out = random(M, K, device=device), random(N, device=device), random(M, N, device=device)
    for kind in ("int4", "nvfp4"):
        w = KINDS[kind](N, K).packed(device)
        expected = tilesweep.linear(x, w, bias)
        assert torch.equal(compiled(x, w, bias, out), 2 * expected) and torch.equal(out, expected)
        assert torch.equal(torch.vmap(functools.partial(tilesweep.linear, w=w, bias=bias))(x), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_a_graph_replays_on_new_inputs(kind):
    w, x, bias = KINDS[kind](N, K), random(M, K, device="cuda"), random(N, device="cuda")
    call = functools.partial(tilesweep.linear, x, w.packed("cuda"), bias)
    tilesweep.warm_up([call], M)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = call()
    x.normal_()
    graph.replay()
    check(result, x, w, bias)


CODES, SCALES = torch.zeros(4, 128, dtype=torch.uint8), torch.ones(4, 2).bfloat16()
BYTES = torch.ones(4, 4, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"format": "nf4"}, ValueError, "format is 'nf4'"),
        ({"codes": CODES.int()}, TypeError, "codes is torch.int32"),
        ({"codes": [0]}, TypeError, "codes must be a tensor"),
        ({"codes": CODES + 16}, ValueError, "codes holds 16"),
        ({"codes": CODES[0]}, ValueError, r"codes has shape \[128\]"),
        ({"scales": SCALES.float()}, TypeError, "scales is torch.float32"),
        ({"scales": SCALES.repeat(1, 4)}, ValueError, "32, 64, 128 or K"),
        ({"scales": SCALES.T}, ValueError, r"scales of shape \[2, 4\]"),
        ({"scales": SCALES.to("meta")}, ValueError, "scales is on meta"),
        ({"zeros": BYTES}, ValueError, "zeros has shape"),
        ({"zeros": 200 * BYTES[:, :2]}, ValueError, "zeros holds 200"),
        ({"global_scale": 2.0}, ValueError, "int4 takes no global_scale"),
        ({"format": "mxfp4"}, TypeError, "scales is torch.bfloat16"),
        ({"format": "mxfp4", "scales": BYTES, "zeros": BYTES}, ValueError, "mxfp4 takes no zeros"),
        ({"format": "nvfp4", "scales": BYTES.to(FP8)}, ValueError, "group of 16"),
        (
            {"format": "nvfp4", "scales": BYTES.repeat(1, 2), "global_scale": [1, 2]},
            ValueError,
            "global_scale has",
        ),
    ],
)
def test_what_cannot_be_packed_is_named(arguments, kind, message):
    with pytest.raises(kind, match=message):
        tilesweep.pack_4bit(**{"codes": CODES, "scales": SCALES, "format": "int4"} | arguments)


def test_operands_that_do_not_suit_a_packed_weight_are_named():
    w, x = tilesweep.pack_4bit(CODES, SCALES, format="int4"), random(1, 128)
    with pytest.raises(TypeError, match="as the scales of w are"):
        tilesweep.linear(x.half(), w)
    with pytest.raises(ValueError, match=r"x has shape \[1, 64\]"):
        tilesweep.linear(x[:, :64], w)
    with pytest.raises(ValueError, match="w is on meta"):
        tilesweep.linear(x, w.to("meta"))
    with pytest.raises(ValueError, match=r"must have shape \[G, N, K\]"):
        tilesweep.grouped_linear(x, w, torch.ones(1, dtype=torch.int32))
    with pytest.raises(ValueError, match="not those that pack_4bit made"):
        tilesweep.linear(x, tilesweep.PackedWeight(w.data[1:], None, w.packing))
    with torch.enable_grad(), pytest.raises(NotImplementedError, match="no gradient"):
        tilesweep.linear(x.requires_grad_(), w)


def test_misses_are_logged_until_a_model_is_tuned(device, restart_library, tmp_path):
    restart_library(TILESWEEP_MISS_LOG=tmp_path / "misses")
    w, x = KINDS["int4 with zeros"](N, K), random(1, K, device=device)
    model = nn.Sequential(tilesweep.FourBitLinear(w.packed(device), random(N, device=device)))
    model(x)
    assert "GEMM-A16W4" in (tmp_path / "misses").read_text() and not tilesweep.explain(model[0], x)["tuned"]
    tilesweep.tune(model, max_m=1, out=tmp_path / "tables")
    chosen = tilesweep.explain(model[0], x)
    assert chosen["tuned"] and chosen["file"].startswith(str(tmp_path))
    check(model(x), x, w, model[0].bias)
