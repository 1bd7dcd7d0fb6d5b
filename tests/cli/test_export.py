"""export-configs on what tune really measured, with a kernel whose speed the test dictates."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

Run = Callable[..., subprocess.CompletedProcess[str]]

# In the bucket 17..32, P=1 is quickest at the low end and P=2 at the top, and P=3 is second throughout.
# P=4 is quickest of all, but wrong from M = 100.
SOURCE = """
#include <chrono>
extern "C" void paced(const float* a, const float* w, float* d, long long m, long long n, long long k) {
  const int us = P == 4 ? 100 : P == 3 ? 800 : (P == 1) == (m < 25) ? 400 : 4000;
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(us);
  for (long long i = 0; i < m * n; ++i) {
    d[i] = P == 4 && m >= 100;
    for (long long j = 0; j < k; ++j) d[i] += a[i / n * k + j] * w[i % n * k + j];
  }
  while (std::chrono::steady_clock::now() < end) {}
}
"""


@pytest.fixture
def tuned(tilesweep: Run, tmp_path: Path) -> Run:
    manifest = {"family": "PACED", "op": "gemm", "dtype": "fp32", "source": "paced.cpp", "entry": "paced"}
    (tmp_path / "paced.cpp").write_text(SOURCE)
    (tmp_path / "paced.json").write_text(json.dumps(manifest | {"params": {"P": [1, 2, 3, 4]}}))
    tune = "tune --device cpu --kernel paced.json --db results.db --exhaustive --nk 8x16 --m 17,32,100"
    tilesweep(*tune.split(), status=0)
    return lambda *options, status=0: tilesweep("export-configs", "--db=results.db", *options, status=status)


def look_up(tilesweep: Run, tree: str, m: int) -> Any:
    query = f"lookup --configs {tree} --arch cpu --family PACED --m {m} --n 8 --k 16 --json"
    return json.loads(tilesweep(*query.split(), status=0).stdout)


def test_tables_follow_from_the_measurements(tilesweep: Run, tuned: Run, tmp_path: Path) -> None:
    assert "created gemm/cpu-PACED-N=8-K=16.json" in tuned("--out=flat").stdout
    assert "0 created, 0 updated, 2 unchanged" in tuned("--out=flat").stdout
    tuned("--out=nested", "--layout=nested", "--bounds=20,64")
    tilesweep("validate-config-schema", "flat", "nested", "--strict", status=0)

    found = look_up(tilesweep, "flat", 20)
    assert (found["config"], found["tuned"], found["estimated"]) == ({"P": 3}, True, False)
    assert look_up(tilesweep, "flat", 1)["estimated"]
    assert [look_up(tilesweep, "nested", m)["config"]["P"] for m in (20, 21)] == [1, 2]

    table = tmp_path / "flat" / found["file"]
    table.write_text(table.read_text().replace('"P": 3', '"P": 1', 1))
    assert "M = 17..32: P=1 -> P=3" in tuned("--out=flat").stdout

    for options in (["--out=paced.cpp"], ["--out=x", "--bounds=8,4"], ["--out=x", "--device=absent"]):
        assert len(tuned(*options, status=2).stderr.splitlines()) == 1
    assert not (tmp_path / "x").exists()


def test_a_missing_database_is_not_created(tilesweep: Run, tmp_path: Path) -> None:
    assert "absent.db" in tilesweep("export-configs", "--db=absent.db", "--out=x", status=2).stderr
    assert list(tmp_path.iterdir()) == []
