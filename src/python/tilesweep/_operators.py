"""The calls as PyTorch operators, for torch.compile, autograd and whatever else watches the dispatcher."""

import functools
from typing import Any

import torch
from torch import Tensor

from . import _eager, _eager_moe
from ._eager_moe import Projection
from .four_bit import packing

# torch.library.custom_op would add its own layers of Python to every call of a compiled model.
_LIBRARY = torch.library.Library("tilesweep", "DEF")
_OPTIONS = "str? activation=None, bool constant_weights=False"
_LIBRARY.define(
    "gemm(Tensor x, Tensor w, Tensor? bias, Tensor? x_scale, Tensor? w_scale, Tensor? offsets, "
    f"ScalarType dtype, {_OPTIONS}) -> Tensor"
)
_LIBRARY.define("quantize(Tensor x, ScalarType? dtype, int? group_size) -> (Tensor, Tensor)")
_PACKING = "str format, int[] shape, int group_size, bool zero_points, ScalarType scale_dtype"
_LIBRARY.define(
    "gemm_4bit(Tensor x, Tensor data, Tensor? row_scales, Tensor? bias, Tensor? offsets, "
    f"{_PACKING}, {_OPTIONS}) -> Tensor"
)
_LIBRARY.define(f"unpack_4bit(Tensor data, Tensor? row_scales, {_PACKING}) -> Tensor[]")
_MOE = (
    "Tensor x, Tensor w_gate_up, Tensor w_down, Tensor topk_ids, Tensor topk_weights, Tensor? gate_up_scale, "
    "Tensor? down_scale, Tensor? gate_up_bias, Tensor? down_bias, str activation"
)
_LIBRARY.define(f"moe({_MOE}) -> Tensor")
_DOWN_PACKING = ", ".join(each.replace(" ", " down_") for each in _PACKING.split(", "))
_LIBRARY.define(f"moe_4bit({_MOE}, {_PACKING}, {_DOWN_PACKING}) -> Tensor")
_PACKING_FIELDS = len(packing.Packing._fields)


def _packing(format: str, shape: list[int], *others: Any) -> packing.Packing:
    return packing.Packing(format, tuple(shape), *others)


def _gemm(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    x_scale: Tensor | None,
    w_scale: Tensor | None,
    offsets: Tensor | None,
    dtype: torch.dtype,
    *options: Any,
) -> Tensor:
    return _eager.gemm(x, w, bias, x_scale, w_scale, offsets, dtype, None, None, *options)


def _gemm_4bit(
    x: Tensor,
    data: Tensor,
    row_scales: Tensor | None,
    bias: Tensor | None,
    offsets: Tensor | None,
    *others: Any,
) -> Tensor:
    form, options = others[:_PACKING_FIELDS], others[_PACKING_FIELDS:]
    return packing.gemm(x, data, row_scales, bias, offsets, _packing(*form), None, *options)


def launch_moe(
    x: Tensor,
    w_gate_up: Tensor,
    w_down: Tensor,
    topk_ids: Tensor,
    topk_weights: Tensor,
    gate_up_scale: Tensor | None,
    down_scale: Tensor | None,
    gate_up_bias: Tensor | None,
    down_bias: Tensor | None,
    activation: str,
    *forms: Any,
    out: Tensor | None = None,
) -> Tensor:
    """What moe does, and moe_4bit with the fields of both weights' packings."""
    first = second = None
    if forms:
        first = packing.checked_fields(x, w_gate_up, gate_up_scale, _packing(*forms[:_PACKING_FIELDS]))
        second = packing.checked_fields(x, w_down, down_scale, _packing(*forms[_PACKING_FIELDS:]))
    gate_up = Projection(w_gate_up, gate_up_scale, gate_up_bias, first)
    down = Projection(w_down, down_scale, down_bias, second)
    return _eager_moe.moe(x, gate_up, down, topk_ids, topk_weights, activation, out)


def _unpack_4bit(data: Tensor, row_scales: Tensor | None, *form: Any) -> list[Tensor]:
    return packing.unpack(_packing(*form), data, row_scales)


_LIBRARY.impl("gemm_4bit", _gemm_4bit, "CompositeExplicitAutograd")
_LIBRARY.impl("unpack_4bit", _unpack_4bit, "CompositeExplicitAutograd")
_LIBRARY.impl("gemm", _gemm, "CompositeExplicitAutograd")
_LIBRARY.impl("moe", launch_moe, "CompositeExplicitAutograd")
_LIBRARY.impl("moe_4bit", launch_moe, "CompositeExplicitAutograd")
_LIBRARY.impl("quantize", _eager.quantize, "CompositeExplicitAutograd")

gemm = torch.ops.tilesweep.gemm.default
quantize = torch.ops.tilesweep.quantize.default
gemm_4bit = torch.ops.tilesweep.gemm_4bit.default
unpack_4bit = torch.ops.tilesweep.unpack_4bit.default
moe = torch.ops.tilesweep.moe.default
moe_4bit = torch.ops.tilesweep.moe_4bit.default


def _fake_product(x: Tensor, n: int, dtype: torch.dtype, activation: str | None = None, *_: Any) -> Tensor:
    width = n if activation is None else _eager.gated_width(n, activation)
    return x.new_empty((*x.shape[:-1], width), dtype=dtype)


def _fake_gemm(x: Tensor, w: Tensor, *others: Any) -> Tensor:
    if w.dim() < 2:
        raise ValueError(f"w has shape {list(w.shape)}, but must have shape [N, K] or [G, N, K]")
    return _fake_product(x, w.shape[-2], *others[4:])


def _fake_gemm_4bit(x: Tensor, *others: Any) -> Tensor:
    form, options = others[4 : 4 + _PACKING_FIELDS], others[4 + _PACKING_FIELDS :]
    return _fake_product(x, _packing(*form).shape[-2], x.dtype, *options)


def _fake_moe(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


def _fake_unpack_4bit(data: Tensor, row_scales: Tensor | None, *form: Any) -> list[Tensor]:
    return packing.unpacked_outputs(_packing(*form), data)


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, w, _, x_scale, _, offsets, _, activation, _ = inputs
    if x_scale is not None or offsets is not None or activation is not None:
        raise NotImplementedError("only an unscaled, ungrouped product with no activation has a gradient")
    ctx.save_for_backward(x if w.requires_grad else None, w if x.requires_grad else None)


def _gemm_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    # The kernels take only K-major operands, and these products have others.
    x, w = ctx.saved_tensors
    rows = torch.atleast_2d(gradient).flatten(end_dim=-2)
    for_x = None if w is None else gradient @ w
    for_w = None if x is None else rows.T @ torch.atleast_2d(x).flatten(end_dim=-2)
    for_bias = rows.sum(0) if ctx.needs_input_grad[2] else None
    return for_x, for_w, for_bias, *[None] * (len(ctx.needs_input_grad) - 3)


def _batched(
    product: Any, by_row: tuple[int, ...], info: Any, dims: tuple[Any, ...], *operands: Any
) -> tuple[Tensor, int]:
    """`by_row` are the positions of the operands that describe the rows of x."""
    dims = tuple(dim if isinstance(dim, int) else None for dim in dims)  # A list has a list of them.
    if all(operands[index] is None for index in by_row) and all(dim is None for dim in dims[1:]):
        return product(operands[0].movedim(dims[0], 0), *operands[1:]), 0
    samples = (
        [each if dim is None else each.select(dim, index) for each, dim in zip(operands, dims, strict=True)]
        for index in range(info.batch_size)
    )
    return torch.stack([product(*sample) for sample in samples]), 0


def _batched_quantize(
    info: Any, dims: tuple[int, ...], x: Tensor, *options: Any
) -> tuple[Any, tuple[int, int]]:
    return quantize(x.movedim(dims[0], 0), *options), (0, 0)


torch.library.register_vmap(gemm, functools.partial(_batched, gemm, (3, 5)), lib=_LIBRARY)
torch.library.register_vmap(gemm_4bit, functools.partial(_batched, gemm_4bit, (4,)), lib=_LIBRARY)
for _moe in (moe, moe_4bit):
    torch.library.register_vmap(_moe, functools.partial(_batched, _moe, (3, 4)), lib=_LIBRARY)
    torch.library.register_fake(_moe, _fake_moe, lib=_LIBRARY)
torch.library.register_vmap(quantize, _batched_quantize, lib=_LIBRARY)
torch.library.register_fake(gemm, _fake_gemm, lib=_LIBRARY)
torch.library.register_fake(quantize, _eager.quantized_outputs, lib=_LIBRARY)
torch.library.register_fake(gemm_4bit, _fake_gemm_4bit, lib=_LIBRARY)
torch.library.register_fake(unpack_4bit, _fake_unpack_4bit, lib=_LIBRARY)
torch.library.register_autograd(gemm, _gemm_backward, setup_context=_save_operands, lib=_LIBRARY)
