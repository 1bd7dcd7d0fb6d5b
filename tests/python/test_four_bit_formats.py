"""Each checkpoint format is read as its own library reads it, and models are saved so that it can."""

import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from tilesweep.four_bit import checkpoints

from .cases import FP8, error
from .four_bit_cases import awq, gptq, make_weight, modelopt, words

N, K = 64, 256
pytestmark = pytest.mark.usefixtures("no_grad")


def read(tensors, n=N, k=K, version=None):
    return checkpoints.read(tensors, n, k, version).dequantize(torch.float32)


def filled(word, *shape):
    return torch.full(shape, word, dtype=torch.int32)


def test_words_worked_out_by_hand():
    half, counting = torch.full((1, 8), 0.5), torch.arange(8.0)
    by_column = {"qweight": filled(0x76543210, 1, 8), "qzeros": filled(0x22222222, 1, 1), "scales": half}
    assert torch.equal(read(by_column, 8, 8, 1)[5], (counting - 3) / 2)
    assert torch.equal(read(by_column, 8, 8, 2)[5], (counting - 2) / 2)
    by_row = {"qweight": filled(0x75316420, 8, 1), "qzeros": filled(0x00010000, 1, 1), "scales": half}
    assert read(by_row, 8, 8)[:, 5].tolist() == [0, 0, 1, 1.5, 2, 2.5, 3, 3.5]
    signed = {"weight_packed": filled(0x76543210, 1, 1), "weight_scale": half[:, :1]}
    assert torch.equal(read(signed, 1, 8)[0], (counting - 8) / 2)
    pairs, two = torch.full((1, 16), 0xF3, dtype=torch.uint8), torch.full((1, 2), 2.0).to(FP8)
    for tensors, factor in [
        ({"weight_packed": pairs, "weight_scale": torch.tensor([[129]], dtype=torch.uint8)}, 4),
        ({"weight_packed": pairs, "weight_scale": two, "weight_global_scale": torch.tensor([8.0])}, 0.25),
        ({"weight": pairs, "weight_scale": two, "weight_scale_2": torch.tensor(8.0)}, 16),
    ]:
        assert read(tensors, 1, 32)[0, :2].tolist() == [1.5 * factor, -6 * factor]


@pytest.mark.parametrize("version", [1, 2])
def test_gptq_is_read_as_gptqmodel_reads_it(version):
    kernels = pytest.importorskip("gptqmodel.nn_modules.qlinear.torch")
    from gptqmodel.utils.model import convert_gptq_v1_to_v2_format_module

    state = gptq(make_weight("int4", N, K, group=32, zeros=True, shuffled=True), version)
    sizes = {"in_features": K, "out_features": N, "bias": False, "register_buffers": True}
    theirs = kernels.TorchLinear(bits=4, group_size=32, sym=False, desc_act=True, **sizes).eval()
    theirs.load_state_dict(state)
    if version == 1:
        convert_gptq_v1_to_v2_format_module(theirs, 4, torch.int32)
    expected = theirs.dequantize_weight().T.float()
    assert torch.equal(read(state, version=version), expected)
    assert torch.equal(
        tilesweep.swap_linears(theirs, gptq_version=version).dequantize(torch.float32), expected
    )


def test_awq_is_read_as_autoawq_reads_it():
    theirs = pytest.importorskip("awq.utils.packing_utils")
    state = awq(make_weight("int4", N, K, zeros=True))
    assert torch.equal(read(state), theirs.dequantize_gemm(**state, bits=4, group_size=128).T.float())


def test_nvfp4_is_read_as_modelopt_reads_it():
    theirs = pytest.importorskip("modelopt.torch.quantization.qtensor")
    codes, scale, second = theirs.NVFP4QTensor.quantize(torch.randn(N, K), 16)
    expected = codes.dequantize(torch.float32, scale=scale, double_scale=second, block_sizes={-1: 16})
    state = {"weight": codes._quantized_data, "weight_scale": scale, "weight_scale_2": second}
    torch.testing.assert_close(read(state), expected, rtol=1e-6, atol=0)


def test_gpt_oss_is_read_as_transformers_reads_it():
    theirs = pytest.importorskip("transformers.integrations.mxfp4")
    w = make_weight("mxfp4", 2, N, K)
    blocks = words(w.codes).view(torch.uint8).unflatten(-1, (-1, 16))
    parts = {"blocks": blocks, "scales": w.scales}
    state = {f"{name}_{part}": parts[part] for name in ("gate_up_proj", "down_proj") for part in parts}
    experts, expected = (
        tilesweep.read_gpt_oss_experts(state),
        theirs.convert_moe_packed_tensors(blocks, w.scales),
    )
    assert torch.equal(experts.down.dequantize(torch.bfloat16).mT, expected)
    gate, up = experts.gate_up.dequantize(torch.bfloat16).mT.chunk(2, -1)
    assert torch.equal(gate, expected[..., ::2]) and torch.equal(up, expected[..., 1::2])


def llama():
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("compressed_tensors")
    sizes = {"vocab_size": 64, "hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=1)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def logits(model):
    return model(torch.arange(3, 9)[None], use_cache=False).logits


def load(model, folder):
    loaded, problems = type(model).from_pretrained(folder, output_loading_info=True)
    assert not any(problems.values())
    return loaded


def four_bit_layers(model):
    return {name: each for name, each in model.named_modules() if isinstance(each, tilesweep.FourBitLinear)}


@pytest.mark.parametrize("preset", ["W4A16", "W4A16_ASYM", "NVFP4A16", "NVFP4", "MXFP4A16"])
def test_a_checkpoint_of_compressed_tensors_is_taken_and_saved_as_it_is(preset, tmp_path):
    model = llama()
    from compressed_tensors.compressors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
    from safetensors.torch import load_file

    apply_quantization_config(
        model, QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=["lm_head"])
    )
    for name, tensor in model.named_parameters():
        if name.endswith("weight_scale"):
            scales = 2.0 ** torch.randint(-8, -5, tensor.shape) * (1 if "MX" in preset else 1.25)
            tensor.copy_(scales * (256 if "NV" in preset else 1))
        elif name.endswith("global_scale"):
            tensor.fill_(251.7)
        elif name.endswith("zero_point") and "ASYM" in preset:
            tensor.random_(-8, 8)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path / "theirs")
    compressor.update_config(tmp_path / "theirs")

    ours, theirs = tilesweep.swap_linears(load(model, tmp_path / "theirs")), load(model, tmp_path / "theirs")
    result = logits(ours)
    assert error(result, logits(theirs)) < (0.5 if preset == "NVFP4" else 0.02)  # That one rounds its inputs.
    assert len(four_bit_layers(ours)) == 7
    for name, layer in four_bit_layers(ours).items():
        expected = theirs.get_submodule(name).weight.float()
        torch.testing.assert_close(layer.dequantize(torch.float32), expected, rtol=2**-7, atol=0)
    assert torch.equal(logits(tilesweep.swap_linears(theirs)), result)  # Though running has unpacked it.

    ours.save_pretrained(tmp_path / "ours")
    before, after = (load_file(tmp_path / each / "model.safetensors") for each in ("theirs", "ours"))
    assert after.keys() == {key for key in before if "input_global" not in key}
    assert all(torch.equal(each.double(), before[key].double()) for key, each in after.items())
    assert error(logits(load(model, tmp_path / "ours")), result) < 0.02
    assert torch.equal(logits(tilesweep.swap_linears(load(model, tmp_path / "ours"))), result)


def test_a_model_of_mixed_formats_loads_with_no_16_bit_weights_and_is_saved(tmp_path):
    state = llama().state_dict()
    writers = {
        "q_proj": lambda *shape: gptq(make_weight("int4", *shape)),
        "down_proj": lambda *shape: gptq(make_weight("int4", *shape, group=256)),
        "up_proj": lambda *shape: awq(make_weight("int4", *shape, zeros=True)),
        "gate_proj": lambda *shape: modelopt(make_weight("nvfp4", *shape)),
    }
    for key in [key for key in state if key.split(".")[-2] in writers]:
        tensors = writers[key.split(".")[-2]](*state.pop(key).shape)
        state |= {key.removesuffix("weight") + name: each for name, each in tensors.items()}
    with pytest.importorskip("accelerate").init_empty_weights():
        model = llama()
    tilesweep.swap_linears(model).load_state_dict(state, assign=True)
    assert len(four_bit_layers(model)) == 4 and "NVFP4: gate_proj" in str(tilesweep.swap_report(model))
    model.save_pretrained(tmp_path)
    assert error(logits(load(model, tmp_path)), logits(model)) < 0.02
    assert torch.equal(logits(tilesweep.swap_linears(load(model, tmp_path))), logits(model))


@pytest.mark.parametrize("has_run", [False, True])
def test_activation_order_is_saved_as_compressed_tensors_reads_it(has_run, tmp_path):
    model, w = (
        tilesweep.swap_linears(llama(), gptq_version=1),
        make_weight("int4", 128, K, zeros=True, shuffled=True),
    )
    from compressed_tensors.quantization import QuantizationArgs

    try:
        QuantizationArgs(num_bits=4, group_size=128, actorder="group")
    except ValueError:
        pytest.skip("this compressed-tensors has no activation order")
    model.model.layers[0].mlp.down_proj.load_state_dict(gptq(w))
    model.save_pretrained(tmp_path)
    theirs = load(model, tmp_path)
    if has_run:
        logits(theirs)
        assert torch.equal(theirs.model.layers[0].mlp.down_proj.weight.double(), w.values())
    assert torch.equal(logits(tilesweep.swap_linears(theirs)), logits(model))
