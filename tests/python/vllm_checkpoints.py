"""Writes tiny models with random weights, in each format that the vLLM plug-in takes."""

import json
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file

FP8 = torch.float8_e4m3fn
HIDDEN, INNER, EXPERT, EXPERTS, VOCABULARY = 256, 512, 256, 8, 512
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]

COMMON = {"hidden_size": HIDDEN, "intermediate_size": INNER, "vocab_size": VOCABULARY, "num_hidden_layers": 2}
COMMON |= {
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "max_position_embeddings": 256,
}
COMMON |= {"torch_dtype": "bfloat16", "rms_norm_eps": 1e-5, "bos_token_id": 1, "eos_token_id": 2}
COMMON |= {"tie_word_embeddings": False, "hidden_act": "silu"}
# Only the last layer has experts, so that a token that changes its experts disturbs no other.
QWEN_MOE = {"num_experts": EXPERTS, "num_experts_per_tok": 2, "moe_intermediate_size": EXPERT}
QWEN_MOE |= {"mlp_only_layers": [0], "norm_topk_prob": True, "decoder_sparse_step": 1}
MODELS = {
    "llama": ("LlamaForCausalLM", {}),
    "gemma2": (
        "Gemma2ForCausalLM",
        {
            "tie_word_embeddings": True,
            "hidden_act": "gelu_pytorch_tanh",
            "hidden_activation": "gelu_pytorch_tanh",
        }
        | {"query_pre_attn_scalar": 128, "attn_logit_softcapping": None, "final_logit_softcapping": None},
    ),
    "qwen2_moe": (
        "Qwen2MoeForCausalLM",
        QWEN_MOE | {"shared_expert_intermediate_size": 768, "head_dim": 64, "num_key_value_heads": 4},
    ),
    "qwen3_moe": ("Qwen3MoeForCausalLM", QWEN_MOE),
    "deepseek_v3": (
        "DeepseekV3ForCausalLM",
        {"n_routed_experts": EXPERTS, "num_experts_per_tok": 2, "moe_intermediate_size": EXPERT}
        | {"n_shared_experts": 1, "first_k_dense_replace": 1, "n_group": 1, "topk_group": 1}
        | {"topk_method": "noaux_tc", "scoring_func": "sigmoid", "norm_topk_prob": True}
        | {"routed_scaling_factor": 1.5, "num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 64}
        | {"q_lora_rank": 128, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64}
        | {"v_head_dim": 128, "num_nextn_predict_layers": 0},
    ),
    "gpt_oss": (
        "GptOssForCausalLM",
        {"num_local_experts": EXPERTS, "num_experts_per_tok": 2, "intermediate_size": 192, "head_dim": 64}
        | {
            "num_hidden_layers": 1,
            "layer_types": ["full_attention"],
            "attention_bias": True,
            "hidden_size": 320,
        },
    ),
}


def pack(values, dtype=torch.int32):
    """Puts 4-bit values side by side along the last axis, with the first in the lowest bits."""
    values = values.to(torch.uint8)
    return (values[..., ::2] | values[..., 1::2] << 4).contiguous().view(dtype)


def spread(scales, n, k):
    return (
        scales.float()
        .repeat_interleave(-(-n // len(scales)), 0)[:n]
        .repeat_interleave(k // scales.shape[1], 1)
    )


def sizes(*shape):
    """Scales that differ enough for a wrong one to show."""
    return 0.5 + torch.rand(shape)


def fp8(n, k, rows, columns):
    codes, scales = (torch.randn(n, k) * 50).to(FP8), sizes(-(-n // rows), k // columns) / (50 * k**0.5)
    return codes, scales, codes.float() * spread(scales.repeat_interleave(rows, 0)[:n], n, k)


def int4(n, k, group, asymmetric):
    zeros = torch.randint(6, 11, (n, k // group)) if asymmetric else torch.full((n, k // group), 8)
    steps, scales = torch.randint(-5, 6, (n, k)), (sizes(n, k // group) / (3 * k**0.5)).bfloat16()
    return steps + zeros.repeat_interleave(group, 1), scales, zeros, steps * spread(scales, n, k)


# Each gives a layer's tensors, and the weight that they stand for.
def plain(n, k):
    w = (torch.randn(n, k) / k**0.5).bfloat16()
    return {"weight": w}, w


def fp8_tensor(n, k):
    codes, scales, w = fp8(n, k, n, k)
    return {"weight": codes, "weight_scale": scales.reshape(()), "input_scale": torch.tensor(0.04)}, w


def fp8_row(n, k):
    codes, scales, w = fp8(n, k, 1, k)
    return {"weight": codes, "weight_scale": scales}, w


def fp8_block(n, k):
    codes, scales, w = fp8(n, k, 128, 128)
    return {"weight": codes, "weight_scale_inv": scales}, w


def gptq(n, k, ordered=False):
    codes, scales, zeros, w = int4(n, k, 128, False)
    # Layers that share an input have the same order.
    order = torch.randperm(k, generator=torch.Generator().manual_seed(k)) if ordered else torch.arange(k)
    tensors = {"qweight": pack(codes[:, order]).T, "scales": scales.T, "qzeros": pack(zeros.T - 1)}
    return tensors | {"g_idx": (order // 128).int()}, w[:, order]


def awq(n, k):
    codes, scales, zeros, w = int4(n, k, 64, True)
    qweight, qzeros = (
        pack(each.T.unflatten(1, (-1, 8))[..., AWQ_ORDER].flatten(1)) for each in (codes, zeros)
    )
    return {"qweight": qweight, "qzeros": qzeros, "scales": scales.T}, w


def compressed_int4(n, k):
    codes, scales, zeros, w = int4(n, k, 32, True)
    tensors = {"weight_packed": pack(codes), "weight_scale": scales, "weight_zero_point": pack(zeros.T).T}
    return tensors | {"weight_shape": torch.tensor([n, k])}, w


def mxfp4(n, k):
    codes, exponents = torch.randint(16, (n, k)), torch.randint(120, 123, (n, k // 32), dtype=torch.uint8)
    w = E2M1[codes] * spread(2 ** (exponents.float() - 127), n, k)
    return {"weight_packed": pack(codes, torch.uint8), "weight_scale": exponents}, w


def nvfp4(n, k):
    codes, scales, divisor = torch.randint(16, (n, k)), (100 * sizes(n, k // 16)).to(FP8), 300 * k**0.5
    tensors = {"weight_packed": pack(codes, torch.uint8), "weight_scale": scales}
    return tensors | {"weight_global_scale": torch.tensor([divisor])}, E2M1[codes] * spread(
        scales, n, k
    ) / divisor


def modelopt_nvfp4(n, k):
    tensors, w = nvfp4(n, k)
    scales = {"weight_scale_2": 1 / tensors["weight_global_scale"][0], "input_scale": torch.tensor(0.01)}
    return {"weight": tensors["weight_packed"], "weight_scale": tensors["weight_scale"]} | scales, w


def compressed(format, inputs=None, **weights):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    config = {"quant_method": "compressed-tensors", "format": format, "config_groups": {"group_0": group}}
    return config | {"ignore": ["lm_head", "re:.*gate$"], "quantization_status": "compressed"}


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False}
GPTQ["modules_in_block_to_quantize"] = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]
PLAIN_FP8 = {"quant_method": "fp8", "modules_to_not_convert": ["model.layers.1.mlp.gate"]}
FLOAT8, FLOAT4 = {"num_bits": 8, "type": "float"}, {"num_bits": 4, "type": "float"}
FORMATS = {
    "bf16": (plain, None),
    "fp8_tensor": (fp8_tensor, PLAIN_FP8 | {"activation_scheme": "static"}),
    "fp8_row": (
        fp8_row,
        compressed(
            "float-quantized", FLOAT8 | {"strategy": "token", "dynamic": True}, **FLOAT8, strategy="channel"
        ),
    ),
    "fp8_block": (fp8_block, PLAIN_FP8 | {"activation_scheme": "dynamic", "weight_block_size": [128, 128]}),
    "gptq": (gptq, GPTQ),
    "gptq_ordered": (lambda n, k: gptq(n, k, ordered=True), GPTQ | {"desc_act": True}),
    "awq": (awq, {"quant_method": "awq", "bits": 4, "group_size": 64, "zero_point": True, "version": "gemm"}),
    "int4": (
        compressed_int4,
        compressed(
            "pack-quantized", num_bits=4, type="int", strategy="group", group_size=32, symmetric=False
        ),
    ),
    "mxfp4": (mxfp4, compressed("mxfp4-pack-quantized", **FLOAT4, strategy="group", group_size=32)),
    "nvfp4": (nvfp4, compressed("nvfp4-pack-quantized", **FLOAT4, strategy="tensor_group", group_size=16)),
    "modelopt": (
        modelopt_nvfp4,
        {
            "quant_method": "modelopt",
            "quant_algo": "NVFP4",
            "group_size": 16,
            "ignore": ["lm_head", "*.mlp.gate"],
        },
    ),
    "gpt_oss": (
        plain,
        {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn", "lm_head"]},
    ),
}


class Checkpoint:
    """`tensors` are in the format, and `weights` are the same model in float32."""

    def __init__(self, model, format, seed=0):
        torch.manual_seed(seed)
        self.model, (self.layer_of, self.quantization) = model, FORMATS[format]
        architecture, sizes = MODELS[model]
        self.config = COMMON | sizes | {"model_type": model, "architectures": [architecture]}
        self.hidden, self.tensors, self.weights = self.config["hidden_size"], {}, {}
        self.add("model.embed_tokens.weight", torch.randn(VOCABULARY, self.hidden) / 16)
        for depth in range(self.config["num_hidden_layers"]):
            self.add_layer(
                f"model.layers.{depth}", sparse=depth == 1 and "moe_intermediate_size" in self.config
            )
        self.add_norm("model.norm", self.hidden)
        if not self.config["tie_word_embeddings"]:
            self.add_linear("lm_head", VOCABULARY, self.hidden, quantized=False)

    def add(self, name, tensor):
        self.tensors[name] = self.weights[name] = tensor.bfloat16()

    def add_norm(self, name, width):
        self.add(f"{name}.weight", sizes(width) - float(self.model == "gemma2"))

    def add_linear(self, name, n, k, bias=False, quantized=True):
        tensors, self.weights[f"{name}.weight"] = (self.layer_of if quantized else plain)(n, k)
        self.tensors |= {f"{name}.{key}": tensor for key, tensor in tensors.items()}
        if bias:
            self.add(f"{name}.bias", torch.randn(n) / 4)

    def add_mlp(self, name, inner):
        self.add_linear(f"{name}.gate_proj", inner, self.hidden)
        self.add_linear(f"{name}.up_proj", inner, self.hidden)
        self.add_linear(f"{name}.down_proj", self.hidden, inner)

    def add_layer(self, name, sparse):
        sandwich = ("pre_feedforward", "post_feedforward") if self.model == "gemma2" else ()
        for norm in ("input", "post_attention", *sandwich):
            self.add_norm(f"{name}.{norm}_layernorm", self.hidden)
        (self.add_latent_attention if self.model == "deepseek_v3" else self.add_attention)(
            f"{name}.self_attn"
        )
        if self.model == "gpt_oss":
            self.add_gpt_oss_experts(f"{name}.mlp")
        elif sparse:
            self.add_experts(f"{name}.mlp")
        else:
            self.add_mlp(f"{name}.mlp", INNER)

    def add_attention(self, name):
        dim, heads, kv_heads = (
            self.config[key] for key in ("head_dim", "num_attention_heads", "num_key_value_heads")
        )
        for part, count in (("q", heads), ("k", kv_heads), ("v", kv_heads)):
            self.add_linear(
                f"{name}.{part}_proj", count * dim, self.hidden, self.model in ("qwen2_moe", "gpt_oss")
            )
        self.add_linear(f"{name}.o_proj", self.hidden, heads * dim, self.model == "gpt_oss")
        if self.model == "qwen3_moe":
            self.add_norm(f"{name}.q_norm", dim)
            self.add_norm(f"{name}.k_norm", dim)
        if self.model == "gpt_oss":
            self.add(f"{name}.sinks", torch.full((heads,), -30.0))  # So low as to have no effect.

    def add_latent_attention(self, name):
        self.add_linear(f"{name}.q_a_proj", 128, self.hidden)
        self.add_norm(f"{name}.q_a_layernorm", 128)
        self.add_linear(f"{name}.q_b_proj", 16 * 192, 128)
        self.add_linear(f"{name}.kv_a_proj_with_mqa", 576, self.hidden)
        self.add_norm(f"{name}.kv_a_layernorm", 512)
        self.add_linear(f"{name}.kv_b_proj", 16 * 256, 512)
        self.add_linear(f"{name}.o_proj", self.hidden, 16 * 128)

    def add_experts(self, name):
        self.add_linear(f"{name}.gate", EXPERTS, self.hidden, quantized=False)
        for expert in range(EXPERTS):
            self.add_mlp(f"{name}.experts.{expert}", EXPERT)
        if self.model == "qwen2_moe":
            self.add_mlp(f"{name}.shared_expert", self.config["shared_expert_intermediate_size"])
            self.add_linear(f"{name}.shared_expert_gate", 1, self.hidden, quantized=False)
        if self.model == "deepseek_v3":
            self.add_mlp(f"{name}.shared_experts", EXPERT)
            self.add(f"{name}.gate.e_score_correction_bias", torch.zeros(EXPERTS))

    def add_gpt_oss_experts(self, name):
        inner = self.config["intermediate_size"]
        self.add_linear(f"{name}.router", EXPERTS, self.hidden, bias=True, quantized=False)
        for part, n, k in (("gate_up_proj", 2 * inner, self.hidden), ("down_proj", self.hidden, inner)):
            tensors, w = mxfp4(EXPERTS * n, k)
            self.add(stem := f"{name}.experts.{part}", w.view(EXPERTS, n, k).mT)
            self.add(f"{stem}_bias", torch.randn(EXPERTS, n) / 4)
            if self.quantization:
                del self.tensors[stem]
                self.tensors[f"{stem}_blocks"] = tensors["weight_packed"].view(EXPERTS, n, k // 32, 16)
                self.tensors[f"{stem}_scales"] = tensors["weight_scale"].view(EXPERTS, n, k // 32)

    def save(self, folder, dequantized=False):
        tensors = {name: w.float() for name, w in self.weights.items()} if dequantized else self.tensors
        quantization = (
            {"quantization_config": self.quantization} if self.quantization and not dequantized else {}
        )
        Path(folder).mkdir(parents=True)
        Path(folder, "config.json").write_text(json.dumps(self.config | quantization))
        save_file(
            {name: each.contiguous() for name, each in tensors.items()}, Path(folder, "model.safetensors")
        )
        return str(folder)


class Case(NamedTuple):
    model: str
    format: str
    summary: str  # What the plug-in logs that it takes.
    quantization: str | None = None  # Applied as the model loads.

    def __str__(self):
        return f"{self.model}-{self.quantization or self.format}"

    @property
    def tolerance(self):
        return 0.18 if "fp8" in str(self) else 0.04


def qwen3(format, name, **options):
    # Quantising at load time includes the router.
    linear = f"7 {name} linear" if format == "bf16" else f"6 {name} linear, 1 16-bit linear"
    experts = name.replace("tensor", "row")
    return Case(
        "qwen3_moe", format, f"{linear}, 1 16-bit head, 1 {experts} MoE. Fused activations: 1.", **options
    )


CASES = [
    Case("qwen2_moe", "bf16", "9 16-bit linear, 1 16-bit head, 1 16-bit MoE. Fused activations: 2."),
    Case("gemma2", "bf16", "1 16-bit head, 8 16-bit linear. Fused activations: 2."),
    qwen3("fp8_tensor", "FP8 tensor-scaled"),
    qwen3("fp8_row", "FP8 row-scaled"),
    Case(
        "deepseek_v3",
        "fp8_block",
        "12 FP8 block-scaled linear, 1 16-bit linear, 1 16-bit head, 1 FP8 block-scaled MoE. "
        "Fused activations: 2.",
    ),
    qwen3("gptq", "INT4"),
    qwen3("awq", "INT4"),
    qwen3("int4", "INT4"),
    qwen3("mxfp4", "MXFP4"),
    qwen3("nvfp4", "NVFP4"),
    Case("gpt_oss", "gpt_oss", "3 16-bit linear, 1 16-bit head, 1 MXFP4 MoE. Fused activations: 0."),
]
# These add no kernel to the above.
MORE_CASES = [
    qwen3("bf16", "16-bit"),
    qwen3("fp8_block", "FP8 block-scaled"),
    qwen3("bf16", "FP8 row-scaled", quantization="fp8"),
    qwen3("bf16", "FP8 row-scaled", quantization="fp8_per_channel"),
    qwen3("bf16", "FP8 block-scaled", quantization="fp8_per_block"),
    qwen3("modelopt", "NVFP4"),
    Case("llama", "gptq_ordered", "8 INT4 linear, 1 16-bit head. Fused activations: 2."),
    Case("gpt_oss", "bf16", "3 16-bit linear, 1 16-bit head, 1 16-bit MoE. Fused activations: 0."),
]


def error_of(logits, expected):
    """The median of the tokens' relative errors. Rounding sends a few tokens to other experts."""
    assert logits.shape == expected.shape
    assert logits.isfinite().all()
    return float(((logits.float() - expected.float()).norm(dim=1) / expected.float().norm(dim=1)).median())
