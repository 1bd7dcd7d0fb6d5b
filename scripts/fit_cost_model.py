#!/usr/bin/env python3
"""Fits the Hopper cost model's coefficients to the times in tuning databases. It needs SciPy."""

import argparse
import contextlib
import ctypes
import json
import sqlite3
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

ROOT = Path(__file__).resolve().parent.parent
QUERY = """
    SELECT family, m, key, config, time_us, arch, sm_count, cache_bytes, memory_gbps
    FROM results JOIN devices USING (model)
    WHERE status = 'ok' AND arch = ? AND config ->> 'kernel' = 'hopper'"""


class Samples:
    """Measured times, and the model's estimates for them. Both are logarithms."""

    def __init__(self, module: Path, databases: list[Path], arch: str, names: list[str]) -> None:
        self.names = names
        self.model = ctypes.CDLL(str(module.resolve()))
        self.model.add_sample.restype = ctypes.c_bool
        self.model.estimate_samples.restype = ctypes.c_char_p
        searches: dict[tuple[object, ...], int] = {}
        numbers, times = [], []
        for path in databases:
            with contextlib.closing(
                sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
            ) as database:
                database.row_factory = sqlite3.Row
                for row in database.execute(QUERY, [arch]):
                    if self.model.add_sample(json.dumps(dict(row)).encode()):
                        times.append(row["time_us"])
                        numbers.append(searches.setdefault((path, *row[:3]), len(searches)))
        if not times:
            raise SystemExit(f"The databases have no times of the Hopper kernel on {arch}")
        self.search = np.array(numbers)
        self.times = np.log(times)
        best = np.full(len(searches), np.inf)
        np.minimum.at(best, self.search, self.times)
        self.lag = self.times - best[self.search]

    def estimates(self, coefficients: Any) -> Any:
        us = np.empty_like(self.times)
        file = json.dumps(dict(zip(self.names, coefficients, strict=True)))
        if error := self.model.estimate_samples(file.encode(), us.ctypes):
            raise SystemExit(f"The cost model cannot read the coefficients: {error.decode()}")
        return np.log(us)

    def regret(self, coefficients: Any) -> str:
        """How much slower than a search's best the model's favourite among its samples is."""
        order = np.lexsort((self.estimates(coefficients), self.search))
        _, firsts = np.unique(self.search[order], return_index=True)
        lags = self.lag[order[firsts]]
        return f"{np.expm1(lags.mean()):.1%} on average and {np.expm1(lags.max()):.0%} at worst"


def fit(samples: Samples, start: Any, steps: int) -> Any:
    """Ranking matters most, so errors weigh less if they are a whole search's, or slow a loser."""
    weights = 0.15 + 0.85 * np.exp(-4 * samples.lag)
    totals = np.bincount(samples.search, weights**2)

    def residuals(changes: Any) -> Any:
        errors = samples.estimates(start * np.exp(changes)) - samples.times
        shared = np.bincount(samples.search, errors * weights**2) / totals
        errors -= 0.7 * shared[samples.search]
        return np.concatenate([errors * np.where(errors < 0, 1, weights), 0.25 * changes])

    # The model computes partly in single precision, which SciPy's own differences are too fine for.
    def slopes(changes: Any) -> Any:
        here = residuals(changes)
        return np.stack([(residuals(changes + step) - here) / 1e-3 for step in 1e-3 * np.eye(len(start))], 1)

    solution = least_squares(
        residuals, np.zeros_like(start), slopes, loss="soft_l1", f_scale=0.02, max_nfev=steps
    )
    return start * np.exp(solution.x)


def build_module() -> Path:
    subprocess.run([ROOT / "scripts/build.sh", "tilesweep_fitting"], check=True)
    return ROOT / "build/libtilesweep_fitting.so"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", type=Path, nargs="+")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--arch", default="sm90", help="the architecture whose times are fitted")
    parser.add_argument("--file", type=Path, help="the starting values (default: db/cost_models/ARCH.json)")
    parser.add_argument("--write", action="store_true", help="put the result into that file")
    parser.add_argument("--module", type=Path, help="a built libtilesweep_fitting.so (default: build it)")
    options = parser.parse_args()

    file = options.file or ROOT / f"db/cost_models/{options.arch}.json"
    coefficients = json.loads(file.read_text())
    samples = Samples(options.module or build_module(), options.databases, options.arch, list(coefficients))
    start = np.array(list(coefficients.values()), dtype=float)
    print(f"{len(samples.times)} times. The first choice loses {samples.regret(start)}.", flush=True)
    fitted = fit(samples, start, options.steps)
    print(f"After the fit it loses {samples.regret(fitted)}.")
    if options.write:
        rounded = {name: float(f"{value:.3g}") for name, value in zip(coefficients, fitted, strict=True)}
        file.write_text(json.dumps(rounded, indent=2) + "\n")


if __name__ == "__main__":
    main()
