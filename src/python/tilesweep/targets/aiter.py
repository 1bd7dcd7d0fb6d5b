"""AITER's Triton GEMMs. On an NVIDIA GPU, the space leaves out the options that only AMD's back end knows."""

import importlib
import os
from typing import Any

import torch

from ..tunable import Config, Problem, Tunable
from ._operands import Block, random_matrix, scaled_operands, scaled_product
from ._triton import FITS_REGISTERS, ON_ROCM, completed, least_shared_memory

_TRITON = "aiter.ops.triton"
_SCALE_BLOCK = 128
_WEIGHTS = {"GEMM-A16W16": "16_bit", "GEMM-A8W8": "fp8_row", "GEMM-A8W8_BLOCKSCALE": "fp8_block"}


def _params(weights: str) -> dict[str, list[Any]]:
    params: dict[str, list[Any]] = {
        "BLOCK_SIZE_M": [16, 32, 64, 128, 256],
        "BLOCK_SIZE_N": [16, 32, 64, 128, 256],
        "BLOCK_SIZE_K": [_SCALE_BLOCK] if weights == "fp8_block" else [32, 64, 128, 256, 512],
        "GROUP_SIZE_M": [1, 4, 8],
        # The launch lowers a split that K has no room for.
        "NUM_KSPLIT": [1, 2, 4, 7, 8, 14, 16],
        "num_warps": [2, 4, 8],
        "num_stages": [2, 3, 4, 5],
        "cache_modifier": [None, ".cg"],
    }
    if ON_ROCM:
        params["BLOCK_SIZE_M"][:0] = [4, 8]
        params["num_warps"][:0] = [1]
        params |= {
            "num_stages": [1, 2, 3],
            "waves_per_eu": [1, 2, 4, 8],
            "matrix_instr_nonkdim": [16],
            "kpack": [1],
        }
    return params


def tunable(name: str) -> Tunable:
    family = name.upper()
    if family not in _WEIGHTS:
        raise ValueError(f"AITER's targets are {', '.join(_WEIGHTS)}")
    weights = _WEIGHTS[family]
    params = _params(weights)
    if not ON_ROCM:
        os.environ.setdefault("AITER_TRITON_ONLY", "1")  # Its other operators need HIP.
    function = family.lower().replace("-", "_")
    gemm = getattr(importlib.import_module(f"{_TRITON}.gemm.basic.{function}"), function)
    loader = importlib.import_module(f"{_TRITON}.utils.gemm_config_utils")
    arch = importlib.import_module(f"{_TRITON}.utils._triton.arch_info").get_arch()

    def block_of(k: int) -> Block:
        return (_SCALE_BLOCK, _SCALE_BLOCK) if weights == "fp8_block" else (1, k)

    def inputs(problem: Problem, device: torch.device) -> tuple[Any, ...]:
        m, n, k, dtype = problem.m, problem.n, problem.k, problem.dtype
        if weights == "16_bit":
            return (random_matrix(m, k, dtype, device), random_matrix(n, k, dtype, device) / k**0.5), dtype
        fp8 = torch.float8_e4m3fnuz if arch == "gfx942" else torch.float8_e4m3fn
        return scaled_operands(m, n, k, fp8, block_of(k), device), dtype

    def run(config: Config, operands: tuple[torch.Tensor, ...], dtype: torch.dtype) -> Any:
        # This is how a config from a file reaches the kernel. The block-scaled function does it by itself.
        if weights != "fp8_block":
            config = loader.compute_splitk_params(config, operands[0].shape[1])
        return gemm(*operands, dtype=dtype, config=config)

    def reference(operands: tuple[torch.Tensor, ...], dtype: torch.dtype) -> torch.Tensor:
        x, w, *scales = operands
        if not scales:
            return (x.float() @ w.float().T).to(dtype)
        return scaled_product(x, w, scales[0], scales[1], block_of(x.shape[1])).to(dtype)

    def default(problem: Problem) -> Config | None:
        try:
            config, _ = loader.get_gemm_config(family, problem.m, problem.n, problem.k)
        except AssertionError:  # It has no table for this architecture.
            return None
        return completed(config, params)

    return Tunable(
        family,
        params,
        inputs,
        run,
        reference,
        FITS_REGISTERS,
        default=default,
        shared_memory=least_shared_memory("2" if weights == "16_bit" else "1"),
        fields={"dtype": ["bf16", "fp16"]},
        weights=weights,
    )
