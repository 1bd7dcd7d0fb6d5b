"""No way of loading weights leaves an FP8 layer with codes and scales that do not belong together."""

import copy
import pickle

import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from torch import nn

from .cases import FP8, error

M, N, K = 24, 144, 272
FNUZ = torch.float8_e4m3fnuz
pytestmark = pytest.mark.usefixtures("no_grad")


def stock(gain=1):
    model = nn.Sequential(nn.Linear(K, N)).bfloat16()
    model[0].weight *= gain * torch.logspace(-1, 1, N)[:, None]
    return model


def swapped(scaling="row", gain=1):
    return tilesweep.swap_linears(stock(gain), fp8=scaling)


@pytest.fixture
def x():
    return torch.randn(M, K).bfloat16()


@pytest.fixture(params=["row", "block"])
def source(request):
    return swapped(request.param, gain=7)


def renamed(state, name="0.weight_scale_inv"):
    return {name if key == "0.weight_scale" else key: each for key, each in state.items()}


def test_a_state_dict_has_the_form_of_the_first_release(source):
    forms = {key: (each.dtype, each.shape) for key, each in source.state_dict().items()}
    assert forms == {
        "0.bias": (torch.bfloat16, (N,)),
        "0.weight": (FP8, (N, K)),
        "0.weight_scale": (torch.float32, (N,) if source[0].scaling == "row" else (2, 3)),
    }


def test_a_layer_pickled_by_the_first_release_runs(source, x):
    ours = vars(nn.Module()).keys() | {"in_features", "out_features", "scaling"}
    state = {name: each for name, each in vars(source[0]).items() if name in ours}
    layer = object.__new__(pickle.loads(b"ctilesweep.layers\nFp8Linear\n."))
    layer.__setstate__(state)
    assert torch.equal(layer(x), source(x))


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("scaling", ["row", "block"])
@pytest.mark.parametrize("name", ["0.weight_scale", "0.weight_scale_inv"])
def test_fp8_weights_load_as_they_are(source, scaling, name, assign, x):
    model = swapped(scaling)
    model.load_state_dict(renamed(source.state_dict(), name), assign=assign)
    assert model[0].scaling == source[0].scaling and torch.equal(model(x), source(x))


@pytest.mark.parametrize("shape", [(N, 1), (1, N), (), (1,)])
def test_the_forms_of_published_row_scales(shape, x):
    codes, scale = (100 * torch.randn(N, K)).clamp(-448, 448).to(FP8), torch.rand(shape).bfloat16()
    model = swapped()
    state = {"0.weight": codes, "0.weight_scale": scale, "0.input_scale": torch.ones(1)}
    model.load_state_dict(state | {"0.bias": torch.zeros(N)})
    assert error(model(x), x.float() @ (codes.float() * scale.reshape(-1, 1)).T) < 0.04


def test_loading_keeps_the_addresses_that_graphs_hold(source):
    model = swapped(source[0].scaling)
    addresses = [each.data_ptr() for each in model.buffers()]
    for other in (source, stock()):
        model.load_state_dict(other.state_dict())
        assert [each.data_ptr() for each in model.buffers()] == addresses


def test_a_model_on_the_meta_device_needs_no_16_bit_weights(source, x):
    for state in (renamed(source.state_dict()), stock().state_dict()):
        with torch.device("meta"):
            model = swapped()
        model.load_state_dict(state, assign=True)
        loaded = swapped()
        loaded.load_state_dict(state)
        assert torch.equal(model(x), loaded(x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_state_dict_that_was_cast_is_still_codes(source, dtype, x):
    expected = source(x)
    for model in (swapped(), source):
        model.load_state_dict({key: each.to(dtype) for key, each in source.state_dict().items()})
        assert error(model(x), expected) < 0.01


def test_16_bit_weights_beside_an_old_scale_are_quantised_anew(source, x):
    other = stock()
    source.load_state_dict(copy.deepcopy(source.state_dict()) | other.state_dict())
    assert error(source(x), other(x)) < 0.06


@pytest.mark.parametrize("first", ["0.weight", "0.weight_scale"])
def test_codes_and_scales_may_be_in_different_shards(source, first, x):
    model, state = swapped(), source.state_dict()
    model.load_state_dict({first: state.pop(first)}, strict=False)
    for use in (lambda: model(x), model.state_dict, lambda: model.cpu()(x)):
        with pytest.raises(RuntimeError, match=f"has loaded only {first[2:]} of"):
            use()
    model.load_state_dict(state, strict=False)
    assert torch.equal(model(x), source(x))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"0.weight_scale": torch.ones(3, 5)}, r"scale has shape \[3, 5\]"),
        ({"0.weight_scale": torch.ones(N, dtype=torch.uint8)}, "scale is torch.uint8"),
        ({"0.weight": torch.ones(N, K).to(torch.float8_e5m2)}, "e5m2"),
        ({"0.weight": torch.ones(N, K, dtype=torch.int8)}, "int8"),
        ({"0.weight": torch.ones(N, K)}, "codes or weights"),
        ({"0.weight": torch.ones(K, N).to(FP8)}, "size mismatch"),
        ({"0.weight_zero_point": torch.ones(N, 1)}, "zero points"),
    ],
)
def test_a_bad_weight_is_named_and_changes_nothing(change, message, x):
    model = swapped()
    before, state = model(x), swapped(gain=7).state_dict() | change
    with pytest.raises(RuntimeError, match=rf"0\.weight: .*{message}"):
        model.load_state_dict(state | {"0.bias": model[0].bias}, strict=False)
    assert torch.equal(model(x), before)


def test_a_16_bit_layer_does_not_take_codes_for_weights(source, x):
    model = tilesweep.swap_linears(stock())
    model.load_state_dict(renamed(source.state_dict()))
    assert error(model(x), source(x)) < 0.04
    with pytest.raises(RuntimeError, match="needs its scale"):
        model.load_state_dict({"0.weight": source[0].weight}, strict=False)


def every_code(dtype):
    codes = torch.arange(256, dtype=torch.uint8).repeat(N * K // 256).view(N, K)
    return {"weight": codes.view(dtype), "weight_scale": torch.rand(N) + 1}


def values(tensors):
    return tensors["weight"].float() * tensors["weight_scale"][:, None]


def test_e4m3fn_loads_into_the_layers_of_gfx942_and_back():
    layer, state = tilesweep.Fp8Linear(torch.randn(N, K)), every_code(FP8)
    layer.weight = layer.weight.view(FNUZ)
    layer.load_state_dict(state)
    assert layer.weight.dtype == FNUZ and torch.equal(layer.weight_scale, 2 * state["weight_scale"])
    back = tilesweep.Fp8Linear(torch.randn(N, K))
    back.load_state_dict(layer.state_dict())
    for each in (layer, back):
        torch.testing.assert_close(values(each.state_dict()), values(state), rtol=0, atol=0, equal_nan=True)


def test_the_largest_code_of_gfx942_does_not_become_nan():
    layer, state = tilesweep.Fp8Linear(torch.randn(N, K)), every_code(FNUZ)
    layer.load_state_dict(state)
    assert layer.weight.dtype == FP8
    torch.testing.assert_close(values(layer.state_dict()), values(state), rtol=0, atol=2**-9, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("cast", [nn.Module.type, nn.Module.to])
def test_casting_a_layer_leaves_its_codes(source, cast, dtype, x):
    expected = source(x)
    result = cast(source, dtype)(x.to(dtype))
    assert source[0].weight.dtype == FP8 and result.dtype == dtype and error(result, expected) < 0.04


WRITES = {
    "copy": lambda model, w: model.state_dict()["0.weight"].copy_(w),
    "buffer": lambda model, w: setattr(model[0], "weight", w.to(FP8)),
    "data": lambda model, w: setattr(model[0].weight, "data", w.to(FP8)),
}


@pytest.mark.parametrize("write", WRITES)
def test_new_codes_under_old_scales_are_refused_until_a_load(source, write, x):
    other = stock()
    WRITES[write](source, other[0].weight)
    compiled = torch.compile(source, fullgraph=True, backend="eager")
    torch.compiler.reset()
    for use in (lambda: compiled(x), lambda: source(x), source.state_dict, source.cpu):
        with pytest.raises(Exception, match="weight changed, but weight_scale did not"):
            use()
    source.load_state_dict(other.state_dict())
    assert error(source(x), other(x)) < 0.06


def test_buffers_that_were_moved_one_by_one_compile(source, x):
    expected = source(x)
    source[0].weight, source[0].weight_scale = source[0].weight.clone(), source[0].weight_scale.clone()
    torch.compiler.reset()
    assert torch.equal(torch.compile(source, fullgraph=True, backend="aot_eager")(x), expected)


def test_a_16_bit_weight_that_is_assigned_is_quantised(source, x):
    other = stock()
    source[0].weight, source[0].bias = other[0].weight, other[0].bias
    assert error(source(x), other(x)) < 0.06 and source[0].weight.dtype == FP8


@pytest.mark.parametrize(
    "options", [{}, {"device_map": {"": "cpu"}}, {"device_map": {"": "cpu"}, "dtype": "bfloat16"}]
)
@pytest.mark.parametrize("kind", ["16-bit", "ours", "inverse"])
def test_accelerate_loads_rightly_or_is_found_out(kind, options, tmp_path, x):
    accelerate = pytest.importorskip("accelerate")
    other = stock(7) if kind == "16-bit" else swapped("block", 7)
    torch.save(renamed(other.state_dict()) if kind == "inverse" else other.state_dict(), tmp_path / "w.bin")
    model = swapped("block")
    accelerate.load_checkpoint_in_model(model, str(tmp_path / "w.bin"), **options)
    # With a device map it skips keys that it does not know, and casts weights to FP8 with no scale.
    if options and (kind == "inverse" or (kind == "16-bit" and "dtype" not in options)):
        with pytest.raises(RuntimeError, match="load_state_dict"):
            model(x)
    else:
        assert error(model(x), other(x)) < 0.06


def test_layers_made_in_inference_mode_run(x):
    other = stock()
    with torch.inference_mode():
        model = tilesweep.swap_linears(copy.deepcopy(other), fp8="row")
    assert error(model(x), other(x)) < 0.06
