"""What `tune` prints, what is stored and what is exported agree."""

import json

import pytest
from tuning import query

# A larger STEP is quicker, but leaves out the rows past its last whole step.
SOURCE = """
extern "C" int usleep(unsigned);
extern "C" void stepped(const float* a, const float* w, float* d, long long m, long long n, long long k) {
  for (long long i = 0; i < m / STEP * STEP * n; ++i) {
    d[i] = 0;
    for (long long j = 0; j < k; ++j) d[i] += a[i / n * k + j] * w[i % n * k + j];
  }
  usleep(4000 / STEP);
}
"""
LAYER = ["--nk", "8x16", "--bounds", "16"]


@pytest.fixture
def tune(tilesweep, tmp_path):
    def run(steps, *options, constraints=(), status=0):
        manifest = {"family": "STEP", "op": "gemm", "dtype": "fp32", "source": "step.cpp", "entry": "stepped"}
        (tmp_path / "step.cpp").write_text(SOURCE)
        (tmp_path / "step.json").write_text(
            json.dumps(manifest | {"params": {"STEP": steps}, "constraints": list(constraints)})
        )
        return tilesweep("tune", "--device", "cpu", "--kernel", "step.json", *options, status=status)

    return run


def exported_steps(tilesweep, tmp_path):
    tilesweep("export-configs", "--out", "tables", status=0)
    tilesweep("validate-config-schema", "--strict", "tables", status=0)
    tables = [json.loads(path.read_text()) for path in tmp_path.glob("tables/gemm/*.json")]
    return {config["STEP"] for table in tables for key, config in table.items() if key != "_meta"}


def test_a_winner_that_is_wrong_elsewhere_gives_way_to_one_that_was_checked(tilesweep, tune, tmp_path):
    steps = [1, 2, 4, 8]
    report = json.loads(tune(steps, *LAYER, "--json").stdout)
    assert [problem["config"] for problem in report["problems"]] == [{"STEP": 1}] * 2
    assert exported_steps(tilesweep, tmp_path) == {1}
    stored = query(tmp_path / "tilesweep.db", "SELECT count(*), sum(status != 'ok') FROM results")
    assert stored == [(report["summary"]["configs"], report["summary"]["failed_configs"])]

    again = tune(steps, *LAYER)
    assert "won here, but is wrong at 17x8x16" in again.stdout
    assert f"{stored[0][1]} of them failed" in again.stderr
    assert "not exported: wrong at" in tilesweep("db", "best", "--shape", "16x8x16", status=0).stdout


def test_a_layer_with_no_config_that_is_right_throughout_fails(tilesweep, tune):
    assert "not exported, since it is wrong at" in tune([2, 4], *LAYER, status=1).stdout
    assert "N=8" not in tilesweep("export-configs", "--out", "tables").stdout


@pytest.mark.parametrize("problems", [LAYER, ["--shape", "8x8x16"]])
def test_no_key_serves_an_m_that_breaks_a_constraint(tilesweep, tune, tmp_path, problems):
    report = json.loads(tune([1, 4], *problems, "--json", constraints=["M % STEP == 0"]).stdout)
    assert {problem["config"]["STEP"] for problem in report["problems"]} == {1}
    assert report["summary"]["failed_configs"] == 0
    (tmp_path / "tilesweep.db").rename(tmp_path / "shard.db")
    tilesweep("db", "merge", "shard.db", status=0)
    assert exported_steps(tilesweep, tmp_path) == {1}


def test_a_constraint_added_after_tuning_counts_at_the_next_tune(tilesweep, tune, tmp_path):
    tune([1, 4], "--shape", "8x8x16")
    assert exported_steps(tilesweep, tmp_path) == {4}
    output = tune([1, 4], "--shape", "8x8x16", constraints=["M % STEP == 0"]).stdout
    assert "STEP=4 won here, but breaks the constraint M % STEP == 0 at M = 5" in output
    assert exported_steps(tilesweep, tmp_path) == {1}


def test_a_search_that_was_cut_short_is_unfinished_everywhere(tilesweep, tune, tmp_path):
    tune([1, 4], "--shape", "8x8x16")
    query(tmp_path / "tilesweep.db", "UPDATE verdicts SET effort = 'cut_short'")
    assert json.loads(tilesweep("db", "summary", "--json", status=0).stdout)["runs"][0]["unfinished"] == 1

    sizes = ",".join(str(4 * m) for m in range(1, 200))
    report = json.loads(
        tune([1, 4], "--nk", "8x16", "--m", sizes, "--budget", "1s", "--json", status=None).stdout
    )
    for problem in report["problems"]:
        assert (problem["state"] == "tuned") == (problem.get("effort") == "searched")
    assert report["summary"]["unfinished"] == 199 - report["summary"]["tuned"] > 0
