"""Hands packed calls to the library, on PyTorch's current stream."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch

from . import _library

GPU_BACKEND = _library.HIP if torch.version.hip else _library.CUDA


class Call(NamedTuple):
    quantizes: bool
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


def submit(quantizes: bool, args: bytes, device: int) -> bool:
    """Whether the call was launched, and not just recorded."""
    if (recorded := _recorded.get()) is not None:
        recorded.append(Call(quantizes, args, device))
        return False
    api = _library.api
    if quantizes:
        call_on_stream(api.tilesweep_quantize, args, device)
    else:
        call_on_stream(api.tilesweep_gemm if device < 0 else _gemm_on_gpu, args, device)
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
