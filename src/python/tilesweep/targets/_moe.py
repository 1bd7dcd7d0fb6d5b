"""A mixture-of-experts layer with gated SiLU: its random operands, and its output in plain PyTorch."""

import functools
from typing import NamedTuple

import torch

from ..tunable import Problem
from ._operands import Block, dequantized, random_matrix, random_scales


class Experts(NamedTuple):
    """One product's weights. 16-bit weights have scales of 1."""

    codes: torch.Tensor  # [E, rows, columns]
    scales: torch.Tensor  # [E, blocks of rows, blocks of columns]
    block: Block

    def product(self, expert: int, x: torch.Tensor) -> torch.Tensor:
        return x.float() @ dequantized(self.codes[expert], self.scales[expert], self.block).T


class Layer(NamedTuple):
    x: torch.Tensor
    gate_up: Experts
    down: Experts
    topk_weights: torch.Tensor
    topk_ids: torch.Tensor


# All batch sizes of a layer share its two products' weights.
@functools.lru_cache(maxsize=2)
def _experts(shape: tuple[int, int, int], dtype: torch.dtype, block: Block, device: torch.device) -> Experts:
    count, rows, columns = shape
    block = block if all(block) else (rows, columns)
    scales = torch.stack([random_scales(rows, columns, block, device) for _ in range(count)]) / columns**0.5
    codes = torch.empty(shape, dtype=dtype, device=device)
    for expert in codes:
        expert.copy_(random_matrix(rows, columns, dtype, device))
    if dtype.itemsize == 1:
        return Experts(codes, scales, block)
    return Experts(codes.div_(columns**0.5), torch.ones_like(scales), block)


def random_layer(problem: Problem, weight_dtype: torch.dtype, device: torch.device) -> Layer:
    """Each token goes to `topk` experts that are drawn evenly."""
    count, inner, hidden, block = problem.E, problem.n, problem.k, (problem.block_n, problem.block_k)
    gate_up = _experts((count, 2 * inner, hidden), weight_dtype, block, device)
    down = _experts((count, hidden, inner), weight_dtype, block, device)
    logits, ids = torch.randn(problem.m, count, device=device).topk(problem.topk)
    x = random_matrix(problem.m, hidden, weight_dtype, device).to(problem.dtype)
    if weight_dtype.itemsize == 1:
        # Each scale of X is then a power of two, so quantising X changes nothing.
        x[:, :: problem.block_k or hidden] = torch.finfo(weight_dtype).max / 64
    return Layer(x, gate_up, down, logits.softmax(-1), ids.int())


def output_of(layer: Layer) -> torch.Tensor:
    """The second product's input is not quantised here, so an FP8 layer needs a tolerance for that."""
    output = torch.zeros_like(layer.x, dtype=torch.float32)
    for expert in layer.topk_ids.unique().tolist():
        tokens, choices = torch.where(layer.topk_ids == expert)
        gate, up = layer.gate_up.product(expert, layer.x[tokens]).chunk(2, -1)
        down = layer.down.product(expert, torch.nn.functional.silu(gate) * up)
        output[tokens] += layer.topk_weights[tokens, choices, None] * down
    return output.to(layer.x.dtype)
