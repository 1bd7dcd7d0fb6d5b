"""No kernel and no interruption can kill or fool a sweep."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import Run
from tuning import Fault, count_results, processes_in, query, wait_until, write_manifest

EXPECTED = {
    Fault.NONE: ("ok", ""),
    Fault.CRASH: ("crash", ""),
    Fault.HANG: ("timeout", "still running"),
    Fault.COMPILE_ERROR: ("compile_error", "this variant does not compile"),
    Fault.DROPS_A_TERM: ("wrong", "on exact data, D[0, 0] is"),
    Fault.SKIPS_AN_ELEMENT: ("wrong", "D[4, 23] is unwritten"),
    Fault.WRITES_PAST_THE_END: ("wrong", "past the end"),
    Fault.UNREPEATABLE: ("wrong", "differs from one launch to the next"),
    Fault.OVERWRITES_ITS_INPUT: ("wrong", "on exact data"),
}


def outcomes(database: Path, where: str = "1") -> dict[int, tuple[str, str]]:
    rows = query(database, f"SELECT config, status, log FROM results WHERE {where}")
    return {json.loads(config)["FAULT"]: (status, log or "") for config, status, log in rows}


@pytest.mark.parametrize("device", ["cpu", pytest.param("auto", marks=pytest.mark.gpu)])
def test_each_fault_costs_one_candidate(tilesweep: Run, tmp_path: Path, device: str) -> None:
    manifest = write_manifest(tmp_path, EXPECTED, gpu=device != "cpu")
    arguments = ["--kernel", manifest, "--device", device, "--shape", "5x24x4099", "--timeout", "1s"]
    report = json.loads(tilesweep("tune", *arguments, "--json", status=0).stdout)
    assert report["problems"][0]["config"]["FAULT"] == Fault.NONE
    found = outcomes(tmp_path / "tilesweep.db")
    for fault, (status, words) in EXPECTED.items():
        assert found[fault][0] == status, (fault, found[fault])
        assert words in found[fault][1], fault
    assert processes_in(tmp_path) == []


def test_a_crash_in_the_final_round_is_traced_to_its_cause(tilesweep: Run, tmp_path: Path) -> None:
    manifest = write_manifest(tmp_path, [Fault.PRINTS, Fault.CRASHES_LATE])
    tilesweep("tune", "--kernel", manifest, "--device", "cpu", "--shape", "4x8x8", status=0)
    found = outcomes(tmp_path / "tilesweep.db")
    assert found[Fault.PRINTS][0] == "ok"
    assert found[Fault.CRASHES_LATE][0] == "crash"
    assert "Segmentation fault" in found[Fault.CRASHES_LATE][1]


def compiler_that(folder: Path, action: str) -> dict[str, str]:
    """The environment for a compiler that runs `action` when it meets the CRASH variant."""
    script = folder / "compiler.sh"
    script.write_text(
        f'#!/bin/sh\nsource=$(cat)\ncase "$source" in *"define FAULT 1"*) {action};; esac\n'
        'printf "%s\\n" "$source" | c++ "$@"\n'
    )
    script.chmod(0o755)
    return {"CXX": str(script)}


def test_a_compiler_abort_costs_one_candidate(tilesweep: Run, tmp_path: Path) -> None:
    manifest = write_manifest(tmp_path, [Fault.NONE, Fault.CRASH], delays=[201])
    compiler = compiler_that(tmp_path, "kill -ABRT $$")
    tilesweep("tune", "--kernel", manifest, "--device", "cpu", "--shape", "4x8x8", env=compiler, status=0)
    status, log = outcomes(tmp_path / "tilesweep.db")[Fault.CRASH]
    assert status == "compile_error"
    assert "Abort" in log


def test_with_no_right_candidate_it_fails_and_nothing_is_exported(tilesweep: Run, tmp_path: Path) -> None:
    manifest = write_manifest(tmp_path, [Fault.DROPS_A_TERM, Fault.UNREPEATABLE])
    for _ in range(2):
        result = tilesweep("tune", "--kernel", manifest, "--device", "cpu", "--shape", "4x8x64", status=1)
        assert "4x8x64: none of 2 configs is right" in result.stderr
    tilesweep("export-configs", "--db", "tilesweep.db", "--out", "tables")
    assert list(tmp_path.glob("tables/**/*.json")) == []


def test_a_winner_is_checked_across_its_bucket(tilesweep: Run, tmp_path: Path) -> None:
    manifest = write_manifest(tmp_path, [Fault.NONE, Fault.WRONG_AT_ODD_M])
    tilesweep("tune", "--kernel", manifest, "--device", "cpu", "--nk", "8x8", "--bounds", "4,8", status=0)
    assert outcomes(tmp_path / "tilesweep.db", "m = 8")[Fault.WRONG_AT_ODD_M][0] == "ok"
    assert outcomes(tmp_path / "tilesweep.db", "m = 5")[Fault.WRONG_AT_ODD_M][0] == "wrong"
    tilesweep("export-configs", "--db", "tilesweep.db", "--out", "tables", "--bounds", "4,8", status=0)
    table = json.loads((tmp_path / "tables/gemm/cpu-GEMM-FAULTY-N=8-K=8.json").read_text())
    assert {config["FAULT"] for key, config in table.items() if key != "_meta"} == {Fault.NONE}


def test_a_problem_that_does_not_fit_fails_alone(tilesweep: Run, tmp_path: Path) -> None:
    shapes = ["--shape", "2000000x2000000x64", "--shape", "4x8x8"]
    result = tilesweep(
        "tune", "--kernel", write_manifest(tmp_path), "--device", "cpu", *shapes, "--json", status=1
    )
    assert [problem["state"] for problem in json.loads(result.stdout)["problems"]] == ["failed", "tuned"]
    assert "GB of memory" in result.stderr


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_resumes(tilesweep: Run, tilesweep_bin: Path, tmp_path: Path, stop: int) -> None:
    database = tmp_path / "tilesweep.db"
    manifest = write_manifest(tmp_path, delays=[200, 300])
    arguments = [
        "tune",
        "--kernel",
        str(manifest),
        "--device",
        "cpu",
        "--nk",
        "8x8",
        "--m",
        "1,2,3,4,5,6,7,8",
    ]
    with subprocess.Popen([tilesweep_bin, *arguments], cwd=tmp_path, stdout=subprocess.DEVNULL) as run:
        wait_until(lambda: count_results(database) >= 5)
        run.send_signal(stop)
        assert run.wait(10) == -stop
    wait_until(lambda: not processes_in(tmp_path), 10)
    assert query(database, "PRAGMA integrity_check") == [("ok",)]
    summary = json.loads(tilesweep(*arguments, "--json", status=0).stdout)["summary"]
    assert summary["reused"] >= 2
    assert summary["reused"] + summary["tuned"] == 8
    assert count_results(database) == 16


def test_no_hung_kernel_or_compiler_outlives_the_parent(
    tilesweep_bin: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    manifest = write_manifest(tmp_path, [Fault.CRASH], delays=[202])
    monkeypatch.setenv("CXX", compiler_that(tmp_path, "touch compiling; sleep 100")["CXX"])
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [str(tilesweep_bin), "tune", "--kernel", str(manifest), "--device", "cpu", "--shape", "4x8x8"]
    with subprocess.Popen(command, cwd=tmp_path) as run:
        wait_until((tmp_path / "compiling").exists)
        run.kill()
    wait_until(lambda: not processes_in(tmp_path), 10)


def test_the_budget_holds_against_a_hang_and_keeps_the_best_so_far(tilesweep: Run, tmp_path: Path) -> None:
    arguments = ["tune", "--kernel", tmp_path / "manifest.json", "--device", "cpu", "--shape", "4x8x8"]
    write_manifest(tmp_path, [Fault.NONE])
    tilesweep(*arguments, status=0)
    write_manifest(tmp_path, [Fault.NONE, Fault.HANG])
    start = time.monotonic()
    result = tilesweep(*arguments, "--timeout", "10m", "--budget", "2s", "--json", status=0)
    assert time.monotonic() - start < 60
    assert "the budget ran out" in result.stderr
    assert json.loads(result.stdout)["problems"][0]["config"]["FAULT"] == Fault.NONE


def test_eight_processes_share_a_database(tilesweep_bin: Path, tmp_path: Path) -> None:
    command = [str(tilesweep_bin), "tune", "--kernel", str(write_manifest(tmp_path, delays=[200, 300]))]
    command += ["--device", "cpu", "--m", "1,2,3", *(f"--nk=8x{k}" for k in range(1, 9))]
    runs = [subprocess.Popen([*command, f"--shard={i}/8"], cwd=tmp_path) for i in range(8)]
    assert [run.wait() for run in runs] == [0] * 8
    assert count_results(tmp_path / "tilesweep.db") == 8 * 3 * 2
