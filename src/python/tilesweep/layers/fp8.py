"""FP8 weights with a scale for each row or each block of 128 x 128."""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from .. import _eager
from .._eager import blocks
from .._library import SCALE_BLOCK
from ..four_bit.checkpoints import is_four_bit
from ..functional import quantize_rowwise, scaled_linear
from .four_bit import given_tensors, load_four_bits
from .quantized import FORMATS, QuantizedLinear, Saved, Tensors

Scaling = Literal["row", "block"]
E4M3, E4M3_FNUZ = _FP8_TYPES = torch.float8_e4m3fn, torch.float8_e4m3fnuz
# A quantiser brings the largest weight to 448, or 240, or with scales that are powers of two to half of that.
_LEAST_TOP_CODE = 112


def quantize_weight(w: Tensor, scaling: Scaling = "row") -> tuple[Tensor, Tensor]:
    """FP8 weights and scales for w [..., N, K]: a scale a row, or one for each block of 128 x 128."""
    if scaling not in ("row", "block"):
        raise ValueError(f"scaling is {scaling!r}, but must be 'row' or 'block'")
    if scaling == "row":
        return _quantize_rows(w.detach())
    *groups, n, k = w.shape
    padded = nn.functional.pad(w.detach(), (0, -k % SCALE_BLOCK, 0, -n % SCALE_BLOCK))
    tiles = padded.reshape(*groups, blocks(n), SCALE_BLOCK, blocks(k), SCALE_BLOCK).transpose(-3, -2)
    q, scale = _quantize_rows(tiles.flatten(-2))
    return q.view(tiles.shape).transpose(-3, -2).reshape(padded.shape)[..., :n, :k].contiguous(), scale


def _quantize_rows(w: Tensor) -> tuple[Tensor, Tensor]:
    return _eager.quantized_outputs(w, None, None) if w.is_meta else quantize_rowwise(w)


def _recode(codes: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensors:
    """The same weights in either E4M3. A code is worth half as much in FNUZ, where -0 is the only NaN."""
    if codes.dtype != dtype and not codes.is_meta:
        bits = codes.view(torch.uint8)
        top, negative_zero = (bits & 0x7F) == 0x7F, bits == 0x80
        if dtype == E4M3_FNUZ:
            codes, scale = bits.masked_fill(negative_zero, 0).masked_fill_(top, 0x80).view(dtype), scale * 2
        elif not top.any():
            codes, scale = bits.masked_fill(negative_zero, 0x7F).view(dtype), scale / 2
        else:  # 240 has the bits of the other type's NaN. Keeping the values rounds only those below 2^-6.
            codes = codes.bfloat16()
    return {"weight": codes.to(dtype), "weight_scale": scale}


def _codes_of(weight: Tensor, has_scale: bool) -> Tensor | None:
    """The FP8 codes that a checkpoint's weight holds, even if it was cast, or None if it is unquantised."""
    if weight.dtype in _FP8_TYPES:
        return weight
    if weight.element_size() == 1 or not weight.is_floating_point():
        raise ValueError(f"it is {weight.dtype}, but must be {E4M3}, {E4M3_FNUZ} or unquantised")
    if weight.is_meta:
        return None
    for dtype in _FP8_TYPES:
        # The first row settles it for all but codes.
        if all(torch.equal(part.to(dtype).to(part.dtype), part) for part in (weight[:1], weight)):
            if (largest := weight.abs().max()) >= _LEAST_TOP_CODE:
                return weight.to(dtype)
            if has_scale and largest > 0:
                raise ValueError(f"it is {weight.dtype} and has a scale, so it may be codes or weights")
    return None


def _scales_for(shape: torch.Size, scale: Tensor, prefer: Scaling) -> Tensor:
    """A checkpoint's scales as float32 [N] or [N/128, K/128]."""
    if not scale.is_floating_point():
        raise ValueError(f"its scale is {scale.dtype}, but must have a floating-point type")
    n, k = shape
    by_block = scale.shape == (blocks(n), blocks(k))
    by_row = scale.numel() == 1 or scale.shape in ((n,), (n, 1), (1, n))
    if by_block and (prefer == "block" or not by_row):
        return scale.float().contiguous()
    if by_row:
        return scale.float().flatten().expand(n).contiguous()
    raise ValueError(
        f"its scale has shape {list(scale.shape)}, but must have one element, or shape {[n]} or {[n, 1]}, "
        f"or {[blocks(n), blocks(k)]} for blocks of {SCALE_BLOCK} x {SCALE_BLOCK}"
    )


def _spread(scale: Tensor, shape: torch.Size) -> Tensor:
    """Each weight's scale."""
    if scale.dim() == 1:
        return scale[:, None]
    return scale.repeat_interleave(SCALE_BLOCK, 0).repeat_interleave(SCALE_BLOCK, 1)[: shape[0], : shape[1]]


def _pair(found: Tensors, prefer: Scaling) -> tuple[Tensor | None, Tensor | None]:
    """A checkpoint's codes, unless its weight is unquantised, and their scales, if it has any."""
    weight, scale = found["weight"], found.get("weight_scale")
    if weight.dim() != 2:
        raise ValueError(f"it has shape {list(weight.shape)}, but must be a matrix")
    codes = _codes_of(weight, scale is not None)
    if codes is None or scale is None:
        return codes, None
    if "weight_zero_point" in found and found["weight_zero_point"].float().any():
        raise ValueError("it has zero points, but FP8 weights must be symmetric")
    return codes, _scales_for(weight.shape, scale, prefer).to(codes.device)


def _takes_scheme(scheme: Any) -> bool:
    """Whether our kernels can stand in for a scheme of compressed-tensors."""
    weights = scheme.weights
    if weights is None or scheme.output_activations is not None:
        return False
    square = weights.strategy == "block" and list(weights.block_structure) == [SCALE_BLOCK, SCALE_BLOCK]
    is_fp8 = weights.type == "float" and weights.num_bits == 8 and weights.symmetric
    return bool(is_fp8 and (square or weights.strategy in ("tensor", "channel")))


def fp8_scheme(scaling: Scaling, in_features: int) -> dict[str, Any]:
    """A config group of compressed-tensors, without its targets."""
    fp8 = {"num_bits": 8, "type": "float", "symmetric": True}
    weights: dict[str, Any] = {"strategy": "channel"}
    inputs: dict[str, Any] | None = {"strategy": "token"}
    if scaling == "block":
        weights = {"strategy": "block", "block_structure": [SCALE_BLOCK, SCALE_BLOCK]}
        # Other libraries cannot quantise an input whose last group is short.
        inputs = None if in_features % SCALE_BLOCK else {"strategy": "group", "group_size": SCALE_BLOCK}
    return {
        "format": "float-quantized",
        "weights": fp8 | weights | {"dynamic": False},
        "input_activations": inputs and fp8 | inputs | {"dynamic": True},
    }


class Fp8Linear(QuantizedLinear):
    """A layer with frozen FP8 weights, that quantises its input at each call.

    Its state_dict has `weight`, `weight_scale` and any `bias`. It loads FP8 weights as they are, with the
    checkpoint's kind of scales, and quantises any others.
    """

    BUFFERS = ("weight", "weight_scale")
    # Despite its name, DeepSeek's scale multiplies the codes as ours does.
    ALIASES: ClassVar = {"weight_scale_inv": "weight_scale"}
    # Fixed scales for the input are not needed, since each row of it gets its own.
    EXTRAS = ("weight_zero_point", "input_scale", "input_zero_point", "activation_scale")

    weight_scale: Tensor
    scaling: Scaling = "row"

    def __init__(self, weight: Tensor, bias: Tensor | None = None, scaling: Scaling = "row") -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape
        self.register_parameter("bias", None if bias is None else nn.Parameter(bias.detach()))
        self.activation_dtype = weight.dtype
        self._keep(self.quantized(weight, scaling))

    @staticmethod
    def quantized(weight: Tensor, scaling: Scaling) -> Tensors:
        return dict(zip(Fp8Linear.BUFFERS, quantize_weight(weight, scaling), strict=True))

    @classmethod
    def published_tensors(cls, layer: nn.Module) -> Tensors | None:
        name, scheme = type(layer).__name__, getattr(layer, "quantization_scheme", None)
        if type(layer) is nn.Linear:
            suits = scheme is not None and _takes_scheme(scheme)
        elif name == "FP8Linear" and type(layer).__module__.startswith("transformers."):
            suits = tuple(layer.block_size or ()) in ((), (SCALE_BLOCK,) * 2) and layer.weight.dtype == E4M3
        else:
            suits = name == "CompressedTensorsFP8Linear"
        if not suits:
            return None
        found = cls.take_tensors(
            {key: each.detach() for key, each in layer.named_parameters(recurse=False)}, ""
        )
        weight = found["weight"]
        prefer: Scaling = "block" if "weight_scale_inv" in layer._parameters else "row"
        if scheme is not None and scheme.weights.strategy == "block":
            prefer = "block"
        scale = _scales_for(weight.shape, found["weight_scale"], prefer)
        if weight.element_size() > 1:  # The first forward pass has multiplied the codes by their scales.
            limit = torch.finfo(E4M3).max
            weight = (weight / _spread(scale, weight.shape)).nan_to_num_().clamp_(-limit, limit).to(E4M3)
        scale = _scales_for(weight.shape, getattr(layer, "exact_scale", scale), prefer).to(weight.device)
        return _recode(weight, scale, _fp8_of(weight.device))

    @classmethod
    def decode(cls, found: Tensors) -> Tensor | None:
        if "weight" not in found or (len(found) == 1 and found["weight"].element_size() > 1):
            return None
        codes, scale = _pair(found, "row")
        if codes is None:
            return None
        if scale is None:
            raise ValueError("it is FP8, and a 16-bit layer needs its scale in the same state dict")
        return codes.float() * _spread(scale, codes.shape)

    def dequantize(self, dtype: torch.dtype) -> Tensor:
        return (self.weight.float() * _spread(self.weight_scale, self.weight.shape)).to(dtype)

    def for_saving(self, found: Tensors) -> Saved:
        if (tensors := self._convert(found, found["weight"].device)) is None:
            raise ValueError("the state dict has FP8 codes without their scale")
        tensors = _recode(tensors["weight"], tensors["weight_scale"], E4M3)
        scale = tensors["weight_scale"]
        scheme = fp8_scheme("block" if scale.dim() == 2 else "row", self.in_features)
        return Saved(tensors | {"weight_scale": scale.reshape(len(scale), -1).clone()}, scheme)

    def _convert(self, found: Tensors, device: torch.device) -> Tensors | None:
        if "weight" not in found:
            return None
        if (shape := list(found["weight"].shape)) != (wanted := [self.out_features, self.in_features]):
            raise ValueError(f"size mismatch: it has shape {shape}, but must have shape {wanted}")
        codes, scale = _pair(found, self.scaling)
        if codes is None:
            return self.quantized(found["weight"].to(device), self.scaling)
        if scale is None:
            return None
        held = self.weight
        stays = held.device == device and held.dtype in _FP8_TYPES
        return _recode(
            codes.to(device).contiguous(), scale.to(device), held.dtype if stays else _fp8_of(device)
        )

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        if is_four_bit(given_tensors(self, dict(state_dict), prefix)):
            load_four_bits(self, state_dict, prefix, *others)
        else:
            super()._load_from_state_dict(state_dict, prefix, *others)

    def _for_device(self, tensors: Tensors, device: torch.device) -> Tensors:
        return _recode(tensors["weight"], tensors["weight_scale"], _fp8_of(device))

    def _keep(self, tensors: Tensors, in_place: bool = False) -> None:
        super()._keep(tensors, in_place)
        self.scaling = "row" if self.weight_scale.dim() == 1 else "block"

    def _product(self, input: Tensor, bias: Tensor | None) -> Tensor:
        q, scale = quantize_rowwise(input, None, SCALE_BLOCK if self.scaling == "block" else None)
        own = self._buffers  # A module's attributes are slow to find.
        return scaled_linear(q, own["weight"], scale, own["weight_scale"], bias, out_dtype=input.dtype)

    def _details(self) -> list[str]:
        return [f"scaling={self.scaling}"]


def _fp8_of(device: torch.device) -> torch.dtype:
    return _eager.fp8_dtype(device.index if device.type == "cuda" else -1)


FORMATS.append(Fp8Linear)
