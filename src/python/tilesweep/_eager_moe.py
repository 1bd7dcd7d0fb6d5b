"""From real tensors to tilesweep_moe."""

from typing import NamedTuple

import torch
from torch import Tensor

from ._eager import (
    HALF_TYPES,
    PackedFields,
    _check,
    _overlaps,
    _row_stride,
    _rows,
    _wrong_shape,
    backend_of,
    blocks,
    check_output,
    delivered,
    dense,
    fp8_dtype,
    gated_width,
)
from ._library import ACTIVATIONS, BLOCK_SCALED, MOE_ARGS, ROW_SCALED, UNSCALED
from ._submit import MOE, submit


class Projection(NamedTuple):
    """The operands of one of the experts' two products."""

    w: Tensor
    scale: Tensor | None
    bias: Tensor | None
    packed: PackedFields | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.packed[0] if self.packed else self.w.shape


def fp8_scalings(shape: tuple[int, ...], scale_shape: tuple[int, ...]) -> dict[int, bool]:
    """The scalings that scales of this shape could be. With each, whether an expert has just one scale."""
    experts, n, k = shape
    found = {BLOCK_SCALED: False} if scale_shape == (experts, blocks(n), blocks(k)) else {}
    if scale_shape in ((experts, n), (experts, n, 1)):
        found[ROW_SCALED] = False
    elif scale_shape in ((experts,), (experts, 1), (experts, 1, 1)):
        found[ROW_SCALED] = True
    return found


def _scalings(name: str, part: Projection, x: Tensor) -> dict[int, bool]:
    """Checks a product's operands, and returns what fp8_scalings does."""
    w, scale, bias, packed = part
    device, (experts, n, k) = x.device, part.shape
    if bias is not None:
        _check(f"{name}_bias", bias, x.dtype, device)
        if bias.shape != (experts, n):
            raise _wrong_shape(f"{name}_bias", bias, [experts, n])
    if packed:
        _check(f"w_{name}", w, torch.uint8, device)
        return {packed[1]: False}
    if scale is None:
        if w.element_size() == 1 and w.is_floating_point():
            raise TypeError(f"w_{name} is {w.dtype}, so it needs {name}_scale")
        _check(f"w_{name}", w, x.dtype, device)
        return {UNSCALED: False}
    _check(f"w_{name}", w, fp8_dtype(x.get_device()), device)
    _check(f"{name}_scale", scale, torch.float32, device)
    if found := fp8_scalings(part.shape, scale.shape):
        return found
    raise _wrong_shape(
        f"{name}_scale", scale, f"{[experts, n]}, {[experts]} or {[experts, blocks(n), blocks(k)]}"
    )


def _check_routing(x: Tensor, ids: Tensor, weights: Tensor) -> None:
    _check("topk_ids", ids, torch.int64 if ids.dtype is torch.int64 else torch.int32, x.device)
    _check("topk_weights", weights, x.dtype if weights.dtype is x.dtype else torch.float32, x.device)
    rows, shape = x.shape[:-1], ids.shape
    if not shape or not shape[-1] or shape[:-1] not in (rows, (rows.numel(),)):
        raise _wrong_shape("topk_ids", ids, f"[{', '.join([*map(str, rows), 'top_k'])}], with top_k above 0")
    if weights.shape != shape:
        raise _wrong_shape("topk_weights", weights, f"{list(shape)}, as topk_ids has")


def moe(
    x: Tensor,
    gate_up: Projection,
    down: Projection,
    ids: Tensor,
    weights: Tensor,
    activation: str,
    out: Tensor | None = None,
) -> Tensor:
    backend, dtype, shape = backend_of(x), x.dtype, x.shape
    if dtype not in HALF_TYPES:
        raise TypeError(f"x is {dtype}, but must be torch.bfloat16 or torch.float16")
    if len(gate_up.shape) != 3 or 0 in gate_up.shape:
        raise ValueError(f"w_gate_up has shape {list(gate_up.shape)}, not [E, 2I, H] with each above 0")
    experts, n, hidden = gate_up.shape
    intermediate = gated_width(n, activation or "none")
    if down.shape != (experts, hidden, intermediate):
        raise ValueError(
            f"w_down has shape {list(down.shape)}, but must have shape {[experts, hidden, intermediate]} "
            f"to suit w_gate_up of shape {list(gate_up.shape)}"
        )
    if not shape or shape[-1] != hidden:
        raise _wrong_shape("x", x, f"[..., {hidden}] to suit w_gate_up of shape {list(gate_up.shape)}")
    _check_routing(x, ids, weights)
    first, second = _scalings("gate_up", gate_up, x), _scalings("down", down, x)
    if (scaling := next((each for each in first if each in second), None)) is None:
        raise ValueError("w_gate_up and w_down must have the same format, and the same kind of scales")

    in_place = out is x
    x, ldx = _rows(x)
    operands = (ids, weights, gate_up.w, down.w, gate_up.scale, down.scale, gate_up.bias, down.bias)
    inputs = [None if each is None else dense(each) for each in operands]
    ldy = None
    if out is not None:
        check_output(out, list(shape), dtype, x.device)
        if not out.is_neg() and not _overlaps(out, inputs if in_place else (x, *inputs)):
            ldy = _row_stride(out)
    result = x.new_empty(size=shape) if out is None or ldy is None else out

    pointers = [0 if each is None else each.data_ptr() for each in inputs]
    (first_group, first_zeros), (second_group, second_zeros) = (
        each.packed[2:] if each.packed else (0, False) for each in (gate_up, down)
    )
    # fmt: off
    args = MOE_ARGS.pack(
        MOE_ARGS.size, backend, HALF_TYPES[dtype], scaling, ACTIVATIONS[activation], experts, ids.shape[-1],
        x.numel() // hidden, hidden, intermediate,
        x.data_ptr(), result.data_ptr(), ldx, ldy or 0,
        *pointers[:2], ids.dtype is torch.int64, weights.dtype is torch.float32,
        *pointers[2:],
        first[scaling], second[scaling], first_group, second_group, first_zeros, second_zeros,
        0, 0,
    )
    # fmt: on
    launched = submit(MOE, args, x.get_device())
    return result if out is None or not launched else delivered(result, out)
