"""What the targets' spaces share because their kernels are Triton's."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from ..tunable import Config

ON_ROCM = torch.version.hip is not None

# An NVIDIA thread has 255 registers. A tile whose accumulators alone exceed them is several times slower than
# the best, and can take a minute to compile.
FITS_REGISTERS = [] if ON_ROCM else ["BLOCK_SIZE_M * BLOCK_SIZE_N < 256 * 32 * num_warps"]

# What a launch gets if its config leaves the option out.
_WHEN_ABSENT = {
    "num_warps": 4,
    "num_stages": 2 if ON_ROCM else 3,
    "waves_per_eu": 0,
    "matrix_instr_nonkdim": 0,
    "kpack": 1,
    "cache_modifier": None,
    "NUM_KSPLIT": 1,
}


def completed(config: Mapping[str, Any], names: Iterable[str]) -> Config:
    """A library's config with exactly these parameters."""
    return {name: config[name] if name in config else _WHEN_ABSENT[name] for name in names}


def least_shared_memory(element_bytes: str, *, on_hopper: bool = False) -> str:
    """The bytes of a GEMM's pipeline. One K tile waits in registers, except for Hopper's wgmma."""
    in_registers = "(BLOCK_SIZE_M < 64)" if on_hopper else "1"
    return f"(BLOCK_SIZE_M + BLOCK_SIZE_N) * BLOCK_SIZE_K * ({element_bytes}) * (num_stages - {in_registers})"
