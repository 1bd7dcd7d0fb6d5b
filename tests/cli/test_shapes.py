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


def test_every_line_that_is_not_taken_is_counted(tilesweep: Run, tmp_path: Path) -> None:
    call = "hipblaslt-bench -m 64 -n 8 -k 32 --transA {} --transB N --a_type bf16_r\n"
    (tmp_path / "run.log").write_text(call.format("T") + call.format("N") * 3 + "hipblaslt-bench -m 6\n" * 2)
    result = tilesweep("tune", "--dry-run", "--json", "--shapes", "run.log", status=0)
    assert "run.log: skipped 1 shape on 3 lines: the layout 'NN'" in result.stderr
    assert "run.log: skipped 2 lines: the first is line 5: n is ''" in result.stderr
    assert [entry["lines"] for entry in json.loads(result.stdout)["skipped"]] == [3, 2]


def test_layers_covers_the_buckets_of_nk(tilesweep: Run, tmp_path: Path) -> None:
    (tmp_path / "misses.csv").write_text("M,N,K\n3,64,32\n700,64,32\n")
    assert dry_run(tilesweep, "--shapes", "misses.csv", "--layers") == dry_run(tilesweep, "--nk", "64x32")


def test_a_dry_run_names_each_layer(tilesweep: Run, repository: Path) -> None:
    model = repository / "examples/models/gpt-oss-120b.json"
    plan = dry_run(tilesweep, "--model", model, "--m", 1)
    assert [entry["layers"] for entry in plan["problems"] + plan["skipped"]] == [
        ["self_attn.qkv_proj"],
        ["self_attn.o_proj"],
        ["mlp.router"],
        ["mlp.experts.gate_up_proj"],
        ["mlp.experts.down_proj"],
        ["lm_head"],
    ]
    result = tilesweep("tune", "--dry-run", "--model", model, status=0)
    assert all(line.endswith(("_proj", "router", "lm_head")) for line in result.stdout.splitlines()[1:])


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
