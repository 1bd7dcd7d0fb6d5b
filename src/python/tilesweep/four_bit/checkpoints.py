"""Reads a layer's tensors in the formats of GPTQ, AWQ, compressed-tensors and ModelOpt, and writes them."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import nibbles
from .standard import DEFAULT_ZERO, Format, FourBitWeight, group_size_of

Tensors = dict[str, Tensor]

_CODES = ("qweight", "weight_packed", "weight")
_GPTQ_OR_AWQ = ("qweight", "qzeros", "scales")
_ONLY_IN_4_BITS = (
    *_GPTQ_OR_AWQ,
    *("g_idx", "weight_packed", "weight_g_idx", "weight_global_scale", "weight_scale_2"),
)
# They describe how to quantise the input, which we leave in 16 bits.
UNUSED = ("input_scale", "input_zero_point", "input_global_scale")
# They change what the layer computes.
_UNSUPPORTED = ("pre_quant_scale", "svdquant_lora_a", "svdquant_lora_b")
NAMES = (
    *_ONLY_IN_4_BITS,
    "weight",
    "weight_scale",
    "weight_zero_point",
    "weight_shape",
    *UNUSED,
    *_UNSUPPORTED,
)
# Which 4 bits of an AWQ word hold each of its eight rows.
_AWQ_POSITIONS = [0, 4, 1, 5, 2, 6, 3, 7]


class LayerWeight(NamedTuple):
    """A layer's weight, with the columns of each group side by side."""

    weight: FourBitWeight
    # With activation order, the input's column for each of the weight's.
    column_order: Tensor | None = None
    # The reciprocal of NVFP4's global scale, which is what we save, and so decides the scale's last bit.
    global_divisor: Tensor | None = None

    def in_input_order(self, columns: Tensor) -> Tensor:
        return columns if self.column_order is None else columns[..., self.column_order.argsort()]

    def dequantize(self, dtype: torch.dtype) -> Tensor:
        return self.in_input_order(self.weight.dequantize(dtype))


def is_four_bit(found: Mapping[str, Tensor]) -> bool:
    """Whether some of a layer's tensors can only be those of a packed format."""
    types = {name: each.dtype for name, each in found.items()}
    packed = types.get("weight") == torch.uint8 or types.get("weight_zero_point") == torch.int32
    return packed or any(name in found for name in _ONLY_IN_4_BITS)


def optional_names(found: Mapping[str, Tensor]) -> set[str]:
    """What a weight in the format of `found`, which lacks nothing, may have besides."""
    if "qweight" in found:
        is_gptq = "scales" in found and found["qweight"].shape[-1:] == found["scales"].shape[-1:]
        return {"g_idx"} if is_gptq else set()
    return {"weight_zero_point", "weight_g_idx"} if found[_codes_name(found)].dtype == torch.int32 else set()


def _codes_name(found: Mapping[str, Tensor]) -> str:
    return next((name for name in _CODES if name in found), "weight_packed")


def missing_names(found: Mapping[str, Tensor]) -> list[str]:
    """What `found` still needs, as far as it tells."""
    codes = _codes_name(found)
    if len(found.keys() & _CODES) > 1:
        return []  # Nothing would mend it.
    if any(name in found for name in (*_GPTQ_OR_AWQ, "g_idx")):
        return [name for name in _GPTQ_OR_AWQ if name not in found]
    needed = ["weight" if "weight_scale_2" in found else codes, "weight_scale"]
    if (
        codes in found
        and "weight_scale" in found
        and _format_of(found[codes], found["weight_scale"]) == "nvfp4"
    ):
        needed.append("weight_scale_2" if codes == "weight" else "weight_global_scale")
    return [name for name in needed if name not in found]


def _format_of(codes: Tensor, scales: Tensor) -> Format:
    if codes.dtype != torch.uint8:
        return "int4"
    return "nvfp4" if scales.shape[-1:] == (codes.shape[-1] // 8,) else "mxfp4"


def _require(name: str, tensor: Tensor, dtype: torch.dtype, *shape: int) -> Tensor:
    if tensor.dtype != dtype or tensor.shape != shape:
        raise ValueError(
            f"{name} is {tensor.dtype} {list(tensor.shape)}, but for 4-bit weights of this layer's size "
            f"it must be {dtype} {list(shape)}"
        )
    return tensor


def _require_four_bits(name: str, words: Tensor, weights: int) -> None:
    bits = 8 * words.element_size() * words.numel() / max(weights, 1)
    if bits in (1, 2, 3, 5, 6, 7, 8):
        raise ValueError(f"{name} has {bits:.0f} bits for each of this layer's weights, not 4")


def _int4(codes: Tensor, scales: Tensor, zeros: Tensor | None, g_idx: Tensor | None) -> LayerWeight:
    if not scales.is_floating_point():
        raise ValueError(f"its scales are {scales.dtype}, but must have a floating-point type")
    group_size, k = group_size_of("int4", codes.shape, scales.shape), codes.shape[1]
    if zeros is not None and not zeros.is_meta and bool((zeros == DEFAULT_ZERO).all()):
        zeros = None
    order = None
    if g_idx is not None and g_idx.shape != (k,):
        raise ValueError(f"its g_idx has shape {list(g_idx.shape)}, but must have shape {[k]}")
    # compressed-tensors has -1 throughout for no order.
    if g_idx is not None and not g_idx.is_meta and not bool((g_idx == -1).all()):
        groups, order = g_idx.long().sort(stable=True)
        if not torch.equal(groups, torch.arange(k, device=groups.device) // group_size):
            raise ValueError(f"its g_idx does not put {group_size} columns in each group")
        order = None if torch.equal(groups, g_idx.long()) else order
    return LayerWeight(
        FourBitWeight("int4", codes if order is None else codes[:, order], scales, zeros), order
    )


def _gptq_zeros(qzeros: Tensor, version: int | None) -> Tensor:
    """Version 1 stores each zero point less one. GPTQModel subtracts from whole words, so a 0 borrows."""
    stored = nibbles.split(qzeros)
    if version is None and not stored.is_meta:
        version = 2 if bool((stored == DEFAULT_ZERO).all()) else 1
        if version == 1 and not bool((stored == DEFAULT_ZERO - 1).all()):
            warnings.warn(
                "nothing says which version these GPTQ weights are, so they are read as the usual version 1: "
                "give swap_linears gptq_version=1, or 2 if the checkpoint's format is gptq_v2",
                stacklevel=1,
            )
    return stored if version == 2 else nibbles.split(qzeros + 0x11111111)


def _read_gptq_or_awq(found: Tensors, n: int, k: int, version: int | None) -> LayerWeight:
    qweight, qzeros, scales = (found[name] for name in _GPTQ_OR_AWQ)
    _require_four_bits("qweight", qweight, n * k)
    if scales.dim() != 2 or scales.shape[1] != n:
        raise ValueError(f"scales has shape {list(scales.shape)}, but must have shape [groups, {n}]")
    _require("qzeros", qzeros, torch.int32, len(scales), -(-n // 8))
    if qweight.shape[1:] == (n,):
        codes = nibbles.split(_require("qweight", qweight, torch.int32, -(-k // 8), n).T)[:, :k]
        zeros = _gptq_zeros(qzeros, version)[:, :n].T
    else:
        codes, zeros = (
            nibbles.split(words).unflatten(1, (-1, 8))[..., _AWQ_POSITIONS].flatten(1)[:, :n].T
            for words in (_require("qweight", qweight, torch.int32, k, -(-n // 8)), qzeros)
        )
    return _int4(codes, scales.T, zeros, found.get("g_idx"))


def _read_int4(found: Tensors, n: int, k: int) -> LayerWeight:
    words, scales, zeros = found["weight_packed"], found["weight_scale"], found.get("weight_zero_point")
    _require_four_bits("weight_packed", words, n * k)
    codes = nibbles.split(_require("weight_packed", words, torch.int32, n, -(-k // 8)))[:, :k]
    if scales.numel() == 1:
        scales = scales.reshape(1, 1).expand(n, 1)
    group_size_of("int4", codes.shape, scales.shape)
    if zeros is not None and zeros.dtype == torch.int32:
        zeros = _require("weight_zero_point", zeros, torch.int32, -(-n // 8), scales.shape[1])
        zeros = nibbles.split(zeros.T)[:, :n].T
    elif zeros is not None:  # They are signed when they are not packed.
        zeros = zeros.expand(scales.shape) if zeros.numel() == 1 else zeros
        zeros = (_require("weight_zero_point", zeros, torch.int8, *scales.shape) + DEFAULT_ZERO).to(
            torch.uint8
        )
    return _int4(codes, scales, zeros, found.get("weight_g_idx"))


def _fp4_scales(format: Format, scales: Tensor) -> Tensor:
    """The scales in their own type, though a loader may have widened them."""
    dtype = torch.float8_e4m3fn if format == "nvfp4" else torch.float8_e8m0fnu
    narrow = scales.view(dtype) if scales.dtype == torch.uint8 else scales.to(dtype)
    widened = scales.dtype not in (dtype, torch.uint8) and not scales.is_meta
    if widened and not torch.equal(narrow.float(), scales.float()):
        raise ValueError(f"weight_scale is {scales.dtype}, with values that {format}'s {dtype} cannot hold")
    return narrow if format == "nvfp4" else narrow.view(torch.uint8)


def _read_fp4(found: Tensors, n: int, k: int) -> LayerWeight:
    name = _codes_name(found)
    codes = nibbles.split(_require(name, found[name], torch.uint8, n, k // 2))
    format = _format_of(found[name], found["weight_scale"])
    group_size_of(format, torch.Size((n, k)), found["weight_scale"].shape)
    scales = _fp4_scales(format, found["weight_scale"])
    if (zeros := found.get("weight_zero_point")) is not None and not zeros.is_meta and zeros.float().any():
        raise ValueError("it has zero points, but FP4 weights must be symmetric")
    given = [found[each] for each in ("weight_global_scale", "weight_scale_2") if each in found]
    if [each.numel() for each in given] != ([1] if format == "nvfp4" else []) or "weight_g_idx" in found:
        raise ValueError(
            f"{format} weights have {'one' if format == 'nvfp4' else 'no'} global scale, and no g_idx"
        )
    if format == "mxfp4":
        return LayerWeight(FourBitWeight(format, codes, scales))
    divisor = given[0].float().reshape(1)
    divisor = divisor.reciprocal() if "weight_scale_2" in found else divisor.clone()
    return LayerWeight(FourBitWeight(format, codes, scales, None, divisor.reciprocal()), None, divisor)


def read(found: Tensors, n: int, k: int, gptq_version: int | None = None) -> LayerWeight:
    """An [n, k] weight from its tensors. Raises ValueError, with the reason, unless the kernels take it."""
    if unsupported := [name for name in _UNSUPPORTED if name in found]:
        raise ValueError(f"it has {unsupported[0]}, which tilesweep does not apply")
    if len(codes := [name for name in _CODES if name in found]) > 1:
        raise ValueError(f"it has both {' and '.join(codes)}")
    if missing := missing_names(found):
        raise ValueError(f"it has {' and '.join(found)}, but no {' or '.join(missing)}")
    shape = found.get("weight_shape")
    if shape is not None and not shape.is_meta and shape.tolist() != [n, k]:
        raise ValueError(f"size mismatch: it has shape {shape.tolist()}, but must have shape {[n, k]}")
    found = {name: each.to(found[codes[0]].device) for name, each in found.items() if name != "weight_shape"}
    if "qweight" in found:
        return _read_gptq_or_awq(found, n, k, gptq_version)
    is_int4 = "weight_packed" in found and found["weight_packed"].dtype != torch.uint8
    return _read_int4(found, n, k) if is_int4 else _read_fp4(found, n, k)


def write(layer: LayerWeight) -> Tensors:
    """The weight's tensors in the compressed-tensors format."""
    format, codes, scales, zeros, _ = layer.weight
    words = nibbles.join(layer.in_input_order(codes), torch.int32 if format == "int4" else torch.uint8)
    tensors = {"weight_packed": words, "weight_scale": scales.contiguous()}
    if format == "int4":
        tensors["weight_shape"] = torch.tensor(codes.shape, device=codes.device)
    if zeros is not None:
        tensors["weight_zero_point"] = nibbles.join(zeros.T, torch.int32).T.contiguous()
    if layer.column_order is not None:
        tensors["weight_g_idx"] = (layer.column_order.argsort() // (codes.shape[1] // scales.shape[1])).int()
    if layer.global_divisor is not None:
        tensors["weight_global_scale"] = layer.global_divisor.clone()
    return tensors


def scheme_of(layer: LayerWeight) -> dict[str, Any]:
    """The config group of compressed-tensors that describes what `write` gives, without its targets."""
    format, codes, scales, zeros, _ = layer.weight
    weights: dict[str, Any] = {"num_bits": 4, "symmetric": zeros is None, "dynamic": False}
    weights |= {"strategy": "group", "group_size": codes.shape[1] // scales.shape[1]}
    if format != "int4":
        weights |= {"type": "float", "scale_dtype": str(scales.dtype)}
        weights |= {"strategy": "tensor_group"} if format == "nvfp4" else {}
        return {"format": f"{format}-pack-quantized", "weights": weights, "input_activations": None}
    if scales.shape[1] == 1:
        weights |= {"strategy": "channel", "group_size": None}
    if layer.column_order is not None:
        weights["actorder"] = "group"
    return {"format": "pack-quantized", "weights": weights | {"type": "int"}, "input_activations": None}
