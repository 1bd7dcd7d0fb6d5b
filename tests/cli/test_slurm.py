"""`tune --slurm` against the real Slurm that scripts/test-slurm.sh starts."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from toy_kernel import query, toy_options

pytestmark = pytest.mark.skipif(
    not os.environ.get("TILESWEEP_TEST_SLURM"), reason="scripts/test-slurm.sh runs these"
)
SOLVED = "SELECT DISTINCT n, k FROM results WHERE status = 'ok' ORDER BY n, k"


def job(identity):
    """What Slurm says about a job, as words such as "JobState=PENDING"."""
    return subprocess.check_output(["scontrol", "show", "job", identity], text=True).split()


def await_that(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, subprocess.check_output(["squeue"], text=True)
        time.sleep(0.1)


def test_a_failed_shard_is_named_and_the_rest_merge_from_awkward_paths(tilesweep, tmp_path):
    folder = tmp_path / """it's a "run" $(false) `false` 5%j"""
    folder.mkdir()
    (folder / "my shapes.csv").write_text("M,N,K\n4,8,16\n4,8,13\n4,16,16\n")
    options = [*toy_options(folder), "--shapes", "my shapes.csv", "--db", "all 'mine'.db", "--exhaustive"]
    slurm = ["--slurm", 3, "--sbatch=--partition=other", "--sbatch", "--comment=a'b", "--sbatch-merge=-pmain"]
    jobs = json.loads(tilesweep("tune", *options, *slurm, "--json", cwd=folder, status=0).stdout)
    await_that(lambda: {"JobState=FAILED", "JobState=COMPLETED"} & set(job(jobs["merge_job"])))

    assert {"Partition=other", "Comment=a'b"} <= set(job(jobs["array_job"]))
    assert {"Partition=main", "Comment=a'b", "JobState=FAILED"} <= set(job(jobs["merge_job"]))
    assert query(folder / "all 'mine'.db", SOLVED) == [(8, 16), (16, 16)]
    shards = Path(jobs["folder"])
    [bad] = [i for i in range(3) if query(shards / f"shard-{i}.db", "SELECT 1 FROM results WHERE k = 13")]
    failures = [line for line in (shards / "merge.log").read_text().splitlines() if line.startswith("shard")]
    assert failures == [f"shard {bad}/3 failed: see {shards}/shard-{bad}.log"]
    assert "4x8x13" in (shards / f"shard-{bad}.log").read_text()


def test_a_requeued_task_resumes_and_repeats_nothing(tilesweep, tmp_path):
    options = [*toy_options(tmp_path), "--db", "all.db", "--timeout", "120s"]
    tilesweep("tune", *options, "--shape", "4x4x4", status=0)
    shapes = ["--shape", "4x4x4", "--shape", "4x8x16", "--shape", "4x8x17"]
    gate = tmp_path / "gate"
    submitted = tilesweep(
        "tune", *options, *shapes, "--slurm", 1, "--json", env={"TOY_GATE": str(gate)}, status=0
    )
    jobs = json.loads(submitted.stdout)
    shard, task = Path(jobs["folder"]) / "shard-0.db", jobs["array_job"] + "_0"
    decided = "SELECT k, decided_at FROM verdicts JOIN searches ON id = search_id WHERE k != 17 ORDER BY k"
    await_that(
        lambda: tilesweep("db", "summary", "--db", shard).returncode == 0 and len(query(shard, decided)) == 2
    )
    before = query(shard, decided)
    assert before[:1] == query(tmp_path / "all.db", decided)

    subprocess.run(["scontrol", "requeue", task], check=True)
    await_that(lambda: "JobState=PENDING" in job(task))
    gate.touch()
    time.sleep(2)  # A node refuses a job whose credential it revoked within the last second.
    subprocess.run(["scontrol", "update", f"JobId={task}", "StartTime=now"], check=True)
    await_that(lambda: {"JobState=FAILED", "JobState=COMPLETED"} & set(job(jobs["merge_job"])))

    assert "Restarts=1" in job(task)
    assert "JobState=COMPLETED" in job(jobs["merge_job"])
    assert query(tmp_path / "all.db", SOLVED) == [(4, 4), (8, 16), (8, 17)]
    assert query(tmp_path / "all.db", decided) == before


def test_wait_returns_with_the_results_even_if_a_shard_is_empty(tilesweep, tmp_path):
    options = [*toy_options(tmp_path), "--db", "all.db", "--shape", "4x8x16"]
    tilesweep("tune", *options, "--slurm", 2, "--sbatch=--wait", status=0)
    assert query(tmp_path / "all.db", SOLVED) == [(8, 16)]


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--sbatch=--partition=none"], 1, "partition"),
        (["--sbatch=--array=0-9"], 2, "--array"),
        (["--shard", "0/2"], 2, "--shard"),
        (["--shape", "4x0x4"], 2, "4x0x4"),
        (["--db", "no/such.db"], 2, "no/such.db"),
    ],
)
def test_a_bad_request_submits_nothing(tilesweep, options, status, cause):
    database = [] if "--db" in options else ["--db", "all.db"]
    result = tilesweep("tune", "--shape", "4x4x4", *database, "--slurm", 2, *options, status=status)
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert subprocess.check_output(["squeue", "--noheader", "--states=PENDING,RUNNING"]) == b""
