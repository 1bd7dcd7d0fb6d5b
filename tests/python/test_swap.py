"""Which layers swap_linears changes, what it says, and that the model still runs."""

import copy
import warnings

import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from torch import nn
from torch.nn import functional as F

from .cases import error

WIDTH = 128
pytestmark = pytest.mark.usefixtures("no_grad")


def layers(**sizes):
    return nn.ModuleDict({name: nn.Linear(WIDTH, n) for name, n in sizes.items()})


@pytest.fixture
def model():
    def block():
        return nn.ModuleDict({"self_attn": layers(q=WIDTH), "mlp": layers(down=WIDTH, gate=32, score=4)})

    blocks = nn.ModuleList(block() for _ in range(11))
    return nn.ModuleDict({"layers": blocks, "lm_head": nn.Linear(WIDTH, 256)}).bfloat16()


@pytest.fixture
def x():
    return torch.randn(2, 5, WIDTH).bfloat16()


def names(model, kind):
    return {each.name for each in tilesweep.swap_report(model).layers if each.kind == kind}


def endings(model, kind):
    return {name.rpartition(".")[2] for name in names(model, kind)}


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, {"gate", "score", "lm_head"}),
        ({"keep_16_bit": ["down"]}, {"down", "gate", "score", "lm_head"}),
        ({"keep_16_bit": "self_attn", "quantize": ["lm_head"]}, {"q", "gate", "score"}),
        ({"keep_16_bit": ()}, {"score"}),
    ],
)
def test_the_head_routers_and_tiny_layers_stay_unless_asked(model, options, kept):
    assert endings(tilesweep.swap_linears(model, fp8="row", **options), "16-bit") == kept


def test_the_gates_of_qwen_stay():
    model = layers(shared_expert_gate=1, in_proj_ba=64, in_proj_qkvz=64).bfloat16()
    assert names(tilesweep.swap_linears(model, fp8="row"), "FP8 by row") == {"in_proj_qkvz"}


def test_a_name_covers_its_subtree_and_no_more(model):
    tilesweep.swap_linears(model, skip=["self_attn", "layers.1"])
    within = {f"layers.1.mlp.{name}" for name in ("down", "gate", "score")}
    assert names(model, "unchanged") == within | {f"layers.{index}.self_attn.q" for index in range(11)}


@pytest.mark.parametrize("argument", ["skip", "keep_16_bit", "quantize"])
def test_a_misspelt_name_is_reported(model, argument):
    with pytest.warns(UserWarning, match=f"{argument} names 'self_atn'.*Did you mean 'self_attn'"):
        tilesweep.swap_linears(model, **{argument: ["self_atn"]})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tilesweep.swap_linears(model, **{argument: ["lm_head", "router", "layers.*.mlp"]})


def test_it_says_what_it_swapped_what_it_left_and_why(model, capsys):
    model["conv"], model["wide"] = nn.Conv1d(WIDTH, WIDTH, 3), nn.Linear(WIDTH, WIDTH)
    tilesweep.swap_linears(model, fp8="row")
    said = capsys.readouterr().err
    assert "swapped 45 of 47 layers, which hold 87%" in said and "FP8 by row: q, down\n" in said
    assert "16-bit: lm_head (the head)" in said and "unchanged: conv (Conv1d is not nn.Linear)" in said
    assert "unchanged: wide (it is torch.float32, not bf16 or fp16)" in said
    assert "(lm_head): tilesweep.Linear(" in str(model) and "(q): tilesweep.Fp8Linear(" in str(model)
    assert "note='a router'" in str(model)
    tilesweep.swap_linears(model, fp8="block")
    assert "FP8 by row: q, down (already quantised, so not made fp8='block')" in capsys.readouterr().err
    tilesweep.swap_linears(model, verbose=False)
    assert not capsys.readouterr().err


def helper(layer, x):
    return x @ layer.weight.to(x.dtype).T


READS = {
    "type": lambda self, x: self.a(x.to(self.a.weight.dtype)),
    "cast": lambda self, x: F.linear(x.float(), self.a.weight.float()),
    "helper": lambda self, x: helper(self.a, x),
    "getattr": lambda self, x: x @ getattr(self.a, "weight").to(x.dtype),  # noqa: B009
    "loop": lambda self, x: sum(x @ each.weight.to(x.dtype) for each in self.many),
    "index": lambda self, x: x @ self.many[1].weight.to(x.dtype),
    "grandchild": lambda self, x: x @ self.inner.c.weight.to(x.dtype),
    "parameters": lambda self, x: self.a(x.to(next(self.parameters()).dtype)),
}


def reader(forward):
    model = type("Reader", (nn.Module,), {"forward": forward})()
    model.a, model.b, *many = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
    model.many, model.inner = nn.ModuleList(many), nn.ModuleDict({"c": copy.deepcopy(model.a)})
    return model.bfloat16()


@pytest.mark.parametrize("read", READS)
def test_a_weight_that_another_module_reads_stays(read, x):
    model = reader(READS[read])
    expected = model(x)
    assert error(tilesweep.swap_linears(model, fp8="row")(x), expected) < 0.01
    assert "Reader reads its weight" in str(model)


def test_only_the_weights_that_are_read_stay():
    model = reader(lambda self, x: x.to(self.b.weight.device) @ self.a.weight)
    assert names(tilesweep.swap_linears(model, fp8="row"), "16-bit") == {"a"}


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("hooked", [False, True])
def test_the_transformer_of_pytorch_runs(hooked, x):
    layer = nn.TransformerEncoderLayer(WIDTH, 4, WIDTH, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).bfloat16().eval()
    if hooked:  # The layer then gives nested tensors to its linear layers.
        model.layers[0].linear1.register_forward_hook(lambda *_: None)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    expected = model(x, src_key_padding_mask=padding)
    tilesweep.swap_linears(model, fp8="row")
    assert error(model(x, src_key_padding_mask=padding), expected) < 0.02


@pytest.mark.parametrize("fp8", [None, "row"])
def test_what_the_kernels_do_not_take_still_runs(fp8, x):
    stock = nn.Linear(WIDTH, WIDTH).bfloat16()
    layer = tilesweep.swap_linears(copy.deepcopy(stock), fp8=fp8)
    nested = torch.nested.nested_tensor([x[0], x[1, :3]], layout=torch.jagged)
    uses = [
        lambda each: torch.vmap(each)(x),
        lambda each: torch.func.jvp(each, (x,), (x,))[1],
        lambda each: torch.func.grad(lambda x: each(x).float().square().sum())(x),
        lambda each: each(nested).values(),
        lambda each: each.float()(x.float()),
    ]
    for use in uses:
        assert error(use(layer), use(stock)) < 0.06
    assert layer.to("meta")(x.float().to("meta")).shape == x.shape


@pytest.mark.parametrize("compiled", [False, True])
@torch.enable_grad()
def test_gradients_pass_through_an_fp8_layer(compiled, x):
    stock = nn.Linear(WIDTH, WIDTH).bfloat16()
    layer = tilesweep.swap_linears(copy.deepcopy(stock), fp8="row")
    run = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    gradient = torch.randn_like(x.requires_grad_())
    ours = torch.autograd.grad(run(x), (x, layer.bias), gradient)
    theirs = torch.autograd.grad(stock(x), (x, stock.bias), gradient)
    assert all(error(*pair) < 0.04 for pair in zip(ours, theirs, strict=True))


@pytest.mark.parametrize(
    ("hip", "backend", "ours"),
    [("7.0", "auto", False), ("7.0", "tilesweep", True), (None, "auto", True), (None, "pytorch", False)],
)
def test_on_rocm_16_bit_layers_call_pytorch_unless_asked(hip, backend, ours, x, monkeypatch):
    from tilesweep._submit import recording

    with monkeypatch.context() as patch:
        patch.setattr(torch.version, "hip", hip)
        layer = tilesweep.swap_linears(nn.Linear(WIDTH, WIDTH).bfloat16(), backend_16_bit=backend)
    with recording() as calls:
        layer(x)
    assert len(calls) == ours and ("pytorch" not in str(layer)) == ours
    tilesweep.warm_up(layer, 1)


@pytest.mark.parametrize("fp8", [None, "row"])
def test_a_model_that_accelerate_dispatched_is_swapped(fp8, x, tmp_path):
    accelerate = pytest.importorskip("accelerate")
    model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(2))).bfloat16()
    expected = model(x)
    accelerate.dispatch_model(model, {"0": "cpu", "1": "disk"}, offload_dir=tmp_path)
    tilesweep.swap_linears(model, fp8=fp8)
    families = [tilesweep.explain(layer, x)["family"] for layer in model]
    assert families == ["GEMM-A8W8" if fp8 else "GEMM-A16W16", "GEMM-A16W16"]
    tilesweep.warm_up(model, 1)
    assert error(model(x), expected) < 0.06 and model[1].weight.is_meta
    accelerate.hooks.remove_hook_from_module(model, recurse=True)
    assert error(tilesweep.swap_linears(model, fp8="row")(x), expected) < 0.06
    assert names(model, "FP8 by row") == {"0", "1"}


@pytest.mark.parametrize("offload_buffers", [False, True])
def test_a_swapped_model_can_be_offloaded(offload_buffers, x, tmp_path):
    accelerate = pytest.importorskip("accelerate")
    model = tilesweep.swap_linears(nn.Sequential(nn.Linear(WIDTH, WIDTH)).bfloat16(), fp8="row")
    expected = model(x)
    accelerate.disk_offload(model, tmp_path, "cpu", offload_buffers=offload_buffers)
    assert torch.equal(model(x), expected) and torch.equal(model(x), expected)
