"""What runs on tilesweep in a model, what does not, and why."""

import collections
import dataclasses
import math
import re

from torch import nn

from ._huggingface import is_foreign
from .experts import Experts
from .four_bit import modules
from .fusion import FusedModule
from .layers import FourBitLinear, Fp8Linear, Linear, SwappedLayer

UNCHANGED = "unchanged"
_NAMES_SHOWN = 4


@dataclasses.dataclass(frozen=True)
class LayerReport:
    name: str
    kind: str  # Such as "FP8 by row", "16-bit" or "unchanged".
    reason: str  # Why it is not what was asked for. Empty if it is.
    weights: int


@dataclasses.dataclass(frozen=True)
class SwapReport:
    """An entry for each module with a matrix of weights, other than embeddings. It prints as a summary."""

    layers: tuple[LayerReport, ...]
    fused: tuple[tuple[str, ...], ...] = ()  # The names of each set of layers that runs as one product.

    def __str__(self) -> str:
        groups = collections.defaultdict(list)
        for layer in self.layers:
            groups[layer.kind, layer.reason].append(layer)
        total = max(sum(layer.weights for layer in self.layers), 1)
        swapped = [layer for layer in self.layers if layer.kind != UNCHANGED]
        lines = [
            f"swapped {len(swapped)} of {len(self.layers)} layers, which hold "
            f"{sum(layer.weights for layer in swapped) / total:.0%} of the weights outside embeddings"
        ]
        for (kind, reason), layers in sorted(groups.items(), key=lambda group: group[0][0] == UNCHANGED):
            # The last part of each name that is not a number stands for all the layers like it.
            names = list(
                dict.fromkeys(re.sub(r"^.*\.(?=[^\d])", "", each.name) or "(model)" for each in layers)
            )
            shown = ", ".join(names[:_NAMES_SHOWN] + ["..."] * (len(names) > _NAMES_SHOWN))
            share = sum(layer.weights for layer in layers) / total
            lines.append(f"{len(layers):5} {share:4.0%}  {kind}: {shown}{f' ({reason})' if reason else ''}")
        sets = collections.Counter(" + ".join(name.split(".")[-1] for name in each) for each in self.fused)
        return "\n".join(lines + [f"{count:5} fused {names}" for names, count in sets.items()])


def _kind(module: nn.Module) -> str:
    if isinstance(module, Linear):
        return "16-bit, on PyTorch" if module.calls_pytorch else "16-bit"
    if isinstance(module, (FourBitLinear, Experts)):
        return module.describe()
    return f"FP8 by {module.scaling}" if isinstance(module, Fp8Linear) else UNCHANGED


def swap_report(model: nn.Module) -> SwapReport:
    """What swap_linears made of each of a model's layers."""
    layers, fused = [], []
    for name, module in model.named_modules():
        for _, site in module.running_sites() if isinstance(module, FusedModule) else ():
            fused.append(tuple(f"{name}.{each}".lstrip(".") for each in site.layers))
        if isinstance(module, Experts):
            weights = sum(map(math.prod, module.shapes.values()))
        elif isinstance(module, SwappedLayer):
            weights = module.in_features * module.out_features
        elif modules.holds_packed_weight(module) or (isinstance(module, nn.Linear) and is_foreign(module)):
            weights = math.prod(modules.sizes(module))
        else:
            own = [each for each in module.parameters(recurse=False) if not nn.parameter.is_lazy(each)]
            weights = sum(each.numel() for each in own if each.dim() > 1)
        if weights and not isinstance(module, (nn.Embedding, nn.EmbeddingBag)):
            default = (
                "not swapped"
                if isinstance(module, nn.Linear)
                else f"{type(module).__name__} is not nn.Linear"
            )
            layers.append(LayerReport(name, _kind(module), getattr(module, "swap_note", default), weights))
    return SwapReport(tuple(layers), tuple(dict.fromkeys(fused)))
