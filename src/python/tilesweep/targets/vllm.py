"""vLLM's Triton kernels, over the spaces and batch sizes of its own tuning scripts."""

import importlib
from collections.abc import Mapping
from typing import Any
from unittest import mock

import torch

from ..tunable import Config, Problem, Tunable
from . import _moe
from ._operands import Block, scaled_operands, scaled_product
from ._triton import FITS_REGISTERS, ON_ROCM, completed, least_shared_memory

_LAYERS = "vllm.model_executor.layers"
_BATCH_SIZES = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096)
_FP8 = "fp8_w8a8"
_PARAMS = {
    "BLOCK_SIZE_M": [16, 32, 64, 128, 256],
    "BLOCK_SIZE_N": [32, 64, 128, 256],
    "BLOCK_SIZE_K": [64, 128, 256],
    "GROUP_SIZE_M": [1, 16, 32, 64],
    "num_warps": [4, 8],
    "num_stages": [2, 3, 4, 5],
}
if ON_ROCM:
    _PARAMS |= {
        "num_warps": [1, 2, 4, 8],
        "num_stages": [1, 2],
        "waves_per_eu": [0, 1, 2, 4],
        "matrix_instr_nonkdim": [16, 32],
        "kpack": [1, 2],
    }
# The kernels take one scale for each K tile.
_WITHIN_SCALE_BLOCK = "block_k % BLOCK_SIZE_K == 0"


def _platform() -> Any:
    return importlib.import_module("vllm.platforms").current_platform


def _from_file(configs: Mapping[int, Config] | None, m: int) -> list[Config]:
    """The entry that vLLM takes from the file that its loader has found, if any."""
    return [configs[min(configs, key=lambda size: abs(size - m))]] if configs else []


def _fused_moe() -> Tunable:
    package = importlib.import_module(f"{_LAYERS}.fused_moe")
    kernels = importlib.import_module(f"{_LAYERS}.fused_moe.fused_moe")
    quant_configs = importlib.import_module(f"{_LAYERS}.fused_moe.config")

    def inputs(problem: Problem, device: torch.device) -> tuple[_moe.Layer, Any]:
        block = [problem.block_n, problem.block_k]
        if problem.topk > problem.E or any(block) != all(block) or (any(block) and problem.quant != _FP8):
            raise ValueError(f"topk is at most E, and block_n and block_k come together, with quant={_FP8}")
        if problem.quant != _FP8:
            return _moe.random_layer(problem, problem.dtype, device), None
        layer = _moe.random_layer(problem, _platform().fp8_dtype(), device)
        w1, w2 = (one.scales if all(block) else one.scales.view(-1) for one in (layer.gate_up, layer.down))
        return layer, quant_configs.fp8_w8a8_moe_quant_config(
            w1, w2, block_shape=block if all(block) else None
        )

    def run(config: Config, layer: _moe.Layer, quant_config: Any) -> Any:
        x, gate_up, down, weights, ids = layer
        with package.override_config(config):
            return kernels.fused_experts(
                x, gate_up.codes, down.codes, weights, ids, quant_config=quant_config
            )

    def default(problem: Problem) -> list[Config]:
        quant = _FP8 if problem.quant == _FP8 else None
        block = [problem.block_n, problem.block_k]
        configs = _from_file(kernels.get_moe_configs(problem.E, problem.n, quant, *block), problem.m)
        sizes = problem.m, problem.E, problem.n, problem.k, problem.topk
        configs.append(kernels.get_default_config(*sizes, quant, block if all(block) else None))
        # The launch cuts a K tile down to the scale block.
        return [
            completed(config | {"BLOCK_SIZE_K": min(filter(None, [config["BLOCK_SIZE_K"], *block]))}, _PARAMS)
            for config in configs
        ]

    def atol(problem: Problem, expected: torch.Tensor) -> torch.Tensor | None:
        # Rounding the second product's input to FP8 adds noise of about 3% of the outputs' deviation.
        return 0.25 * expected.std(-1, keepdim=True) if problem.quant == _FP8 else None

    return Tunable(
        "fused_moe",
        _PARAMS,
        inputs,
        run,
        lambda layer, _: _moe.output_of(layer),
        [_WITHIN_SCALE_BLOCK, *FITS_REGISTERS],
        default=default,
        shared_memory=least_shared_memory(
            "quant == 'none' ? 2 : 1", on_hopper=not ON_ROCM and _platform().is_device_capability(90)
        ),
        fields={
            "dtype": ["bf16", "fp16"],
            "E": None,
            "topk": None,
            "quant": ["none", _FP8],
            "block_n": 0,
            "block_k": 0,
        },
        m=_BATCH_SIZES,
        version=importlib.import_module("vllm").__version__,
        atol=atol,
    )


def _block_fp8() -> Tunable:
    kernels = importlib.import_module(f"{_LAYERS}.quantization.utils.fp8_utils")

    def inputs(problem: Problem, device: torch.device) -> tuple[Any, ...]:
        block = problem.block_n, problem.block_k
        operands = scaled_operands(problem.m, problem.n, problem.k, _platform().fp8_dtype(), block, device)
        return operands, block, problem.dtype

    def run(config: Config, operands: tuple[torch.Tensor, ...], block: Block, dtype: torch.dtype) -> Any:
        # The function takes no config, so its loader is made to find this one.
        with mock.patch.object(kernels, "get_w8a8_block_fp8_configs", lambda *_: {1: config}):
            return kernels.w8a8_triton_block_scaled_mm(*operands, list(block), dtype)

    def reference(operands: tuple[torch.Tensor, ...], block: Block, dtype: torch.dtype) -> torch.Tensor:
        x, w, x_scale, w_scale = operands
        return scaled_product(x, w, x_scale, w_scale, block).to(dtype)

    def default(problem: Problem) -> list[Config]:
        block = problem.block_n, problem.block_k
        configs = _from_file(kernels.get_w8a8_block_fp8_configs(problem.n, problem.k, *block), problem.m)
        without_file = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": block[0], "BLOCK_SIZE_K": block[1]}
        configs.append(without_file | {"GROUP_SIZE_M": 32, "num_stages": 2})
        return [completed(config, _PARAMS) for config in configs]

    return Tunable(
        "block_fp8",
        _PARAMS,
        inputs,
        run,
        reference,
        [_WITHIN_SCALE_BLOCK, *FITS_REGISTERS],
        default=default,
        shared_memory=least_shared_memory("1"),
        fields={"dtype": ["bf16", "fp16"], "block_n": 128, "block_k": 128},
        m=_BATCH_SIZES,
        version=importlib.import_module("vllm").__version__,
        weights="fp8_block",
    )


def tunable(name: str) -> Tunable:
    targets = {"fused_moe": _fused_moe, "block_fp8": _block_fp8}
    if name.lower() not in targets:
        raise ValueError(f"vLLM's targets are {' and '.join(targets)}")
    return targets[name.lower()]()
