"""The fused steps between the products, as functions of tensors and as PyTorch operators."""

from typing import Literal

import torch
from torch import Tensor

from . import _library
from ._activations import Activation
from ._eager import HALF_TYPES, _check, _rows, _wrong_shape, backend_of, blocks, dense, fp8_dtype
from ._submit import STEP, submit
from .functional import _needs_dispatcher

Quantization = Literal["row", "block", "tensor"]


def _check_input(x: Tensor, gated: bool = False) -> None:
    if x.dtype not in HALF_TYPES:
        raise TypeError(f"x is {x.dtype}, but must be torch.bfloat16 or torch.float16")
    if not x.shape or x.shape[-1] == 0 or (gated and x.shape[-1] % 2):
        raise _wrong_shape("x", x, f"[..., {'2K' if gated else 'K'}], with K at least 1")


def _results(x: Tensor, k: int, quantize: str | None, scale: Tensor | None) -> list[Tensor]:
    """Allocates y or q, and the scales if the kernel finds them."""
    if quantize not in _library.QUANTIZATIONS:
        raise ValueError(f"quantize is {quantize!r}, but must be None, 'row', 'block' or 'tensor'")
    if (scale is None) == (quantize == "tensor"):
        raise TypeError("a scale must be given with quantize='tensor', and only then")
    rows = x.shape[:-1]
    y = x.new_empty(size=(*rows, k), dtype=x.dtype if quantize is None else fp8_dtype(x.get_device()))
    if scale is not None:
        _check("scale", scale, torch.float32, x.device)
        if scale.numel() != 1:
            raise _wrong_shape("scale", scale, "[] or [1]")
    elif quantize is not None:
        return [y, x.new_empty(size=rows if quantize == "row" else (*rows, blocks(k)), dtype=torch.float32)]
    return [y]


def _norm_results(
    x: Tensor, weight: Tensor, eps: float, residual: Tensor | None, quantize: str | None, scale: Tensor | None
) -> list[Tensor]:
    _check_input(x)
    _check("weight", weight, torch.float32 if weight.dtype is torch.float32 else x.dtype, x.device)
    if weight.shape != x.shape[-1:]:
        raise _wrong_shape("weight", weight, [x.shape[-1]])
    results = _results(x, x.shape[-1], quantize, scale)
    if residual is not None:
        _check("residual", residual, x.dtype, x.device)
        if residual.shape != x.shape:
            raise _wrong_shape("residual", residual, list(x.shape))
        results.append(x.new_empty(size=x.shape))
    return results


def _activation_results(
    x: Tensor, activation: str, quantize: str | None, scale: Tensor | None, interleaved: bool
) -> list[Tensor]:
    _check_input(x, gated=True)
    if not _library.ACTIVATIONS.get(activation):
        raise ValueError(f"activation is {activation!r}, but must be 'silu', 'gelu_tanh' or 'swigluoai'")
    return _results(x, x.shape[-1] // 2, quantize, scale)


def _static_result(x: Tensor, scale: Tensor) -> Tensor:
    _check_input(x)
    return _results(x, x.shape[-1], "tensor", scale)[0]


def _launch(
    kind: int,
    x: Tensor,
    results: list[Tensor],
    quantize: str | None,
    scale: Tensor | None,
    weight: Tensor | None = None,
    eps: float = 0.0,
    residual: Tensor | None = None,
    activation: str | None = None,
    interleaved: bool = False,
) -> list[Tensor]:
    x, ldx = _rows(x)
    y = results[0]
    k = y.shape[-1]
    if quantize is not None:
        scale = results[1] if scale is None else dense(scale)
    # fmt: off
    args = _library.STEP_ARGS.pack(
        _library.STEP_ARGS.size, backend_of(x), HALF_TYPES[x.dtype], kind, _library.QUANTIZATIONS[quantize],
        y.numel() // k, k,
        x.data_ptr(), y.data_ptr(), 0 if scale is None else scale.data_ptr(),
        ldx, 0,
        0 if weight is None else weight.data_ptr(),
        0 if residual is None else residual.data_ptr(),
        0 if residual is None else results[-1].data_ptr(),
        0,
        eps, weight is not None and weight.dtype is torch.float32,
        _library.ACTIVATIONS[activation], interleaved,
    )
    # fmt: on
    submit(STEP, args, x.get_device())
    return results


def _rms_norm(
    x: Tensor, weight: Tensor, eps: float, residual: Tensor | None, quantize: str | None, scale: Tensor | None
) -> list[Tensor]:
    results = _norm_results(x, weight, eps, residual, quantize, scale)
    residual = None if residual is None else dense(residual)
    return _launch(_library.RMS_NORM, x, results, quantize, scale, dense(weight), eps, residual)


def _gated_activation(
    x: Tensor, activation: str, quantize: str | None, scale: Tensor | None, interleaved: bool
) -> list[Tensor]:
    results = _activation_results(x, activation, quantize, scale, interleaved)
    kind = _library.GATED_ACTIVATION
    return _launch(kind, x, results, quantize, scale, activation=activation, interleaved=interleaved)


def _quantize_static(x: Tensor, scale: Tensor) -> Tensor:
    return _launch(_library.QUANT_STATIC, x, [_static_result(x, scale)], "tensor", scale)[0]


# A list holds y or q, the scales if they are found, and the new residual if there is one.
_LIBRARY = torch.library.Library("tilesweep", "FRAGMENT")
_LIBRARY.define(
    "rms_norm(Tensor x, Tensor weight, float eps, Tensor? residual, str? quantize, Tensor? scale) -> Tensor[]"
)
_LIBRARY.define(
    "gated_activation(Tensor x, str activation, str? quantize, Tensor? scale, bool interleaved) -> Tensor[]"
)
_LIBRARY.define("quantize_static(Tensor x, Tensor scale) -> Tensor")
_LIBRARY.impl("rms_norm", _rms_norm, "CompositeExplicitAutograd")
_LIBRARY.impl("gated_activation", _gated_activation, "CompositeExplicitAutograd")
_LIBRARY.impl("quantize_static", _quantize_static, "CompositeExplicitAutograd")
torch.library.register_fake("tilesweep::rms_norm", _norm_results, lib=_LIBRARY)
torch.library.register_fake("tilesweep::gated_activation", _activation_results, lib=_LIBRARY)
torch.library.register_fake("tilesweep::quantize_static", _static_result, lib=_LIBRARY)
_RMS_NORM = torch.ops.tilesweep.rms_norm.default
_GATED_ACTIVATION = torch.ops.tilesweep.gated_activation.default
_QUANTIZE_STATIC = torch.ops.tilesweep.quantize_static.default


def _returned(results: list[Tensor], given_scale: Tensor | None) -> Tensor | tuple[Tensor, ...]:
    if given_scale is not None:
        return results[0], given_scale, *results[1:]
    return results[0] if len(results) == 1 else tuple(results)


def rms_norm(
    x: Tensor,
    weight: Tensor,
    eps: float,
    residual: Tensor | None = None,
    *,
    quantize: Quantization | None = None,
    scale: Tensor | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """`y = h * rsqrt(mean(h * h) + eps) * weight`, where `h = x + residual`, for x [..., K] in bf16 or fp16.

    weight is [K], in x's type or float32. Returns y, or (y, h) with a residual. With `quantize`, FP8 q and
    its float32 scale take the place of y: (q, scale) or (q, scale, h). The scale is [...] for "row" and
    [..., K/128], rounded up, for "block". For "tensor" it is the given `scale`, of one element.
    """
    run = _RMS_NORM if _needs_dispatcher("rms_norm", (x, weight), (residual, scale)) else _rms_norm
    return _returned(run(x, weight, eps, residual, quantize, scale), scale)


def gated_activation(
    x: Tensor,
    activation: Activation = "silu",
    *,
    quantize: Quantization | None = None,
    scale: Tensor | None = None,
    interleaved: bool = False,
) -> Tensor | tuple[Tensor, ...]:
    """`activation(gate) * up`, of shape [..., K], for x [..., 2K] in bf16 or fp16.

    The gates are the first half of each row, or if `interleaved` its even columns. With `quantize` the
    result is (q, scale), as in `rms_norm`.
    """
    run = _GATED_ACTIVATION if _needs_dispatcher("gated_activation", (x,), (scale,)) else _gated_activation
    return _returned(run(x, activation, quantize, scale, interleaved), scale)


def quantize_static(x: Tensor, scale: Tensor) -> Tensor:
    """FP8 q with `x ~ q * scale`, for x in bf16 or fp16 and a float32 scale of one element. It saturates."""
    run = _QUANTIZE_STATIC if _needs_dispatcher("quantize_static", (x, scale), ()) else _quantize_static
    q: Tensor = run(x, scale)
    return q
