#!/usr/bin/env python3
"""Times the database's commands on 1 and 10 million made-up measurements.

SEED holds one dense GEMM family, as this build tuned it. Its configs are copied onto other shapes, with
made-up times.
"""

import argparse
import os
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

# Each N x K gets the 14 tops of the buckets. A search has 8 finalists, and 2% of its configs are wrong.
GROW = """
CREATE TEMP TABLE pattern AS SELECT config_id, measured_at, row_number() OVER () AS place
  FROM measurements WHERE status = 'ok' GROUP BY config_id LIMIT {configs};
CREATE TEMP TABLE origin AS SELECT * FROM searches LIMIT 1;
DELETE FROM verdicts; DELETE FROM measurements; DELETE FROM searches;
WITH RECURSIVE ids(i) AS (
  SELECT 0 UNION ALL SELECT i + 1 FROM ids WHERE (i + 1) * (SELECT count(*) FROM pattern) < {rows}),
shapes(id, m, n, k) AS (
  SELECT i + 1, iif(i % 14 = 0, 1, 2 << i % 14), 256 * (1 + i / 14 % 100), 256 * (1 + i / 1400) FROM ids)
INSERT INTO searches SELECT s.id, provenance_id, s.m, printf('N=%d K=%d dtype=%s', s.n, s.k, dtype), s.n, s.k,
  dtype, 1, 0, used_at FROM shapes s, origin;
INSERT INTO measurements SELECT s.id, config_id, iif(place % 50 = 0, 'wrong', 'ok'),
  iif(place <= 8, 'in_turn', 'screened'), 20 + place / 10.0 + random() % 1000 / 1e3, 0.01, 20, measured_at,
  iif(place % 50 = 0, 'the output differs from the reference', '') FROM searches s CROSS JOIN pattern;
INSERT INTO verdicts
  SELECT search_id, config_id, 'searched', min(time_us), 0.01, '', 0, 0, 0, 0, 0, measured_at
  FROM measurements WHERE method = 'in_turn' GROUP BY search_id;
"""


def generate(seed: Path, path: Path, rows: int, configs: int) -> str:
    shutil.copy(seed, path)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;" + GROW.format(rows=rows, configs=configs)
        )
        counts = "SELECT (SELECT count(*) FROM measurements), count(*) FROM searches"
        measurements, problems = database.execute(counts).fetchone()
    return f"{measurements:,} measurements of {problems:,} problems, {path.stat().st_size / 1e6:.0f} MB"


def measure(command: list[str | Path]) -> tuple[float, float, float]:
    """Wall seconds, user and system seconds, and peak MB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=Path, metavar="SEED")
    parser.add_argument("--program", type=Path, default=Path(__file__).parent.parent / "build/tilesweep")
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--configs", type=int, default=1000, help="the most configs that a problem gets")
    options = parser.parse_args()
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            source, merged = folder / "source.db", folder / "merged.db"
            print(generate(options.seed, source, rows, options.configs))
            cases: list[tuple[str, int, list[str | Path]]] = [
                ("db best", 21, ["db", "best", "--db", source, "--shape", "16x1024x256"]),
                ("export-configs", 1, ["export-configs", "--db", source, "--out", folder / "tables"]),
                ("db summary", 1, ["db", "summary", "--db", source]),
                ("db merge", 1, ["db", "merge", "--db", merged, source]),
                ("db merge again", 1, ["db", "merge", "--db", merged, source]),
                ("db export", 1, ["db", "export", "--db", source]),
                ("report", 1, ["report", "--db", source, "--out", folder / "report.html"]),
            ]
            for label, repeats, arguments in cases:
                samples = [measure([options.program, *arguments]) for _ in range(repeats)]
                wall, cpu, memory = map(statistics.median, zip(*samples, strict=True))
                print(f"  {label:15} {wall:8.4f} s wall {cpu:8.4f} s CPU {memory:5.0f} MB", flush=True)


if __name__ == "__main__":
    main()
