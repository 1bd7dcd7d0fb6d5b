"""tilesweep.moe in PyTorch's own operations, for gradients and for inputs that the kernels do not take."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._activations import apply_gate
from .weights import Weight


def moe(
    x: Tensor,
    ids: Tensor,
    routing_weights: Tensor,
    weights: Sequence[Weight],
    biases: Sequence[Tensor | None],
    activation: str,
) -> Tensor:
    rows = x.reshape(-1, x.shape[-1])
    ids, routing_weights = (each.reshape(-1, ids.shape[-1]) for each in (ids, routing_weights))
    result = torch.zeros_like(rows, dtype=torch.promote_types(x.dtype, torch.float32))
    for expert, (gate_up, down) in enumerate(zip(*(each.matrices(x.dtype) for each in weights), strict=True)):
        tokens, slots = torch.where(ids == expert)
        first, second = (None if each is None else each[expert].to(x.dtype) for each in biases)
        hidden = apply_gate(nn.functional.linear(rows[tokens], gate_up, first), activation)
        part = nn.functional.linear(hidden, down, second) * routing_weights[tokens, slots, None]
        result = result.index_add(0, tokens, part.to(result.dtype))
    return result.to(x.dtype).view(x.shape)
