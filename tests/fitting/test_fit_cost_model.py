"""Fits the cost model to times that the model itself made from known coefficients."""

import ctypes
import json
import math
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

pytest.importorskip("scipy")

H100 = {"arch": "sm90", "sm_count": 132, "cache_bytes": 50 << 20, "memory_gbps": 3352}


@pytest.fixture(scope="module")
def module(tilesweep_bin):
    path = tilesweep_bin.parent / "libtilesweep_fitting.so"
    if not path.exists():
        pytest.skip("the target tilesweep_fitting is not built")
    return path


@pytest.fixture(scope="module")
def shipped(repository):
    return json.loads((repository / "db/cost_models/sm90.json").read_text())


@pytest.fixture(scope="module")
def rows(repository):
    """The default table's configs, each on 30 random shapes."""
    table = json.loads((repository / "db/configs/h100/gemm/sm90-GEMM-A16W16.json").read_text())
    configs = sorted({json.dumps(config) for key, config in table.items() if key != "_meta"})
    draw = random.Random(3).randint
    shapes = [
        {"m": 1 << draw(0, 12), "key": f"N={256 << draw(0, 6)} K={256 << draw(0, 5)} dtype=bf16"}
        for _ in range(30)
    ]
    return [{"family": "GEMM-A16W16", "config": c, **shape} for shape in shapes for c in configs]


@pytest.fixture(scope="module")
def estimate(module, rows):
    model = ctypes.CDLL(str(module))
    model.add_sample.restype = ctypes.c_bool
    model.estimate_samples.restype = ctypes.c_char_p
    assert all(model.add_sample(json.dumps(row | H100).encode()) for row in rows)

    def run(coefficients):
        times = (ctypes.c_double * len(rows))()
        assert model.estimate_samples(json.dumps(coefficients).encode(), times) is None
        return list(times)

    return run


@pytest.fixture
def fit(repository, module, rows, tmp_path):
    """Runs the script on a time for each row. Returns its result and what the file then holds."""

    def run(times, start, *options):
        file, path = tmp_path / "coefficients.json", tmp_path / "times.db"
        file.write_text(json.dumps(start))
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"CREATE TABLE devices (model, {', '.join(H100)})")
            database.execute("INSERT INTO devices VALUES ('h100', ?, ?, ?, ?)", list(H100.values()))
            database.execute(f"CREATE TABLE results (model, status, {', '.join(rows[0])}, time_us)")
            database.executemany(
                "INSERT INTO results VALUES ('h100', 'ok', ?, ?, ?, ?, ?)",
                [[*row.values(), time] for row, time in zip(rows, times, strict=True)],
            )
        script = repository / "scripts/fit_cost_model.py"
        command = [sys.executable, script, path, "--module", module, "--file", file, *options]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        return result, json.loads(file.read_text())

    return run


def test_the_fit_follows_the_times_and_rewrites_the_file(fit, estimate, shipped):
    slower = {"launch_us": 2 * shipped["launch_us"], "dram_efficiency": 0.7 * shipped["dram_efficiency"]}
    times = estimate(shipped | slower)

    def mean_error(coefficients):
        errors = [abs(math.log(a / b)) for a, b in zip(estimate(coefficients), times, strict=True)]
        return sum(errors) / len(errors)

    result, fitted = fit(times, shipped, "--write")
    assert result.returncode == 0, result.stderr
    assert list(fitted) == list(shipped)
    assert mean_error(fitted) < 0.2 * mean_error(shipped)
    assert fitted["launch_us"] == pytest.approx(slower["launch_us"], rel=0.15)


def test_nothing_is_written_unless_asked(fit, rows, shipped):
    result, after = fit([10] * len(rows), shipped, "--steps", "2")
    assert result.returncode == 0, result.stderr
    assert after == shipped


def test_a_missing_coefficient_is_named(fit, rows, shipped):
    lacking = {name: value for name, value in shipped.items() if name != "launch_us"}
    result, after = fit([10] * len(rows), lacking, "--write")
    assert result.returncode == 1
    assert "launch_us" in result.stderr
    assert after == lacking


def test_times_of_another_architecture_are_not_fitted(fit, rows, shipped):
    result, _ = fit([10] * len(rows), shipped, "--arch", "sm100")
    assert "no times of the Hopper kernel on sm100" in result.stderr
