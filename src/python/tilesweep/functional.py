"""The kernels as functions of tensors."""

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from . import _eager, _operators
from .four_bit import packing
from .four_bit.packed import PackedWeight

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def _needs_dispatcher(
    no_gradient: str | None, operands: tuple[Tensor, ...], optional: tuple[Tensor | None, ...]
) -> bool:
    """Whether more is wanted than a launch. `no_gradient` names a function that cannot be differentiated."""
    needed = is_compiling() or torch._C._len_torch_dispatch_stack() > 0 or torch._C._is_tracing()
    needed = needed or torch._C._are_functorch_transforms_active()
    for operand in optional:
        if operand is not None:
            operands += (operand,)
    for operand in operands:
        if type(operand) not in _PLAIN_TYPES:
            if not isinstance(operand, Tensor):
                raise TypeError(f"operands must be tensors, not {type(operand).__name__}")
            needed = True
        if operand.requires_grad and torch.is_grad_enabled():
            if no_gradient:
                raise NotImplementedError(
                    f"{no_gradient} has no gradient, but an operand requires one: "
                    "call it under torch.no_grad() or torch.inference_mode(), or detach the operand"
                )
            needed = True
    if forward_ad._current_level >= 0:
        for operand in operands:
            if forward_ad.unpack_dual(operand).tangent is not None:
                raise NotImplementedError("tilesweep has no forward-mode gradients")
    return needed


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    _eager.check_output(out, list(result.shape), result.dtype, result.device)
    return out.copy_(result)


def _packed_product(
    x: Tensor, w: PackedWeight, bias: Tensor | None, offsets: Tensor | None, out: Tensor | None
) -> Tensor:
    if _needs_dispatcher("a product with 4-bit weights", (x, w.data), (bias, offsets, out)):
        return _deliver(_operators.gemm_4bit(x, w.data, w.row_scales, bias, offsets, *w.packing), out)
    return packing.gemm(x, w.data, w.row_scales, bias, offsets, w.packing, out)


def linear(
    x: Tensor, w: Tensor | PackedWeight, bias: Tensor | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`x @ w.T + bias` for x [..., K], w [N, K] and bias [N], all bf16 or all fp16. It is differentiable.

    w may also come from pack_4bit, and then there is no gradient.
    """
    if isinstance(w, PackedWeight):
        return _packed_product(x, w, bias, None, out)
    if _needs_dispatcher(None if out is None else "linear with out=", (x, w), (bias, out)):
        return _deliver(_operators.gemm(x, w, bias, None, None, None, x.dtype), out)
    return _eager.gemm(x, w, bias, None, None, None, x.dtype, out)


def scaled_linear(
    xq: Tensor,
    wq: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None = None,
    *,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """`(xq * x_scale) @ (wq * w_scale).T + bias` for FP8 xq [..., K] and wq [N, K].

    The float32 scales are [...] and [N] for one a row (either may be a single number), or [..., K/128] and
    [N/128, K/128], rounded up, for one a block. The result has the type `out_dtype`, or that of `out` or
    `bias`, or else bf16.
    """
    dispatch = _needs_dispatcher("scaled_linear", (xq, wq, x_scale, w_scale), (bias, out))
    typed = bias if out is None else out
    dtype = out_dtype or (torch.bfloat16 if typed is None else typed.dtype)
    if dispatch:
        return _deliver(_operators.gemm(xq, wq, bias, x_scale, w_scale, None, dtype), out)
    return _eager.gemm(xq, wq, bias, x_scale, w_scale, None, dtype, out)


def grouped_linear(
    x: Tensor,
    w: Tensor | PackedWeight,
    offsets: Tensor,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    *,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """Multiplies rows `offsets[g - 1]:offsets[g]` of x [..., K] by `w[g].T`, for w [G, N, K].

    `offsets` is int32, ascending and on x's device. The result's rows from `offsets[-1]` on are unspecified.
    FP8 operands take block scales [..., K/128] and [G, N/128, K/128], and `out_dtype` (default bf16).
    w may also come from pack_4bit.
    """
    if isinstance(w, PackedWeight):
        if x_scale is not None or w_scale is not None or out_dtype not in (None, x.dtype):
            raise TypeError("a packed weight holds its own scales, and the result has the type of x")
        return _packed_product(x, w, None, offsets, out)
    dispatch = _needs_dispatcher("grouped_linear", (x, w, offsets), (x_scale, w_scale, out))
    if (x_scale is None) != (w_scale is None):
        raise TypeError("grouped_linear takes both x_scale and w_scale or neither")
    if x_scale is None and out_dtype not in (None, x.dtype):
        raise TypeError(f"out_dtype is {out_dtype}, but without scales the result is {x.dtype}, as x is")
    dtype = x.dtype if x_scale is None else out_dtype or (torch.bfloat16 if out is None else out.dtype)
    if dispatch:
        return _deliver(_operators.gemm(x, w, None, x_scale, w_scale, offsets, dtype), out)
    return _eager.gemm(x, w, None, x_scale, w_scale, offsets, dtype, out)


def quantize_rowwise(
    x: Tensor, dtype: torch.dtype | None = None, group_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Returns q and scale with `x ~ q * scale`, for x [..., K] in bf16, fp16 or float32.

    q is the device's FP8, or `torch.int8` if `dtype` says so. The float32 scale is [...], or [..., K/128],
    rounded up, with `group_size=128`.
    """
    if _needs_dispatcher("quantize_rowwise", (x,), ()):
        q, scale = _operators.quantize(x, dtype, group_size)
        return q, scale
    return _eager.quantize(x, dtype, group_size)
