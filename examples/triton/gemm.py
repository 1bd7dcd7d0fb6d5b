"""A Triton GEMM, D = A * W^T, and what tilesweep needs to tune it.

tilesweep tune --kernel examples/triton/gemm.py --nk 4096x4096
tilesweep export-configs --out tables

`linear` then launches the tuned config.
"""

import tilesweep
import torch
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["m"])  # Then one compile serves every M.
def gemm_kernel(
    a: tl.tensor,
    w: tl.tensor,
    d: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BLOCK_SIZE_M: tl.constexpr,
    BLOCK_SIZE_N: tl.constexpr,
    BLOCK_SIZE_K: tl.constexpr,
    GROUP_SIZE_M: tl.constexpr,
) -> None:
    # Programs that run together share tiles of W, which then stay in the cache.
    row_tiles, column_tiles = tl.cdiv(m, BLOCK_SIZE_M), tl.cdiv(n, BLOCK_SIZE_N)
    row_tile, column_tile = tl.swizzle2d(
        tl.program_id(0) // column_tiles,
        tl.program_id(0) % column_tiles,
        row_tiles,
        column_tiles,
        GROUP_SIZE_M,
    )
    rows = (row_tile * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)).to(tl.int64)[:, None]
    columns = (column_tile * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)).to(tl.int64)[None, :]

    total = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_N), dtype=tl.float32)
    for step in range(tl.cdiv(k, BLOCK_SIZE_K)):
        depths = step * BLOCK_SIZE_K + tl.arange(0, BLOCK_SIZE_K)
        a_tile = tl.load(a + rows * k + depths[None, :], (rows < m) & (depths[None, :] < k), other=0.0)
        w_tile = tl.load(w + columns * k + depths[:, None], (columns < n) & (depths[:, None] < k), other=0.0)
        total = tl.dot(a_tile, w_tile, total)
    tl.store(d + rows * n + columns, total.to(d.dtype.element_ty), (rows < m) & (columns < n))


def run(config: dict[str, int], a: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    (m, k), n = a.shape, len(w)
    d = a.new_empty(m, n)
    tiles = triton.cdiv(m, config["BLOCK_SIZE_M"]) * triton.cdiv(n, config["BLOCK_SIZE_N"])
    gemm_kernel[(tiles,)](a, w, d, m, n, k, **config)
    return d


def inputs(problem: tilesweep.Problem, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    a = torch.randn(problem.m, problem.k, dtype=problem.dtype, device=device)
    w = torch.randn(problem.n, problem.k, dtype=problem.dtype, device=device)
    return a, w


tunable = tilesweep.Tunable(
    family="GEMM-TRITON",
    params={
        "BLOCK_SIZE_M": [16, 32, 64, 128, 256],
        "BLOCK_SIZE_N": [32, 64, 128, 256],
        "BLOCK_SIZE_K": [32, 64, 128, 256],
        "GROUP_SIZE_M": [1, 8],
        "num_warps": [4, 8],
        "num_stages": [2, 3, 4, 5],
    },
    inputs=inputs,
    run=run,
    reference=lambda a, w: a.float() @ w.float().T,
    # Each thread's accumulators must fit its registers.
    constraints=["BLOCK_SIZE_M * BLOCK_SIZE_N <= 128 * 32 * num_warps"],
    shared_memory="(BLOCK_SIZE_M + BLOCK_SIZE_N) * BLOCK_SIZE_K * 2 * (num_stages - 1)",
)


def linear(a: torch.Tensor, w: torch.Tensor, tables: str = "tables") -> torch.Tensor:
    """For contiguous `a` and `w`."""
    config, _ = tilesweep.get_config("GEMM-TRITON", len(a), len(w), w.shape[1], configs=tables)
    return run(config, a, w)
