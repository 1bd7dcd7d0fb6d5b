"""The plug-in with vLLM's real models, loaders and compiler, on the CPU. See vllm_on_cpu.py."""

import contextlib
import csv
import importlib.metadata
import importlib.util
import json
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from . import vllm_on_cpu as cpu  # noqa: E402
from .vllm_checkpoints import CASES, MORE_CASES, Checkpoint, error_of  # noqa: E402

BY_NAME = {str(case): case for case in CASES + MORE_CASES}


@contextlib.contextmanager
def ranks(folder, world):
    if not importlib.util.find_spec("vllm"):
        pytest.skip("needs vLLM")
    if torch.cuda.is_available():
        pytest.skip("mocks the GPU: hide it with CUDA_VISIBLE_DEVICES=")
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        pools = [ProcessPoolExecutor(1, context, cpu.start, (folder, rank, world)) for rank in range(world)]
        yield [stack.enter_context(pool) for pool in pools]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Calls a function of vllm_on_cpu in its process."""
    with ranks(tmp_path_factory.mktemp("vllm"), 1) as (pool,):
        yield lambda *args, **options: pool.submit(*args, **options).result()


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    with ranks(tmp_path_factory.mktemp("ranks"), 2) as pools:
        yield pools


@pytest.fixture
def save(ask, tmp_path):
    """Gives a checkpoint's folder, and transformers' logits for the weights that it stands for."""

    def save(case, seed=0):
        dropped = case.format == "gptq_ordered" or case.model == "qwen2_moe"
        if dropped and not importlib.metadata.version("vllm").startswith("0.26"):
            pytest.skip("this vLLM no longer has its own code for it")
        checkpoint = Checkpoint(case.model, case.format, seed)
        expected = ask(cpu.reference_logits, checkpoint.save(tmp_path / f"float-{seed}", dequantized=True))
        return checkpoint.save(tmp_path / f"model-{seed}"), expected

    return save


@pytest.fixture
def products(tilesweep):
    """The layers that some options of `tune` stand for."""

    def products(*options):
        problems = json.loads(tilesweep("tune", "--dry-run", "--json", "--m", 1, *options, status=0).stdout)
        keys = ({**each, "layers": None, "m": None} for each in problems["problems"])
        return {json.dumps(key, sort_keys=True) for key in keys if "GEMM" in key["family"]}

    return products


def steps_in(misses):
    with open(misses) as log:
        return {f"{row['family']} K={row['K']}" for row in csv.DictReader(log) if "GEMM" not in row["family"]}


def register_with(setting):
    script = "import sys, tilesweep.vllm as plugin; plugin.register(); print(*sys.modules)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TILESWEEP_VLLM": setting}
    return subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("setting", ["", "0"])
def test_without_the_variable_nothing_is_imported(setting):
    modules = register_with(setting).stdout.split()
    assert [name for name in modules if name.startswith(("tilesweep", "torch", "vllm"))] == [
        "tilesweep",
        "tilesweep.vllm",
    ]


def test_a_mistyped_variable_is_refused():
    assert "TILESWEEP_VLLM is 'enable', but must be 1 or 0" in register_with("enable").stderr


@pytest.mark.parametrize("case", BY_NAME.values(), ids=str)
def test_each_format_gives_the_right_logits_on_the_shapes_of_tune(ask, save, products, tmp_path, case):
    folder, expected = save(case)
    log, logits, late = ask(cpu.run, folder, tmp_path / "misses.csv", quantization=case.quantization)
    assert len(log) == 1
    assert case.summary in log[0]
    assert error_of(logits, expected) < case.tolerance
    assert not late
    if not case.quantization:
        assert products("--shapes", tmp_path / "misses.csv", "--layers") == products("--model", folder)


@pytest.mark.parametrize(
    "name",
    ["qwen2_moe-bf16", "qwen3_moe-fp8_row", "deepseek_v3-fp8_block", "qwen3_moe-awq", "gpt_oss-gpt_oss"],
)
@pytest.mark.parametrize("expert_parallel", [False, True], ids=["tp", "ep"])
def test_two_ranks(two_ranks, save, products, tmp_path, name, expert_parallel):
    folder, expected = save(case := BY_NAME[name])
    options = {"tensor_parallel_size": 2, "enable_expert_parallel": expert_parallel}
    options |= {"distributed_executor_backend": "external_launcher"}
    misses = [tmp_path / f"misses-{rank}.csv" for rank in range(2)]
    runs = [pool.submit(cpu.run, folder, log, **options) for pool, log in zip(two_ranks, misses, strict=True)]
    (log, logits, late), (other_log, *_) = (run.result() for run in runs)
    assert case.summary in log[0]
    assert not other_log
    assert error_of(logits, expected) < case.tolerance
    assert not late
    if not expert_parallel:
        ran = products("--shapes", misses[0], "--layers")
        assert ran == products("--model", folder, "--tp", 2)


def quantized_steps(kind, alone):
    """The last layer's second norm feeds the router, and the experts quantise for themselves."""
    fused = {f"RMS_NORM quantize={kind} K=256", f"RMS_NORM quantize={kind} residual=true K=256"}
    return fused | {"RMS_NORM residual=true K=256", "QUANT_ROWWISE K=256", f"{alone} K=512"}


FUSED = {
    "qwen2_moe-bf16": {"RMS_NORM residual=true K=256"},
    "gemma2-bf16": set(),
    "gpt_oss-gpt_oss": {"RMS_NORM residual=true K=320"},
    "qwen3_moe-awq": {"RMS_NORM residual=true K=256"},
    "qwen3_moe-fp8_row": quantized_steps("row", "QUANT_ROWWISE"),
    "qwen3_moe-fp8_tensor": quantized_steps("tensor", "QUANT_STATIC"),
    "qwen3_moe-fp8_block": quantized_steps("block", "QUANT_ROWWISE"),
}


@pytest.mark.parametrize("name", FUSED)
def test_compiled_models_run_the_fused_steps_also_from_the_cache(ask, save, tmp_path, name):
    folder, expected = save(case := BY_NAME[name])
    for cached in (False, True):
        _, logits, late, loaded = ask(cpu.run_compiled, folder, misses := tmp_path / f"{cached}.csv")
        assert loaded == cached
        assert error_of(logits, expected) < case.tolerance
        assert steps_in(misses) == FUSED[name]
        assert not late


def test_a_static_quantisation_stays_where_vllm_fuses_it_into_the_all_reduce(ask, save, tmp_path):
    folder, expected = save(case := BY_NAME["qwen3_moe-fp8_tensor"])
    passes = {"pass_config": {"fuse_allreduce_rms": True}}
    _, logits, _ = ask(cpu.run, folder, tmp_path / "misses.csv", compilation=passes)
    assert error_of(logits, expected) < case.tolerance
    assert "QUANT_STATIC" not in str(steps_in(tmp_path / "misses.csv"))


@pytest.mark.parametrize("format", ["bf16", "fp8_row", "fp8_block", "awq", "nvfp4"])
def test_latent_attention_recovers_the_weight_that_it_absorbs(ask, tmp_path, format):
    checkpoint, name = Checkpoint("deepseek_v3", format), "model.layers.0.self_attn.kv_b_proj"
    weight = ask(cpu.dequantized_weight, checkpoint.save(tmp_path / "model"), name)
    assert error_of(weight, checkpoint.weights[f"{name}.weight"]) < 0.01


@pytest.mark.parametrize(
    "name", ["qwen2_moe-bf16", "qwen3_moe-fp8_tensor", "qwen3_moe-awq", "qwen3_moe-nvfp4"]
)
def test_weights_reload_in_place(ask, save, name):
    (first, _), (second, expected) = (save(BY_NAME[name], seed) for seed in (0, 1))
    logits, moved = ask(cpu.reload, first, second)
    assert error_of(logits, expected) < BY_NAME[name].tolerance
    assert not moved


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return Checkpoint("llama", "bf16").save(tmp_path_factory.mktemp("llama") / "model")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"gpu": "NVIDIA A100-SXM4-80GB"}, "but this is NVIDIA A100"),
        ({"gpu": "NVIDIA H20"}, "but this is NVIDIA H20"),
        ({"variables": {"VLLM_BATCH_INVARIANT": "1"}}, "VLLM_BATCH_INVARIANT is set"),
        ({"enable_lora": True}, "LoRA is enabled"),
        ({"cpu_offload_gb": 1}, "weights are offloaded"),
        ({"dtype": "float32"}, "type is torch.float32"),
        ({"linear_backend": "cutlass"}, "9 for --linear-backend cutlass"),
    ],
)
def test_other_modes_keep_vllms_kernels(ask, llama, options, reason):
    (line,), taken, *_ = ask(cpu.inspect, llama, **options)
    assert reason in line
    assert taken == 0


def test_an_activation_is_fused_only_if_it_alone_reads_the_product(ask, llama):
    logs = ask(cpu.logs_with_unusual_mlps, llama)
    assert ["8 16-bit linear, 1 16-bit head. Fused activations: 0." in line for line in logs] == [True] * 3


def test_other_releases_keep_vllms_kernels(ask):
    for version in ("0.25.1", "0.30.0", "0.26.1rc1.dev5+g1234", "dev"):
        (line,), installed = ask(cpu.register_under, version)
        assert f"but this is {version}" in line
        assert not installed
    assert ask(cpu.register_under, "0.26.0+cu130") == ([], True)


def test_graphs_with_and_without_our_kernels_are_cached_apart(ask, llama, tmp_path):
    ours, again, stock = (
        ask(cpu.inspect, llama, gpu=gpu, compilation={"cache_dir": str(tmp_path)})[1:]
        for gpu in (None, None, "NVIDIA B200")
    )
    assert ours == again
    assert all(one != other for one, other in zip(ours, stock, strict=True))
    assert stock[2] == str(tmp_path)
