"""`tune`, `bench` and `validate-config-schema` with a tilesweep.Tunable."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tuning import processes_in, query, wait_until

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
HERE = Path(__file__).parent
KERNEL = ["--kernel", "mine.py", "--python", sys.executable]


@pytest.fixture(params=["cpu", pytest.param("auto", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def write_kernel(tmp_path):
    """Writes mine.py, whose Tunable is that of faulty_tunable.py with other members."""
    shutil.copy(HERE / "faulty_tunable.py", tmp_path)

    def write(members="", before=""):
        (tmp_path / "mine.py").write_text(
            "from dataclasses import replace\nfrom faulty_tunable import *\n"
            f"{before}\ntunable = replace(tunable, {members})\n"
        )

    return write


@pytest.fixture
def tune(tilesweep):
    def run(*options, device="cpu", status=0, **more):
        return tilesweep("tune", *KERNEL, "--device", device, "--db", "a.db", *options, status=status, **more)

    return run


def results(folder, parameter="FAULT"):
    rows = query(folder / "a.db", "SELECT config, status, log FROM results")
    return {json.loads(config)[parameter]: (status, log) for config, status, log in rows}


def outcomes(result):
    report = json.loads(result.stdout)
    return report.get("problems") or report["results"]


def test_each_fault_costs_one_candidate(write_kernel, tune, tmp_path, device):
    expected = {
        "ok": [None, "prints", "compiles", "overwrites_its_input", "keeps_its_output"],
        "wrong": ["drops_a_tile", "one_element", "skips_a_row", "now_and_then", "transposed"],
        "launch_error": ["raises", "exits"],
        "crash": ["aborts"],
        "timeout": ["hangs"],
    }
    expected["wrong"].append("keeps_its_output_and_skips_a_row")
    statuses = {fault: status for status, faults in expected.items() for fault in faults}
    write_kernel(f"params={{'FAULT': {list(statuses)}}}")
    tune("--shape", "8x64x8192", "--timeout", "500ms", device=device)

    found = results(tmp_path)
    assert {fault: status for fault, (status, _) in found.items()} == statuses
    assert 'raise ValueError("no such tile")' in found["raises"][1]
    assert all("faulty_tunable.py" in found[fault][1] for fault in ("aborts", "hangs"))
    assert "1 of 512 elements wrong; the first, at [7, 63]" in found["one_element"][1]
    assert not processes_in(tmp_path)


def test_from_tuning_to_bench_validation_and_a_stale_edit(write_kernel, tune, tilesweep, tmp_path):
    members = """family="MINE", params={"FAULT": [None, "prints"], "DELAY_MS": [2, 20], "SCALE": [0.5]},
        fields={"E": None, "quant": "none", "block": 0}, m=[2, 16],
        constraints=["DELAY_MS <= E", "FAULT == None || quant == 'fp8'", "M < 16 || DELAY_MS != 2"],
        default=lambda p: [{"FAULT": None, "DELAY_MS": ms, "SCALE": 0.5} for ms in defaults[p.m]]"""
    write_kernel(members, "defaults = {2: [15, 99], 16: [15, 0]}")
    problem = ["--nk", "32x64", "--set", "E=30"]
    first = outcomes(tune(*problem, "--json"))
    # At 16 rows a default from outside the space wins.
    assert [(one["m"], one["config"]["DELAY_MS"], one["configs"]) for one in first] == [(2, 2, 3), (16, 0, 3)]
    assert first[0]["vendor"] == "default" and first[0]["speedup"] > 1.1
    assert first[0]["fields"] == {"E": 30, "block": 0, "quant": "none"}
    assert sorted((tmp_path / "notes.txt").read_text().splitlines()) == ["inputs 16", "inputs 2"]
    assert [one["state"] for one in outcomes(tune(*problem, "--json"))] == ["reused"] * 2

    no_python = {"PATH": "", "TILESWEEP_PYTHON": "absent"}
    tilesweep("export-configs", "--db", "a.db", "--out", "t", status=0, env=no_python)
    tilesweep("report", "--db", "a.db", "--out", "report.html", status=0, env=no_python)
    tilesweep("validate-config-schema", "t", "--strict", *KERNEL, status=0)
    bench = tilesweep("bench", *KERNEL, *problem, "--configs", "t", "--device", "cpu", "--json", status=0)
    assert [(one["config"]["DELAY_MS"], one["tuned"]) for one in outcomes(bench)] == [(2, True), (0, True)]
    assert outcomes(bench)[0]["speedup"] > 1.1 and outcomes(bench)[1]["speedup"] == 1

    table = tmp_path / "t/gemm/cpu-MINE-N=32-K=64-E=30-block=0-quant=none.json"
    text = table.read_text().replace('"DELAY_MS": 0', '"DELAY_MS": 31').replace('"SCALE"', '"SCAL"', 1)
    table.write_text(text)
    with (tmp_path / "faulty_tunable.py").open("a") as module:
        module.write("EDITED = True\n")
    findings = tilesweep("validate-config-schema", "t", *KERNEL, status=1).stdout
    for finding in ("SCAL is not a parameter", "breaks the constraint DELAY_MS <= E", "another version"):
        assert finding in findings
    assert outcomes(tune("--shape", "2x32x64", "--set", "E=30", "--json"))[0]["was_stale"]


def test_in_place_kernels_tuples_and_any_field(write_kernel, tune, tmp_path, device):
    before = """
def step(config, x, nested):
    x.add_(nested["by"])
    wrong = config["FAULT"]
    return x, (x > 0).sum(1) + (wrong == "count"), torch.where(x > 0, x, 0 if wrong == "nan" else torch.nan)
def arguments(p, device):
    assert (p.a, p.b, p.c, p.d, p.e, p.f, p.dtype) == (0, "word", True, 2**40, 5, 6, torch.float16)
    return torch.randn(p.m, p.k, device=device), {"by": 3}
"""
    write_kernel(
        """params={"FAULT": [1, 2, 3, "count", "nan"]}, inputs=arguments, run=step,
        reference=lambda *given: step({"FAULT": 0}, *given)""",
        before,
    )
    fields = [f"--set={field}" for field in ("a=0", "b=word", "c=true", f"d={2**40}", "e=5", "f=6")]
    tune("--shape", "64x1x512", "--dtype", "fp16", *fields, device=device)
    found = results(tmp_path)
    assert [found[fault][0] for fault in (1, 2, 3)] == ["ok"] * 3
    assert found["count"][1].startswith("output 1 has 64 of 64") and found["nan"][1].startswith("output 2")


def test_an_input_too_large_for_a_copy_gets_one_once_it_is_overwritten(write_kernel, tune, tmp_path):
    write_kernel(
        "params={'FAULT': ['overwrites_its_input', None]}",
        "import tilesweep.worker.memory; tilesweep.worker.memory._LARGEST_COPY = 0",
    )
    tune("--shape", "8x64x512")
    assert {status for status, _ in results(tmp_path).values()} == {"ok"}
    assert (tmp_path / "notes.txt").read_text().count("inputs") == 2


def test_a_layer_is_compiled_ahead_and_compared_across_its_buckets(write_kernel, tune, tmp_path):
    before = """
def build(config):
    assert config["ctas_per_cga"] == (2, 1, 1)
    assert config["FAULT"] != "unbuilt", "it does not build"
    note("built")
"""
    write_kernel("params={'FAULT': [None, 'unbuilt'], 'ctas_per_cga': [(2, 1, 1)]}, compile=build", before)
    tune("--nk", "32x64", "--bounds", "8", "--max-m", "8")
    assert results(tmp_path)["unbuilt"][0] == "compile_error"
    assert (tmp_path / "notes.txt").read_text().count("built") == 1
    assert query(tmp_path / "a.db", "SELECT DISTINCT m FROM results ORDER BY m") == [(1,), (4,), (8,)]


@pytest.mark.parametrize(
    ("members", "before", "message"),
    [
        ("", "import absent", "ModuleNotFoundError: No module named 'absent' (mine.py, line 3)"),
        ("params={'B': []}", "", "params.B has no value (mine.py, line 4)"),
        ("family='gemm_a16w16'", "", "would share the tables of the bundled family GEMM-A16W16"),
    ],
)
def test_a_broken_file_is_one_error(write_kernel, tune, tmp_path, members, before, message):
    write_kernel(members, before)
    [line] = tune("--shape", "2x2x2", status=2).stderr.splitlines()
    assert message in line and not (tmp_path / "a.db").exists()


@pytest.mark.parametrize("member", ["inputs", "reference"])
def test_a_broken_function_is_told_once_and_bans_no_config(write_kernel, tune, tmp_path, member):
    write_kernel(f"{member}=lambda *given: 1 / 0")
    errors = tune("--nk", "8x8", "--m", "1,2,3", status=1).stderr
    assert errors.count(f"`{member}` failed: ZeroDivisionError: division by zero (mine.py, line 4)") == 1
    assert results(tmp_path) == {}


def test_a_missing_interpreter_or_target_is_named(tilesweep):
    absent = tilesweep("tune", "--kernel", "a.py", "--python", "./absent", "--shape", "1x1x1", status=2)
    assert "cannot run ./absent" in absent.stderr
    unknown = tilesweep("tune", "--kernel", "absent:gemm", *KERNEL[2:], "--shape", "1x1x1", status=2)
    assert "ready-made targets only for" in unknown.stderr


def test_no_worker_outlives_a_killed_run(write_kernel, tilesweep_bin, tmp_path):
    write_kernel("params={'FAULT': ['hangs']}")
    command = [tilesweep_bin, "tune", *KERNEL, "--device", "cpu", "--shape", "2x2x2", "--timeout", "10m"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        wait_until((tmp_path / "notes.txt").exists)
        os.kill(process.pid, signal.SIGKILL)
    wait_until(lambda: not processes_in(tmp_path), 10)


@needs_triton
def test_triton_compiles_ahead_once_for_each_specialization(tune, tmp_path):
    shutil.copy(HERE / "triton_stand_in.py", tmp_path / "mine.py")
    env = {"COMPILES": str(tmp_path / "compiles.txt"), "TRITON_CACHE_DIR": str(tmp_path / "cache")}
    # Triton tells 1, the multiples of 16 and the rest apart.
    assert "; 8 compiles" in tune("--nk", "1x1", "--m", "16,32,33,34", env=env).stderr
    # Only the configs that did not compile are tried again.
    assert "; 2 compiles" in tune("--nk", "1x1", "--m", "48", env=env).stderr
    roles = [line.split()[0] for line in (tmp_path / "compiles.txt").read_text().splitlines()]
    assert roles == ["compiler"] * 8
    rows = query(tmp_path / "a.db", "SELECT config, status, log FROM results WHERE m = 33 ORDER BY config")
    assert [status for _, status, _ in rows] == ["compile_error", "compile_error", "ok", "compile_error"]
    assert "must be a power of 2" in rows[0][2] and "OutOfResources" in rows[3][2]


@needs_triton
@pytest.mark.gpu
def test_the_triton_example(tilesweep, repository, tmp_path):
    kernel = ["--kernel", repository / "examples/triton/gemm.py", *KERNEL[2:], "--shape", "33x1000x4100"]
    tilesweep("tune", *kernel, "--db", "a.db", status=0)
    assert query(tmp_path / "a.db", "SELECT log FROM results WHERE status IN ('wrong', 'crash')") == []
    tilesweep("export-configs", "--db", "a.db", "--out", "t", status=0)
    [row] = outcomes(tilesweep("bench", *kernel, "--configs", "t", "--json", status=0))
    assert 2 < row["time_us"] < 1000


@pytest.mark.gpu
def test_a_call_that_synchronises_is_timed_eagerly_and_a_device_fault_is_a_crash(
    write_kernel, tune, tmp_path
):
    before = """
def launch(config, a, w):
    if config["FAULT"] == "synchronises":
        a.sum().item()
    if config["FAULT"] == "faults":
        a[torch.full((1,), 1 << 30, device=a.device)].sum()
    return a @ w.T
"""
    write_kernel("params={'FAULT': [None, 'synchronises', 'faults']}, run=launch", before)
    assert "timed eagerly" in tune("--shape", "8x64x512", device="auto").stderr
    found = {fault: status for fault, (status, _) in results(tmp_path).items()}
    assert found == {None: "ok", "synchronises": "ok", "faults": "crash"}
