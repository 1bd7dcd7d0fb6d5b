"""Which config a call gets, and compiling ahead of time."""

import ctypes
import functools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypedDict

import torch
from torch import nn

from . import _library
from ._submit import Call, call_on_stream, recording
from .layers import Fp8Linear, Linear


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
    """
    with recording() as calls:
        function(*args, **kwargs)
    if not calls:
        raise ValueError(f"{function!r} made no call to tilesweep")
    call, api, text = calls[-1], _library.api, ctypes.c_char_p()
    ask = api.tilesweep_explain_quantize if call.quantizes else api.tilesweep_explain_gemm
    call_on_stream(lambda packed, stream: ask(packed, stream, ctypes.byref(text)), call.args, call.device)
    explanation: Explanation = json.loads(text.value or b"")
    return explanation


def _layer_calls(model: nn.Module) -> Iterator[Callable[[], object]]:
    types = (each.dtype for each in model.parameters() if each.dtype in (torch.bfloat16, torch.float16))
    activations = next(types, torch.bfloat16)
    for layer in model.modules():
        if isinstance(layer, (Linear, Fp8Linear)):
            typed = layer.weight if isinstance(layer, Linear) else layer.bias
            dtype = activations if typed is None else typed.dtype
            yield functools.partial(
                layer.forward, layer.weight.new_empty((1, layer.in_features), dtype=dtype)
            )


def _with_rows(call: Call, m: int) -> Call:
    layout = _library.QUANTIZE_ARGS if call.quantizes else _library.GEMM_ARGS
    fields = list(layout.unpack(call.args))
    fields[_library.M_FIELD] = m
    return call._replace(args=layout.pack(*fields))


def _warm_up(calls: list[Call], stream: int) -> int:
    arguments: list[object] = []
    for quantizes in (False, True):
        packed = [call.args for call in calls if call.quantizes == quantizes]
        arguments += [(ctypes.c_char_p * len(packed))(*packed), len(packed)]
    return int(_library.api.tilesweep_warm_up(*arguments, stream))


def warm_up(target: nn.Module | Iterable[Callable[[], object]], max_m: int) -> None:
    """Compiles and loads, on all cores, the kernels for every number of rows (tokens) from 1 to `max_m`.

    `target` is a model with swapped layers, or sample calls: `[lambda: tilesweep.linear(x, w)]`. Nothing is
    launched.
    """
    if max_m < 1:
        raise ValueError(f"max_m is {max_m}, but must be at least 1")
    with recording() as calls:
        for sample in _layer_calls(target) if isinstance(target, nn.Module) else target:
            sample()
    if not calls:
        raise ValueError("there is nothing to warm up: call swap_linears on the model first")
    for device in {call.device for call in calls}:
        call_on_stream(_warm_up, [_with_rows(call, max_m) for call in calls if call.device == device], device)
