"""Other libraries' wrappers around a layer's forward pass."""

import functools
import sys
from typing import Any

from torch import nn


def _innermost(layer: nn.Module) -> str:
    """The attribute that holds the layer's own forward. accelerate's hook calls it as `_old_forward`."""
    hooked = hasattr(layer, "_hf_hook") and isinstance(vars(layer).get("forward"), functools.partial)
    return "_old_forward" if hooked else "forward"


def has_own_forward(layer: nn.Module) -> bool:
    """Whether the layer runs anything other than its class's forward, within any hook of accelerate."""
    forward = getattr(layer, _innermost(layer))
    bound = getattr(forward, "__func__", None), getattr(forward, "__self__", None)
    return bound[0] is not type(layer).forward or bound[1] is not layer


def change_class(layer: nn.Module, kind: type[nn.Module]) -> None:
    """The layer stays the same object, so that its hooks and every reference to it still hold."""
    if _innermost(layer) == "forward":
        vars(layer).pop("forward", None)
    else:
        layer._old_forward = kind.forward.__get__(layer)
    layer.__class__ = kind


def offloaded_layers(model: nn.Module) -> dict[nn.Module, Any]:
    """The modules whose weights are brought to a device only for each call, with that device."""
    found: dict[nn.Module, Any] = {}
    for module in model.modules():
        outer = getattr(module, "_hf_hook", None)
        for hook in getattr(outer, "hooks", [outer]):
            if getattr(hook, "offload", False):
                covered = module.modules() if hook.place_submodules else [module]
                found.update(dict.fromkeys(covered, hook.execution_device))
        cache = module._parameters  # compressed-tensors offloads by replacing this dict.
        if hasattr(cache, "onload_device") and cache.onload_device != cache.offload_device:
            found[module] = cache.onload_device
    return found


def remove_idle_offload(layer: nn.Module) -> None:
    """compressed-tensors wraps the modules of a model that has run, even those that it does not offload."""
    if hasattr(layer._parameters, "onload_device"):
        sys.modules["compressed_tensors.offload.module"].remove_module_offload(layer, onload_tensors=True)
