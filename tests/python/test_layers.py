import copy
import io

import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from torch import nn

from .cases import FP8, error

M, WIDTH = 24, 272


class Scaled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(144, WIDTH)
        self.up = nn.Linear(WIDTH, 144)
        self.down = nn.Linear(144, WIDTH, bias=False)
        self.again = self.up
        self.custom = Scaled(WIDTH, WIDTH)
        self.tied = nn.Linear(WIDTH, 144, bias=False)
        self.tied.weight = self.embedding.weight
        self.lm_head = nn.Linear(WIDTH, 144)

    def forward(self, tokens):
        x = self.down(self.up(self.embedding(tokens)).relu())
        return self.lm_head(self.custom(x)) + self.again(x) + self.tied(x) / 16


@pytest.fixture
def stock(device):
    return Model().to(device, torch.bfloat16)


@pytest.fixture
def tokens(device):
    return torch.randint(144, (4, 6), device=device)


def kinds(model):
    return {name: type(layer) for name, layer in model.named_children() if name != "embedding"}


def test_a_swapped_model_keeps_its_parameters_hooks_and_gradients(stock, tokens):
    model = copy.deepcopy(stock)
    parameters, seen = list(model.parameters()), []
    model.up.register_forward_hook(lambda *_: seen.append(1))
    assert tilesweep.swap_linears(model, skip=["down"]) is model
    ours = dict.fromkeys(["up", "tied", "lm_head"], tilesweep.Linear)
    assert kinds(model) == ours | {"down": nn.Linear, "custom": Scaled}
    assert list(map(id, model.parameters())) == list(map(id, parameters))
    assert model.state_dict().keys() == stock.state_dict().keys()
    results = [each(tokens) for each in (model, stock)]
    assert error(*results) < 0.01 and seen == [1, 1]
    for result in results:
        result.float().square().sum().backward()
    assert all(error(a.grad, b.grad) < 0.03 for a, b in zip(parameters, stock.parameters(), strict=True))


@pytest.mark.parametrize("scaling", ["row", "block"])
@torch.no_grad()
def test_fp8_spares_the_head_and_tied_weights(scaling, stock, tokens):
    model = tilesweep.swap_linears(copy.deepcopy(stock), fp8=scaling)
    quantized = dict.fromkeys(["up", "down"], tilesweep.Fp8Linear)
    assert kinds(model) == quantized | {
        "tied": tilesweep.Linear,
        "lm_head": tilesweep.Linear,
        "custom": Scaled,
    }
    assert model.tied.weight is model.embedding.weight
    assert model.up.weight_scale.shape == ((144,) if scaling == "row" else (2, 3))
    result = model(tokens)
    assert 0 < error(result, stock(tokens)) < 0.08
    assert torch.equal(torch.compile(model, fullgraph=True, backend="aot_eager")(tokens), result)
    with torch.enable_grad():
        assert torch.equal(model(tokens), result)


@torch.no_grad()
def test_fp8_layers_survive_saving_loading_and_casting(stock, tokens, device):
    model = tilesweep.swap_linears(copy.deepcopy(stock), fp8="block")
    result = model(tokens)
    for state in (model.state_dict(), stock.state_dict()):
        other = tilesweep.swap_linears(Model().to(device, torch.bfloat16), fp8="block")
        other.load_state_dict(state)
        assert torch.equal(other(tokens), result)
    torch.save(model, saved := io.BytesIO())
    other = (
        torch.load(io.BytesIO(saved.getvalue()), weights_only=False).float().cpu().to(device, torch.bfloat16)
    )
    assert (other.up.weight.dtype, other.up.weight_scale.dtype) == (FP8, torch.float32)
    assert torch.equal(other(tokens), result)


def test_each_block_of_a_weight_has_its_own_scale(device):
    w = torch.randn(2, 200, 300, device=device)
    w[1, 128:, 256:] *= 1000
    q, scale = tilesweep.quantize_weight(w, "block")
    assert (scale > 1).nonzero().tolist() == [[1, 1, 2]]
    restored = q.float() * scale.repeat_interleave(128, 1).repeat_interleave(128, 2)[:, :200, :300]
    assert ((restored - w).abs() <= w.abs() / 16 + scale.max() / 512).all()


@torch.no_grad()
def test_autocast_converts_the_input(stock, device):
    x = torch.randn(M, WIDTH, device=device)
    for fp8 in (None, "row"):
        layer = tilesweep.swap_linears(copy.deepcopy(stock.up), fp8=fp8)
        with torch.autocast(device, torch.bfloat16):
            assert torch.equal(layer(x), layer(x.bfloat16()))


def test_a_swap_that_would_do_nothing_is_an_error():
    with pytest.raises(ValueError, match="bf16 or fp16"):
        tilesweep.swap_linears(Model())
    with pytest.raises(ValueError, match="'row' or 'block'"):
        tilesweep.swap_linears(Model().bfloat16(), fp8="tensor")
    with pytest.raises(ValueError, match="swap_linears"):
        tilesweep.warm_up(Model(), 8)


@torch.no_grad()
def test_nothing_compiles_after_a_warm_up(stock, device, restart_library, tmp_path):
    cache = tmp_path / "cache"
    restart_library(TILESWEEP_CACHE_DIR=cache)
    layer = tilesweep.swap_linears(stock.up, fp8="row")
    tilesweep.warm_up(layer, 4)
    compiled = sorted(cache.rglob("*"))
    for m in range(1, 5):
        layer(torch.randn(m, WIDTH, device=device).bfloat16())
    assert compiled and sorted(cache.rglob("*")) == compiled
