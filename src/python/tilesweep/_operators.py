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


torch.library.register_fake(gemm, _fake_gemm, lib=_LIBRARY)
torch.library.register_fake(quantize, _eager.quantized_outputs, lib=_LIBRARY)
torch.library.register_autograd(gemm, _gemm_backward, setup_context=_save_operands, lib=_LIBRARY)
