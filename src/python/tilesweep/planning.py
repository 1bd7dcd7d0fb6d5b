"""Which config a call gets, and compiling ahead of time."""

import copy
import ctypes
import functools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from . import _hooks
from ._eager import HALF_TYPES
from ._submit import MOE, Call, call_on_stream, recording
from .experts import Experts
from .fusion import FusedModule
from .layers import FourBitLinear, Linear, SwappedLayer


class Explanation(TypedDict):
    family: str
    file: str  # Empty if the cost model chose.
    key: str
    tuned: bool
    note: str
    config: dict[str, Any]


def explain(function: Callable[..., object], *args: object, **kwargs: object) -> Explanation:
    """The config that a call would launch, and its source: `explain(tilesweep.linear, x, w)`.

    `function` is one of tilesweep's, or a swapped layer, whose product is explained. Nothing is launched.
    For `moe` the answer also has "gate_up" and "down", one for each product, and "tuned" covers both.
    """
    with recording() as calls:
        function(*args, **kwargs)
    if not calls:
        raise ValueError(f"{function!r} made no call to tilesweep")
    (kind, call, device), text = calls[-1], ctypes.c_char_p()
    call_on_stream(lambda packed, stream: kind.explain(packed, stream, ctypes.byref(text)), call, device)
    found = json.loads(text.value or b"")
    explanation: Explanation = found
    if kind is MOE:
        first, second = found["gate_up"], found["down"]
        explanation = first | found | {"tuned": first["tuned"] and second["tuned"]}
    return explanation


def _called_alone(model: nn.Module, max_m: int) -> set[nn.Module]:
    """The modules that some parent does not always fuse with others."""
    alone = {model}
    for parent in model.modules():
        fused = parent.always_fused(max_m) if isinstance(parent, FusedModule) else set()
        alone.update(each for name, each in parent._modules.items() if name not in fused)
    return alone


def _layer_calls(model: nn.Module, max_m: int) -> Iterator[Callable[[], object]]:
    activations = next((each.dtype for each in model.parameters() if each.dtype in HALF_TYPES), None)
    offloaded, alone = _hooks.offloaded_layers(model), _called_alone(model, max_m)

    def device_of(name: str, module: nn.Module, own: torch.device) -> torch.device:
        if (device := torch.device(offloaded.get(module, own))).type == "meta":
            raise ValueError(f"{name or 'the layer'} is on the meta device: load its weights first")
        return device

    def input_of(name: str, layer: SwappedLayer) -> Tensor:
        typed = layer.weight if isinstance(layer, Linear) else layer.bias
        dtype = (activations or layer.activation_dtype) if typed is None else typed.dtype
        if isinstance(layer, FourBitLinear) and layer.packing.format == "int4":
            dtype = layer.packing.scale_dtype
        return torch.empty(
            (1, layer.in_features), dtype=dtype, device=device_of(name, layer, layer.weight.device)
        )

    for name, module in model.named_modules():
        if isinstance(module, SwappedLayer) and module in alone:
            yield functools.partial(_call_layer, module, input_of(name, module))
        elif isinstance(module, FusedModule):
            for index, site in module.running_sites():
                x = input_of(name, module._modules[site.layers[0]])
                yield functools.partial(module._fused_product, index, x)
        elif isinstance(module, Experts):
            device = device_of(name, module, module.weights()[0].data.device)
            yield functools.partial(_call_experts, name, module, device)


def _call_experts(name: str, experts: Experts, device: torch.device) -> None:
    if experts.runs_kernels:
        if (top_k := experts.experts_per_token) is None:
            raise ValueError(
                f"cannot tell how many of {name or 'the experts'} a token uses: run the model once"
            )
        x = torch.empty((1, experts.shapes["gate_up"][-1]), dtype=experts.activation_dtype, device=device)
        experts.forward(x, x.new_empty((1, top_k), dtype=torch.int64), x.new_empty((1, top_k)))


def _call_layer(layer: SwappedLayer, x: Tensor) -> object:
    if (
        isinstance(layer, Linear) and layer.weight.is_meta
    ):  # An offloaded weight need not be fetched for this.
        own = {name: torch.empty_like(each, device=x.device) for name, each in layer.named_parameters()}
        layer = copy.copy(layer)
        layer._parameters = layer._parameters | own
        return Linear.forward(layer, x)
    return layer.forward(x)


def calls_of(target: nn.Module | Iterable[Callable[[], object]], max_m: int) -> list[Call]:
    """What a model's swapped layers, or sample calls, would launch for `max_m` rows."""
    if max_m < 1:
        raise ValueError(f"max_m is {max_m}, but must be at least 1")
    samples = list(_layer_calls(target, max_m) if isinstance(target, nn.Module) else target)
    with recording() as calls:
        for sample in samples:
            sample()
    # A swapped model makes no calls if all its layers use PyTorch's kernels.
    if not calls and not (samples and isinstance(target, nn.Module)):
        raise ValueError("nothing here calls tilesweep: call swap_linears on the model first")
    return [_with_rows(call, max_m) for call in calls]


def _with_rows(call: Call, m: int) -> Call:
    fields = list(call.kind.layout.unpack(call.args))
    fields[call.kind.rows_field] = m
    return call._replace(args=call.kind.layout.pack(*fields))


def _warm_up(calls: list[Call], stream: int) -> int:
    packed = (ctypes.c_char_p * len(calls))(*(call.args for call in calls))
    return calls[0].kind.warm_up(packed, len(packed), stream)


def warm_up(target: nn.Module | Iterable[Callable[[], object]], max_m: int) -> None:
    """Compiles and loads, on all cores, the kernels for every number of rows (tokens) from 1 to `max_m`.

    `target` is a model with swapped layers, or sample calls: `[lambda: tilesweep.linear(x, w)]`. Nothing is
    launched.
    """
    calls = calls_of(target, max_m)
    for kind, device in dict.fromkeys((call.kind, call.device) for call in calls):
        alike = [call for call in calls if call.kind is kind and call.device == device]
        call_on_stream(_warm_up, alike, device)
