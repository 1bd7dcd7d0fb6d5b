"""One product for several layers of the same format."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import _eager, _operators
from .._activations import apply_gate
from .._library import SCALE_BLOCK
from ..four_bit import packing
from ..layers import FourBitLinear, Fp8Linear, Linear
from .memory import adjacent_copies, can_move, joined

_PLAIN_TYPES = (Tensor, nn.Parameter)
_ALIGNMENT = 16  # Bytes. Each layer must still suit the fast kernels when it runs alone.
_ROW_MULTIPLES = {"16-bit": 1, "row": 1, "block": SCALE_BLOCK}


class Operands(NamedTuple):
    """The tensors of some layers, and the format that they share. The lists of optional ones may be empty."""

    weights: list[Tensor]
    scales: list[Tensor]
    biases: list[Tensor]
    rows: list[int]
    columns: int
    format: str
    group_size: int
    zero_points: bool
    scale_dtype: torch.dtype | None

    def tensors(self) -> list[Tensor]:
        return self.weights + self.scales + self.biases

    def takes(self, dtype: torch.dtype) -> bool:
        """Whether an input of this type needs nothing to be cast."""
        if self.format == "16-bit" and self.weights[0].dtype != dtype:
            return False
        if self.format == "int4" and self.scale_dtype != dtype:
            return False
        return not self.biases or self.biases[0].dtype == dtype


def _describe(layer: Any) -> tuple[Tensor | None, Tensor | None, tuple[Any, ...]]:
    """A layer's weight, scales and format. A subclass may compute something else, and so has none."""
    kind = type(layer)
    if kind is Linear and not layer.calls_pytorch:
        return layer._parameters.get("weight"), None, ("16-bit", 0, False, None)
    if kind is Fp8Linear:
        return layer._buffers["weight"], layer._buffers["weight_scale"], (layer.scaling, 0, False, None)
    if kind is FourBitLinear and "column_order" not in layer._buffers:
        form = layer.packing
        fields = form.format, form.group_size, form.zero_points, form.scale_dtype
        return layer._buffers["weight"], layer._buffers.get("row_scales"), fields
    return None, None, ()


def operands_of(layers: Sequence[Any]) -> Operands | None:
    """None unless the layers' weights, one after the other, are a weight of the same format."""
    weights, scales, biases, rows, forms = [], [], [], [], []
    for layer in layers:
        weight, scale, form = _describe(layer)
        if weight is None or type(weight) not in _PLAIN_TYPES or "bias" not in layer._parameters:
            return None
        bias = layer._parameters["bias"]
        forms.append((layer.in_features, *form, weight.dtype, None if bias is None else bias.dtype))
        n = weight.shape[0] if form[0] in _ROW_MULTIPLES else layer.packing.shape[0]
        if forms[-1] != forms[0] or n % _ROW_MULTIPLES.get(form[0], packing.PANEL_ROWS):
            return None
        weights.append(weight)
        rows.append(n)
        if scale is not None:
            scales.append(scale)
        if bias is not None:
            if type(bias) not in _PLAIN_TYPES:
                return None
            biases.append(bias)
    shared: Any = forms[0][:-2]
    return Operands(weights, scales, biases, rows, *shared)


def join(layers: Sequence[Any], may_move: bool) -> bool:
    """Whether the layers' tensors follow each other, after moving them there if that is allowed."""
    if (operands := operands_of(layers)) is None:
        return False
    lists, tensors = [each for each in operands[:3] if each], operands.tensors()
    if any(each.is_meta or each.device != tensors[0].device for each in tensors):
        return False
    if len({each.data_ptr() for each in tensors}) < len(tensors):
        return False
    if operands.format != "block" and any(each.nbytes % _ALIGNMENT for each in tensors):
        return False
    apart = [each for each in lists if joined(each) is None]
    may_move = may_move and all(can_move(each) for parts in apart for each in parts)
    for parts in apart if may_move else ():
        for layer, part, copy in zip(layers, parts, adjacent_copies(parts), strict=True):
            if isinstance(part, nn.Parameter):
                part.data = copy
            else:
                layer._keep({name: copy for name, each in layer._buffers.items() if each is part})
    return may_move or not apart


def _product(x: Tensor, tensors: Sequence[Any], n: int, operands: Operands, activation: str | None) -> Tensor:
    w, scale, bias = tensors
    dtype, x_scale = x.dtype, None
    if operands.format not in _ROW_MULTIPLES:
        form = packing.Packing(operands.format, (n, operands.columns), *operands[-3:])
        return packing.gemm(x, w, scale, bias, None, form, None, activation)
    if scale is not None:
        x, x_scale = _eager.quantize(x, None, SCALE_BLOCK if operands.format == "block" else None)
    return _eager.gemm(x, w, bias, x_scale, scale, None, dtype, None, None, activation)


def launch(x: Tensor, operands: Operands, activation: str | None) -> Tensor | None:
    """The layers' results side by side, or their gated product. None if their tensors have moved apart."""
    tensors = []
    for parts in operands[:3]:
        tensors.append(joined(parts) if parts else None)
        if parts and tensors[-1] is None:
            return None
    return _product(x, tensors, sum(operands.rows), operands, activation)


def _joined_gemm(x: Tensor, activation: str | None, *fields: Any) -> Tensor:
    """A compiled model may outlive the order of its weights in memory, so this checks it at each call."""
    operands = Operands(*fields)
    if (result := launch(x, operands, activation)) is not None:
        return result
    results = [
        _product(x, [parts[index] if parts else None for parts in operands[:3]], n, operands, None)
        for index, n in enumerate(operands.rows)
    ]
    whole = torch.cat(results, -1)
    return whole if activation is None else apply_gate(whole, activation)


def _fake_joined_gemm(x: Tensor, activation: str | None, *fields: Any) -> Tensor:
    return _operators._fake_product(x, sum(Operands(*fields).rows), x.dtype, activation)


_operators._LIBRARY.define(
    "joined_gemm(Tensor x, str? activation, Tensor[] weights, Tensor[] scales, Tensor[] biases, int[] rows, "
    "int columns, str format, int group_size, bool zero_points, ScalarType? scale_dtype) -> Tensor"
)
_operators._LIBRARY.impl("joined_gemm", _joined_gemm, "CompositeExplicitAutograd")
joined_gemm = torch.ops.tilesweep.joined_gemm.default
torch.library.register_fake(joined_gemm, _fake_joined_gemm, lib=_operators._LIBRARY)
