"""4-bit checkpoints reach swapped layers whole, by every route."""

import copy
import itertools

import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from torch import nn

from .cases import assert_rounded, error
from .four_bit_cases import awq, compressed, gptq, make_weight, modelopt, saved, saved_and_loaded

M, N, K = 6, 40, 256
ZEROS = {"group": 32, "zeros": True}
CHECKPOINTS = {
    "gptq": ("int4", {}, gptq),
    "gptq with zeros and order": ("int4", ZEROS | {"shuffled": True}, gptq),
    "awq": ("int4", ZEROS, awq),
    "int4": ("int4", {}, compressed),
    "int4 with zeros and order": ("int4", ZEROS | {"shuffled": True}, compressed),
    "mxfp4": ("mxfp4", {}, compressed),
    "nvfp4": ("nvfp4", {}, compressed),
    "modelopt": ("nvfp4", {}, modelopt),
}
BIAS = torch.linspace(-1, 1, N).bfloat16()
pytestmark = pytest.mark.usefixtures("no_grad")


def checkpoint(kind):
    format, options, write = CHECKPOINTS[kind]
    w = make_weight(format, N, K, **options)
    return w, write(w) | {"bias": BIAS}


def swapped(device="cpu", **options):
    layer = nn.Linear(K, N, device=device, dtype=torch.bfloat16)
    return tilesweep.swap_linears(layer, verbose=False, **{"gptq_version": 1} | options)


def loaded(kind):
    (w, state), layer = checkpoint(kind), swapped()
    layer.load_state_dict(state)
    return w, layer


def check(layer, w):
    x = torch.randn(M, K).bfloat16()
    assert_rounded(layer(x.to(layer.bias.device)).cpu(), x.double() @ w.values().T + BIAS)


def holds(layer, w):
    return torch.allclose(layer.dequantize(torch.float32), w.values().float(), rtol=1e-6, atol=0)


class QuantLinear(nn.Module):
    """What the layers of GPTQ's and AWQ's libraries have in common."""

    def __init__(self, state, **attributes):
        super().__init__()
        vars(self).update(attributes)
        for name, tensor in state.items():
            self.register_buffer(name, tensor)


def holder(state):
    if "qweight" in state:
        return QuantLinear(state)
    layer = nn.Linear(K, N, bias=False)
    del layer.weight
    for name, tensor in state.items():
        layer.register_parameter(name, nn.Parameter(tensor, requires_grad=False))
    return layer


@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_every_route_gives_the_same_layer(kind, device):
    w, state = checkpoint(kind)
    on_device = {name: each.to(device) for name, each in state.items()}
    layers = [swapped(device), swapped(device, fp8="row"), loaded("mxfp4")[1].to(device), swapped("meta")]
    for layer in layers:
        is_meta = layer.weight.is_meta
        layer.load_state_dict(on_device if is_meta else state, assign=is_meta)
    layers.append(tilesweep.swap_linears(holder(on_device), gptq_version=1).bfloat16())
    for layer in layers:
        assert type(layer) is tilesweep.FourBitLinear and f"format={w.format}" in repr(layer)
        assert [name for name, _ in layer.named_parameters()] == ["bias"]
        assert sum(each.nbytes for each in layer.buffers()) < N * K
        check(layer, w)
    (report,) = tilesweep.swap_report(layers[-1]).layers
    assert report.kind.startswith(w.format.upper()) and report.weights == N * K


@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_what_is_saved_is_standard_and_comes_back_the_same(kind):
    (w, layer), x = loaded(kind), torch.randn(M, K).bfloat16()
    state, expected = layer.state_dict(), compressed(w) | {"bias": BIAS}
    assert {name: each.dtype for name, each in state.items()} == {
        name: each.dtype for name, each in expected.items()
    }
    for name, each in expected.items():
        torch.testing.assert_close(state[name].double(), each.double(), rtol=2e-7, atol=0)
    again = swapped()
    again.load_state_dict(state)
    assert layer.weight[:64].numpy().tobytes() not in saved(layer)
    for other in (again, saved_and_loaded(layer), copy.deepcopy(layer)):
        assert torch.equal(other(x), layer(x))


@pytest.mark.parametrize("kind", ["gptq with zeros and order", "int4 with zeros and order", "modelopt"])
@pytest.mark.parametrize("start", [swapped, lambda: swapped(fp8="row"), lambda: loaded("awq")[1]])
def test_shards_may_part_a_layer_anywhere(kind, start):
    w, state = checkpoint(kind)
    for name, first in itertools.product(state, (False, True)):
        shards = [{name: state[name]}, {key: each for key, each in state.items() if key != name}]
        layer = start()
        for shard in shards if first else shards[::-1]:
            layer.load_state_dict(shard, strict=False)
        assert holds(layer, w), (name, first)


@pytest.mark.parametrize("kind", ["gptq with zeros and order", "int4 with zeros and order", "nvfp4"])
def test_part_of_another_checkpoint_stops_a_layer_until_the_rest_comes(kind):
    w, state = checkpoint(kind)
    for name in state.keys() - {"bias", "weight_shape"}:
        _, layer = loaded(kind)
        layer.load_state_dict({name: state[name]}, strict=False)
        for use in (lambda layer: check(layer, w), nn.Module.state_dict, copy.deepcopy):
            with pytest.raises(RuntimeError, match=f"has loaded only {name} of"):
                use(layer.cpu())
        layer.load_state_dict(state)
        assert holds(layer, w)


def test_a_whole_checkpoint_replaces_part_of_one_in_another_format():
    (_, part), (w, whole), layer = checkpoint("awq"), checkpoint("mxfp4"), swapped()
    layer.load_state_dict({"qweight": part["qweight"]}, strict=False)
    layer.load_state_dict(whole)
    assert holds(layer, w)


def test_an_order_that_may_belong_to_either_checkpoint_is_not_dropped():
    (_, old), (w, new), layer = (
        checkpoint("gptq with zeros and order"),
        checkpoint("gptq with zeros and order"),
        swapped(),
    )
    del old["g_idx"]
    order = {"g_idx": new.pop("g_idx")}
    for shard in (old, order, new):
        layer.load_state_dict(shard, strict=False)
    with pytest.raises(RuntimeError, match="needs g_idx"):
        check(layer, w)
    layer.load_state_dict(order, strict=False)
    assert holds(layer, w)


def int32(*shape):
    return torch.zeros(shape, dtype=torch.int32)


BAD = [
    ("gptq", {"qweight": int32(K * 3 // 32, N), "qzeros": int32(2, 4)}, "3 bits"),
    ("gptq", {"scales": torch.ones(16, N).half(), "qzeros": int32(16, N // 8)}, "32, 64, 128 or K"),
    ("gptq", {"g_idx": int32(K)}, "128 columns in each group"),
    ("gptq", {"scales": torch.ones(N, 2).half()}, "scales has shape"),
    ("int4", {"weight_packed": int32(N, K // 4)}, "8 bits"),
    ("int4", {"weight_shape": torch.tensor([K, N])}, "size mismatch"),
    ("int4", {"qweight": int32(K // 8, N)}, "both qweight and weight_packed"),
    ("mxfp4", {"weight_scale": torch.full((N, K // 32), 3.0)}, "cannot hold"),
    ("modelopt", {"pre_quant_scale": torch.ones(K)}, "pre_quant_scale"),
]


@pytest.mark.parametrize(("kind", "change", "message"), BAD)
def test_a_weight_that_cannot_be_taken_is_named_and_changes_nothing(kind, change, message):
    state, (w, layer), dense = checkpoint(kind)[1] | change, loaded("awq"), swapped()
    for each in (layer, dense):
        with pytest.raises(RuntimeError, match=f"weight: .*{message}"):
            each.load_state_dict(state, strict=False)
    assert holds(layer, w) and type(dense) is tilesweep.Linear
    other = holder(state)
    vars(other).update(in_features=K, out_features=N)
    report = tilesweep.swap_report(
        tilesweep.swap_linears(nn.Sequential(other, dense), gptq_version=1)
    ).layers[0]
    assert (
        report.kind == "unchanged" and message in report.reason and other.state_dict().keys() == state.keys()
    )


def test_other_weights_are_refused():
    w, layer = loaded("int4")
    for other in (swapped(), swapped(fp8="row")):
        with pytest.raises(RuntimeError, match="takes only those"):
            layer.load_state_dict(other.state_dict(), strict=False)
    assert holds(layer, w)


def test_a_layer_in_another_kernels_order_is_left_alone():
    kind = type("ExllamaV2Linear", (QuantLinear,), {})
    model = tilesweep.swap_linears(nn.Sequential(kind(checkpoint("gptq")[1]), swapped()))
    assert type(model[0]) is kind and "own kernel's order" in str(tilesweep.swap_report(model))


def test_the_version_of_gptq_comes_from_the_layer_the_config_or_the_zeros():
    w, symmetric = make_weight("int4", N, K, **ZEROS), make_weight("int4", N, K)
    converted = QuantLinear(gptq(w, 2), qzero_format=lambda: 2)
    assert holds(tilesweep.swap_linears(converted, gptq_version=1), w)
    model = nn.Sequential(nn.Linear(K, N, bias=False).bfloat16())
    model.config = type(
        "Config", (), {"quantization_config": {"quant_method": "gptq", "checkpoint_format": "gptq_v2"}}
    )
    tilesweep.swap_linears(model)[0].load_state_dict(gptq(w, 2))
    assert holds(model[0], w)
    for version in (1, 2):
        assert holds(tilesweep.swap_linears(QuantLinear(gptq(symmetric, version))), symmetric)
    with pytest.warns(UserWarning, match="gptq_version"):
        assert holds(tilesweep.swap_linears(QuantLinear(gptq(w))), w)


def test_a_layer_whose_weight_is_read_stays_in_16_bits():
    class Reader(nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.layer = layer

        def forward(self, x):
            return self.layer(x.view(-1, self.layer.weight.shape[1]))

    w, state = checkpoint("gptq with zeros and order")
    taken = tilesweep.swap_linears(Reader(QuantLinear(state)), gptq_version=1).bfloat16().layer
    later = tilesweep.swap_linears(Reader(nn.Linear(K, N).bfloat16()), gptq_version=1).layer
    later.load_state_dict(state)
    for layer in (taken, later):
        assert type(layer) is tilesweep.Linear and torch.equal(layer.weight.double(), w.values())
    with pytest.raises(RuntimeError, match="all its tensors at once"):
        later.load_state_dict({"g_idx": w.g_idx}, strict=False)


def test_loading_keeps_the_addresses_that_graphs_hold():
    (_, layer), (w, state) = loaded("int4 with zeros and order"), checkpoint("gptq with zeros and order")
    addresses = [each.data_ptr() for each in layer.buffers()]
    layer.load_state_dict(state)
    assert [each.data_ptr() for each in layer.buffers()] == addresses and holds(layer, w)


@pytest.mark.parametrize("name", ["weight", "row_scales"])
def test_buffers_may_be_moved_but_not_written(name):
    (w, layer), other = loaded("mxfp4"), loaded("mxfp4")[1]
    setattr(layer, name, getattr(layer, name).clone())
    check(layer, w)
    getattr(layer, name).copy_(getattr(other, name) * 2)
    with pytest.raises(RuntimeError, match="no longer belong together"):
        check(layer, w)
    layer.load_state_dict(compressed(w), strict=False)
    check(layer, w)


def test_int4_scales_follow_the_models_type():
    (w, layer), x = loaded("awq"), torch.randn(M, K)
    exact = x @ w.values().float().T + BIAS
    with pytest.warns(UserWarning, match=r"model\.to\(torch\.float16\)"):
        assert error(layer(x.half()), exact) < 0.002
    assert layer.half().state_dict()["weight_scale"].dtype == torch.float16 and holds(layer, w)
    assert error(layer.float()(x), exact) < 1e-5


@pytest.mark.parametrize("kind", ["gptq with zeros and order", "nvfp4"])
@torch.enable_grad()
def test_a_layer_compiles_and_passes_gradients(kind, device):
    w, layer = loaded(kind)
    torch.compiler.reset()
    for each in (layer.to(device), torch.compile(layer, fullgraph=True, backend="aot_eager")):
        with torch.no_grad():
            check(each, w)
        x = torch.randn(M, K, device=device).bfloat16().requires_grad_()
        each(x).sum().backward()
        assert error(x.grad.cpu(), w.values().sum(0).expand(M, K)) < 0.01


@pytest.mark.parametrize("kind", ["gptq with zeros and order", "modelopt"])
def test_accelerate_loads_a_checkpoint(kind, tmp_path):
    accelerate = pytest.importorskip("accelerate")
    w, state = checkpoint(kind)
    torch.save({f"0.{name}": each for name, each in state.items()}, tmp_path / "w.bin")
    for layer in (swapped(), loaded("awq")[1]):
        accelerate.load_checkpoint_in_model(nn.Sequential(layer), str(tmp_path / "w.bin"))
        assert holds(layer, w)
