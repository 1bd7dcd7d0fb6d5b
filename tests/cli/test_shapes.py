"""The problem options, through `tune --dry-run --json`."""

import csv
import json
from pathlib import Path
from typing import Any

import pytest
from conftest import Run


def dry_run(tilesweep: Run, *arguments: object) -> dict[str, Any]:
    plan: dict[str, Any] = json.loads(tilesweep("tune", "--dry-run", "--json", *arguments, status=0).stdout)
    return plan


def test_every_shape_of_real_lists_is_listed_or_reported(tilesweep: Run, test_data: Path) -> None:
    expected = list(csv.DictReader((test_data / "aiter-shape-counts.csv").read_text().splitlines()))
    assert expected
    for row in expected:
        plan = dry_run(tilesweep, "--shapes", test_data / "aiter-shapes" / row["file"])
        shapes = {(shape["m"], shape["n"], shape["k"]) for shape in plan["problems"] + plan["skipped"]}
        assert len(shapes) == int(row["distinct_mnk"]), row["file"]


def test_rows_that_cannot_be_served_are_counted(tilesweep: Run, tmp_path: Path) -> None:
    (tmp_path / "list.csv").write_text("M,N,K,dtype\n1,64,64,fp4\n2,64,64,fp4\n3,64,64,fp16\n")
    result = tilesweep("tune", "--dry-run", "--json", "--shapes", "list.csv", status=0)
    assert "list.csv: skipped 2 shapes: no family takes the type 'fp4'" in result.stderr
    assert [(p["m"], p["dtype"]) for p in json.loads(result.stdout)["problems"]] == [(3, "fp16")]


def test_a_model_covers_every_bucket_unless_m_is_given(tilesweep: Run, repository: Path) -> None:
    model = repository / "examples/models/llama-3.1-8b.json"
    assert {1, 4, 8192} <= {p["m"] for p in dry_run(tilesweep, "--model", model)["problems"]}
    problems = dry_run(tilesweep, "--model", model, "--tp", 2, "--m", "3,5")["problems"]
    assert [(p["m"], p["n"], p["k"]) for p in problems[:3]] == [
        (3, 3072, 4096),
        (5, 3072, 4096),
        (3, 4096, 2048),
    ]
    assert len(problems) == 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--shape", "0x8x8"], "M in '0x8x8' is '0'"),
        (["--shape=-1x8x8"], "M in '-1x8x8' is '-1'"),
        (["--nk", "8x8x8"], "the form NxK"),
        (["--nk", "8x8", "--m", "1,many"], "--m is 'many'"),
        (["--shapes", "absent.csv"], "cannot read absent.csv"),
        (["--shapes", "/dev/zero"], "larger than the limit"),
        (["--model", "/dev/null"], "not JSON"),
    ],
)
def test_bad_input_gets_one_line(tilesweep: Run, arguments: list[str], cause: str) -> None:
    result = tilesweep("tune", "--dry-run", *arguments, status=2)
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1
