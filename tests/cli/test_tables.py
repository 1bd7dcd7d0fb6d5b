"""lookup and validate-config-schema, on small trees and on AITER's."""

import csv
import json
import subprocess
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

Run = Callable[..., subprocess.CompletedProcess[str]]


def put(root: Path, file: str, table: dict[str, Any]) -> None:
    (root / file).parent.mkdir(parents=True, exist_ok=True)
    (root / file).write_text(json.dumps(table, indent=2))


def test_aiter_tree_has_exactly_its_known_faults(tilesweep: Run, test_data: Path) -> None:
    result = tilesweep(
        "validate-config-schema", ".", "--format", "json", cwd=test_data / "aiter-configs", status=1
    )
    report = json.loads(result.stdout)
    files: dict[tuple[str, str], set[str]] = defaultdict(set)
    for finding in report["findings"]:
        files[finding["severity"], finding["rule"]].add(finding["file"])
    assert report["tables"] == 342
    assert {kind: len(names) for kind, names in files.items()} == {
        ("error", "dead-key"): 1,
        ("warning", "missing-parameter"): 31,
        ("warning", "unreachable-any"): 5,
    }
    assert [(f["file"], f["key"]) for f in report["findings"] if f["severity"] == "error"] == [
        ("gemm/gfx950-GEMM-A16W16-gated.json", f"M_LEQ_{bound}") for bound in (8, 16, 32)
    ]


def test_lookup_agrees_with_aiters_loader(tilesweep: Run, test_data: Path) -> None:
    def agrees(row: dict[str, str]) -> bool:
        names = ("arch", "backend", "family", "b", "m", "n", "k")
        options = [f"--{name}={row[name]}" for name in names if row[name]]
        found = json.loads(
            tilesweep("lookup", "--configs", test_data / "aiter-configs", "--json", *options).stdout
        )
        return (found["file"], found["key"], found["tuned"]) == (
            row["file"],
            row["key"],
            row["tuned"] == "true",
        )

    rows = list(csv.DictReader((test_data / "aiter-lookups.csv").read_text().splitlines()))
    with ThreadPoolExecutor(4) as pool:
        assert [row for row, same in zip(rows, pool.map(agrees, rows), strict=True) if not same] == []
    assert len(rows) == 3330


def test_warnings_fail_only_under_strict(tilesweep: Run, tmp_path: Path) -> None:
    put(tmp_path, "tree/gemm/gfx942-GEMM-A16W16.json", {"M_LEQ_4": {"kpack": 1}, "any": {"kpack": 1, "Q": 2}})
    assert "M_LEQ_4: lacks Q" in tilesweep("validate-config-schema", "tree", status=0).stdout
    result = tilesweep("validate-config-schema", "tree", "--strict", "--format", "github", status=1)
    assert result.stdout.startswith("::warning file=tree/gemm/gfx942-GEMM-A16W16.json,line=2,")


def test_lookup_explains_and_warns_of_dead_keys(tilesweep: Run, tmp_path: Path) -> None:
    put(tmp_path, "gemm/gfx942-F.json", {"M_LEQ_2": {"P": 1}, "M_LEQ_8": {"P": 2}, "any": {"P": 3}})
    result = tilesweep(
        "lookup", "--configs=.", "--arch=gfx942", "--family=F", "--m=2", "--n=5", "--k=6", status=0
    )
    for part in ("there is no gemm/gfx942-F-N=5-K=6.json", "M_LEQ_8", "M = 1..8", "P = 2"):
        assert part in result.stdout
    assert "M_LEQ_2: no loader asks" in result.stderr


def test_both_refuse_an_illegal_config_of_ours(tilesweep: Run, tmp_path: Path) -> None:
    put(tmp_path, "gemm/cpu-GEMM-A16W16.json", {"any": {"kernel": "cpu", "BLOCK_SZE_M": 16}})
    validated = tilesweep("validate-config-schema", ".", status=1)
    looked_up = tilesweep("lookup", "--configs=.", "--arch=cpu", "--family=GEMM-A16W16", "--m=1", status=1)
    for text in (validated.stdout, looked_up.stderr):
        assert "gemm/cpu-GEMM-A16W16.json:4: " in text
        assert "any: BLOCK_SZE_M is not a parameter" in text


@pytest.mark.parametrize(
    "arguments",
    [
        "validate-config-schema absent",
        "validate-config-schema . --format xml",
        "lookup --configs absent --arch cpu --family F --m 1",
        "lookup --configs . --arch cpu --family F --m -1",
        "lookup --configs . --arch cpu --family F --m 1 --n 5",
    ],
)
def test_wrong_usage_gets_one_line(tilesweep: Run, arguments: str) -> None:
    assert len(tilesweep(*arguments.split(), status=2).stderr.splitlines()) == 1
