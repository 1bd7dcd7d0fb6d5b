#!/usr/bin/env python3
"""Times the fused steps beside torch.compile's version of each, at Llama 3.1 8B's widths.

Both sides are verified first. "Spaced" is the time that a launch adds between two other kernels. "Chained" is
the time for each of many launches in a row, where ours start under one another. Inputs that fit are in L2, as
they are in a model.
"""

import argparse
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tilesweep
import torch
from gpu_timing import capture, describe_machine, relative_error, time_in_turn
from peer_timing import MOST_LAUNCHES, Launch, time_spaced
from torch import Tensor

EPS = 1e-5
FP8 = torch.float8_e4m3fn


def quantized(y: Tensor, quantize: str | None) -> tuple[Tensor, ...]:
    if quantize is None:
        return (y,)
    groups = y.float().unflatten(-1, (-1, 128)) if quantize == "block" else y.float()
    scale = (groups.abs().amax(-1, keepdim=True) / 448).clamp(min=1e-10)
    return (groups * scale.reciprocal()).clamp(-448, 448).to(FP8).view(y.shape), scale.squeeze(-1)


def plain_norm(x: Tensor, residual: Tensor, weight: Tensor, quantize: str | None) -> tuple[Tensor, ...]:
    h = x + residual
    normalized = h.float() * torch.rsqrt(h.float().pow(2).mean(-1, keepdim=True) + EPS)
    return *quantized(normalized.to(x.dtype) * weight, quantize), h


def plain_silu(x: Tensor, quantize: str | None) -> tuple[Tensor, ...]:
    gate, up = x.chunk(2, -1)
    return quantized(torch.nn.functional.silu(gate) * up, quantize)


class Step(NamedTuple):
    name: str
    ours: Callable[..., Any]
    plain: Callable[..., Sequence[Tensor]]
    widths: tuple[int, ...]  # Of the inputs that have a row for each token.
    weights: tuple[int, ...]


STEPS = (
    Step(
        "add + norm",
        lambda x, residual, weight, quantize: tilesweep.rms_norm(x, weight, EPS, residual, quantize=quantize),
        plain_norm,
        (4096, 4096),
        (4096,),
    ),
    Step(
        "SiLU", lambda x, quantize: tilesweep.gated_activation(x, quantize=quantize), plain_silu, (28672,), ()
    ),
)


def time_chained(sides: dict[str, Launch], launches: int, rounds: int) -> dict[str, float]:
    def turn(launch: Launch) -> None:
        for i in range(launches):
            launch(i)

    graphs = {name: capture(functools.partial(turn, launch)) for name, launch in sides.items()}
    return {name: us / launches for name, us in time_in_turn(graphs, rounds).items()}


def compare(step: Step, peer: Callable[..., Any], quantize: str | None, m: int, rounds: int) -> None:
    normal = functools.partial(torch.randn, device="cuda", dtype=torch.bfloat16)
    operands = [normal(m, width) for width in step.widths] + [normal(width) for width in step.weights]
    for rows in operands[: len(step.widths)]:
        torch._dynamo.maybe_mark_dynamic(rows, 0)
    sides: dict[str, Launch] = {
        "ours": lambda i: step.ours(*operands, quantize),
        "peer": lambda i: peer(*operands, quantize),
    }
    expected = step.plain(*operands, quantize)
    for name, launch in sides.items():
        found: Any = launch(0)
        pairs = zip([found] if isinstance(found, Tensor) else found, expected, strict=True)
        if (error := max(relative_error(*pair) for pair in pairs)) > 0.04:
            raise SystemExit(f"{step.name}, {quantize}, {m} rows: the error of {name} is {error:.3f}")
    size = sum(each.nbytes for each in (*operands, *expected))
    launches = MOST_LAUNCHES if m <= 1024 else 8
    spaced, chained = time_spaced(sides, launches, rounds), time_chained(sides, 4 * launches, rounds)
    config = tilesweep.explain(sides["ours"], 0)["config"]
    print(
        f"{step.name:<11}{quantize or '':<7}{m:>6}{spaced['ours']:>9.2f}{spaced['peer']:>9.2f}"
        f"{chained['ours']:>9.2f}{chained['peer']:>9.2f}{size / chained['ours'] / 1e6:>7.2f}"
        f"  {config['ELEMENTS_PER_THREAD']} elements, {config['CTAS_PER_ROW']} CTAs",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--m", type=int, nargs="+", default=[16, 1, 64, 8192], help="the first guides Inductor"
    )
    parser.add_argument("--quantize", nargs="+", choices=["none", "row", "block"], default=["none", "row"])
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    print(f"{describe_machine()}; microseconds, ours and then torch.compile's")
    print(f"{'step':<11}{'scales':<7}{'rows':>6}{'spaced':>18}{'chained':>18}{'TB/s':>7}  config")
    for step in STEPS:
        for quantize in args.quantize:
            torch.compiler.reset()
            peer = torch.compile(step.plain, fullgraph=True)
            for m in args.m:
                compare(step, peer, None if quantize == "none" else quantize, m, args.rounds)


if __name__ == "__main__":
    main()
