"""get_config, against what `lookup` answers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tilesweep as package
from tilesweep import tables
from tilesweep.tables import get_config

try:
    import torch
except ImportError:
    torch = None

VALUES = {"cache": ".cg", "swap": True, "scale": 0.5, "hint": None, "cluster": [2, 1, 1]}
TILES = {"BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1}


def put(root, file, table):
    (root / file).parent.mkdir(parents=True, exist_ok=True)
    (root / file).write_text(json.dumps(table))


@pytest.fixture
def tree(tmp_path):
    put(tmp_path, "gemm/cpu-MINE.json", {"any": {"P": 0}})
    layer = {
        "M_LEQ_16": {"P": 1, "_why": "a note"},
        "M_LEQ_128": {"P": 2},
        "M_GEQ_1024": VALUES,
        "any": {"P": 3},
    }
    put(tmp_path, "gemm/cpu-MINE-N=8-K=16.json", layer)
    put(tmp_path, "gemm/cpu-MINE-N=8-K=16-E=4-causal=true.json", {"M_GEQ_1": {"P": 4}, "any": {"P": 4}})
    return tmp_path


def test_it_answers_as_lookup_does(tree, tilesweep):
    for m in (0, 1, 16, 17, 128, 129, 1023, 1024, 2**30):
        query = f"lookup --configs . --arch cpu --family MINE --m {m} --n 8 --k 16 --json"
        answer = json.loads(tilesweep(*query.split(), status=0).stdout)
        answer["config"].pop("_why", None)
        assert get_config("MINE", m, 8, 16, tree) == (answer["config"], answer["tuned"])
    assert get_config("MINE", 1, 8, 32, tree) == ({"P": 0}, False)
    assert get_config("MINE", 1, 8, 16, tree, causal=True, E=4, dtype="fp16") == ({"P": 4}, True)
    assert get_config("MINE", 1, 8, 16, tree, E=5) == ({"P": 0}, False)


def test_answers_are_the_callers_own(tree):
    get_config("MINE", 1, 8, 16, tree)[0].clear()
    get_config("MINE", 2000, 8, 16, tree)[0]["cluster"].clear()
    assert get_config("MINE", 1, 8, 16, tree)[0] == {"P": 1}
    assert json.dumps(get_config("MINE", 2000, 8, 16, tree)[0]) == json.dumps(VALUES, sort_keys=True)


def test_it_follows_the_variable_and_reloads(tree, monkeypatch):
    with pytest.raises(package.TableError, match="TILESWEEP_CONFIG_DIR"):
        get_config("MINE", 1, 8, 32)
    put(tree / "other", "gemm/cpu-MINE.json", {"any": {"P": 7}})
    for folder, p in ((tree, 0), (tree / "other", 7)):
        monkeypatch.setenv("TILESWEEP_CONFIG_DIR", str(folder))
        assert get_config("MINE", 1, 8, 32)[0] == {"P": p}
    put(tree / "other", "gemm/cpu-MINE.json", {"any": {"P": 8}})
    tables.reload_tables()
    assert get_config("MINE", 1, 8, 32)[0] == {"P": 8}


def test_errors_name_their_cause(tree):
    put(tree, "gemm/cpu-MINE-N=1-K=1.json", {"M_LE_4": {"P": 1}, "any": {"P": 1}})
    for arguments, names, kind, message in [
        (("ABSENT", 1, 8, 16, tree), {"arch": "cpu"}, package.TableError, "gemm/cpu-ABSENT.json"),
        (("MINE", 1, 8, 16, tree), {"arch": "sm90"}, package.TableError, "gemm/sm90-MINE.json"),
        (("MINE", 1, 8, 16, tree / "absent"), {}, package.TableError, "not a folder"),
        (("MINE", 1, 1, 1, tree), {}, package.TableError, "M_LE_4"),
        (("../MINE", 1, 8, 16, tree), {}, ValueError, "not a family's name"),
        (("MINE", -1, 8, 16, tree), {}, ValueError, "negative"),
        (("MINE", 1, 2**64 + 8, 16, tree), {}, ValueError, "too large"),
        (("MINE", 1, 8, 16, tree), {"E": "4 causal=true"}, ValueError, "E must be"),
    ]:
        with pytest.raises(kind, match=message):
            get_config(*arguments, **names)


def test_families_of_one_name_do_not_mix(tmp_path, repository):
    ours = repository / "db/configs/h100"
    config, tuned = get_config("GEMM-A16W16", 16, 4096, 4096, ours, arch="sm90", dtype="bf16", bias=True)
    assert tuned
    assert "kernel" in config
    for arch in ("gfx942", "90"):
        put(tmp_path, f"gemm/{arch}-GEMM-A16W16.json", {"any": TILES})
    for arch in ("gfx942", "sm90"):
        assert get_config("aiter:GEMM-A16W16", 1, 8, 8, tmp_path, arch=arch) == (TILES, False)
    with pytest.raises(package.TableError, match="another library's"):
        get_config("GEMM-A16W16", 1, 8, 8, tmp_path, arch="gfx942")
    put(tmp_path, "gemm/gfx950-GEMM-A16W16.json", {"any": config})
    with pytest.raises(package.TableError, match="another library's"):
        get_config("aiter:GEMM-A16W16", 1, 8, 8, tmp_path, arch="gfx950")


def test_it_reads_vllms_files(tmp_path):
    put(tmp_path, "E=4,N=8,device_name=A_B.json", {m: TILES | {"BLOCK_SIZE_M": m} for m in (16, 32)})
    found = [get_config("vllm:fused_moe", m, 8, 16, tmp_path, device_name="A B", E=4)[0] for m in (24, 25)]
    assert [config["BLOCK_SIZE_M"] for config in found] == [16, 32]


def test_it_does_not_import_pytorch(tree):
    script = (
        "import sys, tilesweep; print(tilesweep.get_config('MINE', 1, 8, 16, '.'), 'torch' in sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tree, env=environment, text=True)
    assert output == "({'P': 1}, True) False\n"


@pytest.mark.skipif(torch is None, reason="PyTorch is not installed")
@pytest.mark.parametrize("dynamic", [False, True])
def test_it_is_traced_without_a_graph_break(tree, dynamic):
    folder = str(tree)

    @torch.compile(fullgraph=True, dynamic=dynamic, backend="eager")
    def scaled(x):
        config, tuned = get_config("MINE", x.shape[0], 8, x.shape[1], folder, dtype=x.dtype)
        return x * config["P"] + tuned

    assert [scaled(torch.ones(m, 16))[0, 0].item() for m in (4, 17, 200, 16)] == [2, 3, 3, 2]
