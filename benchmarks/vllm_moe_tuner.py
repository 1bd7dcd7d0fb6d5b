#!/usr/bin/env python3
"""Estimates how long vLLM's own method takes to tune a fused MoE layer, from a timed sample of its space.

That method compiles one config after another. At each batch size it captures ten calls in a graph, and
replays the graph 5 times to warm up and 20 times to measure. The weights that it makes anew for each config,
its routing and Ray are left out here, so the estimate is low.
"""

import argparse
import itertools
import os
import random
import statistics
import tempfile
import time

import torch
from gpu_timing import capture, describe_machine
from tilesweep.targets import vllm
from tilesweep.tunable import Config, Problem, Tunable

# Triton compiles the kernel for 1 token, for the few tokens that need no sorting, and for more.
COMPILES_OF_A_CONFIG = 3


def seconds_for(tunable: Tunable, config: Config, problem: Problem) -> tuple[float, float]:
    """The first call, which may compile, and then the measurement."""
    arguments = tunable.inputs(problem, torch.device("cuda", 0))
    start = time.monotonic()
    try:
        tunable.run(config, *arguments)
    except Exception:  # It does not compile, or needs too much shared memory.
        return time.monotonic() - start, 0
    torch.cuda.synchronize()
    compiled = time.monotonic()
    replay = capture(lambda: [tunable.run(config, *arguments) for _ in range(10)])
    for _ in range(25):
        replay()
        torch.cuda.synchronize()
    return compiled - start, time.monotonic() - compiled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--sizes", type=int, nargs=4, default=[128, 768, 2048, 8], metavar=("E", "N", "K", "TOPK")
    )
    parser.add_argument("--sample", type=int, default=18, help="how many configs to time")
    args = parser.parse_args()
    fields = dict(zip(("E", "n", "k", "topk"), args.sizes, strict=True))
    fields |= {"dtype": torch.bfloat16, "quant": "none", "block_n": 0, "block_k": 0}
    tunable = vllm.tunable("fused_moe")
    space = [
        dict(zip(tunable.params, one, strict=True)) for one in itertools.product(*tunable.params.values())
    ]
    warm_up, *sample = random.Random(0).sample(space, args.sample + 1)
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        seconds_for(tunable, warm_up | {"BLOCK_SIZE_K": 64, "num_stages": 2}, Problem(m=64, **fields))
        times = [
            seconds_for(tunable, config, Problem(m=m, **fields))
            for config, m in zip(sample, itertools.cycle(tunable.m))
        ]
    compiling, measuring = (statistics.mean(part) for part in zip(*times, strict=True))
    total = len(space) * (COMPILES_OF_A_CONFIG * compiling + len(tunable.m) * measuring)
    print(describe_machine())
    print(
        f"{len(space)} configs: {compiling:.2f} s to compile one, {measuring:.3f} s to measure it at one size"
    )
    print(f"about {total:.0f} s for {len(tunable.m)} batch sizes")


if __name__ == "__main__":
    main()
