"""The MXFP4 experts of gpt-oss checkpoints."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from . import nibbles
from .packed import PackedWeight, pack_4bit

# The blocks, scales and bias of both products, as transformers names them and as OpenAI's own code does.
_NAMINGS = (
    [(f"{part}_blocks", f"{part}_scales", f"{part}_bias") for part in ("gate_up_proj", "down_proj")],
    [(f"{part}_weight.blocks", f"{part}_weight.scales", f"{part}_bias") for part in ("mlp1", "mlp2")],
)


class Experts(NamedTuple):
    gate_up: PackedWeight  # [E, 2I, H], with the gate's rows first.
    down: PackedWeight  # [E, H, I]
    gate_up_bias: Tensor | None  # [E, 2I], in the same order.
    down_bias: Tensor | None  # [E, H]


def gate_first(rows: Tensor) -> Tensor:
    """A checkpoint's rows alternate between gate and up."""
    return torch.cat((rows[:, ::2], rows[:, 1::2]), 1)


def pack_blocks(name: str, blocks: Tensor, scales: Tensor) -> PackedWeight:
    if blocks.dtype != torch.uint8 or blocks.dim() != 4 or blocks.shape != (*scales.shape, 16):
        raise ValueError(
            f"{name} is {blocks.dtype} {list(blocks.shape)} and its scales are {list(scales.shape)}, "
            "but they must be uint8 [E, N, K / 32, 16] and [E, N, K / 32]"
        )
    return pack_4bit(nibbles.split(blocks.flatten(-2)), scales, format="mxfp4")


def read_gpt_oss_experts(
    state: Mapping[str, Tensor], prefix: str = "", device: torch.device | str | None = None
) -> Experts:
    """One layer's experts, for `moe`. `prefix` is a name such as "model.layers.0.mlp.experts"."""
    prefix = prefix and prefix.removesuffix(".") + "."
    naming = next((each for each in _NAMINGS if prefix + each[0][0] in state), _NAMINGS[0])
    if missing := [prefix + name for names in naming for name in names[:2] if prefix + name not in state]:
        raise ValueError(f"the state dict has no {', '.join(missing)}")
    weights: list[PackedWeight] = []
    biases = []
    for names in naming:
        tensors = [state[prefix + name].to(device=device) for name in names if prefix + name in state]
        blocks, scales, *bias = tensors if weights else map(gate_first, tensors)
        weights.append(pack_blocks(prefix + names[0], blocks, scales))
        biases.append(bias[0] if bias else None)
    return Experts(weights[0], weights[1], biases[0], biases[1])
