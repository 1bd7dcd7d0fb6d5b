"""The 16-bit layer."""

from typing import Any

import torch
from torch import Tensor, nn

from ..functional import linear
from .base import SwappedLayer, autocast, kernels_take
from .quantized import FORMATS


class Linear(SwappedLayer, nn.Linear):
    """nn.Linear in bf16 or fp16, with the same parameters and state_dict. It can be trained."""

    calls_pytorch = False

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
