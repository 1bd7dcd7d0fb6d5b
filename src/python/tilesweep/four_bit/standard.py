"""What 4-bit codes and scales stand for."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

Format = Literal["int4", "mxfp4", "nvfp4"]
GROUP_SIZES = {"int4": (32, 64, 128), "mxfp4": (32,), "nvfp4": (16,)}
DEFAULT_ZERO = 8
_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)  # Bit 3 is the sign.


class FourBitWeight(NamedTuple):
    """The arguments of pack_4bit, with a byte for each code."""

    format: Format
    codes: Tensor
    scales: Tensor
    zeros: Tensor | None = None
    global_scale: Tensor | None = None

    def dequantize(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The weights that these stand for."""
        codes = self.codes.unflatten(-1, (self.scales.shape[-1], -1))
        if self.format == "int4":
            values = codes.float() - (DEFAULT_ZERO if self.zeros is None else self.zeros[..., None])
        else:
            table = torch.tensor([*_E2M1, *(-each for each in _E2M1)], device=codes.device)
            values = table.float()[codes.int()]
        scales = self.scales.view(torch.float8_e8m0fnu) if self.format == "mxfp4" else self.scales
        weights = (values * scales.float()[..., None]).flatten(-2)
        if self.global_scale is not None:
            weights = weights * scale_of_each_row(self.global_scale, self.codes.shape[:-1])[..., None]
        return weights.to(dtype)


def group_size_of(format: str, shape: torch.Size, scales_shape: torch.Size) -> int:
    """How many columns of a weight share a scale. Raises ValueError unless the kernels take that."""
    *rows, k = shape
    sizes = [*GROUP_SIZES[format], *([k] if format == "int4" else [])]
    for size in sizes:
        if size and k % size == 0 and list(scales_shape) == [*rows, k // size]:
            return size
    choices = "32, 64, 128 or K" if format == "int4" else sizes[0]
    raise ValueError(
        f"scales of shape {list(scales_shape)} do not suit {format} weights of shape {list(shape)}: they "
        f"must have shape [{', '.join(map(str, rows))}, {k} / group], for a group of {choices} that divides K"
    )


def scale_of_each_row(global_scale: Tensor, rows: torch.Size) -> Tensor:
    """Spreads a scale for the whole, for each matrix or for each row."""
    shape = tuple(global_scale.shape)
    if global_scale.numel() == 1:
        return global_scale.float().reshape(()).expand(rows)
    if shape in (rows, (*rows, 1)):
        return global_scale.float().reshape(rows)
    if len(rows) == 2 and shape[0] == global_scale.numel() == rows[0]:
        return global_scale.float().reshape(-1, 1).expand(rows)
    raise ValueError(
        f"global_scale has shape {list(shape)}, but must have one element, or one for each matrix or each row"
    )


def nearest_e2m1(values: Tensor) -> Tensor:
    """The codes of float32 values. A tie goes to the even code."""
    table = torch.tensor(_E2M1, dtype=values.dtype, device=values.device)
    midpoints, sizes = (table[1:] + table[:-1]) / 2, values.abs().contiguous()
    down, up = (torch.bucketize(sizes, midpoints, right=right, out_int32=True) for right in (False, True))
    return (torch.where(down % 2 == 0, down, up) + 8 * values.signbit()).to(torch.uint8)
