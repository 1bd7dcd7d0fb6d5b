"""`tune` when nothing goes wrong, and its options."""

import json
from pathlib import Path
from typing import Any

import pytest
from conftest import Run
from tuning import count_results, query, write_manifest


def tune_own(tilesweep: Run, *arguments: str, device: str = "cpu") -> Any:
    result = tilesweep(
        "tune", "--kernel", "manifest.json", "--device", device, "--json", *arguments, status=0
    )
    return json.loads(result.stdout)


@pytest.mark.parametrize("device", ["cpu", pytest.param("auto", marks=pytest.mark.gpu)])
def test_the_winner_has_the_least_time_and_a_repeat_measures_nothing(
    tilesweep: Run, tmp_path: Path, device: str
) -> None:
    arguments = ["tune", "--device", device, "--shape", "3x64x128"]
    table = tilesweep(*arguments, status=0).stdout
    assert all(word in table for word in ("3x64x128", "TFLOP/s", "GB/s", "BLOCK_SIZE_M="))
    rows = query(
        tmp_path / "tilesweep.db",
        "SELECT device, family, m, n, k, config, status, time_us FROM results ORDER BY config",
    )
    assert {row[6] for row in rows} == {"ok"}
    report = json.loads(tilesweep(*arguments, "--json", status=0).stdout)
    assert report["summary"]["reused"] == 1
    assert report["problems"][0]["time_us"] in {row[7] for row in rows}
    assert (
        query(
            tmp_path / "tilesweep.db",
            "SELECT device, family, m, n, k, config, status, time_us FROM results ORDER BY config",
        )
        == rows
    )


def test_a_changed_source_is_reported_and_measured_again(tilesweep: Run, tmp_path: Path) -> None:
    write_manifest(tmp_path, delays=[200, 5000])
    assert tune_own(tilesweep, "--shape", "4x8x8")["problems"][0]["config"]["DELAY_US"] == 200
    source = tmp_path / "kernel.cu"
    source.write_text(source.read_text().replace("usleep(DELAY_US)", "usleep(5200 - DELAY_US)"))
    (problem,) = tune_own(tilesweep, "--shape", "4x8x8")["problems"]
    assert (problem["state"], problem["was_stale"], problem["config"]["DELAY_US"]) == ("tuned", True, 5000)


def test_a_value_added_to_a_manifest_is_tried(tilesweep: Run, tmp_path: Path) -> None:
    write_manifest(tmp_path, delays=[5000])
    tune_own(tilesweep, "--shape", "4x8x8")
    write_manifest(tmp_path, delays=[200, 5000])
    assert tune_own(tilesweep, "--shape", "4x8x8")["problems"][0]["config"]["DELAY_US"] == 200


def test_a_layer_is_measured_across_each_bucket_by_two_workers(tilesweep: Run, tmp_path: Path) -> None:
    write_manifest(tmp_path, delays=[200, 300])
    layer = ["--nk", "8x8", "--bounds", "1,8"]
    assert [problem["m"] for problem in tune_own(tilesweep, *layer, device="cpu,cpu")["problems"]] == [
        1,
        8,
        16,
    ]
    measured = query(tmp_path / "tilesweep.db", "SELECT m, time_us FROM results ORDER BY m, config")
    assert sorted({m for m, _ in measured}) == [1, 2, 5, 8, 9, 16]
    assert count_results(tmp_path / "tilesweep.db") == 12
    tune_own(tilesweep, *layer)
    assert query(tmp_path / "tilesweep.db", "SELECT m, time_us FROM results ORDER BY m, config") == measured


def test_a_dry_run_lists_a_shard_and_writes_nothing(tilesweep: Run, tmp_path: Path) -> None:
    def listed(*arguments: str) -> list[tuple[int, int, int]]:
        report = json.loads(tilesweep("tune", "--suite", "--dry-run", "--json", *arguments, status=0).stdout)
        return [(problem["m"], problem["n"], problem["k"]) for problem in report["problems"]]

    assert sorted(shape for i in range(3) for shape in listed(f"--shard={i}/3")) == sorted(listed())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "option",
    ["--budget=soon", "--budget=0", "--timeout=-1s", "--shard=2/2", "--shard=1", "--bounds=8,4",
     "--device=cuda:99", "--device=tpu", "--kernel=missing.json", "--db=."],
)  # fmt: skip
def test_a_bad_option_gets_one_line(tilesweep: Run, tmp_path: Path, option: str) -> None:
    assert len(tilesweep("tune", "--shape", "4x8x8", option, status=2).stderr.splitlines()) == 1
    assert list(tmp_path.iterdir()) == []


def test_the_config_in_the_tables_is_timed_with_the_finalists(tilesweep: Run, tmp_path: Path) -> None:
    write_manifest(tmp_path, delays=[200, 300, 5000])
    table = tmp_path / "tables/gemm/cpu-GEMM-FAULTY.json"
    table.parent.mkdir(parents=True)
    table.write_text(json.dumps({"any": {"FAULT": 0, "DELAY_US": 5000}}))
    arguments = ["tune", "--kernel", "manifest.json", "--device", "cpu", "--shape", "4x8x8"]
    tilesweep(*arguments, env={"TILESWEEP_CONFIG_DIR": "tables"}, status=0)
    slowest = "SELECT method FROM results WHERE config LIKE '%5000%'"
    assert query(tmp_path / "tilesweep.db", slowest) == [("in_turn",)]
