"""The main job from end to end, on the CPU and on a GPU: tune, export, validate, look up and bench."""

import json

import pytest

SHAPES = ["--shape", "5x96x128", "--shape", "70x96x128"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("auto", marks=pytest.mark.gpu)])
def test_bench_launches_the_exported_winners(tilesweep, tmp_path, device):
    tuned = json.loads(tilesweep("tune", "--device", device, *SHAPES, "--json", status=0).stdout)
    tilesweep("export-configs", "--db", "tilesweep.db", "--out", "tables", status=0)
    tilesweep("validate-config-schema", "--strict", "tables", status=0)
    (tmp_path / "none").mkdir()
    options = ["--device", device, "--configs", "tables", "--against", "none", "--seconds", 0.01]
    rows = json.loads(tilesweep("bench", *options, *SHAPES, "--json", status=0).stdout)["results"]

    assert [row["config"] for row in rows] == [problem["config"] for problem in tuned["problems"]]
    for row in rows:
        assert row["tuned"]
        assert row["file"].endswith("-GEMM-A16W16-N=96-K=128.json")
        assert row["time_us"] > 0
        assert len(row["against_us"]) == 1


def test_bench_shows_each_shape_against_other_tables(tilesweep, tmp_path):
    (tmp_path / "none").mkdir()
    text = tilesweep(
        "bench", "--device", "cpu", "--against", "none", "--seconds", 0.01, *SHAPES, status=0
    ).stdout
    heading, *rows = text.split("\n\n")[0].splitlines()
    assert "none us" in heading
    assert [row.split()[1] for row in rows] == SHAPES[1::2]
    for _, _, ours, _, _, theirs, speedup, *_ in map(str.split, rows):
        assert float(speedup.removesuffix("x")) == pytest.approx(float(theirs) / float(ours), abs=0.02)


def test_bench_says_when_the_cost_model_chose(tilesweep):
    assert "cost model" in tilesweep("bench", "--device", "cpu", "--shape", "3x40x24", status=0).stdout


@pytest.mark.parametrize(
    "arguments", [["--shape", "1x2"], ["--configs", "absent"], ["--device", "cuda:99"], ["--seconds", "0"]]
)
def test_bench_refuses_bad_usage_in_one_line(tilesweep, arguments):
    assert len(tilesweep("bench", *arguments, status=2).stderr.splitlines()) == 1
