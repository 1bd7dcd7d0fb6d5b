"""A product whose FAULT says how it goes wrong. The tests' files vary its Tunable."""

import os
import subprocess
import time
from collections import Counter
from pathlib import Path

import tilesweep
import torch

print("The kernel's file prints.")
calls = Counter()
buffers = {}


def note(text):
    with Path("notes.txt").open("a") as notes:
        print(text, file=notes)


def inputs(problem, device):
    note(f"inputs {problem.m}")
    return tuple(
        torch.randn(rows, problem.k, device=device).to(problem.dtype) for rows in (problem.m, problem.n)
    )


def product(a, w):
    return a.float() @ w.float().T


def run(config, a, w):
    fault = config["FAULT"]
    calls[fault] += 1
    time.sleep(config.get("DELAY_MS", 0) / 1000)
    if fault == "raises":
        raise ValueError("no such tile")
    if fault == "exits":
        raise SystemExit(0)
    if fault == "aborts":
        os.abort()
    if fault == "hangs":
        time.sleep(600)
    if fault == "compiles" and calls[fault] == 1:
        subprocess.run(["sleep", "0.8"], check=True)
    if fault == "prints":
        os.write(1, b"\xff" * 200_000)

    k = a.shape[1] - (32 if fault == "drops_a_tile" else 0)
    right = product(a[:, :k], w[:, :k])
    d = torch.empty_like(right, dtype=a.dtype)
    if "keeps_its_output" in str(fault):
        d = buffers.setdefault(d.shape, d)
    rows = len(a) - ("skips_a_row" in str(fault))
    d[:rows] = right[:rows]
    if fault == "one_element" or (fault == "now_and_then" and calls[fault] % 2 == 0):
        d[-1, -1] += right.std()
    if fault == "overwrites_its_input":
        a.mul_(2)
    return d.T if fault == "transposed" else d


tunable = tilesweep.Tunable(
    family="FAULTY", params={"FAULT": [None]}, inputs=inputs, run=run, reference=product
)
