"""Recognises transformers' experts, and makes them ours."""

import inspect
import sys
from collections.abc import Iterator
from typing import Any, get_args

import torch
from torch import Tensor, nn

from .. import _hooks
from .._activations import Activation, apply_gate
from .._devices import has_fast_kernels
from .._eager import HALF_TYPES
from .._library import SCALE_BLOCK
from .._subclasses import can_subclass
from ..layers import Scaling
from ..layers.four_bit import FROM_CHECKPOINT
from . import weights
from .module import PRODUCTS, Experts, experts_class
from .weights import BLOCK_SCALES, BLOCKS, SCALE, WEIGHT, Layout, Weight

_INTERFACE = "transformers.integrations.moe"
_MXFP4 = "transformers.integrations.mxfp4"
_FP8 = "transformers.integrations.finegrained_fp8"
_MOST_EXPERTS = 2048
_TOP_K_NAMES = ("top_k", "num_experts_per_tok", "num_experts_per_token", "top_k_experts", "moe_k", "moe_topk")
_SLOW_GPU = "tilesweep has no fast kernel for experts on this GPU"


def _is_experts(module: nn.Module) -> bool:
    """transformers' decorator for interchangeable kernels is the promise that a class computes just this."""
    kind = type(module)
    if kind.__module__ == _MXFP4:
        return kind.__name__ == "Mxfp4GptOssExperts"
    return getattr(kind.forward, "__globals__", {}).get("__name__") == _INTERFACE


def find(model: nn.Module) -> Iterator[tuple[Any, Any]]:
    """Each module of experts, with its parent if it has one."""
    parents = {child: parent for parent in model.modules() for child in parent.children()}
    for module in model.modules():
        if isinstance(module, Experts) or _is_experts(module):
            yield module, parents.get(module)


def _gate(module: Any) -> tuple[Activation, bool]:
    """The activation, and whether gates and ups alternate. Models vary it freely, so it is tried out."""
    if type(module).__module__ == _MXFP4:
        if (module.alpha, module.limit) == (1.702, 7.0):
            return "swigluoai", True
    else:
        # Far-out values show any clamp.
        sizes = torch.cat((torch.linspace(0, 8, 33, device="cpu"), torch.logspace(1, 6, 16, device="cpu")))
        values = torch.cat((sizes, -sizes))
        pairs = torch.cartesian_prod(values, values).view(-1, 2, 2)
        gates_first = pairs.mT.flatten(1)
        for interleaved in (False, True):
            try:
                theirs = module._apply_gate((pairs.flatten(1) if interleaved else gates_first).clone())
            except (RuntimeError, TypeError):  # It has weights, or takes more arguments.
                break
            for activation in get_args(Activation):
                ours = apply_gate(gates_first, activation)
                slack = 1e-5 * (ours.abs() + pairs[..., 1].abs() + 1)
                if theirs.shape == ours.shape and bool(((theirs - ours).abs() <= slack).all()):
                    return activation, interleaved
    raise ValueError("its activation is not one of tilesweep's")


def _check(module: Any, parent: Any) -> None:
    kind = type(module)
    if not getattr(module, "has_gate", True) or getattr(module, "has_post_expert_norm", False):
        raise ValueError("its experts are not plain gated MLPs")
    if _hooks.has_own_forward(module) or len(inspect.signature(kind.forward).parameters) != 4:
        raise ValueError("its forward was replaced, or takes more than the routing")
    if getattr(module, "_is_expert_parallel", False) or getattr(module, "_is_hooked", False):
        raise ValueError("it is sharded")
    suffixes = ["", "_bias"] + [SCALE, "_activation_scale"] * (kind.__module__ == _FP8)
    known = {f"{product}_proj{suffix}" for product in PRODUCTS for suffix in suffixes}
    own = dict(module.named_parameters()) | dict(module.named_buffers())
    if (
        not can_subclass(kind)
        or own.keys() - known
        or any(type(each) is not nn.Parameter for each in own.values())
    ):
        raise ValueError("it has other weights, or they are computed or sharded")
    if kind.__module__ == _MXFP4 and (
        type(parent).__name__ != "Mxfp4GptOssMLP" or _hooks.has_own_forward(parent)
    ):
        raise ValueError("its parent does the routing with another library's kernels")


def _unswizzled(held: Any) -> Tensor:
    """A tensor of OpenAI's Triton kernels, as it was in the checkpoint."""
    return held.storage.layout.unswizzle_data(held.storage.data).mT


def _published(module: Any, product: str, layout: Layout) -> Weight | None:
    """A product's weight, if transformers holds it quantised."""
    name, package = f"{product}_proj", type(module).__module__
    held, prefer = getattr(module, name), "row"
    if package == _MXFP4:
        config = getattr(module, f"{name}_precision_config", None)
        if config is None:
            raise ValueError("its weights are not loaded")
        scales, pairs = _unswizzled(config.weight_scale), _unswizzled(held)
        found = {BLOCKS: pairs.unflatten(-1, (-1, 16)), BLOCK_SCALES: scales}
        shape = (*getattr(module, f"{name}_bias").shape, scales.shape[-1] * 32)
    elif package == _FP8:
        block = tuple(module.block_size or ())
        if held.dtype != torch.float8_e4m3fn or block not in ((), (SCALE_BLOCK, SCALE_BLOCK)):
            raise ValueError("quantised in a way that tilesweep does not run")
        if block and module.down_proj.shape[-1] % SCALE_BLOCK:
            raise ValueError("its gates do not fill whole blocks")
        found = {WEIGHT: held.detach(), SCALE: getattr(module, name + SCALE).detach()}
        shape, prefer = held.shape, "block" if block else "row"
    else:
        if held.dtype not in HALF_TYPES:
            raise ValueError(f"it is {held.dtype}, not bf16 or fp16")
        return None
    weight = weights.read(found, tuple(shape), layout, prefer)  # type: ignore[arg-type]
    return weight and weight.for_device(weight.data.device)


def _top_k(module: Any, parent: Any) -> int | None:
    siblings = [] if parent is None else [parent, *parent.children()]
    for owner in (*siblings, getattr(module, "config", None)):
        for name in _TOP_K_NAMES[1:] if owner not in siblings else _TOP_K_NAMES:
            if isinstance(value := getattr(owner, name, None), int):
                return value
    return None


def adopt(module: Any, parent: Any, dtype: torch.dtype) -> None:
    """Makes a module an Experts, with its weights. A ValueError says why not, and changes nothing."""
    _check(module, parent)
    activation, interleaved = _gate(module)
    package = type(module).__module__
    transposed = package == _MXFP4 or getattr(module, "is_transposed", False)
    layouts = {"gate_up": Layout(True, transposed, interleaved), "down": Layout(False, transposed)}
    held = {product: _published(module, product, layout) for product, layout in layouts.items()}
    shapes = {}
    for product, weight in held.items():
        plain = getattr(module, f"{product}_proj")
        shapes[product] = tuple(weight.data.shape if weight else (plain.mT if transposed else plain).shape)
    experts, hidden, intermediate = shapes["down"]
    if shapes["gate_up"] != (experts, 2 * intermediate, hidden) or not 0 < experts <= _MOST_EXPERTS:
        raise ValueError("the shapes of its weights do not suit tilesweep.moe")
    multiple = 16 if held["down"] else 8
    if hidden % multiple or intermediate % multiple or not hidden or not intermediate:
        raise ValueError(f"its sizes are not multiples of {multiple}")
    if held["down"] and not has_fast_kernels(held["down"].data.device):
        raise ValueError(_SLOW_GPU)

    top_k = _top_k(module, parent)
    kind: type = type(module)
    if package == _MXFP4:  # Its parent would call other kernels for the routing.
        gpt_oss = sys.modules["transformers.models.gpt_oss.modeling_gpt_oss"]
        _hooks.change_class(parent, gpt_oss.GptOssMLP)
    module.has_biases = module._parameters.get("down_proj_bias") is not None
    for name in [*module._parameters, *vars(module)] if held["down"] else ():
        if name.endswith("_proj_bias") and module.has_biases:
            module._parameters[name].data = module._parameters[name].data.to(dtype)
        elif "_proj" in name:
            delattr(module, name)
    _hooks.change_class(module, experts_class(kind))
    module.gate_activation, module.layouts, module.shapes = activation, layouts, shapes
    module.experts_per_token, module.activation_dtype = top_k, dtype
    for product, weight in held.items():
        if weight:
            module.hold(product, weight)
            module.swap_note = FROM_CHECKPOINT


def _dense_weights(module: Experts) -> Iterator[tuple[str, Tensor]]:
    for (product, layout), (data, _) in zip(module.layouts.items(), module.weights(), strict=True):
        assert isinstance(data, Tensor)
        yield product, data.detach() if module.converted else layout.for_kernels(data.detach())


def _why_not_fp8(module: Experts, scaling: Scaling, insists: bool) -> str:
    _, hidden, intermediate = module.shapes["down"]
    if hidden % 16 or intermediate % 16:
        return "its sizes are not multiples of 16"
    if scaling == "block" and intermediate % SCALE_BLOCK:
        return "its gates do not fill whole blocks"
    return "" if insists or has_fast_kernels(module.weights()[0].data.device) else _SLOW_GPU


def quantize(module: Experts, scaling: Scaling, insists: bool) -> None:
    module.swap_note = _why_not_fp8(module, scaling, insists)
    if not module.swap_note:
        for product, weight in [(name, weights.quantized(w, scaling)) for name, w in _dense_weights(module)]:
            module.hold(product, weight)


def restore_fp8(module: Experts) -> None:
    """transformers multiplies out the FP8 experts of a compressed-tensors checkpoint. This undoes that."""
    for scaling in get_args(Scaling):
        if _why_not_fp8(module, scaling, False) or module.weights()[0].data.device.type == "meta":
            continue
        found = {name: weights.quantized_exactly(w, scaling) for name, w in _dense_weights(module)}
        if all(found.values()):
            for product, weight in found.items():
                module.hold(product, weight)  # type: ignore[arg-type]
            module.swap_note = FROM_CHECKPOINT
            return
