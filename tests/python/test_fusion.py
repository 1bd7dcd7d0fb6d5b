"""swap_linears runs layers that share an input as one product, and only where that cannot change a number."""

import copy
import functools
import gc
import io
import weakref

import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from tilesweep import _library, _submit
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune

from .cases import error

pytestmark = pytest.mark.usefixtures("no_grad")
WIDTH = 128
FUSED, APART = [(3 * WIDTH, 0), (2 * WIDTH, 1)], [(WIDTH, 0)] * 5


def passed_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        for name in ("q", "k", "v", "gate", "up"):
            self.add_module(name, nn.Linear(WIDTH, WIDTH, dtype=torch.bfloat16))
        self.act, self.norm = nn.SiLU(), nn.LayerNorm(32, dtype=torch.bfloat16)


class Block(Layers):
    @passed_on
    def forward(self, x, scale=1.0):
        q = self.norm(self.q(x).view(len(x), -1, 32)).transpose(0, 1)
        k = self.k(x).view(-1, 32).view(len(x), -1, 32).transpose(0, 1)
        v = self.v(x)
        v = v.view(len(x), -1, 32).transpose(0, 1)
        x = x + (q * k + v).transpose(0, 1).flatten(1) * scale
        return self.act(self.gate(x)) * self.up(x)


class Flattens(Layers):
    def forward(self, x):
        q, k, v = self.q(x), self.k(x), self.v(x)
        return q.view(-1) + k.view(-1) * v.view(-1)


class NamesItsParts(Layers):
    def forward(self, x):
        gate = self.gate(x)
        up = self.up(x)
        return up * F.silu(gate)


class CrossAttends(Layers):
    def forward(self, x):
        other = x.flip(0)
        q = self.q(x).view(-1, 4, 32).transpose(0, 1)
        k = self.k(other).view(-1, 4, 32).transpose(0, 1)
        return q + k * self.v(other).view(-1, 4, 32).transpose(0, 1)


class Rebinds(Layers):
    def forward(self, x):
        x = self.q(x)
        return x + self.k(x) + self.v(x)


class WritesInPlace(Layers):
    def forward(self, x):
        x = x.clone()
        alias = x[:]
        q = self.q(x)
        alias.mul_(2)
        k = self.k(x)
        alias[0] = 1
        gate = self.gate(x)
        x += 1
        return q + k + self.v(x) + self.act(gate) * self.up(x)


class WritesInsideAnExpression(Layers):
    def forward(self, x):
        x = x.clone()
        gate = self.gate(x)
        return (
            x.neg_() + self.act(gate) * self.up(x) + self.q(x) + self.act(x.mul_(2)) + self.k(x) + self.v(x)
        )


class MaySkip(Layers):
    def forward(self, x):
        q = self.q(x) if len(x) > 100 else x
        return q + self.k(x) + self.v(x)


class UsesTheGateAgain(Layers):
    def forward(self, x):
        gate = self.gate(x)
        return self.act(gate) * self.up(x) + gate


class GatesAnotherInput(Layers):
    def forward(self, x):
        other = x.flip(0)
        return self.act(self.gate(x)) * self.up(other)


def products(model, x):
    """The N and the activation of each product."""
    with _submit.recording() as calls:
        model(x)
    fields = [_library.GEMM_ARGS.unpack(call.args) for call in calls if call.kind is _submit.GEMM]
    return [(each[6], each[-2]) for each in fields]


def swapped(stock, **options):
    return tilesweep.swap_linears(copy.deepcopy(stock), verbose=False, **options)


@pytest.fixture
def x():
    return torch.randn(6, WIDTH).bfloat16()


@pytest.mark.parametrize(
    ("kind", "fused"),
    [
        (Block, [("gate", "up"), ("q", "k", "v")]),
        (Flattens, [("q", "k", "v")]),
        (NamesItsParts, [("gate", "up")]),
        (CrossAttends, [("k", "v")]),
        *((each, []) for each in (Rebinds, WritesInPlace, WritesInsideAnExpression, MaySkip)),
        *((each, []) for each in (UsesTheGateAgain, GatesAnotherInput)),
    ],
)
def test_only_calls_that_must_get_the_same_input_are_fused(kind, fused, x):
    stock = kind()
    model = swapped(stock)
    assert isinstance(model, kind) and list(tilesweep.swap_report(model).fused) == fused
    assert error(model(x), stock(x)) < 0.01
    saved = sum(len(each) - 1 for each in fused)
    assert len(products(model, x)) == len(products(swapped(stock, fuse=False), x)) - saved


def as_int4(stock):
    for name, layer in list(stock.named_children()):
        if isinstance(layer, nn.Linear):
            codes = torch.randint(16, (WIDTH, WIDTH), dtype=torch.uint8)
            scales = (torch.rand(WIDTH, 4) / 50).bfloat16()
            weight = tilesweep.pack_4bit(codes, scales, codes[:, :4].contiguous(), format="int4")
            stock.add_module(name, tilesweep.FourBitLinear(weight, layer.bias))
    return stock


@pytest.mark.parametrize("format", [None, "row", "block", "int4"])
def test_each_format_is_fused_and_saves_what_it_did(format, device, x, tmp_path):
    if device == "cuda" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("gate and up are fused only on Hopper")
    stock, x = (as_int4(Block()) if format == "int4" else Block()).to(device), x.to(device)
    options = {"fp8": format, "quantize": ["gate"]} if format in ("row", "block") else {}
    model, apart = swapped(stock, **options), swapped(stock, fuse=False, **options)
    assert (products(model, x), products(apart, x)) == (FUSED, APART)
    result = model(x)
    assert error(result, apart(x)) < 0.02
    state, expected = model.state_dict(), apart.state_dict()
    assert list(state) == list(expected)
    assert all(torch.equal(state[key].float(), expected[key].float()) for key in state)
    assert all(
        each.untyped_storage().nbytes() == each.nbytes for each in (*model.parameters(), *model.buffers())
    )

    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    loaded = swapped(Block().to(device), **options)
    loaded.load_state_dict(state)
    for each in (copy.deepcopy(model), torch.load(file, weights_only=False), loaded, model.cpu().to(device)):
        assert products(each, x) == FUSED and torch.equal(each(x), result)
    torch.compiler.reset()
    graphs = []
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    assert torch.equal(compiled(x), result) and graphs[0].code.count("tilesweep.joined_gemm") == 2


def test_safetensors_does_not_take_fused_layers_for_tied_ones(x, tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    model, other = swapped(Block()), swapped(Block())
    safetensors.save_model(model, tmp_path / "model.safetensors")
    safetensors.load_model(other, tmp_path / "model.safetensors")
    assert torch.equal(other(x), model(x))


def test_a_model_keeps_no_old_weights_alive_and_moves_none_that_stay(x):
    model = swapped(Block())
    model(x)
    storage, address = weakref.ref(model.k.weight.untyped_storage()), model.k.weight.data_ptr()
    model.to("cpu").load_state_dict(Block().state_dict())
    assert tilesweep.swap_linears(model).k.weight.data_ptr() == address
    assert products(model.half(), x.half()) == FUSED
    gc.collect()
    assert storage() is None


def double(module, inputs, output):
    return 2 * output


CHANGES = {
    "a hook": lambda model: model.k.register_forward_hook(double),
    "a hook on the input": lambda model: model.up.register_forward_pre_hook(lambda _, inputs: -inputs[0]),
    "a hook on the activation": lambda model: model.act.register_forward_hook(double),
    "another activation": lambda model: setattr(model, "act", nn.ReLU()),
    "a wrapper": lambda model: setattr(model, "v", nn.Sequential(model.v, nn.Tanh())),
    "another forward": lambda model: setattr(model.q, "forward", torch.sin),
    "new data": lambda model: setattr(model.k.weight, "data", -model.k.weight.data),
    "no bias": lambda model: setattr(model.up, "bias", None),
    "a write": lambda model: model.v.weight.data.mul_(2),
    "assignment": lambda model: model.load_state_dict(
        {k: -v for k, v in model.state_dict().items()}, assign=True
    ),
    "pruning": lambda model: prune.l1_unstructured(model.gate, "weight", 0.5),
    "a parametrisation": lambda model: nn.utils.parametrize.register_parametrization(
        model.k, "weight", nn.ReLU()
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_later_changes_to_the_layers_count(change, x):
    stock = Block()
    model, before = swapped(stock), stock(x)
    model(x)
    for each in (stock, model):
        CHANGES[change](each)
    assert error(model(x), stock(x)) < 0.01 < error(before, stock(x))


def test_a_compiled_model_stays_right_when_its_weights_move_apart(x):
    stock = Block()
    model = swapped(stock)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    compiled(x)
    for each in (stock.k, stock.up, model.k, model.up):
        each.weight.data = -each.weight.data
    assert error(compiled(x), stock(x)) < 0.01


def test_a_class_that_is_patched_later_runs_its_new_forward(x, monkeypatch):
    model = swapped(Block())
    monkeypatch.setattr(Block, "forward", lambda self, x: x)
    assert model(x) is x


def test_parameters_that_share_memory_stay_tied():
    stock = Block()
    stock.twin = nn.Parameter(stock.k.weight.data)
    assert tilesweep.swap_report(tilesweep.swap_linears(stock)).fused == (("gate", "up"),)
    assert stock.twin.data_ptr() == stock.k.weight.data_ptr()


@torch.enable_grad()
def test_training_changes_the_fused_weights(x):
    stock = Block()
    model, before = swapped(stock), stock(x)
    for each in (stock, model):
        each(x).square().sum().backward()
        torch.optim.SGD(each.parameters(), lr=0.01).step()
    assert (
        max(error(p.grad, q.grad) for p, q in zip(model.parameters(), stock.parameters(), strict=True)) < 0.02
    )
    with torch.no_grad():
        assert products(model, x) == FUSED and error(model(x), stock(x)) < 0.03 < error(before, stock(x))


def test_results_are_not_copied_out_of_a_large_product():
    assert products(swapped(Flattens()), torch.zeros(300, WIDTH).bfloat16()) == APART[:3]


def test_gate_and_up_stay_apart_on_a_gpu_without_the_fast_kernel(x, monkeypatch):
    monkeypatch.setattr("tilesweep.fusion.modules.has_fast_kernels", lambda device: False)
    assert products(swapped(Block()), x) == [FUSED[0], *APART[:2]]


def test_warm_up_and_tuning_cover_what_the_model_calls(x):
    from tilesweep.planning import calls_of

    model = swapped(Block())
    for _ in range(2):
        planned = [_library.GEMM_ARGS.unpack(call.args) for call in calls_of(model, 1)]
        assert sorted((each[6], each[-2]) for each in planned) == sorted(products(model, x))
        model.k.register_forward_hook(double)
