#!/usr/bin/env python3
"""Times tilesweep against the peers that only PyTorch has.

Kernels are timed in graphs, in turn, on operands rotated through at least three times the L2 cache. A small
ordinary kernel runs between launches, as in a model, and its time is subtracted.
"""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable

import tilesweep
import torch
from gpu_timing import DEVICE, Work, capture, describe_machine, failures, part, relative_error, time_in_turn
from torch import Tensor

ON_GPU = DEVICE == "cuda"
CACHE_BYTES = torch.cuda.get_device_properties().L2_cache_size if ON_GPU else 0


def random(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device=DEVICE)


def time_spaced(sides: dict[str, Callable[[int], object]], launches: int, rounds: int) -> dict[str, float]:
    """Microseconds a launch. Each side is called with the launch's number."""
    spacer = torch.zeros(32, device=DEVICE)

    def spaced(launch: Callable[[int], object]) -> Work:
        # The results are kept to the end, so that each launch writes memory of its own.
        return capture(lambda: [(launch(i), spacer.add_(1)) for i in range(launches)])

    graphs = {name: spaced(launch) for name, launch in (sides | {"spacer": lambda _: None}).items()}
    times = time_in_turn(graphs, rounds)
    return {name: (times[name] - times["spacer"]) / launches for name in sides}


def grouped() -> None:
    groups, n, k = (32, 4096, 7168) if ON_GPU else (4, 128, 256)
    w = random(groups, n, k)  # Far larger than any cache.
    wq, w_scale = tilesweep.quantize_weight(w, "block")

    def compare(rows: int, routing: str) -> None:
        x = random(groups * rows, k)
        xq, x_scale = tilesweep.quantize_rowwise(x, group_size=128)
        shares = torch.ones(groups)
        if routing == "uneven":  # Log-normal: the busiest group gets about three times the mean.
            shares = torch.empty(groups).log_normal_(0, 0.6, generator=torch.Generator().manual_seed(0))
        offsets = (shares.cumsum(0) / shares.sum() * groups * rows).round().to(DEVICE, torch.int32)
        sides: dict[str, Callable[[int], Tensor]] = {
            "torch": lambda _: torch._grouped_mm(x, w.mT, offsets),
            "bf16": lambda _: tilesweep.grouped_linear(x, w, offsets),
            "FP8": lambda _: tilesweep.grouped_linear(xq, wq, offsets, x_scale, w_scale),
        }
        times = time_spaced({**sides}, launches=3, rounds=7)
        print(f"grouped, {groups} x {rows}x{n}x{k}, {routing}: torch._grouped_mm {times['torch']:.1f} us")
        for name, tolerance in (("bf16", 0.005), ("FP8", 0.05)):
            error = relative_error(sides[name](0), sides["torch"](0))
            ratio = times["torch"] / times[name]
            print(f"  ours in {name}: {times[name]:.1f} us, {ratio:.3f}x, error {error:.4f}")
            if not error < tolerance:
                raise AssertionError(f"{name} does not match")

    for rows in (8, 128, 1024):
        for routing in ("even", "uneven"):
            with part(f"grouped at {rows} rows"):
                compare(rows, routing)


def quantize_in_torch(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1).float().clamp_min(1e-12) / 448
    return (x / scale[:, None]).to(torch.float8_e4m3fn), scale


def quantization(compiled_peer: bool) -> None:
    functions = {"ours": tilesweep.quantize_rowwise}
    if compiled_peer:
        functions["torch.compile"] = torch.compile(quantize_in_torch, dynamic=False)

    def compare(m: int, k: int) -> None:
        inputs = random(max(4, 3 * CACHE_BYTES // (2 * m * k) + 1), m, k).unbind()
        sides = {
            name: lambda i, function=function: function(inputs[i]) for name, function in functions.items()
        }
        for name, us in time_spaced({**sides}, launches=len(inputs), rounds=9).items():
            print(f"quantise {m}x{k}: {name} {us:.2f} us, {(3 * k + 4) * m / us / 1e6:.3f} TB/s")

    for m, k in ((16, 7168), (4096, 7168), (1_000_000, 128)) if ON_GPU else ((16, 7168),):
        with part(f"quantise {m}x{k}"):
            compare(m, k)


def host_time() -> None:
    """The kernels are short and the bursts fit in the launch queue, so the host never waits for the GPU."""
    n, k, burst = (1024, 1024, 200) if ON_GPU else (8, 16, 200)
    x, w = random(16, k), random(n, k)
    (xq, x_scale), (wq, w_scale) = map(tilesweep.quantize_rowwise, (x, w))
    layer: torch.nn.Module = tilesweep.Linear(k, n, bias=False, device=DEVICE, dtype=x.dtype)
    calls = {
        "F.linear": functools.partial(torch.nn.functional.linear, x, w),
        "tilesweep.linear": functools.partial(tilesweep.linear, x, w),
        "tilesweep.scaled_linear": functools.partial(tilesweep.scaled_linear, xq, wq, x_scale, w_scale),
        "tilesweep.quantize_rowwise": functools.partial(tilesweep.quantize_rowwise, x),
        "nn.Linear": functools.partial(torch.nn.Linear(k, n, bias=False, device=DEVICE, dtype=x.dtype), x),
        "tilesweep.Linear": functools.partial(layer, x),
    }
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(15):
        for name, call in calls.items():
            if ON_GPU:
                torch.cuda.synchronize()
            began = time.perf_counter()
            for _ in range(burst):
                call()
            samples[name].append(1e6 * (time.perf_counter() - began) / burst)
    for name, times in samples.items():
        print(f"host time of {name}: {statistics.median(times):.2f} us")


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["host", "grouped", "quantize"])
    parser.add_argument("--compile", action="store_true", help="also time quantisation under torch.compile")
    options = parser.parse_args()
    torch.manual_seed(0)
    print(describe_machine())
    parts: dict[str, Work] = {
        "host": host_time,
        "grouped": grouped,
        "quantize": lambda: quantization(options.compile),
    }
    for name, run in parts.items():
        if options.only in (None, name):
            with part(name):
                run()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
