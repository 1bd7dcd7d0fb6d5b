"""From tune to each reader of tables, with CPU kernels that stand in for the libraries' own."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest


def needs(package):
    return pytest.mark.skipif(importlib.util.find_spec(package) is None, reason=f"{package} is not installed")


pytestmark = needs("torch")

# The tile of 16 rows is the quicker up to M = 16, and that of 64 above.
KERNEL = """
import time, torch, tilesweep

def run(config, a, w):
    if (config["BLOCK_SIZE_M"] == 16) != (len(a) <= 16):
        time.sleep(0.003)
    return a @ w.T

tunable = tilesweep.Tunable(
    family={family!r},
    params={{"BLOCK_SIZE_M": [16, 64]}} | {params!r},
    inputs=lambda p, device: (torch.randn(p.m, p.k), torch.randn(p.n, p.k)),
    run=run,
    reference=lambda a, w: a @ w.T,
)
"""
TILES = {"BLOCK_SIZE_N": [64], "BLOCK_SIZE_K": [128], "GROUP_SIZE_M": [1]}
VALUES = {"cache": ".cg", "swap": True, "scale": 0.5, "hint": None}
KERNELS = {
    "MINE": ({name: [value] for name, value in VALUES.items()}, "--set E=4"),
    "vllm:fused_moe": (TILES | {"SPLIT_K": [1]}, "--set E=4 --set topk=2"),
    "vllm:block_fp8": (TILES, ""),
    "aiter:GEMM-A16W16": (TILES | {"NUM_KSPLIT": [2]}, ""),
}
SHAPES = "--shape 8x16x32 --shape 64x16x32"
SIZES = (1, 8, 36, 37, 64, 5000)
NEAREST = [16, 16, 16, 64, 64, 64]
GPU = "NVIDIA H200 NVL"


@pytest.fixture(scope="module")
def database(tilesweep_bin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    runs = []
    for index, (family, (params, options)) in enumerate(KERNELS.items()):
        (folder / f"{index}.py").write_text(KERNEL.format(family=family, params=params))
        tune = f"tune --device cpu --kernel {index}.py --db {index}.db {SHAPES} {options}"
        runs.append(subprocess.Popen([tilesweep_bin, *tune.split(), "--python", sys.executable], cwd=folder))
    assert [run.wait(300) for run in runs] == [0] * len(runs)
    sources = [f"{index}.db" for index in range(len(runs))]
    subprocess.run([tilesweep_bin, "db", "merge", "--db=all.db", *sources], cwd=folder, check=True)
    return folder / "all.db"


@pytest.fixture
def export(tilesweep, database):
    def run(*options):
        tilesweep("export-configs", "--db", database, "--out", "tree", *options, status=0)
        tilesweep("validate-config-schema", "tree", "--strict", status=0)

    return run


@pytest.fixture
def evaluate(tmp_path, repository, tilesweep_bin):
    """Runs a script in the test's folder, and returns the value of its last line."""

    def run(script, **variables):
        *lines, last = (line.strip() for line in script.strip().splitlines())
        path = os.pathsep.join(filter(None, [str(repository / "src/python"), os.environ.get("PYTHONPATH")]))
        library = tilesweep_bin.parent / "libtilesweep.so"
        own = {"TILESWEEP_LIBRARY": str(library)} if library.exists() else {}
        subprocess.run(
            [
                sys.executable,
                "-c",
                "\n".join(["import json", *lines, f"json.dump({last}, open('value', 'w'))"]),
            ],
            cwd=tmp_path,
            env=os.environ | own | {"PYTHONPATH": path} | variables,
            check=True,
        )
        return json.loads((tmp_path / "value").read_text())

    return run


def look_up(tilesweep, family, *options):
    query = ["lookup", "--configs=tree", "--n=16", "--json", "--family", family, *options]
    return [json.loads(tilesweep(*query, "--m", m, status=0).stdout)["config"] for m in SIZES]


def tiles(configs):
    return [config["BLOCK_SIZE_M"] for config in configs]


def test_a_users_kernel_reaches_get_config(tilesweep, export, evaluate):
    export("--library=tilesweep")
    configs = look_up(tilesweep, "MINE", "--k=32", "--arch=cpu", "--set=E=4")
    assert (configs[1], configs[4]) == (VALUES | {"BLOCK_SIZE_M": 16}, VALUES | {"BLOCK_SIZE_M": 64})
    found = evaluate(
        f"import tilesweep\n[tilesweep.get_config('MINE', m, 16, 32, 'tree', E=4) for m in {SIZES}]"
    )
    assert found == [[config, True] for config in configs]


def test_each_librarys_kernels_get_its_layout(tilesweep, export, database, tmp_path):
    assert "--library" in tilesweep("export-configs", "--db", database, "--out=tree", status=2).stderr
    export("--library=vllm")
    assert tiles(look_up(tilesweep, "vllm:fused_moe", "--set=E=4", "--device=cpu")) == NEAREST
    assert tiles(look_up(tilesweep, "vllm:block_fp8", "--k=32", "--device=cpu")) == NEAREST
    file = next((tmp_path / "tree").glob("E=4,N=16,*"))
    assert "serves M = 1..36" in tilesweep("lookup", "--configs", file, "--m=36", status=0).stdout
    absent = ["--configs=tree", "--family=vllm:fused_moe", "--m=1", "--n=16", "--set=E=4", "--device-name=X"]
    assert "E=4,N=16,device_name=X.json" in tilesweep("lookup", *absent, status=1).stderr


def test_aiters_tables_are_not_taken_for_ours(tilesweep, export, evaluate):
    export("--library=aiter")
    assert tiles(look_up(tilesweep, "aiter:GEMM-A16W16", "--k=32", "--arch=cpu"))[1:5] == [16, 64, 64, 64]
    script = """
        import torch, tilesweep, pytest
        x = torch.ones(16, 32, dtype=torch.bfloat16)
        str(pytest.raises(tilesweep.TableError, tilesweep.linear, x, x).value)
    """
    assert "another library's kernels" in evaluate(script, TILESWEEP_CONFIG_DIR="tree")


@needs("vllm")
def test_vllm_opens_its_files(tilesweep, export, evaluate):
    export("--layout=vllm", "--device-name", GPU)
    script = f"""
        import vllm.platforms
        from vllm.model_executor.layers.fused_moe import fused_moe
        from vllm.model_executor.layers.quantization.utils import fp8_utils
        vllm.platforms.current_platform.get_device_name = lambda *_: {GPU!r}
        moe = [fused_moe.try_get_optimal_moe_config((4, 32, 32), (4, 32, 16), 2, None, m) for m in {SIZES}]
        import os; os.symlink("tree", "configs"); fp8_utils.__file__ = "fp8_utils.py"
        [moe, fp8_utils.get_w8a8_block_fp8_configs(16, 32, 128, 128)]
    """
    moe, gemm = evaluate(script, VLLM_TUNED_CONFIG_FOLDER="tree")
    assert moe == look_up(tilesweep, "vllm:fused_moe", "--set=E=4", "--device-name", GPU)
    assert (list(gemm), tiles(gemm.values())) == (["8", "64"], [16, 64])


@needs("sglang")
def test_sglang_opens_its_files(tilesweep, export, evaluate):
    export("--layout=sglang", "--device-name", GPU, "--triton-version=3.5.1")
    script = f"""
        from unittest.mock import Mock
        from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe_triton_config as loader
        loader.get_device_name = lambda: {GPU!r}
        loader.get_exec = lambda: Mock(deterministic=Mock(enable_deterministic_inference=False))
        [loader.try_get_optimal_moe_config((4, 32, 32), (4, 32, 16), 2, None, m) for m in {SIZES}]
    """
    configs = evaluate(script, SGLANG_MOE_CONFIG_DIR="tree")
    assert configs == look_up(tilesweep, "sglang:fused_moe", "--set=E=4", "--device-name", GPU)
    assert tiles(configs) == NEAREST


@needs("aiter")
@pytest.mark.parametrize("layout", ["flat", "nested"])
def test_aiter_opens_its_files(tilesweep, export, evaluate, layout):
    export("--library=aiter", "--layout", layout)
    script = f"""
        from aiter.ops.triton.utils import gemm_config_utils as loader
        loader.AITER_TRITON_CONFIGS_PATH = "tree"
        loader.arch_info.get_arch = lambda: "cpu"
        [loader.get_gemm_config("GEMM-A16W16", m, 16, 32) for m in {SIZES}]
    """
    configs = look_up(tilesweep, "aiter:GEMM-A16W16", "--k=32", "--arch=cpu")
    assert evaluate(script) == [[config, True] for config in configs]
