"""Layers that run on the kernels, and the call that puts them in a model."""

import collections
import fnmatch
from collections.abc import Callable, Collection
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from ._eager import HALF_TYPES, blocks
from ._library import SCALE_BLOCK
from .functional import linear, quantize_rowwise, scaled_linear

Scaling = Literal["row", "block"]
Model = TypeVar("Model", bound=nn.Module)


def quantize_weight(w: Tensor, scaling: Scaling = "row") -> tuple[Tensor, Tensor]:
    """FP8 weights and scales for w [..., N, K]: a scale a row, or one for each block of 128 x 128."""
    if scaling == "row":
        return quantize_rowwise(w.detach())
    if scaling != "block":
        raise ValueError(f"scaling is {scaling!r}, but must be 'row' or 'block'")
    *groups, n, k = w.shape
    padded = nn.functional.pad(w.detach(), (0, -k % SCALE_BLOCK, 0, -n % SCALE_BLOCK))
    tiles = padded.reshape(*groups, blocks(n), SCALE_BLOCK, blocks(k), SCALE_BLOCK).transpose(-3, -2)
    q, scale = quantize_rowwise(tiles.flatten(-2))
    return q.view(tiles.shape).transpose(-3, -2).reshape(padded.shape)[..., :n, :k].contiguous(), scale


def _autocast(tensor: Tensor) -> Tensor:
    """What torch.autocast would make of an operand of a product."""
    device = tensor.device.type
    return tensor.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else tensor


class Linear(nn.Linear):
    """nn.Linear in bf16 or fp16, with the same parameters and state_dict. It can be trained."""

    def forward(self, input: Tensor) -> Tensor:
        if torch._C._is_any_autocast_enabled():
            bias = None if self.bias is None else _autocast(self.bias)
            return linear(_autocast(input), _autocast(self.weight), bias)
        return linear(input, self.weight, self.bias)


class Fp8Linear(nn.Module):
    """A layer for inference, with FP8 weights, that quantises its input at each call.

    Its state_dict has `weight`, `weight_scale` and any `bias`. Loading a weight that is not FP8 quantises it.
    """

    weight: Tensor
    weight_scale: Tensor
    bias: Tensor | None

    def __init__(self, weight: Tensor, bias: Tensor | None = None, scaling: Scaling = "row") -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape
        self.register_parameter("bias", None if bias is None else nn.Parameter(bias.detach()))
        self._adopt(weight, scaling)

    def _adopt(self, weight: Tensor, scaling: Scaling) -> None:
        q, scale = quantize_weight(weight, scaling)
        self._parameters.pop("weight", None)
        self.register_buffer("weight", q)
        self.register_buffer("weight_scale", scale)
        self.scaling = scaling
        self.__class__ = Fp8Linear

    def forward(self, input: Tensor) -> Tensor:
        bias = self.bias
        if torch._C._is_any_autocast_enabled():
            input, bias = _autocast(input), None if bias is None else _autocast(bias)
        q, scale = quantize_rowwise(input, None, SCALE_BLOCK if self.scaling == "block" else None)
        return scaled_linear(q, self.weight, scale, self.weight_scale, bias, out_dtype=input.dtype)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, scaling={self.scaling}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        # As integers they follow the model to another device, but not to another floating-point type.
        fp8 = self.weight.dtype
        self.weight, self.weight_scale = self.weight.view(torch.uint8), self.weight_scale.view(torch.int32)
        try:
            return super()._apply(fn, recurse)
        finally:
            self.weight, self.weight_scale = self.weight.view(fp8), self.weight_scale.view(torch.float32)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        weight = state_dict.get(prefix + "weight")
        if isinstance(weight, Tensor) and weight.element_size() > 1 and weight.shape == self.weight.shape:
            q, scale = quantize_weight(weight.to(self.weight.device), self.scaling)
            state_dict = state_dict | {prefix + "weight": q, prefix + "weight_scale": scale}
        super()._load_from_state_dict(state_dict, prefix, *others)


def _is_swappable(layer: nn.Module) -> bool:
    # A subclass, a replaced forward or a weight that is computed or sharded has behaviour of its own.
    if type(layer) not in (nn.Linear, Linear) or "forward" in vars(layer):
        return False
    weight = layer.weight
    return (
        type(weight) is nn.Parameter and weight.dtype in HALF_TYPES and _suits(weight, weight.element_size())
    )


def _suits(weight: Tensor, element_bytes: int) -> bool:
    """Whether the fast kernels take it: they need rows that start at multiples of 16 bytes."""
    return weight.numel() > 0 and weight.shape[1] * element_bytes % 16 == 0


def _matches(name: str, patterns: Collection[str]) -> bool:
    patterns = [patterns] if isinstance(patterns, str) else patterns
    return any(fnmatch.fnmatchcase(f".{name}", f"*.{pattern}") for pattern in patterns)


def swap_linears(
    model: Model,
    *,
    fp8: Scaling | None = None,
    skip: Collection[str] = (),
    keep_16_bit: Collection[str] = ("lm_head", "gate", "router"),
) -> Model:
    """Makes a model's bf16 and fp16 nn.Linear layers run on tilesweep, in place, and returns the model.

    `fp8` quantises them with a scale a row or a block. Layers named in `keep_16_bit` (by default the LM head
    and the routers of experts) and those with tied weights are swapped but not quantised. Layers named in
    `skip` are left alone. Names are glob patterns for the end of a layer's dotted name.
    """
    if fp8 not in (None, "row", "block"):
        raise ValueError(f"fp8 is {fp8!r}, but must be None, 'row' or 'block'")
    named = list(model.named_modules(remove_duplicate=False))
    skipped = {layer for name, layer in named if _matches(name, skip)}
    kept = {layer for name, layer in named if _matches(name, keep_16_bit)}
    layers: list[Any] = [layer for layer in model.modules() if layer not in skipped and _is_swappable(layer)]
    if not layers and not any(isinstance(layer, Fp8Linear) for layer in model.modules()):
        raise ValueError(
            "the model has no plain nn.Linear in bf16 or fp16 whose in_features is a multiple of 8"
        )
    if fp8 and any(layer.weight.is_meta for layer in layers):
        raise ValueError("weights on the meta device cannot be quantised: load them first")
    owners = collections.Counter(id(each) for layer in model.modules() for each in layer.parameters(False))

    # Each layer stays the same object, so that its hooks and every reference to it still hold.
    for layer in layers:
        if fp8 and layer not in kept and owners[id(layer.weight)] == 1 and _suits(layer.weight, 1):
            Fp8Linear._adopt(layer, layer.weight, fp8)
        else:
            layer.__class__ = Linear
    return model
