"""The 16-bit layer."""

from typing import Any

import torch
from torch import Tensor, nn

from ..four_bit import checkpoints
from ..functional import linear
from .base import SwappedLayer, autocast, kernels_take
from .four_bit import given_tensors, load_four_bits
from .quantized import FORMATS


class Linear(SwappedLayer, nn.Linear):
    """nn.Linear in bf16 or fp16, with the same parameters and state_dict. It can be trained."""

    calls_pytorch = False
    stays_16_bit = False  # Otherwise loading 4-bit weights makes it a FourBitLinear.

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if torch._C._is_any_autocast_enabled():
            input, weight, bias = autocast(input), autocast(weight), None if bias is None else autocast(bias)
        if self.calls_pytorch or type(weight) not in (nn.Parameter, Tensor) or not kernels_take(input):
            return nn.functional.linear(input, weight, bias)
        return linear(input, weight, bias)

    def _details(self) -> list[str]:
        return ["backend=pytorch"] if self.calls_pytorch else []

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        rest = dict(state_dict)
        given = given_tensors(self, rest, prefix)
        if checkpoints.is_four_bit(given):
            if not self.stays_16_bit:
                load_four_bits(self, state_dict, prefix, *others)
                return
            try:
                read = checkpoints.read(given, self.out_features, self.in_features, self.gptq_version)
            except ValueError as error:
                others[-1].append(
                    f"{prefix}weight: {error}. It stays in 16 bits, so load all its tensors at once"
                )
                return
            state_dict = rest | {prefix + "weight": read.dequantize(self.weight.dtype)}
        elif "weight" in given:
            self._arrived = {}
        elif "weight_scale" in given:  # Its codes may be 4-bit ones, in a later shard.
            self._arrived = {name: each.clone() for name, each in given.items()}
        # A checkpoint may quantise a layer that we keep in 16 bits, and PyTorch would take codes for weights.
        for kind in FORMATS:
            rest = dict(state_dict)
            found = kind.take_tensors(rest, prefix)
            try:
                weight = kind.decode(found)
            except ValueError as error:
                others[-1].append(f"{prefix}weight: {error}")
                return
            if weight is not None:
                state_dict = rest | {prefix + "weight": weight.to(self.weight.dtype)}
        super()._load_from_state_dict(state_dict, prefix, *others)
