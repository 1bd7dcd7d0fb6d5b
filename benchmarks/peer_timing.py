"""What the comparisons with other libraries' kernels share."""

import argparse
import functools
import json
import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from gpu_timing import DEVICE, capture, time_in_turn

BANDS = (("M <= 128", 1, 128), ("129 to 1024", 129, 1024), ("above", 1025, 2**31))
MOST_LAUNCHES = 32
Launch = Callable[
    [int], object
]  # Takes the launch's place in its turn, which chooses the copy of the weights.
Item = TypeVar("Item")


def report_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reports", nargs="+", type=argparse.FileType())
    parser.add_argument("--rounds", type=int, default=9)
    return parser


def report_rows(args: argparse.Namespace) -> list[dict[str, Any]]:
    return [row for report in args.reports for row in json.load(report)["results"]]


def compile_in_parallel(compile_all: Callable[[list[Item]], None], items: Sequence[Item]) -> None:
    """For peers that run a compiler for each new config, and cache the result on disk."""
    workers = min(8, os.cpu_count() or 1)
    if items:
        with multiprocessing.get_context("spawn").Pool(workers) as processes:
            processes.map(compile_all, [list(items[i::workers]) for i in range(workers)])


def launches_for(m: int, n: int, k: int, copies: int) -> int:
    """How many launches make a turn of about a millisecond, given that many copies of the weights."""
    return max(1, min(int(1e9 * 600 / (2 * m * n * k)), MOST_LAUNCHES, copies))


def time_spaced(sides: Mapping[str, Launch], launches: int, rounds: int) -> dict[str, float]:
    """Each side's microseconds a launch: in graphs, in turn, from a cold L2, with a small kernel between."""
    spacer = torch.zeros(1, device=DEVICE)

    def turn(launch: Launch) -> None:
        for i in range(launches):
            launch(i)
            spacer.add_(1)

    graphs = {"spacer": capture(lambda: turn(lambda i: None))}
    graphs |= {name: capture(functools.partial(turn, launch)) for name, launch in sides.items()}
    times = time_in_turn(graphs, rounds, cold=True)
    return {name: (times[name] - times["spacer"]) / launches for name in sides}


def print_bands(
    title: str, ratios: Iterable[tuple[int, float]], worst: Callable[[list[float]], float] = min
) -> None:
    """Sums up pairs of M and a ratio."""
    pairs = list(ratios)
    for band, low, high in BANDS:
        if own := [ratio for m, ratio in pairs if low <= m <= high]:
            mean = statistics.geometric_mean(own)
            print(f"{title}, {band}: {len(own)} shapes, mean {mean:.3f}x, worst {worst(own):.3f}x")
