"""Keeps packed 4-bit weights in a vLLM layer."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from vllm.model_executor.utils import replace_parameter

from ..four_bit import checkpoints
from ..four_bit.packed import PackedWeight, pack_standard
from ..four_bit.packing import Packing
from ..four_bit.standard import DEFAULT_ZERO, GROUP_SIZES, FourBitWeight


def takes_int4_groups(group_size: int, k: int) -> bool:
    """vLLM's group size for one scale a row is -1."""
    return group_size in (-1, k) or (group_size in GROUP_SIZES["int4"] and k % group_size == 0)


def read_int4(tensors: dict[str, Tensor], n: int, k: int, zero_points: bool) -> FourBitWeight:
    """One matrix from a checkpoint's tensors.

    Only the config decides whether it has zero points, since vLLM reuses a compiled graph for other values.
    """
    weight = checkpoints.read(tensors, n, k).weight
    if zero_points and weight.zeros is None:
        return weight._replace(zeros=torch.full_like(weight.scales, DEFAULT_ZERO, dtype=torch.uint8))
    return weight


def drop(layer: nn.Module, names: Iterable[str | None]) -> None:
    for name in names:
        if name and hasattr(layer, name):
            delattr(layer, name)


def store(layer: nn.Module, name: str, weight: FourBitWeight) -> Packing:
    """Packs into parameters, which vLLM updates in place when it reloads weights."""
    packed = pack_standard(weight)
    replace_parameter(layer, name, packed.data)
    replace_parameter(layer, name + "_row_scales", packed.row_scales)
    return packed.packing


def stored(layer: nn.Module, name: str, packing: Packing) -> PackedWeight:
    return PackedWeight(getattr(layer, name), getattr(layer, name + "_row_scales"), packing)
