"""`--model` against the models that transformers builds from the same configs, on the meta device."""

import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TABLE = Path(__file__).resolve().parents[2] / "src/problem/models/architectures.json"
# Only their makers' own code builds these, or they are built as another type.
NOT_IN_TRANSFORMERS = {"kimi_k2", "minimax_text_01", "minimax_m1", "phi3_v", "phi4mm"}
MODEL_TYPES = [
    name
    for architecture in json.loads(TABLE.read_text())["architectures"]
    for name in architecture["model_types"]
    if name not in NOT_IN_TRANSFORMERS
]

# What vLLM fuses, as the ends of modules' names.
FUSED = [
    r"(indexer\.)?[qkv]_proj",
    r"q_a_proj|kv_a_proj_with_mqa",
    r"gate_proj|up_proj",
    r"in_proj_qkv|in_proj_z",
    r"in_proj_b|in_proj_a",
    r"wk|weights_proj",
]

GEMMA4 = {"global_head_dim": 96, "num_global_key_value_heads": 1, "attention_k_eq_v": True}
VARIANTS = [
    ("llama", {"attention_bias": True, "mlp_bias": True}),
    ("llama4", {"interleave_moe_layer_step": 2}),
    ("llama4", {"moe_layers": []}),
    ("qwen2_moe", {"decoder_sparse_step": 2, "qkv_bias": False}),
    ("qwen3_moe", {"mlp_only_layers": [3], "attention_bias": True}),
    ("qwen3_next", {"layer_types": ["full_attention"] * 8, "mlp_only_layers": [0]}),
    ("qwen3_5", {"full_attention_interval": 9}),
    ("deepseek_v2", {"q_lora_rank": None, "n_shared_experts": 3, "first_k_dense_replace": 1}),
    ("deepseek_v3", {"first_k_dense_replace": 8, "attention_bias": True}),
    ("deepseek_v32", {"first_k_dense_replace": 0, "index_n_heads": 5, "index_head_dim": 96}),
    ("glm4_moe", {"head_dim": 40, "attention_bias": True, "n_shared_experts": 2}),
    ("gemma4", GEMMA4 | {"num_experts": 6, "top_k_experts": 2, "enable_moe_block": True}),
    ("gemma4", GEMMA4 | {"num_experts": 6, "hidden_size_per_layer_input": 0}),
    ("gemma4", {"global_head_dim": 96, "num_kv_shared_layers": 2, "use_double_wide_mlp": True}),
    ("minimax", {"layer_types": ["full_attention"] * 8}),
    (
        "minimax_m3_vl",
        {
            "moe_layer_freq": [0] + [1] * 7,
            "sparse_attention_config": {"sparse_attention_freq": [0] + [1] * 7, "sparse_index_dim": 24},
        },
    ),
    ("phimoe", {"attention_bias": True, "lm_head_bias": True}),
]


def text_config_class(model_type):
    if model_type not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this transformers has no {model_type}")
    return type(transformers.AutoConfig.for_model(model_type).get_text_config())


def weights_of(module):
    """(name within the module, N, K, groups) of each matrix."""
    if isinstance(module, torch.nn.Linear) or re.search("(Router|Gate)$", type(module).__name__):
        if getattr(module, "weight", None) is not None:
            yield "", *module.weight.shape, 1
    elif type(module).__name__.endswith("Experts"):
        # Some keep their experts as [K, N] and others as [N, K].
        experts, rows, columns = module.gate_up_proj.shape
        hidden = getattr(module, "hidden_dim", None) or module.hidden_size
        inner = rows * columns // hidden // 2
        yield ".gate_up", 2 * inner, hidden, experts
        yield ".down", hidden, inner, experts


def expected_layers(config):
    """(N, K, groups, bias) of the layers of transformers' model, once they are fused."""
    with torch.device("meta"):
        if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            model = transformers.AutoModelForCausalLM.from_config(config)
        else:
            model = transformers.AutoModel.from_config(config)
            model.lm_head = torch.nn.Linear(config.hidden_size, config.vocab_size, bias=False)
    widths = Counter()
    for path, module in model.named_modules():
        if re.search("shared_expert_gate|embed_tokens", path):
            continue
        for part, rows, k, groups in weights_of(module):
            name, n = path + part, rows
            for index, ends in enumerate(FUSED):
                name = re.sub(rf"\.({ends})$", f".fused{index}", name)
            if path.endswith("k_proj") and getattr(model.get_submodule(path[:-7]), "v_proj", 0) is None:
                n *= 2  # vLLM loads the keys' weights as the values' too.
            if path == "lm_head":
                n += -n % 64
            widths[name, k, groups, getattr(module, "bias", None) is not None] += n
    return {(n, k, groups, bias) for (_, k, groups, bias), n in widths.items()}


def listed_layers(tilesweep, tmp_path, fields):
    (tmp_path / "config.json").write_text(json.dumps(fields))
    options = ["--dry-run", "--json", "--m=1", "--model", ".", "--unfused"]
    plan = json.loads(tilesweep("tune", *options, status=0).stdout)
    assert plan["skipped"] == []
    return {(p["n"], p["k"], p["groups"], p["bias"]) for p in plan["problems"]}


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_defaults_are_those_of_transformers(tilesweep, tmp_path, model_type):
    fields = {"num_hidden_layers": 7}
    if model_type == "ministral":
        fields["head_dim"] = 128  # Its model cannot be built without one.
    expected = expected_layers(text_config_class(model_type)(**fields))
    assert listed_layers(tilesweep, tmp_path, {"model_type": model_type, "text_config": fields}) == expected


@pytest.mark.parametrize(("model_type", "changes"), [(name, {}) for name in MODEL_TYPES] + VARIANTS)
def test_layers_are_those_of_transformers(tilesweep, tmp_path, model_type, changes):
    config_class = text_config_class(model_type)
    sizes = random.Random(model_type).sample(range(32, 2000, 16), 30)
    fields = {
        name: sizes.pop()
        for name, default in config_class.__dataclass_fields__.items()
        if re.search("intermediate|_rank$|^(linear|v|qk_nope).*_dim$|^num_.*experts$", name)
        and default.default != 0
        and not (name == "num_experts" and default.default is None)
    }
    fields |= {"hidden_size": 768, "num_attention_heads": 12, "num_key_value_heads": 3, "vocab_size": 250_001}
    fields |= {"num_hidden_layers": 8} | ({"head_dim": 80} if hasattr(config_class, "head_dim") else {})
    fields |= changes
    config = config_class(**json.loads(json.dumps(fields)))
    expected = expected_layers(config)
    # A file holds either what was given, as older ones do, or all that transformers worked out from it.
    assert listed_layers(tilesweep, tmp_path, fields | {"model_type": config.model_type}) == expected
    assert listed_layers(tilesweep, tmp_path, json.loads(config.to_json_string())) == expected
