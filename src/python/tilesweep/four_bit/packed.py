"""pack_4bit, and the weight that it gives."""

import dataclasses
from typing import Any, cast

import torch
from torch import Tensor

from .. import _operators
from .._eager import HALF_TYPES
from .packing import Packing, pack
from .standard import GROUP_SIZES, Format, FourBitWeight, group_size_of, scale_of_each_row

# The first is what unpacking gives. The second holds the same bits.
_FP4_SCALE_TYPES = {"mxfp4": (torch.uint8, torch.float8_e8m0fnu), "nvfp4": (torch.float8_e4m3fn, torch.uint8)}


@dataclasses.dataclass(eq=False, repr=False)
class PackedWeight:
    """4-bit weights with their scales, as the kernels read them. pack_4bit makes one."""

    data: Tensor
    row_scales: Tensor | None
    packing: Packing

    @property
    def format(self) -> Format:
        return cast(Format, self.packing.format)

    @property
    def shape(self) -> torch.Size:
        """[N, K] or [G, N, K]."""
        return torch.Size(self.packing.shape)

    @property
    def group_size(self) -> int:
        return self.packing.group_size

    @property
    def device(self) -> torch.device:
        return self.data.device

    def to(self, device: torch.device | str | int) -> "PackedWeight":
        """The same weight on a device."""
        device = torch.device(device)
        row_scales = None if self.row_scales is None else self.row_scales.to(device)
        return PackedWeight(self.data.to(device), row_scales, self.packing)

    def unpack(self) -> FourBitWeight:
        """The standard form. NVFP4's global scale comes back once for each row."""
        codes, scales, *zeros = _operators.unpack_4bit(self.data, self.row_scales, *self.packing)
        each_row = self.row_scales.clone() if self.row_scales is not None and self.format == "nvfp4" else None
        return FourBitWeight(self.format, codes, scales, zeros[0] if zeros else None, each_row)

    def dequantize(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The weights that it stands for."""
        return self.unpack().dequantize(dtype)

    def __repr__(self) -> str:
        return (
            f"PackedWeight(format={self.format!r}, shape={list(self.shape)}, group_size={self.group_size}, "
            f"zero_points={self.packing.zero_points}, device='{self.device}')"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return pack_standard, (self.unpack(),)  # Another release may pack differently.


def _check_tensor(name: str, tensor: Tensor, dtypes: tuple[torch.dtype, ...], codes: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} is {tensor.dtype}, but must be {' or '.join(map(str, dtypes))}")
    if tensor.device != codes.device:
        raise ValueError(f"{name} is on {tensor.device}, but codes is on {codes.device}")


def _check_four_bits(name: str, values: Tensor) -> None:
    if not values.is_meta and values.numel() and (largest := int(values.max())) > 15:
        raise ValueError(f"{name} holds {largest}, but must hold one value from 0 to 15 in each byte")


def pack_4bit(
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    format: Format,
    global_scale: Tensor | float | None = None,
) -> PackedWeight:
    """Packs uint8 codes [N, K] or [G, N, K], from 0 to 15, for `linear` or `grouped_linear`.

    `scales` is [..., N, K / group], and a weight is:
    - "int4": `(code - zero) * scale`, with scales of the activations' type, for groups of 32, 64, 128 or K.
      `zeros` is uint8 and shaped like the scales. Without it, every zero point is 8.
    - "mxfp4": `e2m1(code) * 2 ** (scale - 127)`, with uint8 scales for groups of 32.
    - "nvfp4": `e2m1(code) * scale * global_scale`, with float8_e4m3fn scales for groups of 16. `global_scale`
      is one number, by default 1, or one for each matrix or each row.
    """
    if format not in GROUP_SIZES:
        raise ValueError(f"format is {format!r}, but must be 'int4', 'mxfp4' or 'nvfp4'")
    _check_tensor("codes", codes, (torch.uint8,), codes)
    if codes.dim() not in (2, 3) or codes.shape[-1] == 0 or 0 in codes.shape[:-2]:
        raise ValueError(f"codes has shape {list(codes.shape)}, not [N, K] or [G, N, K] with G and K above 0")
    _check_tensor("scales", scales, _FP4_SCALE_TYPES.get(format, tuple(HALF_TYPES)), codes)
    group_size = group_size_of(format, codes.shape, scales.shape)
    _check_four_bits("codes", codes)
    if zeros is not None:
        if format != "int4":
            raise ValueError(f"{format} takes no zeros")
        _check_tensor("zeros", zeros, (torch.uint8,), codes)
        if zeros.shape != scales.shape:
            raise ValueError(f"zeros has shape {list(zeros.shape)}, but scales has {list(scales.shape)}")
        _check_four_bits("zeros", zeros)
    each_row = None
    if global_scale is not None:
        if format != "nvfp4":
            raise ValueError(f"{format} takes no global_scale")
        global_scale = torch.as_tensor(global_scale, dtype=torch.float32, device=codes.device)
        each_row = scale_of_each_row(global_scale, codes.shape[:-1])
    scale_dtype = scales.dtype if format == "int4" else _FP4_SCALE_TYPES[format][0]
    packing = Packing(format, tuple(codes.shape), group_size, zeros is not None, scale_dtype)
    return PackedWeight(*pack(packing, codes, scales, zeros, each_row), packing)


def pack_standard(w: FourBitWeight) -> PackedWeight:
    return pack_4bit(w.codes, w.scales, w.zeros, format=w.format, global_scale=w.global_scale)
