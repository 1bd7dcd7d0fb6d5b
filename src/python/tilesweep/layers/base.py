"""What all our layers share."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from .._eager import HALF_TYPES


def autocast(tensor: Tensor) -> Tensor:
    """What torch.autocast would make of an operand of a product."""
    device = tensor.device.type
    enabled = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return tensor.to(torch.get_autocast_dtype(device)) if enabled else tensor


def kernels_take(input: Tensor) -> bool:
    """Layers give any other input to PyTorch, so that whatever ran before a swap still runs."""
    return (
        input.dtype in HALF_TYPES
        and (input.is_cuda or input.is_cpu)
        and input.layout == torch.strided
        and not input.is_nested
        and forward_ad._current_level < 0
        and not torch._C._are_functorch_transforms_active()
    )


class SwappedLayer(nn.Module):
    """A linear layer of ours."""

    in_features: int
    out_features: int
    weight: Tensor
    bias: Tensor | None
    swap_note: str = ""  # Why swap_linears did not do all that it was asked.
    gptq_version: int | None = None  # Of the GPTQ weights that it may load, whose tensors do not tell.
    _arrived: Mapping[str, Tensor] = {}  # Part of a quantised weight, whose rest is in another shard.

    def _get_name(self) -> str:
        return f"tilesweep.{type(self).__name__}"

    def _details(self) -> list[str]:
        return []

    def extra_repr(self) -> str:
        sizes = [f"in_features={self.in_features}", f"out_features={self.out_features}"]
        note = [f"note={self.swap_note!r}"] if self.swap_note else []
        return ", ".join([*sizes, f"bias={self.bias is not None}", *self._details(), *note])
