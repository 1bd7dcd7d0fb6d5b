"""The kernels as functions of tensors."""

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from . import _eager, _operators
from ._activations import Activation, apply_gate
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


def _any_requires_grad(*tensors: Tensor | None) -> bool:
    return any(each is not None and each.requires_grad for each in tensors)


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    _eager.check_output(out, list(result.shape), result.dtype, result.device)
    return out.copy_(result)


def _packed_product(
    x: Tensor,
    w: PackedWeight,
    bias: Tensor | None,
    offsets: Tensor | None,
    out: Tensor | None,
    activation: Activation | None,
    constant_weights: bool,
) -> Tensor:
    if _needs_dispatcher("a product with 4-bit weights", (x, w.data), (bias, offsets, out)):
        options = (*w.packing, activation, constant_weights)
        return _deliver(_operators.gemm_4bit(x, w.data, w.row_scales, bias, offsets, *options), out)
    return packing.gemm(x, w.data, w.row_scales, bias, offsets, w.packing, out, activation, constant_weights)


def linear(
    x: Tensor,
    w: Tensor | PackedWeight,
    bias: Tensor | None = None,
    *,
    out: Tensor | None = None,
    activation: Activation | None = None,
    constant_weights: bool = False,
) -> Tensor:
    """`x @ w.T + bias` for x [..., K], w [N, K] and bias [N], all bf16 or all fp16. It is differentiable.

    w may also come from pack_4bit, and then there is no gradient. With an `activation`, the first N / 2 rows
    of w are gates and the rest are ups, and the result is `activation(gate) * up`, with N / 2 columns.
    `constant_weights` promises that no queued work writes w, so that it is read while the last kernel runs.
    """
    if isinstance(w, PackedWeight):
        return _packed_product(x, w, bias, None, out, activation, constant_weights)
    if _needs_dispatcher(None if out is None else "linear with out=", (x, w), (bias, out)):
        if activation is not None and torch.is_grad_enabled() and _any_requires_grad(x, w, bias):
            _eager.gated_width(len(w), activation)  # The gradient needs both the gates and the ups.
            return apply_gate(linear(x, w, bias), activation)
        result = _operators.gemm(x, w, bias, None, None, None, x.dtype, activation, constant_weights)
        return _deliver(result, out)
    return _eager.gemm(x, w, bias, None, None, None, x.dtype, out, None, activation, constant_weights)


def scaled_linear(
    xq: Tensor,
    wq: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None = None,
    *,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    activation: Activation | None = None,
    constant_weights: bool = False,
) -> Tensor:
    """`(xq * x_scale) @ (wq * w_scale).T + bias` for FP8 xq [..., K] and wq [N, K].

    The float32 scales are [...] and [N] for one a row (either may be a single number), or [..., K/128] and
    [N/128, K/128], rounded up, for one a block. The result has the type `out_dtype`, or that of `out` or
    `bias`, or else bf16. `activation` and `constant_weights` are as in `linear`.
    """
    dispatch = _needs_dispatcher("scaled_linear", (xq, wq, x_scale, w_scale), (bias, out))
    typed = bias if out is None else out
    dtype = out_dtype or (torch.bfloat16 if typed is None else typed.dtype)
    if dispatch:
        result = _operators.gemm(xq, wq, bias, x_scale, w_scale, None, dtype, activation, constant_weights)
        return _deliver(result, out)
    return _eager.gemm(xq, wq, bias, x_scale, w_scale, None, dtype, out, None, activation, constant_weights)


def grouped_linear(
    x: Tensor,
    w: Tensor | PackedWeight,
    offsets: Tensor,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    *,
    bias: Tensor | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    activation: Activation | None = None,
    constant_weights: bool = False,
) -> Tensor:
    """Multiplies rows `offsets[g - 1]:offsets[g]` of x [..., K] by `w[g].T`, for w [G, N, K] and bias [G, N].

    `offsets` is int32, ascending and on x's device. The result's rows from `offsets[-1]` on are unspecified.
    FP8 operands take row scales [...] and [G, N] or [G], or block scales [..., K/128] and [G, N/128, K/128],
    and `out_dtype` as scaled_linear does. w may also come from pack_4bit. `activation` and
    `constant_weights` are as in `linear`, but the promise covers `offsets` too.
    """
    if isinstance(w, PackedWeight):
        if x_scale is not None or w_scale is not None or out_dtype not in (None, x.dtype):
            raise TypeError("a packed weight holds its own scales, and the result has the type of x")
        return _packed_product(x, w, bias, offsets, out, activation, constant_weights)
    dispatch = _needs_dispatcher("grouped_linear", (x, w, offsets), (x_scale, w_scale, bias, out))
    if (x_scale is None) != (w_scale is None):
        raise TypeError("grouped_linear takes both x_scale and w_scale or neither")
    if x_scale is None and out_dtype not in (None, x.dtype):
        raise TypeError(f"out_dtype is {out_dtype}, but without scales the result is {x.dtype}, as x is")
    typed = bias if out is None else out
    dtype = x.dtype if x_scale is None else out_dtype or (torch.bfloat16 if typed is None else typed.dtype)
    if dispatch:
        result = _operators.gemm(x, w, bias, x_scale, w_scale, offsets, dtype, activation, constant_weights)
        return _deliver(result, out)
    return _eager.gemm(x, w, bias, x_scale, w_scale, offsets, dtype, out, None, activation, constant_weights)


def moe(
    x: Tensor,
    w_gate_up: Tensor | PackedWeight,
    w_down: Tensor | PackedWeight,
    topk_ids: Tensor,
    topk_weights: Tensor,
    gate_up_scale: Tensor | None = None,
    down_scale: Tensor | None = None,
    *,
    activation: Activation = "silu",
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """A mixture of experts: for each row of x [..., H], the weighted sum of its experts' gated MLPs.

    w_gate_up is [E, 2I, H], with the gate's rows first, and w_down is [E, H, I]. Both have x's type, or come
    from pack_4bit, or are FP8 with float32 scales [E, N], [E] or [E, N/128, K/128]. topk_ids [..., top_k] is
    int32 or int64, and an id outside [0, E) adds nothing. topk_weights is float32 or has x's type, which the
    biases [E, 2I] and [E, H] have too. `out` may be x.
    """
    forms: tuple[object, ...] = ()
    if isinstance(w_gate_up, PackedWeight) or isinstance(w_down, PackedWeight):
        if not (isinstance(w_gate_up, PackedWeight) and isinstance(w_down, PackedWeight)):
            raise TypeError("w_gate_up and w_down must both be packed, or neither")
        if gate_up_scale is not None or down_scale is not None:
            raise TypeError("a packed weight holds its own scales")
        forms = (*w_gate_up.packing, *w_down.packing)
        gate_up_scale, down_scale = w_gate_up.row_scales, w_down.row_scales
        w_gate_up, w_down = w_gate_up.data, w_down.data
    operands = (x, w_gate_up, w_down, topk_ids, topk_weights)
    optional = (gate_up_scale, down_scale, gate_up_bias, down_bias)
    if _needs_dispatcher("moe", operands, (*optional, out)):
        operator = _operators.moe_4bit if forms else _operators.moe
        return _deliver(operator(*operands, *optional, activation, *forms), out)
    return _operators.launch_moe(*operands, *optional, activation, *forms, out=out)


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
