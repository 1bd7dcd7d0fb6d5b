#!/usr/bin/env python3
"""Times tilesweep's FP8 products beside vLLM's kernels, at the shapes of a `tilesweep bench --json` report.

    tilesweep bench --family GEMM-A8W8 --configs tables --json > report.json
    TILESWEEP_CONFIG_DIR=tables benchmarks/fp8_peers.py report.json

Row scales meet vLLM's CUTLASS kernel, and block scales the better of that and vLLM's DeepGEMM. Every side is
checked first, and then timed in graphs, in turn, with cold weights and with a small kernel between launches.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import tilesweep
import torch
from gpu_timing import describe_machine, relative_error
from peer_timing import (
    compile_in_parallel,
    launches_for,
    print_bands,
    report_parser,
    report_rows,
    time_spaced,
)

BLOCK = 128
Product = Callable[[torch.Tensor], object]  # Takes the weights, and writes the shared output.


class Shape(NamedTuple):
    blocks: bool
    m: int
    n: int
    k: int


class Operands:
    """Random operands, with A's block scales also in the column-major forms that the peers read."""

    def __init__(self, shape: Shape) -> None:
        blocks, m, n, k = self.shape = shape
        self.x_rows = random_fp8((m + 3) * k).view(m + 3, k)
        self.x = self.x_rows[:m]
        self.x_scale = 0.5 + torch.rand((m, k // BLOCK) if blocks else (m, 1), device="cuda")
        self.w_scale = 0.5 + torch.rand((-(-n // BLOCK), k // BLOCK) if blocks else (n, 1), device="cuda")
        self.out_rows = torch.empty(m + 3, n, dtype=torch.bfloat16, device="cuda")
        self.out = self.out_rows[:m]

    def column_major_scales(self, multiple: int) -> torch.Tensor:
        rows = -(-self.shape.m // multiple) * multiple
        return torch.ones(self.x_scale.shape[1], rows, device="cuda").t()[: self.shape.m].copy_(self.x_scale)

    def last_rows_of_result(self, w: torch.Tensor) -> torch.Tensor:
        def scaled(codes: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
            return codes.float() * scale.repeat_interleave(self.shape.k // scale.shape[1], 1)

        w_scale = self.w_scale.repeat_interleave(BLOCK if self.shape.blocks else 1, 0)[: self.shape.n]
        return scaled(self.x[-64:], self.x_scale[-64:]) @ scaled(w, w_scale).t()


def random_fp8(count: int) -> torch.Tensor:
    return torch.empty(count, dtype=torch.bfloat16, device="cuda").uniform_(-1, 1).to(torch.float8_e4m3fn)


def peers_for(ops: Operands) -> dict[str, Product]:
    import vllm._custom_ops  # noqa: F401  (It registers the operator.)

    cutlass = torch.ops._C.cutlass_scaled_mm.default
    if not ops.shape.blocks:
        return {"CUTLASS": lambda w: cutlass(ops.out, ops.x, w.t(), ops.x_scale, ops.w_scale, None)}
    dense, padded = ops.column_major_scales(1), ops.column_major_scales(4)
    peers: dict[str, Product] = {
        "CUTLASS": lambda w: cutlass(ops.out, ops.x, w.t(), dense, ops.w_scale.t(), None)
    }
    if ops.shape.m % 4 != 0:
        # It is far slower unless M is a multiple of 4. The padding is not timed.
        rows = -(-ops.shape.m // 4) * 4
        x, out = ops.x_rows[:rows], ops.out_rows[:rows]
        scales = padded.as_strided((rows, padded.shape[1]), padded.stride())
        peers["CUTLASS, padded"] = lambda w: cutlass(out, x, w.t(), scales, ops.w_scale.t(), None)
    if ops.shape.n % 64 == 0:
        from vllm.third_party import deep_gemm

        deep_gemm.set_pdl(True)
        peers["DeepGEMM"] = lambda w: deep_gemm.fp8_gemm_nt(
            (ops.x, padded), (w, ops.w_scale), ops.out, disable_ue8m0_cast=True
        )
    return peers


def compile_peers(shapes: list[Shape]) -> None:
    """DeepGEMM runs nvcc for each new config, and caches the result on disk."""
    for shape in shapes:
        for peer in peers_for(Operands(shape)).values():
            peer(random_fp8(shape.n * shape.k).view(shape.n, shape.k))


def measure(shape: Shape, pool: torch.Tensor, rounds: int) -> dict[str, float]:
    """Each side's microseconds a launch."""
    ops = Operands(shape)
    x_scale, w_scale = (s if shape.blocks else s.view(-1) for s in (ops.x_scale, ops.w_scale))
    sides: dict[str, Product] = {
        "tilesweep": lambda w: tilesweep.scaled_linear(ops.x, w, x_scale, w_scale, out=ops.out)
    }
    sides |= peers_for(ops)
    size = shape.n * shape.k
    # Each side has a part of the pool to itself, so the others' turns push its weights out of L2.
    launches = launches_for(shape.m, shape.n, shape.k, len(pool) // size // len(sides))
    stride = len(pool) // len(sides) // launches // 1024 * 1024

    def launch(product: Product, first: int, i: int) -> None:
        product(pool[(first + i) * stride :][:size].view(shape.n, shape.k))

    w = pool[:size].view(shape.n, shape.k)
    expected = ops.last_rows_of_result(w)
    turns = {}
    for index, (name, product) in enumerate(sides.items()):
        ops.out.fill_(torch.nan)
        product(w)
        if not relative_error(ops.out[-64:], expected) < 0.01:
            raise RuntimeError(f"{name} is wrong at {shape}")
        turns[name] = functools.partial(launch, product, index * launches)
    return time_spaced(turns, launches, rounds)


def main() -> None:
    args = report_parser(__doc__).parse_args()
    rows = report_rows(args)
    shapes = [Shape(row["family"].endswith("BLOCKSCALE"), row["m"], row["n"], row["k"]) for row in rows]
    compile_in_parallel(compile_peers, [shape for shape in shapes if shape.blocks])

    print(describe_machine())
    pool = random_fp8(max(3 << 29, 3 * max(shape.n * shape.k for shape in shapes)))
    ratios: dict[Shape, float] = {}
    for shape in shapes:
        times = measure(shape, pool, args.rounds)
        ratios[shape] = min(us for name, us in times.items() if name != "tilesweep") / times["tilesweep"]
        each = "  ".join(f"{name} {us:.2f} us" for name, us in times.items())
        scaling = "block" if shape.blocks else "row"
        print(f"{scaling} {shape.m}x{shape.n}x{shape.k}  {each}  {ratios[shape]:.3f}x")
    for blocks in (False, True):
        own = [(shape.m, ratio) for shape, ratio in ratios.items() if shape.blocks == blocks]
        print_bands(f"{'block' if blocks else 'row'} scales", own)


if __name__ == "__main__":
    main()
