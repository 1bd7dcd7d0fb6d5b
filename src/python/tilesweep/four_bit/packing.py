"""The library's packed form, which only the library writes and reads."""

import ctypes
import functools
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _eager, _library
from .._eager import HALF_TYPES, PackedFields, backend_of, dense
from .._submit import call_on_stream

# Packed matrices with a multiple of this many rows, one after the other, are one packed matrix.
PANEL_ROWS = 16
_SCALINGS = {"int4": _library.INT4, "mxfp4": _library.MXFP4, "nvfp4": _library.NVFP4}


class Packing(NamedTuple):
    """All that describes a packed weight, other than its tensors."""

    format: str
    shape: tuple[int, ...]
    group_size: int
    zero_points: bool
    scale_dtype: torch.dtype


def _group_field(packing: Packing) -> int:
    return packing.group_size if packing.format == "int4" else 0


def _args(packing: Packing, backend: int, pointers: list[int]) -> bytes:
    *groups, n, k = packing.shape
    codes, scales, zeros, global_scale, packed, row_scales = pointers
    count = groups[0] if groups else 0
    # fmt: off
    return _library.PACK_ARGS.pack(
        _library.PACK_ARGS.size, backend, HALF_TYPES.get(packing.scale_dtype, _library.BF16),
        _SCALINGS[packing.format], count, _group_field(packing), packing.zero_points,
        n, k,
        codes, scales, zeros, global_scale, (count or 1) * n if global_scale else 0,
        packed, row_scales,
    )
    # fmt: on


@functools.cache
def packed_bytes(packing: Packing) -> int:
    size = ctypes.c_size_t()
    if status := _library.api.tilesweep_packed_size(_args(packing, _library.CPU, [0] * 6), size):
        raise _library.failure(status)
    return size.value


@functools.cache
def _product_fields(packing: Packing) -> PackedFields:
    return packing.shape, _SCALINGS[packing.format], _group_field(packing), packing.zero_points


def _run(name: str, packing: Packing, tensors: tuple[Tensor | None, ...], data: Tensor) -> None:
    if not data.is_meta and data.numel():
        pointers = [0 if each is None else each.data_ptr() for each in tensors]
        args = _args(packing, backend_of(data, "the weight"), pointers)
        call_on_stream(getattr(_library.api, name), args, data.get_device())


def pack(
    packing: Packing, codes: Tensor, scales: Tensor, zeros: Tensor | None, each_row: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The packed bytes and any row scales. `each_row` is NVFP4's global scale, for each row."""
    data = codes.new_empty(packed_bytes(packing))
    is_fp4 = packing.format != "int4"
    row_scales = codes.new_empty(packing.shape[:-1], dtype=torch.float32) if is_fp4 else None
    inputs = (None if each is None else dense(each.detach()) for each in (codes, scales, zeros, each_row))
    _run("tilesweep_pack_4bit", packing, (*inputs, data, row_scales), data)
    return data, row_scales


def check(packing: Packing, data: Tensor, row_scales: Tensor | None) -> None:
    """The kernels cannot tell where a tensor ends."""
    whole = data.dtype is torch.uint8 and data.numel() == packed_bytes(packing) and data.is_contiguous()
    if whole and packing.format != "int4":
        whole = (
            row_scales is not None
            and row_scales.dtype is torch.float32
            and row_scales.shape == packing.shape[:-1]
            and row_scales.is_contiguous()
            and row_scales.device == data.device
        )
    if not whole:
        raise ValueError("the tensors of this packed weight are not those that pack_4bit made")


def unpacked_outputs(packing: Packing, data: Tensor) -> list[Tensor]:
    """Room for the codes, the scales and any zero points."""
    shape = (*packing.shape[:-1], packing.shape[-1] // packing.group_size)
    zeros = [data.new_empty(shape)] if packing.zero_points else []
    return [data.new_empty(packing.shape), data.new_empty(shape, dtype=packing.scale_dtype), *zeros]


def unpack(packing: Packing, data: Tensor, row_scales: Tensor | None) -> list[Tensor]:
    check(packing, data, row_scales)
    codes, scales, *zeros = outputs = unpacked_outputs(packing, data)
    tensors = (codes, scales, zeros[0] if zeros else None, None, data, row_scales)
    _run("tilesweep_unpack_4bit", packing, tensors, data)
    return outputs


def checked_fields(x: Tensor, data: Tensor, row_scales: Tensor | None, packing: Packing) -> PackedFields:
    """How a call that multiplies x by this weight describes it."""
    check(packing, data, row_scales)
    if packing.format == "int4" and x.dtype is not packing.scale_dtype:
        raise TypeError(f"x is {x.dtype}, but must be {packing.scale_dtype}, as the scales of w are")
    return _product_fields(packing)


def gemm(
    x: Tensor,
    data: Tensor,
    row_scales: Tensor | None,
    bias: Tensor | None,
    offsets: Tensor | None,
    packing: Packing,
    out: Tensor | None = None,
    activation: str | None = None,
    constant_weights: bool = False,
) -> Tensor:
    fields = checked_fields(x, data, row_scales, packing)
    return _eager.gemm(
        x, data, bias, None, row_scales, offsets, x.dtype, out, fields, activation, constant_weights
    )
