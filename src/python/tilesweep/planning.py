"""Which config a call gets, and compiling ahead of time."""

import copy
import ctypes
import functools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypedDict

import torch
from torch import nn

from . import _hooks
from ._eager import HALF_TYPES
from ._submit import MOE, Call, call_on_stream, recording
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


def _layer_calls(model: nn.Module) -> Iterator[Callable[[], object]]:
    activations = next((each.dtype for each in model.parameters() if each.dtype in HALF_TYPES), None)
    offloaded = _hooks.offloaded_layers(model)
    for name, layer in model.named_modules():
        if not isinstance(layer, SwappedLayer):
            continue
        typed = layer.weight if isinstance(layer, Linear) else layer.bias
        dtype = (activations or layer.activation_dtype) if typed is None else typed.dtype
        if isinstance(layer, FourBitLinear) and layer.packing.format == "int4":
            dtype = layer.packing.scale_dtype
        device = offloaded.get(layer, layer.weight.device)
        if torch.device(device).type == "meta":
            raise ValueError(f"{name or 'the layer'} is on the meta device: load its weights first")
        yield functools.partial(_call_layer, layer, dtype, device)


def _call_layer(layer: SwappedLayer, dtype: torch.dtype, device: torch.device) -> object:
    x = torch.empty((1, layer.in_features), dtype=dtype, device=device)
    if (
        isinstance(layer, Linear) and layer.weight.is_meta
    ):  # An offloaded weight need not be fetched for this.
        own = {name: torch.empty_like(each, device=device) for name, each in layer.named_parameters()}
        layer = copy.copy(layer)
        layer._parameters = layer._parameters | own
        return Linear.forward(layer, x)
    return layer.forward(x)


def calls_of(target: nn.Module | Iterable[Callable[[], object]], max_m: int) -> list[Call]:
    """What a model's swapped layers, or sample calls, would launch for `max_m` rows."""
    if max_m < 1:
        raise ValueError(f"max_m is {max_m}, but must be at least 1")
    samples = list(_layer_calls(target) if isinstance(target, nn.Module) else target)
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
