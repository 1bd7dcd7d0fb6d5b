"""The weights of one of the experts' two products, as the kernels read them and as state dicts hold them."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from .._eager import blocks
from .._library import SCALE_BLOCK
from ..four_bit import gpt_oss, nibbles
from ..four_bit.packed import PackedWeight
from ..layers.fp8 import Scaling, _codes_of, _fp8_of, _recode, _spread, quantize_weight
from ..layers.quantized import Tensors

Format = Literal["16-bit", "row", "block", "mxfp4"]
# What follows a product's name in a state dict. Despite its name, the FP8 scale multiplies the codes.
WEIGHT, SCALE, BLOCKS, BLOCK_SCALES = SUFFIXES = "", "_scale_inv", "_blocks", "_scales"
SUFFIXES_OF = {
    "16-bit": (WEIGHT,),
    "row": (WEIGHT, SCALE),
    "block": (WEIGHT, SCALE),
    "mxfp4": (BLOCKS, BLOCK_SCALES),
}
# Weights and scales were each rounded to 16 bits, which changes them far less than rounding to FP8 would.
_ROUNDING = 2**-6


class Layout(NamedTuple):
    """How a model keeps a product's 16-bit weights, where the kernels want [E, N, K] with the gates first."""

    gated: bool
    transposed: bool
    interleaved: bool = False

    @property
    def suits_kernels(self) -> bool:
        return not (self.transposed or self.interleaved)

    def rows_for_kernels(self, rows: Tensor) -> Tensor:
        return gpt_oss.gate_first(rows) if self.interleaved else rows

    def rows_for_model(self, rows: Tensor) -> Tensor:
        return torch.stack(rows.chunk(2, 1), 2).flatten(1, 2) if self.interleaved else rows

    def for_kernels(self, weight: Tensor) -> Tensor:
        return self.rows_for_kernels(weight.mT if self.transposed else weight).contiguous()

    def for_model(self, weight: Tensor) -> Tensor:
        rows = self.rows_for_model(weight)
        return (rows.mT if self.transposed else rows).contiguous()


class Weight(NamedTuple):
    """[E, N, K], as tilesweep.moe takes it."""

    data: Tensor | PackedWeight
    scale: Tensor | None = None

    @property
    def format(self) -> Format:
        if isinstance(self.data, PackedWeight):
            return "mxfp4"
        return "16-bit" if self.scale is None else "row" if self.scale.dim() == 2 else "block"

    def tensors(self) -> list[Tensor]:
        data = self.data
        pair = (data.data, data.row_scales) if isinstance(data, PackedWeight) else (data, self.scale)
        return [each for each in pair if each is not None]

    def clone(self) -> "Weight":
        """One that shares no memory with a state dict, as a packed one never does."""
        return self if isinstance(self.data, PackedWeight) else Weight(*map(torch.clone, self.tensors()))

    def matrices(self, dtype: torch.dtype) -> list[Tensor]:
        """What each expert's weights stand for."""
        if isinstance(self.data, PackedWeight):
            whole = self.data.unpack()
            pairs = zip(whole.codes, whole.scales, strict=True)
            return [whole._replace(codes=codes, scales=scales).dequantize(dtype) for codes, scales in pairs]
        if self.scale is None:
            return list(self.data.to(dtype).unbind())
        return [_values(codes, scale).to(dtype) for codes, scale in zip(self.data, self.scale, strict=True)]

    def for_device(self, device: torch.device) -> "Weight":
        if isinstance(self.data, PackedWeight) or self.scale is None:
            return Weight(self.data.to(device))
        return Weight(*_recode(self.data.to(device), self.scale.to(device), _fp8_of(device)).values())


def _values(codes: Tensor, scale: Tensor) -> Tensor:
    return codes.float() * _spread(scale, codes.shape)


def quantized(weight: Tensor, scaling: Scaling) -> Weight:
    return Weight(*quantize_weight(weight, scaling))


def as_format(weight: Weight, held: Format, dtype: torch.dtype) -> Weight:
    """What a module keeps of a checkpoint's weight, if it now holds that format. Codes stay as they are."""
    if weight.format != "16-bit" or not isinstance(weight.data, Tensor):
        return weight
    if held == "mxfp4":
        raise ValueError(
            f"it is {weight.data.dtype}, but the module holds MXFP4 weights, and takes only codes"
        )
    return Weight(weight.data.to(dtype)) if held == "16-bit" else quantized(weight.data, held)


def quantized_exactly(weight: Tensor, scaling: Scaling) -> Weight | None:
    """FP8 weights that were multiplied out, as FP8 again. None for any others."""
    for part in (weight[:1], weight):  # The first expert settles it for all others.
        codes, scales = quantize_weight(part, scaling)
        for each, scale, exact in zip(codes, scales, part.detach(), strict=True):
            least_step = torch.finfo(exact.dtype).smallest_normal * torch.finfo(exact.dtype).eps
            if not torch.allclose(_values(each, scale), exact.float(), rtol=_ROUNDING, atol=least_step):
                return None
    return Weight(codes, scales)


def _fp8_scales(shape: tuple[int, ...], scale: Tensor, gated: bool, prefer: Format) -> Tensor:
    """A checkpoint's scales as float32 [E, N] or [E, N/128, K/128]."""
    experts, n, k = shape
    # Checkpoints scale gate and up apart, so their blocks are ours only if the gates fill whole ones.
    by_block = scale.shape == (experts, blocks(n), blocks(k)) and not (gated and n // 2 % SCALE_BLOCK)
    count = scale.numel() // experts
    by_row = count in (1, 1 + gated, n) and scale.shape in ((experts,), (experts, count), (experts, count, 1))
    if not scale.is_floating_point() or not (by_row or by_block):
        raise ValueError(
            f"its scale is {scale.dtype} {list(scale.shape)}, but must have a floating-point type, and shape "
            f"{[experts]}, {[experts, n]} or {[experts, blocks(n), blocks(k)]}"
        )
    if by_block and (prefer == "block" or not by_row):
        return scale.float().contiguous()
    return scale.float().reshape(experts, count).repeat_interleave(n // count, 1)


def read(found: Tensors, shape: tuple[int, ...], layout: Layout, prefer: Format) -> Weight | None:
    """A checkpoint's weight, from its tensors by suffix. None if one is missing. Raises ValueError if bad."""
    if found.keys() & {BLOCKS, BLOCK_SCALES}:
        if not found.keys() >= {BLOCKS, BLOCK_SCALES}:
            return None
        _check_shape(found[BLOCK_SCALES], (*shape[:-1], shape[-1] // 32))
        rows = (layout.rows_for_kernels(found[each]) for each in (BLOCKS, BLOCK_SCALES))
        packed = gpt_oss.pack_blocks("it", *rows)
        _check_shape(packed, shape)
        return Weight(packed)
    if (weight := found.get(WEIGHT)) is None:
        return None
    if (codes := _codes_of(weight, SCALE in found)) is None:
        _check_shape(weight, (shape[0], shape[2], shape[1]) if layout.transposed else shape)
        return Weight(layout.for_kernels(weight))
    _check_shape(codes, shape)
    return (
        Weight(codes.contiguous(), _fp8_scales(shape, found[SCALE], layout.gated, prefer))
        if SCALE in found
        else None
    )


def _check_shape(tensor: Tensor | PackedWeight, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise ValueError(
            f"size mismatch: it has shape {list(tensor.shape)}, but must have shape {list(shape)}"
        )


def write(weight: Weight, layout: Layout) -> Tensors:
    """What `read` takes. FP8 codes keep the kernels' layout, which is that of transformers' FP8 experts."""
    if isinstance(weight.data, PackedWeight):
        whole = weight.data.unpack()
        pairs = nibbles.join(whole.codes, torch.uint8).unflatten(-1, (-1, 16))
        return {BLOCKS: layout.rows_for_model(pairs), BLOCK_SCALES: layout.rows_for_model(whole.scales)}
    if weight.scale is not None:
        return {WEIGHT: weight.data, SCALE: weight.scale}
    try:
        return {WEIGHT: layout.for_model(weight.data.detach())}
    except torch.OutOfMemoryError:  # A state dict holds a copy of every layer's at once.
        return {WEIGHT: layout.for_model(weight.data.detach().cpu())}
