"""The call that puts our layers in a model."""

import collections
import difflib
import fnmatch
import sys
import warnings
from collections.abc import Collection
from typing import Any, Literal, TypeVar

import torch
from torch import nn

from . import _hooks, _huggingface, fusion
from ._eager import HALF_TYPES
from ._weight_readers import weight_readers
from .experts import Experts
from .experts import swapping as swapping_experts
from .four_bit import modules as four_bit_modules
from .layers import FORMATS, FourBitLinear, Fp8Linear, Linear, QuantizedLinear, Scaling, SwappedLayer
from .layers.four_bit import FROM_CHECKPOINT, packed_buffers
from .report import swap_report

Model = TypeVar("Model", bound=nn.Module)
Reasons = dict[nn.Module, str]

_HEADS = ("lm_head", "embed_out")
_ROUTERS = ("gate", "router")
# The gates of Qwen's shared experts and linear attention, which its FP8 checkpoints exempt at any size.
_GATES = ("shared_expert_gate", "in_proj_ba", "in_proj_a", "in_proj_b")
_ROW_ALIGNMENT = 16  # Bytes. The fast kernels need it.


def _named(model: nn.Module, patterns: Collection[str], argument: str | None = None) -> set[nn.Module]:
    """The modules that the patterns name, and all within them. `argument` is given for a user's own."""
    modules = dict(model.named_modules(remove_duplicate=False))
    found: set[nn.Module] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = [each for name, each in modules.items() if fnmatch.fnmatchcase(f".{name}", f"*.{pattern}")]
        found.update(inner for each in matches for inner in each.modules())
        if argument and not matches and pattern not in _HEADS + _ROUTERS:
            endings = {".".join(name.split(".")[-1 - pattern.count(".") :]) for name in modules}
            hint = "".join(
                f". Did you mean {each!r}?" for each in difflib.get_close_matches(pattern, endings, 1)
            )
            warnings.warn(f"{argument} names {pattern!r}, which matches no module{hint}", stacklevel=3)
    return found


def _obstacle(layer: nn.Module, offloaded: bool) -> str:
    """Why a linear layer cannot be swapped at all, if it cannot."""
    if _huggingface.is_foreign(layer):
        return "quantised and offloaded" if offloaded else "quantised in a way that tilesweep does not run"
    if type(layer) not in (nn.Linear, Linear):
        return f"{type(layer).__name__} is a subclass of nn.Linear"
    if _hooks.has_own_forward(layer):
        return "its forward was replaced"
    if type(layer.weight) is not nn.Parameter:
        return "its weight is computed or sharded"
    if layer.weight.dtype not in HALF_TYPES:
        return f"it is {layer.weight.dtype}, not bf16 or fp16"
    if layer.weight.numel() == 0 or layer.weight.shape[1] * 2 % _ROW_ALIGNMENT:
        return "in_features is not a multiple of 8"
    return ""


def _adapters(model: nn.Module) -> list[Any]:
    """PEFT's wrappers."""
    return [
        each
        for each in model.modules()
        if hasattr(each, "adapter_layer_names") and hasattr(each, "base_layer")
    ]


def _needs_16_bits(model: nn.Module, packed: bool = False) -> Reasons:
    """The layers that the model would not run with, were they quantised, or also `packed`."""
    reasons = {layer: f"{reader} reads its weight" for layer, reader in weight_readers(model, packed).items()}
    for module in _adapters(model):
        reasons.update(dict.fromkeys(set(module.modules()) - {module.base_layer}, "part of an adapter"))
        is_lora = type(module).__module__ == "peft.tuners.lora.layer" and type(module).__name__ == "Linear"
        if not is_lora or module.lora_variant or module.merged:
            reasons[module.base_layer] = "its adapter reads its weight"
    return reasons


def _better_in_16_bits(model: nn.Module, heads_and_routers: bool) -> Reasons:
    """The layers where FP8 would cost much accuracy or save little time."""
    reasons = dict.fromkeys(_named(model, _GATES), "tiny")
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            n, k = layer.out_features, layer.in_features
            if n < 16 or n <= min(64, k // 16):
                reasons[layer] = "tiny"
    if heads_and_routers:
        heads = _named(model, _HEADS) | _huggingface.heads(model)
        reasons |= dict.fromkeys(_named(model, _ROUTERS), "a router") | dict.fromkeys(heads, "the head")
    return reasons


def _cannot_quantize(model: nn.Module, layers: list[Any], offloaded: Collection[nn.Module]) -> Reasons:
    owners = collections.Counter(id(each) for module in model.modules() for each in module.parameters(False))
    reasons = {}
    for layer in layers:
        if layer in offloaded:
            reasons[layer] = "offloaded"
        elif owners[id(layer.weight)] > 1:
            reasons[layer] = "its weight is tied"
        elif layer.in_features % _ROW_ALIGNMENT:
            reasons[layer] = "in_features is not a multiple of 16"
    return reasons


def _make_quantized(
    layer: Any, kind: type[QuantizedLinear], tensors: dict[str, Any], dtype: torch.dtype
) -> None:
    _hooks.change_class(layer, kind)
    layer.activation_dtype = dtype
    layer._keep(tensors)


def _make_dense(layer: Any, weight: torch.Tensor) -> None:
    layer._buffers.clear()
    layer._non_persistent_buffers_set.clear()
    _hooks.change_class(layer, nn.Linear)
    layer.weight = nn.Parameter(weight, requires_grad=False)


def _take_over(layer: Any, dtype: torch.dtype, needs_16_bits: bool) -> None:
    """Makes a layer that another library loaded quantised into ours, if we have its format."""
    for kind in FORMATS:
        if (tensors := kind.published_tensors(layer)) is not None:
            _hooks.remove_idle_offload(layer)
            _huggingface.strip(layer)
            _make_quantized(layer, kind, tensors, dtype)
            if needs_16_bits:
                _make_dense(layer, layer.dequantize(dtype))
            return


def _take_over_4_bits(
    layer: Any, dtype: torch.dtype | None, needs_16_bits: bool, gptq_version: int | None
) -> str:
    """The same for packed weights. Returns why that cannot be done, if it cannot."""
    try:
        weight = four_bit_modules.read_module(layer, gptq_version)
        scales = weight.weight.scales
        dtype = dtype or (scales.dtype if scales.dtype in HALF_TYPES else torch.bfloat16)
        buffers = None if needs_16_bits else packed_buffers(weight, dtype)
    except ValueError as error:
        return str(error)
    _hooks.remove_idle_offload(layer)
    four_bit_modules.strip(layer)
    if layer.bias is not None and layer.bias.dtype != dtype:
        layer.bias = nn.Parameter(layer.bias.detach().to(dtype), layer.bias.requires_grad)
    if buffers is None:
        _make_dense(layer, weight.dequantize(dtype))
    else:
        _hooks.change_class(layer, FourBitLinear)
        layer.activation_dtype = dtype
        layer.hold(*buffers)
    return ""


def _swap_experts(
    model: nn.Module,
    fp8: Scaling | None,
    dtype: torch.dtype,
    calls_pytorch: bool,
    left_alone: Reasons,
    kept: Collection[nn.Module],
    asked: Collection[nn.Module],
) -> None:
    multiplied_out = _huggingface.in_compressed_checkpoints(model)
    for module, parent in list(swapping_experts.find(model)):
        if module in left_alone:
            module.swap_note = left_alone[module]
            continue
        if not isinstance(module, Experts):
            try:
                swapping_experts.adopt(module, parent, dtype)
            except ValueError as error:
                module.swap_note = str(error)
                continue
        if module.weight_format == "16-bit":
            module.calls_pytorch = calls_pytorch
            module.swap_note = "named in keep_16_bit" if fp8 and module in kept else ""
            if module in multiplied_out and module not in kept:
                swapping_experts.restore_fp8(module)
        if fp8 and module.weight_format not in ("16-bit", fp8):
            module.swap_note = f"already quantised, so not made fp8={fp8!r}"
        elif fp8 and module.weight_format == "16-bit" and module not in kept:
            swapping_experts.quantize(module, fp8, insists=module in asked)
        module.settle()


def swap_linears(
    model: Model,
    *,
    fp8: Scaling | None = None,
    skip: Collection[str] = (),
    keep_16_bit: Collection[str] | None = None,
    quantize: Collection[str] = (),
    backend_16_bit: Literal["auto", "tilesweep", "pytorch"] = "auto",
    gptq_version: Literal[1, 2] | None = None,
    fuse: bool = True,
    verbose: bool = True,
) -> Model:
    """Makes a model's linear layers and experts run on tilesweep, in place, and returns it.

    `fp8` quantises 16-bit layers with a scale a row or a block. It spares the head, routers and tiny layers
    unless they are named in `quantize`, and also the layers named in `keep_16_bit`. An empty `keep_16_bit`
    gives up the head and routers too. Layers named in `skip` are left alone. A name is a glob pattern for the
    end of a module's dotted name, and covers all within that module.

    `backend_16_bit` says whose kernels 16-bit layers call; "auto" is PyTorch's on ROCm and ours elsewhere.
    `gptq_version` is that of GPTQ weights, held now or loaded later, if the model's config does not say.
    With `fuse`, layers that are certain to get the same input run as one product.
    With `verbose`, swap_report's summary goes to standard error.
    """
    if fp8 not in (None, "row", "block"):
        raise ValueError(f"fp8 is {fp8!r}, but must be None, 'row' or 'block'")
    if backend_16_bit not in ("auto", "tilesweep", "pytorch"):
        raise ValueError(
            f"backend_16_bit is {backend_16_bit!r}, but must be 'auto', 'tilesweep' or 'pytorch'"
        )
    if gptq_version not in (None, 1, 2):
        raise ValueError(f"gptq_version is {gptq_version!r}, but must be None, 1 or 2")
    version = gptq_version or _huggingface.gptq_version(model)
    # On ROCm our 16-bit kernel is not tuned against the vendor's library, so it may well be the slower.
    calls_pytorch = backend_16_bit == "pytorch" or (backend_16_bit == "auto" and bool(torch.version.hip))
    skipped = _named(model, skip, "skip")
    kept = _named(model, keep_16_bit or (), "keep_16_bit")
    asked = _named(model, quantize, "quantize")
    needed, offloaded = _needs_16_bits(model), _hooks.offloaded_layers(model)
    not_packed = _needs_16_bits(model, packed=True) | dict.fromkeys(kept, "named in keep_16_bit")
    dtype = next((each.dtype for each in model.parameters() if each.dtype in HALF_TYPES), None)
    _huggingface.note_exact_scales(model)

    dense: list[Any] = []
    multiplied_out: Reasons = {}
    for layer in model.modules():
        is_linear = isinstance(layer, nn.Linear) or four_bit_modules.holds_packed_weight(layer)
        if isinstance(layer, QuantizedLinear):
            differs = fp8 not in (None, getattr(layer, "scaling", None))
            layer.swap_note = f"already quantised, so not made fp8={fp8!r}" if differs else ""
        elif is_linear and layer in skipped:
            layer.swap_note = "named in skip"
        elif is_linear:
            refusal = ""
            if layer not in offloaded:
                _take_over(layer, dtype or torch.bfloat16, layer in needed)
                if not isinstance(layer, QuantizedLinear) and four_bit_modules.is_packed(layer):
                    refusal = _take_over_4_bits(layer, dtype, layer in not_packed, version)
                    multiplied_out[layer] = not_packed.get(layer, "")
                _hooks.remove_idle_offload(layer)
            if isinstance(layer, QuantizedLinear):
                layer.swap_note = FROM_CHECKPOINT
                continue
            layer.swap_note = refusal or _obstacle(layer, layer in offloaded)
            if not layer.swap_note:
                dense.append(layer)
    adapted = {each.base_layer: needed.get(each.base_layer, "") for each in _adapters(model)}
    left_alone = adapted | dict.fromkeys(offloaded, "offloaded") | dict.fromkeys(skipped, "named in skip")
    _swap_experts(model, fp8, dtype or torch.bfloat16, calls_pytorch, left_alone, kept, asked)
    _huggingface.release(model)
    if not dense and not any(isinstance(layer, (SwappedLayer, Experts)) for layer in model.modules()):
        raise ValueError(f"the model has no plain nn.Linear in bf16 or fp16 to swap: {swap_report(model)}")

    advice = _better_in_16_bits(model, keep_16_bit is None or len(keep_16_bit) > 0)
    reasons = needed | {layer: reason for layer, reason in advice.items() if layer not in asked}
    cannot = _cannot_quantize(model, dense, offloaded)
    reasons = cannot | reasons | dict.fromkeys(kept, "named in keep_16_bit")
    for layer in dense:
        if fp8 and layer not in reasons:
            _make_quantized(layer, Fp8Linear, Fp8Linear.quantized(layer.weight, fp8), layer.weight.dtype)
        else:
            _hooks.change_class(layer, Linear)
            layer.calls_pytorch = calls_pytorch
            layer.stays_16_bit = layer in not_packed or layer in cannot
            layer.swap_note = reasons[layer] if fp8 else multiplied_out.get(layer, "")
    for layer in model.modules():
        if isinstance(layer, SwappedLayer) and version:
            layer.gptq_version = version
    fusion.fuse(model, _huggingface.split_experts(model) if fuse else set(model.modules()))
    if verbose:
        print(f"tilesweep: {swap_report(model)}", file=sys.stderr)
    return model
