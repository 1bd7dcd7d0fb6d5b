"""The calls as PyTorch operators, for torch.compile, autograd and whatever else watches the dispatcher."""

from typing import Any

import torch
from torch import Tensor

from . import _eager

# torch.library.custom_op would add its own layers of Python to every call of a compiled model.
_LIBRARY = torch.library.Library("tilesweep", "DEF")
_LIBRARY.define(
    "gemm(Tensor x, Tensor w, Tensor? bias, Tensor? x_scale, Tensor? w_scale, Tensor? offsets, "
    "ScalarType dtype) -> Tensor"
)
_LIBRARY.define("quantize(Tensor x, ScalarType? dtype, int? group_size) -> (Tensor, Tensor)")
_LIBRARY.impl("gemm", _eager.gemm, "CompositeExplicitAutograd")
_LIBRARY.impl("quantize", _eager.quantize, "CompositeExplicitAutograd")

gemm = torch.ops.tilesweep.gemm.default
quantize = torch.ops.tilesweep.quantize.default


def _fake_gemm(x: Tensor, w: Tensor, *others: Any) -> Tensor:
    if w.dim() < 2:
        raise ValueError(f"w has shape {list(w.shape)}, but must have shape [N, K] or [G, N, K]")
    return x.new_empty((*x.shape[:-1], w.shape[-2]), dtype=others[-1])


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


def _batched_gemm(info: Any, dims: tuple[int | None, ...], *operands: Any) -> tuple[Tensor, int]:
    x, _, _, x_scale, _, offsets, _ = operands
    if x_scale is None and offsets is None and all(dim is None for dim in dims[1:]):
        return gemm(x.movedim(dims[0], 0), *operands[1:]), 0
    samples = (
        [each if dim is None else each.select(dim, index) for each, dim in zip(operands, dims, strict=True)]
        for index in range(info.batch_size)
    )
    return torch.stack([gemm(*sample) for sample in samples]), 0


def _batched_quantize(
    info: Any, dims: tuple[int, ...], x: Tensor, *options: Any
) -> tuple[Any, tuple[int, int]]:
    return quantize(x.movedim(dims[0], 0), *options), (0, 0)


torch.library.register_vmap(gemm, _batched_gemm, lib=_LIBRARY)
torch.library.register_vmap(quantize, _batched_quantize, lib=_LIBRARY)
torch.library.register_fake(gemm, _fake_gemm, lib=_LIBRARY)
torch.library.register_fake(quantize, _eager.quantized_outputs, lib=_LIBRARY)
torch.library.register_autograd(gemm, _gemm_backward, setup_context=_save_operands, lib=_LIBRARY)
