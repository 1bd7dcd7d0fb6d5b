"""The gated activations in PyTorch's own operations, for gradients and to recognise them in a model."""

from typing import Literal

import torch
from torch import Tensor, nn

Activation = Literal["silu", "gelu_tanh", "swigluoai"]
_SWIGLUOAI_ALPHA, _SWIGLUOAI_LIMIT = 1.702, 7.0


def apply_gate(gate_up: Tensor, activation: str) -> Tensor:
    """The first half of each row holds the gates."""
    gate, up = gate_up.chunk(2, -1)
    if activation == "silu":
        return nn.functional.silu(gate) * up
    if activation == "gelu_tanh":
        return nn.functional.gelu(gate, approximate="tanh") * up
    gate, up = gate.clamp(max=_SWIGLUOAI_LIMIT), up.clamp(-_SWIGLUOAI_LIMIT, _SWIGLUOAI_LIMIT)
    return gate * torch.sigmoid(_SWIGLUOAI_ALPHA * gate) * (up + 1)
