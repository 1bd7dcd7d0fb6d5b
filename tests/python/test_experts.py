"""The experts of transformers' models on tilesweep.moe."""

import copy
import io
import types

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")

import tilesweep
import torch
import transformers
from safetensors.torch import load_file
from tilesweep import _submit
from tilesweep.planning import calls_of
from tilesweep.tuning import _layers_of
from transformers import AutoConfig, AutoModelForCausalLM

from .cases import FP8, error

pytestmark = pytest.mark.usefixtures("no_grad")
TOKENS = torch.arange(3, 15).view(2, 6)
E, H, WIDTH = 4, 256, 128
SIZES = {"vocab_size": 64, "hidden_size": H, "num_hidden_layers": 1, "num_attention_heads": 4}
SIZES |= {"num_key_value_heads": 4, "intermediate_size": WIDTH, "num_experts_per_tok": 2}
CONFIGS = {
    "qwen3_moe": {"num_experts": E, "moe_intermediate_size": WIDTH},
    "mixtral": {"num_local_experts": E},
    "deepseek_v3": {"n_routed_experts": E, "moe_intermediate_size": WIDTH, "first_k_dense_replace": 0}
    | {"n_group": 1, "topk_group": 1, "q_lora_rank": 128, "kv_lora_rank": 128},
    "gpt_oss": {"num_local_experts": E},
}


def make(kind, **changes):
    config = AutoConfig.for_model(kind, **SIZES | CONFIGS[kind] | changes)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    for each in experts(model).parameters():
        each.data.normal_(0, 0.1)
    return model


def experts(model):
    return model.model.layers[0].mlp.experts


def routed(device="cpu"):
    weights, ids = torch.rand(9, E, generator=torch.Generator().manual_seed(1)).to(device).topk(2)
    return torch.linspace(0, 999, 9 * H, device=device).sin().view(9, H).bfloat16(), ids, weights.bfloat16()


def run(model, device="cpu"):
    return experts(model)(*routed(device))


def swapped(stock, **options):
    return tilesweep.swap_linears(copy.deepcopy(stock), verbose=False, **options)


def kind_of(model):
    return next(each for each in tilesweep.swap_report(model).layers if each.name.endswith(".experts"))


def assert_same_state(model, other):
    state, expected = model.state_dict(), other.state_dict()
    assert list(state) == list(expected)
    assert all(torch.equal(state[key].float(), expected[key].float()) for key in state)


@pytest.mark.parametrize("kind", CONFIGS)
def test_16_bit_experts_run_on_moe_and_save_what_they_did(kind, device, tmp_path):
    if device == "cuda" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("experts are swapped only on Hopper")
    stock = make(kind).to(device)
    model, tokens = swapped(stock), TOKENS.to(device)
    assert isinstance(experts(model), type(experts(stock))) and kind_of(model).kind == "16-bit"
    assert error(run(model, device), run(stock, device)) < 0.015
    assert_same_state(model, stock)
    with _submit.recording() as calls:
        model(tokens)
    assert [call.kind for call in calls].count(_submit.MOE) == 1
    assert set(_layers_of(calls)) == set(_layers_of(calls_of(model, tokens.numel())))

    other = swapped(make(kind).to(device))
    other.load_state_dict(stock.state_dict())
    assert torch.equal(other(tokens).logits, model(tokens).logits)
    model.save_pretrained(tmp_path)
    assert_same_state(type(stock).from_pretrained(tmp_path).to(device), stock)
    assert (
        error(experts(model.float())(routed(device)[0].float(), *routed(device)[1:]), run(stock, device))
        < 0.015
    )


@pytest.mark.parametrize(
    ("kind", "scaling"), [("qwen3_moe", "row"), ("mixtral", "block"), ("gpt_oss", "row")]
)
def test_fp8_experts_come_back_the_same(kind, scaling, tmp_path):
    pytest.importorskip("compressed_tensors")
    stock = make(kind)
    model = swapped(stock, fp8=scaling)
    result = run(model)
    assert kind_of(model).kind == f"FP8 by {scaling}" and error(result, run(stock)) < 0.1
    model.save_pretrained(tmp_path)
    saved = [each for key, each in load_file(tmp_path / "model.safetensors").items() if ".experts." in key]
    assert sum(each.dtype == FP8 for each in saved) == (3 * E if kind == "qwen3_moe" else 0)
    loaded, problems = type(stock).from_pretrained(tmp_path, output_loading_info=True)
    assert not any(problems.values()) and error(run(loaded), run(stock)) < 0.1

    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    with torch.device("meta"):
        empty = tilesweep.swap_linears(make(kind), fp8=scaling)
    empty.load_state_dict(model.state_dict(), assign=True)
    quantizing = swapped(make(kind), fp8=scaling)
    quantizing.load_state_dict(stock.state_dict())
    for each in (tilesweep.swap_linears(loaded), torch.load(file, weights_only=False), empty, quantizing):
        assert torch.equal(run(each), result)
    torch.compiler.reset()
    compiled = torch.compile(experts(model), backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(*routed()), result)
    assert error(run(model.float().bfloat16()), result) < 0.01


def test_codes_wait_for_their_scales_from_another_shard():
    source, model = swapped(make("mixtral"), fp8="block"), swapped(make("mixtral"), fp8="row")
    state = source.state_dict()
    scales = {key: state.pop(key) for key in list(state) if key.endswith("proj_scale_inv")}
    assert model.load_state_dict(state, strict=False).missing_keys == list(scales)
    with pytest.raises(RuntimeError, match="only part"):
        run(model)
    model.load_state_dict(scales, strict=False)
    assert torch.equal(run(model), run(source))
    with pytest.raises(RuntimeError, match="its scale is"):
        model.load_state_dict(state | {key: each[:2] for key, each in scales.items()})
    assert torch.equal(run(model), run(source))


def mxfp4_checkpoint(stock):
    """Gives a gpt-oss weights that MXFP4 holds exactly, and returns its state dict in that format."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    state = dict(stock.state_dict())
    for key in [key for key in state if key.endswith("_proj")]:
        _, k, n = state[key].shape
        blocks = state[f"{key}_blocks"] = torch.randint(256, (E, n, k // 32, 16), dtype=torch.uint8)
        scales = state[f"{key}_scales"] = torch.randint(120, 124, (E, n, k // 32), dtype=torch.uint8)
        state.pop(key).copy_(convert_moe_packed_tensors(blocks, scales))
    return state


def test_a_checkpoint_of_gpt_oss_stays_in_mxfp4(device, tmp_path):
    stock = make("gpt_oss").to(device)
    state = mxfp4_checkpoint(stock)
    model = swapped(make("gpt_oss"))
    for key in sorted(state):
        assert not model.load_state_dict({key: state[key]}, strict=False).unexpected_keys
    result = run(model.to(device), device)
    assert kind_of(model).kind == "MXFP4" and error(result, run(stock, device)) < 0.015
    assert model.state_dict().keys() == state.keys()
    assert all(torch.equal(each.cpu(), state[key].cpu()) for key, each in model.state_dict().items())
    assert torch.equal(run(copy.deepcopy(model), device), result)
    model.save_pretrained(tmp_path)
    assert load_file(tmp_path / "model.safetensors").keys() == state.keys()
    config = transformers.Mxfp4Config(dequantize=True)
    assert_same_state(type(stock).from_pretrained(tmp_path, quantization_config=config).to(device), stock)


def test_experts_that_transformers_holds_in_mxfp4_are_taken_over():
    mxfp4 = pytest.importorskip("transformers.integrations.mxfp4")
    if not hasattr(mxfp4, "Mxfp4GptOssMLP"):
        pytest.skip("this transformers routes gpt-oss differently")
    stock = make("gpt_oss")
    state, model = mxfp4_checkpoint(stock), copy.deepcopy(stock)

    def swizzled(tensor):
        layout = types.SimpleNamespace(unswizzle_data=lambda data: data.flip(0))
        return types.SimpleNamespace(storage=types.SimpleNamespace(layout=layout, data=tensor.mT.flip(0)))

    theirs, layer = mxfp4.Mxfp4GptOssExperts(model.config), model.model.layers[0]
    for name in ("gate_up_proj", "down_proj"):
        key = f"model.layers.0.mlp.experts.{name}"
        delattr(theirs, name)
        setattr(theirs, name, swizzled(state[f"{key}_blocks"].flatten(-2)))
        config = types.SimpleNamespace(weight_scale=swizzled(state[f"{key}_scales"]))
        setattr(theirs, f"{name}_precision_config", config)
        getattr(theirs, f"{name}_bias").copy_(state[f"{key}_bias"])
    layer.mlp = mxfp4.Mxfp4GptOssMLP(layer.mlp.router, theirs)
    x = routed()[0][None]
    assert kind_of(tilesweep.swap_linears(model)).kind == "MXFP4"
    assert error(layer.mlp(x)[0], stock.model.layers[0].mlp(x)[0]) < 0.015


@pytest.mark.parametrize(("kind", "fp8"), [("mixtral", None), ("gpt_oss", None), ("mixtral", "row")])
@torch.enable_grad()
def test_gradients_pass_through_experts(kind, fp8):
    stock = make(kind)
    gradients = []
    for model in (swapped(stock, fp8=fp8), stock):
        x, ids, weights = routed()
        experts(model)(x.requires_grad_(), ids, weights.requires_grad_()).square().sum().backward()
        for each in experts(model).parameters():
            each.data = each.grad  # The state dict gives them in the model's layout.
        own = [] if fp8 else experts(model).state_dict().values()
        gradients.append([x.grad, weights.grad, *own])
    assert max(map(error, *gradients)) < (0.12 if fp8 else 0.03)


@pytest.mark.parametrize(
    ("kind", "changes", "options", "outcome"),
    [
        ("mixtral", {"hidden_act": "relu"}, {}, ("unchanged", "its activation is not one of tilesweep's")),
        ("mixtral", {"hidden_act": "gelu"}, {}, ("unchanged", "its activation is not one of tilesweep's")),
        ("gpt_oss", {"swiglu_limit": 8.0}, {}, ("unchanged", "its activation is not one of tilesweep's")),
        ("mixtral", {}, {"skip": ["experts"]}, ("unchanged", "named in skip")),
        ("mixtral", {}, {"fp8": "row", "keep_16_bit": ["experts"]}, ("16-bit", "named in keep_16_bit")),
        ("gpt_oss", {}, {"backend_16_bit": "pytorch"}, ("16-bit, on PyTorch", "")),
    ],
)
def test_experts_that_are_left_say_why(kind, changes, options, outcome):
    stock = make(kind, **changes)
    model = swapped(stock, **options)
    assert (kind_of(model).kind, kind_of(model).reason) == outcome and error(run(model), run(stock)) < 0.015


def test_experts_stay_on_transformers_on_a_gpu_without_the_fast_kernel(monkeypatch):
    stock = make("gpt_oss")
    moved = swapped(stock)
    for module in ("module", "swapping"):
        monkeypatch.setattr(f"tilesweep.experts.{module}.has_fast_kernels", lambda device: False)
    for model in (swapped(stock, fp8="row"), moved.to("cpu")):
        assert kind_of(model).kind == "16-bit, on PyTorch" and torch.equal(run(model), run(stock))


def test_tuned_experts_miss_no_table(restart_library, tmp_path):
    restart_library()
    module = tilesweep.swap_linears(make("mixtral", hidden_size=32, intermediate_size=16).model.layers[0].mlp)
    tilesweep.tune(module, max_m=1, out=tmp_path / "tables")
    x, ids, weights = (each[:1] for each in routed())
    chosen = tilesweep.explain(module.experts, x[:, :32], ids, weights)
    assert chosen["tuned"] and "top_k=2" in chosen["down"]["file"] and "silu" in chosen["gate_up"]["file"]
