"""Reads the 4-bit weights that other libraries' layers hold."""

import re
from typing import Any

import torch
from torch import Tensor, nn

from . import checkpoints, nibbles
from .checkpoints import LayerWeight, Tensors
from .standard import DEFAULT_ZERO, nearest_e2m1

# Some kernels reorder the codes under their old name and shape. Of these packages we take only the modules
# that do not, or that change a shape or type as they do.
_PACKAGES = ("gptqmodel", "auto_gptq", "awq", "auto_round", "auto_round_extension")
_PLAIN_KERNELS = re.compile(
    r"(qlinear_)?(torch(_fused|_aten_kernel|_cpu_avx512|_zp)?|triton(v2)?(_zp)?|cuda(_old)?|gemm)(_awq)?(_triton)?"
)
_REORDERING_KERNELS = re.compile("marlin|machete|exllama|bitblas|gemv", re.IGNORECASE)
# What GPTQModel's layers may apply besides their weight.
_ADDITIONS = ("adapter", "online_full_had", "online_partial_had")


def _own_tensors(layer: nn.Module) -> Tensors:
    own = {
        name: store[name]
        for store in (layer._parameters, layer._buffers)
        for name in checkpoints.NAMES
        if name in store
    }
    return {
        name: each.detach()
        for name, each in own.items()
        if each is not None and not nn.parameter.is_lazy(each)
    }


def holds_packed_weight(module: nn.Module) -> bool:
    """Whether a module has the tensors of a linear layer of GPTQ or AWQ, which is not an nn.Linear."""
    names = module._buffers.keys() | module._parameters.keys()
    return "qweight" in names and "Embedding" not in type(module).__name__


def sizes(layer: Any) -> tuple[int, int]:
    """N and K, or zeros if nothing tells them."""
    for names in (("out_features", "in_features"), ("outfeatures", "infeatures")):
        if all(hasattr(layer, name) for name in names):
            return getattr(layer, names[0]), getattr(layer, names[1])
    found = _own_tensors(layer)
    if not found.keys() >= {"qweight", "qzeros", "scales"} or not found["qzeros"].numel():
        return 0, 0
    # The zero points are as wide as the codes, and there is one for each scale.
    n = found["scales"].shape[-1]
    return n, found["qweight"].numel() * found["scales"].numel() // found["qzeros"].numel() // n


def gptq_version_in(config: Any) -> int | None:
    """The version that a quantization_config of transformers states or implies."""
    fields = config if isinstance(config, dict) else getattr(config, "__dict__", {})
    if fields.get("quant_method") != "gptq":
        return None
    return 2 if "gptq_v2" in (fields.get("checkpoint_format"), fields.get("format")) else 1


def _gptq_version(layer: Any, stated: int | None) -> int | None:
    """GPTQModel converts zero points as it loads them, so the checkpoint's version may be out of date."""
    if hasattr(layer, "qzero_format"):
        return 2 if layer.qzero_format() == 2 or getattr(layer, "format", None) == "gptq_v2" else stated or 1
    return 2 if getattr(layer, "REQUIRES_FORMAT_V2", False) else stated


def _check_class(layer: nn.Module) -> None:
    kind = type(layer)
    path = kind.__module__.split(".")
    if _REORDERING_KERNELS.search(kind.__name__) or (
        path[0] in _PACKAGES and not _PLAIN_KERNELS.fullmatch(path[-1])
    ):
        raise ValueError(f"{kind.__name__} keeps its weights in its own kernel's order")
    if any(getattr(layer, name, None) for name in _ADDITIONS) or any(layer.children()):
        raise ValueError(f"{kind.__name__} applies more than its weights")


def _compressed_again(found: Tensors, is_int4: bool) -> Tensors:
    """A model's first forward pass has compressed-tensors multiply its codes out. This divides them again."""
    weight, scales = found["weight"], found["weight_scale"].float()
    rest = {name: each for name, each in found.items() if name != "weight"}
    if weight.dtype == torch.int8:
        return rest | {"weight_packed": nibbles.join((weight + DEFAULT_ZERO).to(torch.uint8), torch.int32)}
    (n, k), g_idx = weight.shape, found.get("weight_g_idx")
    count = scales.shape[-1] if scales.dim() == 2 else 1
    if g_idx is None or bool((g_idx == -1).any()):
        g_idx = torch.arange(k, device=weight.device) * count // k

    def spread(values: Tensor) -> Tensor:
        return values.float().expand(n, count)[:, g_idx]

    if "weight_global_scale" in found:
        scales = scales / found["weight_global_scale"].float()
    values = (weight.float() / spread(scales)).nan_to_num_()
    if not is_int4:
        return rest | {"weight_packed": nibbles.join(nearest_e2m1(values), torch.uint8)}
    if "weight_zero_point" in found:
        values += spread(found["weight_zero_point"])
    codes = (values.round_() + DEFAULT_ZERO).clamp_(0, 15).to(torch.uint8)
    return rest | {"weight_packed": nibbles.join(codes, torch.int32)}


def _under_scheme(found: Tensors, scheme: Any, k: int) -> Tensors:
    weights = scheme.weights
    if weights.type not in ("int", "float") or scheme.output_activations is not None:
        raise ValueError("it has a code book, or its output is quantised")
    if weights.strategy == "block" or k % (weights.group_size or k):
        raise ValueError("its scales are not for groups of equal size within rows")
    return _compressed_again(found, weights.type == "int") if "weight" in found else found


def _bits_in_scheme(layer: nn.Module) -> int | None:
    return getattr(getattr(getattr(layer, "quantization_scheme", None), "weights", None), "num_bits", None)


def is_packed(layer: nn.Module) -> bool:
    """Whether a layer's weight is in one of these formats, though perhaps not one that the kernels take."""
    found = _own_tensors(layer)
    return checkpoints.is_four_bit(found) or (_bits_in_scheme(layer) == 4 and "weight_scale" in found)


def read_module(layer: nn.Module, gptq_version: int | None) -> LayerWeight:
    """Raises ValueError, with the reason, if we cannot do what the layer does."""
    found, scheme = _own_tensors(layer), getattr(layer, "quantization_scheme", None)
    bits = _bits_in_scheme(layer) or getattr(layer, "bits", None) or getattr(layer, "w_bit", 4)
    if bits != 4:
        raise ValueError(f"its weights have {bits} bits, not 4")
    if type(layer) is not nn.Linear:
        _check_class(layer)
    n, k = sizes(layer)
    if scheme is not None:
        found = _under_scheme(found, scheme, k)
    return checkpoints.read(found, n, k, _gptq_version(layer, gptq_version))


def strip(layer: Any) -> None:
    """Leaves another library's layer with only its sizes, its bias and its hooks."""
    (n, k), bias = sizes(layer), getattr(layer, "bias", None)
    kept = vars(nn.Module()).keys() | {"forward", "_old_forward", "_hf_hook", "_is_hf_initialized"}
    for name in vars(layer).keys() - kept:
        del vars(layer)[name]
    layer._parameters.clear()
    layer._buffers.clear()
    if bias is not None and not isinstance(bias, nn.Parameter):
        bias = nn.Parameter(bias, requires_grad=False)
    layer._parameters["bias"] = bias
    layer.out_features, layer.in_features = n, k
