"""The ready-made targets. With the library and a GPU, they go from `tune` to the library's own loader."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

pytest.importorskip("torch")

KERNEL = """
import tilesweep
tunable = tilesweep.Tunable("MINE", {"TILE": [1]}, print, print, print, %s)
"""
EXPERTS = "fields={'E': None, 'topk': None, 'quant': 'none', 'block_n': 0, 'block_k': 0}"


def needs(library):
    return pytest.mark.skipif(importlib.util.find_spec(library) is None, reason=f"{library} is not installed")


@pytest.fixture
def dry_run(tilesweep, tmp_path, repository):
    def run(options, model, *arguments):
        (tmp_path / "mine.py").write_text(KERNEL % options)
        model = repository / f"examples/models/{model}.json"
        command = "tune", "--kernel", "mine.py", "--python", sys.executable, "--model", model, "--m", 16
        return " ".join(tilesweep(*command, *arguments, "--dry-run", status=0).stdout.split())

    return run


def test_a_kernel_with_experts_gets_a_models_whole_moe_layer(dry_run):
    listing = dry_run(EXPERTS, "deepseek-v3", "--tp", 8)
    assert "E=256 block_k=128 block_n=128 quant=fp8_w8a8 topk=8 bf16 16x256x7168" in listing
    assert listing.count("16x") == 1
    listing = dry_run(EXPERTS, "qwen3-30b-a3b", "--tp", 2, "--set", "quant=fp8_w8a8")
    assert "E=128 block_k=0 block_n=0 quant=fp8_w8a8 topk=8 bf16 16x384x2048" in listing


def test_a_kernel_gets_only_the_layers_in_its_format(dry_run):
    listing = dry_run("weights='16_bit'", "deepseek-v3", "--tp", 8)
    assert "mlp.gate" in listing and "lm_head" in listing and "o_proj" not in listing


def in_python(repository, code, **environment):
    path = os.pathsep.join([str(repository / "src/python"), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", code]
    output = subprocess.check_output(command, env=os.environ | environment | {"PYTHONPATH": path}, text=True)
    return json.loads(output.splitlines()[-1])


def test_the_moe_reference_follows_the_definition_token_by_token(repository):
    code = """
import torch
from tilesweep.targets import _moe, _operands
from tilesweep.tunable import Problem
problem = Problem(m=5, n=48, k=64, dtype=torch.float32, E=6, topk=2, block_n=32, block_k=16)
layer = _moe.random_layer(problem, torch.float8_e4m3fn, torch.device("cpu"))
def weights(experts, e):
    codes = experts.codes[e].float()
    return codes * torch.kron(experts.scales[e], torch.ones(32, 16))[: len(codes)]
expected = torch.zeros(5, 64)
for token, x in enumerate(layer.x):
    for share, e in zip(layer.topk_weights[token], layer.topk_ids[token]):
        both = weights(layer.gate_up, e) @ x
        expected[token] += share * weights(layer.down, e) @ (both[:48] * both[:48].sigmoid() * both[48:])
print(float((_moe.output_of(layer) - expected).abs().max() / expected.std()))
"""
    assert in_python(repository, code) < 1e-4


def tuned_config(tilesweep, kernel, *shape):
    command = "tune", "--kernel", kernel, "--python", sys.executable, "--m", 16, "--budget", "40s", "--json"
    (result,) = json.loads(tilesweep(*command, *shape).stdout)["problems"]
    tilesweep("export-configs", "--out", "tables", status=0)
    tilesweep("validate-config-schema", "tables", status=0)
    return result["config"]


@pytest.mark.gpu
@needs("vllm")
def test_vllm_loads_the_tuned_moe_file(tilesweep, repository, tmp_path):
    config = tuned_config(tilesweep, "vllm:fused_moe", "--nk", "128x256", "--set", "E=8", "--set", "topk=2")
    code = """
import json
from vllm.model_executor.layers.fused_moe.fused_moe import get_moe_configs
print(json.dumps(get_moe_configs(8, 128, None)[16]))
"""
    assert in_python(repository, code, VLLM_TUNED_CONFIG_FOLDER=str(tmp_path / "tables")) == config


@pytest.mark.gpu
@needs("aiter")
def test_aiter_loads_the_tuned_gemm_file(tilesweep, repository, tmp_path):
    config = tuned_config(tilesweep, "aiter:GEMM-A16W16", "--nk", "256x512")
    code = f"""
import json
from aiter.ops.triton.utils import gemm_config_utils as loader
loader.AITER_TRITON_CONFIGS_PATH = {str(tmp_path / "tables")!r}
print(json.dumps(loader.get_gemm_config("GEMM-A16W16", 16, 256, 512)))
"""
    assert in_python(repository, code, AITER_TRITON_ONLY="1") == [config, True]
