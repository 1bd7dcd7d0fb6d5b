"""The calls as PyTorch operators, for torch.compile, autograd and whatever else watches the dispatcher."""

import functools
from typing import Any

import torch
from torch import Tensor

from . import _eager
from .four_bit import packing

# torch.library.custom_op would add its own layers of Python to every call of a compiled model.
_LIBRARY = torch.library.Library("tilesweep", "DEF")
_LIBRARY.define(
    "gemm(Tensor x, Tensor w, Tensor? bias, Tensor? x_scale, Tensor? w_scale, Tensor? offsets, "
    "ScalarType dtype) -> Tensor"
)
_LIBRARY.define("quantize(Tensor x, ScalarType? dtype, int? group_size) -> (Tensor, Tensor)")
_PACKING = "str format, int[] shape, int group_size, bool zero_points, ScalarType scale_dtype"
_LIBRARY.define(
    "gemm_4bit(Tensor x, Tensor data, Tensor? row_scales, Tensor? bias, Tensor? offsets, "
    f"{_PACKING}) -> Tensor"
)
_LIBRARY.define(f"unpack_4bit(Tensor data, Tensor? row_scales, {_PACKING}) -> Tensor[]")


def _packing(format: str, shape: list[int], *others: Any) -> packing.Packing:
    return packing.Packing(format, tuple(shape), *others)


def _gemm_4bit(
    x: Tensor,
    data: Tensor,
    row_scales: Tensor | None,
    bias: Tensor | None,
    offsets: Tensor | None,
    *form: Any,
) -> Tensor:
    return packing.gemm(x, data, row_scales, bias, offsets, _packing(*form))


def _unpack_4bit(data: Tensor, row_scales: Tensor | None, *form: Any) -> list[Tensor]:
    return packing.unpack(_packing(*form), data, row_scales)


_LIBRARY.impl("gemm_4bit", _gemm_4bit, "CompositeExplicitAutograd")
_LIBRARY.impl("unpack_4bit", _unpack_4bit, "CompositeExplicitAutograd")
_LIBRARY.impl("gemm", _eager.gemm, "CompositeExplicitAutograd")
_LIBRARY.impl("quantize", _eager.quantize, "CompositeExplicitAutograd")

gemm = torch.ops.tilesweep.gemm.default
quantize = torch.ops.tilesweep.quantize.default
gemm_4bit = torch.ops.tilesweep.gemm_4bit.default
unpack_4bit = torch.ops.tilesweep.unpack_4bit.default


def _fake_gemm(x: Tensor, w: Tensor, *others: Any) -> Tensor:
    if w.dim() < 2:
        raise ValueError(f"w has shape {list(w.shape)}, but must have shape [N, K] or [G, N, K]")
    return x.new_empty((*x.shape[:-1], w.shape[-2]), dtype=others[-1])


def _fake_gemm_4bit(x: Tensor, *others: Any) -> Tensor:
    return x.new_empty((*x.shape[:-1], _packing(*others[4:]).shape[-2]))


def _fake_unpack_4bit(data: Tensor, row_scales: Tensor | None, *form: Any) -> list[Tensor]:
    return packing.unpacked_outputs(_packing(*form), data)


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, w, _, x_scale, _, offsets, _ = inputs
    if x_scale is not None or offsets is not None:
        raise NotImplementedError("only an unscaled, ungrouped product has a gradient")
    ctx.save_for_backward(x if w.requires_grad else None, w if x.requires_grad else None)


def _gemm_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    # The kernels take only K-major operands, and these products have others.
    x, w = ctx.saved_tensors
    rows = torch.atleast_2d(gradient).flatten(end_dim=-2)
    for_x = None if w is None else gradient @ w
    for_w = None if x is None else rows.T @ torch.atleast_2d(x).flatten(end_dim=-2)
    for_bias = rows.sum(0) if ctx.needs_input_grad[2] else None
    return for_x, for_w, for_bias, None, None, None, None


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
torch.library.register_vmap(quantize, _batched_quantize, lib=_LIBRARY)
torch.library.register_fake(gemm, _fake_gemm, lib=_LIBRARY)
torch.library.register_fake(quantize, _eager.quantized_outputs, lib=_LIBRARY)
torch.library.register_fake(gemm_4bit, _fake_gemm_4bit, lib=_LIBRARY)
torch.library.register_fake(unpack_4bit, _fake_unpack_4bit, lib=_LIBRARY)
torch.library.register_autograd(gemm, _gemm_backward, setup_context=_save_operands, lib=_LIBRARY)
