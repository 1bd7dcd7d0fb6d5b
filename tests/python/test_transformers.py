"""Small random models of transformers: swapping them, saving them, and loading published FP8 formats."""

import copy
import json

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")
pytest.importorskip("compressed_tensors")

import tilesweep
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from .cases import FP8, error

pytestmark = pytest.mark.usefixtures("no_grad")
TOKENS = torch.arange(3, 15).view(2, 6)
SIZES = {"vocab_size": 64, "hidden_size": 128, "num_hidden_layers": 1, "num_attention_heads": 4}
LLAMA = SIZES | {"intermediate_size": 256, "num_key_value_heads": 2}
CONFIGS = {
    "llama": LLAMA,
    "mixtral": LLAMA | {"num_local_experts": 2},
    "gpt2": SIZES,
    # Saving splits the first one's experts, would fuse the second's layers, and renames the third's.
    "llama4_text": LLAMA | {"num_local_experts": 2, "intermediate_size_mlp": 256, "head_dim": 32},
    "hrm_text": LLAMA | {"head_dim": 32},
    "nemotron_h": LLAMA | {"layers_block_type": ["attention", "mlp"], "head_dim": 32},
    "gpt_neox": SIZES | {"intermediate_size": 256},
    "mamba": SIZES | {"time_step_rank": 16},
    "jamba": LLAMA
    | {"num_hidden_layers": 2, "attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2},
    "t5": SIZES | {"d_ff": 256, "d_kv": 32, "num_decoder_layers": 1},
}


def make(kind="llama", **changes):
    auto = transformers.AutoModelForSeq2SeqLM if kind == "t5" else AutoModelForCausalLM
    if kind not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this transformers has no {kind}")
    return auto.from_config(
        AutoConfig.for_model(kind, **CONFIGS[kind] | changes), dtype=torch.bfloat16
    ).eval()


def logits(model):
    extra = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    return model(TOKENS, use_cache=False, **extra).logits


def quantized(model):
    return {name for name, each in model.named_modules() if isinstance(each, tilesweep.Fp8Linear)}


def load(model, folder, **options):
    loaded, problems = type(model).from_pretrained(folder, output_loading_info=True, **options)
    assert not any(problems.values())
    return loaded


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_swapped_model_runs_and_comes_back_the_same(kind, tmp_path):
    model = make(kind)
    exact = logits(model)
    result = logits(tilesweep.swap_linears(model, fp8="row"))
    assert error(result, exact) < 0.1 and bool(quantized(model)) == (kind != "gpt2")
    model.save_pretrained(tmp_path)
    assert error(logits(load(model, tmp_path)), result) < 0.08
    assert torch.equal(logits(tilesweep.swap_linears(load(model, tmp_path))), result)


@pytest.mark.parametrize(
    ("kind", "left"), [("gpt2", "Conv1D is not"), ("llama4_text", "Llama4TextExperts is not")]
)
def test_weights_outside_linear_layers_are_reported(kind, left, capsys):
    tilesweep.swap_linears(make(kind), fp8="row")
    assert left in capsys.readouterr().err


@pytest.mark.parametrize("scaling", ["row", "block"])
@pytest.mark.parametrize("has_run", [False, True])
def test_saving_loading_and_swapping_again_keeps_every_bit(scaling, has_run, tmp_path):
    model = tilesweep.swap_linears(make(intermediate_size=208, attention_bias=True), fp8=scaling)
    result = logits(model)
    for folder in (tmp_path / "first", tmp_path / "second"):
        model.save_pretrained(folder, max_shard_size="30KB")
        assert torch.equal(logits(model), result)
        model = load(model, folder)
        if has_run:
            assert error(logits(model), result) < 0.08
        assert len(quantized(tilesweep.swap_linears(model))) == 7
        assert torch.equal(logits(model), result)


def test_what_is_saved_is_the_presets_of_compressed_tensors(tmp_path):
    from compressed_tensors.quantization import QuantizationConfig, preset_name_to_scheme

    model = tilesweep.swap_linears(make(), fp8="row", skip=["mlp"])
    tilesweep.swap_linears(model, fp8="block").save_pretrained(tmp_path)
    written = json.loads((tmp_path / "config.json").read_text())["quantization_config"]
    config, tensors = QuantizationConfig.model_validate(written), load_file(tmp_path / "model.safetensors")
    for group, preset in zip(config.config_groups.values(), ("FP8_DYNAMIC", "FP8_BLOCK"), strict=True):
        wanted = preset_name_to_scheme(preset, group.targets)
        assert (group.weights, group.input_activations) == (wanted.weights, wanted.input_activations)
        assert all(tensors[f"{name}.weight"].dtype == FP8 for name in group.targets)
    assert config.ignore == ["lm_head"]
    assert tensors["model.layers.0.self_attn.k_proj.weight_scale"].shape == (64, 1)


def test_a_model_is_saved_rightly_if_only_a_part_was_swapped(tmp_path):
    model = make()
    twin = type(model)(model.config).bfloat16()
    tilesweep.swap_linears(model.model.layers[0].mlp, fp8="row")
    model.save_pretrained(tmp_path / "part", state_dict=model.state_dict())
    assert error(logits(load(model, tmp_path / "part")), logits(model)) < 0.08
    twin.save_pretrained(tmp_path / "twin")  # It shares the config, and is not quantised.
    assert error(logits(load(twin, tmp_path / "twin")), logits(twin)) < 0.01


@pytest.mark.parametrize("preset", ["FP8", "FP8_DYNAMIC", "FP8_BLOCK"])
def test_a_checkpoint_of_compressed_tensors_is_taken_as_it_is(preset, tmp_path):
    from compressed_tensors.compressors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config

    model = make("jamba", mamba_dt_rank=128)
    exact = logits(model)
    apply_quantization_config(
        model, QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=["lm_head", "re:.*router"])
    )
    for layer in model.modules():
        if hasattr(layer, "weight_scale"):
            layer.weight_scale.uniform_(1, 2).mul_(layer.weight.abs().max() / 448)
        if hasattr(layer, "input_scale"):
            layer.input_scale.fill_(0.02)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path)
    compressor.update_config(tmp_path)

    ours = tilesweep.swap_linears(load(model, tmp_path))
    assert error(logits(ours), exact) < 0.1
    assert type(ours.model.layers[0].mamba.dt_proj) is tilesweep.Linear and len(quantized(ours)) >= 7
    for name in quantized(ours):
        assert torch.equal(ours.get_submodule(name).weight.float(), model.get_submodule(name).weight.float())


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_a_checkpoint_in_the_format_of_deepseek_is_taken_as_it_is(kind, tmp_path, monkeypatch):
    pytest.importorskip("accelerate")
    model = make(kind)
    exact = logits(model)
    model.config.quantization_config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    model.save_pretrained(tmp_path)
    state = load_file(tmp_path / "model.safetensors")
    for key in [key for key in state if key.endswith(("proj.weight", "w1.weight", "w2.weight", "w3.weight"))]:
        state[key], state[f"{key}_scale_inv"] = tilesweep.quantize_weight(state[key], "block")
    save_file(state, tmp_path / "model.safetensors")
    # Without a GPU, transformers would dequantise.
    quantizer = transformers.quantizers.quantizer_finegrained_fp8.FineGrainedFP8HfQuantizer
    monkeypatch.setattr(quantizer, "validate_environment", lambda *_, **__: None)

    ours = tilesweep.swap_linears(load(model, tmp_path))
    name = "model.layers.0.self_attn.q_proj"
    assert torch.equal(ours.get_submodule(name).weight_scale, state[f"{name}.weight_scale_inv"])
    assert len(quantized(ours)) == (4 if kind == "mixtral" else 7) and error(logits(ours), exact) < 0.1
    ours.save_pretrained(tmp_path / "again")
    assert error(logits(load(model, tmp_path / "again")), exact) < 0.1
    if kind == "mixtral":  # A model whose FP8 experts are not ours cannot be saved.
        ours = tilesweep.swap_linears(load(model, tmp_path), skip=["experts"])
        with pytest.raises(ValueError, match=r"transformers holds model\.layers\.0\.mlp\.experts"):
            ours.save_pretrained(tmp_path / "again")


def test_a_fused_model_generates_and_takes_adapters_later():
    peft = pytest.importorskip("peft")
    stock = make()
    model = tilesweep.swap_linears(copy.deepcopy(stock))
    assert [len(each) for each in tilesweep.swap_report(model).fused] == [3, 2]
    steps = [
        each(TOKENS[:, -1:], past_key_values=each(TOKENS).past_key_values).logits for each in (model, stock)
    ]
    assert error(*steps) < 0.02
    config = peft.LoraConfig(
        r=32, lora_alpha=99, target_modules=["v_proj", "up_proj"], init_lora_weights=False
    )
    before, adapted = logits(stock), []
    for each in (model, stock):
        torch.manual_seed(1)
        adapted.append(peft.get_peft_model(each, config))
    assert error(*map(logits, adapted)) < 0.02 < error(logits(stock), before)
    merged = adapted[0].merge_and_unload()
    assert len(tilesweep.swap_report(merged).fused) == 2 and error(logits(merged), logits(stock)) < 0.03


@pytest.mark.parametrize("dora", [False, True])
@torch.enable_grad()
def test_adapters_run_and_learn_over_fp8_layers(dora):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(r=32, target_modules=["q_proj"], init_lora_weights=False, use_dora=dora)
    stock = peft.get_peft_model(make(), config, autocast_adapter_dtype=False)
    model = tilesweep.swap_linears(copy.deepcopy(stock), fp8="row")
    assert len(quantized(model)) == 7 - dora and not any("lora" in name for name in quantized(model))
    assert error(logits(model), logits(stock)) < 0.1
    gradients = []
    for each in (model, stock):
        each(TOKENS, labels=TOKENS).loss.backward()
        gradients.append(torch.cat([p.grad.flatten() for p in each.parameters() if p.requires_grad]))
    assert error(*gradients) < 0.25
