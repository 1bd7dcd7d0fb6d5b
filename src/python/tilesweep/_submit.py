"""Hands packed calls to the library, on PyTorch's current stream."""

import contextlib
import ctypes
import struct
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch

from . import _library

GPU_BACKEND = _library.HIP if torch.version.hip else _library.CUDA
_WORKSPACE_ALIGNMENT = 256


class Kind(NamedTuple):
    """One of the library's argument structs, and the functions that take it."""

    layout: struct.Struct
    rows_field: int  # Which of its fields counts the rows or tokens.
    on_cpu: Callable[[bytes, int], int]
    on_gpu: Callable[[bytes, int], int]
    explain: Callable[..., int]
    warm_up: Callable[..., int]


class Call(NamedTuple):
    kind: Kind
    args: bytes
    device: int  # A GPU's index, or -1 for the CPU.


_recorded: ContextVar[list[Call] | None] = ContextVar("tilesweep_recorded", default=None)


def call_on_stream(function: Callable[[Any, int], int], args: object, device: int) -> None:
    """Runs `function(args, stream)` and raises if it fails."""
    stream = 0 if device < 0 else torch._C._cuda_getCurrentRawStream(device)
    if device < 0 or device == torch._C._cuda_getDevice():
        status = function(args, stream)
    else:  # A default stream does not say whose it is.
        with torch.cuda.device(device):
            status = function(args, stream)
    if status:
        raise _library.failure(status)


def _gemm_on_gpu(args: bytes, stream: int) -> int:
    """A captured call takes its workspace from the graph's memory pool, which the graph's other calls reuse.

    Any other call uses the one that the library keeps for its stream.
    """
    api = _library.api
    if torch._C._cuda_isCurrentStreamCapturing():
        size = ctypes.c_size_t()
        if status := api.tilesweep_gemm_workspace_size(args, stream, ctypes.byref(size)):
            return int(status)
        if size.value:
            workspace = torch.empty(size.value, dtype=torch.uint8, device="cuda")
            fields, start = _library.WORKSPACE_FIELDS, _library.WORKSPACE_OFFSET
            args = args[:start] + fields.pack(workspace.data_ptr(), size.value) + args[start + fields.size :]
    return int(api.tilesweep_gemm(args, stream))


def _moe(args: bytes, stream: int, device: str = "cpu") -> int:
    """The workspace comes from PyTorch's allocator, and so during a capture from the graph's pool."""
    api, size, fields = _library.api, ctypes.c_size_t(), _library.WORKSPACE_FIELDS
    if status := api.tilesweep_moe_workspace_size(args, ctypes.byref(size)):
        return int(status)
    workspace = torch.empty(size.value + _WORKSPACE_ALIGNMENT, dtype=torch.uint8, device=device)
    address = workspace.data_ptr()
    address += -address % _WORKSPACE_ALIGNMENT
    return int(api.tilesweep_moe(args[: -fields.size] + fields.pack(address, size.value), stream))


def _function(name: str) -> Callable[..., int]:
    """It is looked up at each call, since the library may be loaded again."""

    def call(*arguments: object) -> int:
        return int(getattr(_library.api, name)(*arguments))

    return call


GEMM = Kind(
    _library.GEMM_ARGS,
    rows_field=5,
    on_cpu=_function("tilesweep_gemm"),
    on_gpu=_gemm_on_gpu,
    explain=_function("tilesweep_explain_gemm"),
    warm_up=lambda calls, count, stream: _library.api.tilesweep_warm_up(calls, count, None, 0, stream),
)
QUANTIZE = Kind(
    _library.QUANTIZE_ARGS,
    rows_field=5,
    on_cpu=_function("tilesweep_quantize"),
    on_gpu=_function("tilesweep_quantize"),
    explain=_function("tilesweep_explain_quantize"),
    warm_up=lambda calls, count, stream: _library.api.tilesweep_warm_up(None, 0, calls, count, stream),
)
STEP = Kind(
    _library.STEP_ARGS,
    rows_field=5,
    on_cpu=_function("tilesweep_step"),
    on_gpu=_function("tilesweep_step"),
    explain=_function("tilesweep_explain_step"),
    warm_up=_function("tilesweep_warm_up_steps"),
)
MOE = Kind(
    _library.MOE_ARGS,
    rows_field=7,
    on_cpu=_moe,
    on_gpu=lambda args, stream: _moe(args, stream, "cuda"),
    explain=_function("tilesweep_explain_moe"),
    warm_up=_function("tilesweep_warm_up_moe"),
)


def submit(kind: Kind, args: bytes, device: int) -> bool:
    """Whether the call was launched, and not just recorded."""
    if (recorded := _recorded.get()) is not None:
        recorded.append(Call(kind, args, device))
        return False
    call_on_stream(kind.on_cpu if device < 0 else kind.on_gpu, args, device)
    return True


@contextlib.contextmanager
def recording() -> Iterator[list[Call]]:
    """Collects this thread's calls in place of launching them."""
    calls: list[Call] = []
    token = _recorded.set(calls)
    try:
        with torch.no_grad():
            yield calls
    finally:
        _recorded.reset(token)
