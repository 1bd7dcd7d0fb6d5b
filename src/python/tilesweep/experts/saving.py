"""Puts quantised experts in a state dict as transformers' from_pretrained reads them."""

import re
from typing import Any

import torch
from torch import Tensor

from ..layers.fp8 import E4M3, _recode
from . import weights
from .module import Experts
from .weights import SCALE, SUFFIXES, WEIGHT


def _take(name: str, module: Experts, state: dict[str, Any]) -> dict[str, dict[str, Tensor]]:
    """Removes the module's weights from a state dict, and returns each product's tensors by their suffix."""
    taken = {}
    for product in module.layouts:
        key = f"{name}.{product}_proj"
        taken[product] = {suffix: state.pop(key + suffix) for suffix in SUFFIXES if key + suffix in state}
        if len(taken[product]) != 2 or any(each.is_meta for each in taken[product].values()):
            raise ValueError(f"cannot save {name}: its weights are offloaded, or are not in the state dict")
    return taken


def multiply_out(name: str, module: Experts, state: dict[str, Any]) -> None:
    for product, found in _take(name, module, state).items():
        layout = module.layouts[product]
        weight = weights.read(found, module.shapes[product], layout, module.weight_format)
        assert weight is not None
        whole = torch.stack([each.cpu() for each in weight.matrices(module.activation_dtype)])
        state[f"{name}.{product}_proj"] = layout.for_model(whole)


def split(model: Any, name: str, module: Experts, state: dict[str, Any]) -> str | None:
    """Writes each expert as three FP8 linear layers, if it can, and returns a pattern for their names.

    transformers reads that only with a scale a row, and for a model whose first checkpoints were like that.
    """
    from transformers.core_model_loading import revert_weight_conversion

    if module.weight_format != "row" or not module.layouts["gate_up"].suits_kernels or module.has_biases:
        return None
    rest = dict(state)
    codes, scales = {}, {}
    for product, found in _take(name, module, rest).items():
        key = f"{name}.{product}_proj"
        codes[key], scale = _recode(found[WEIGHT], found[SCALE], E4M3).values()
        codes[key], scales[key] = codes[key].cpu(), scale.cpu()[..., None]
    codes, scales = (revert_weight_conversion(model, each) for each in (codes, scales))
    owners = {re.sub(r"\.\d+\.\w+\.weight$", "", key) for key in codes}
    if len(codes) != 3 * module.shapes["down"][0] or len(owners) != 1:
        return None
    for key in state.keys() - rest.keys():
        del state[key]
    state.update({key: each.clone() for key, each in codes.items()})
    state.update({f"{key}_scale": each.clone() for key, each in scales.items()})
    return rf"re:{re.escape(owners.pop())}\.\d+\.\w+$"
