"""Tensors that follow each other in memory, so that a kernel can read them as one."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor


@functools.lru_cache(maxsize=8192)
def _tensor_at(address: int, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """It does not own its memory, so it keeps no weights alive."""
    size = torch.Size(shape).numel() * dtype.itemsize
    storage = torch._C._construct_storage_from_data_pointer(address, device, size)
    return torch.empty(0, dtype=dtype, device=device).set_(storage, 0, shape)


def joined(parts: Sequence[Tensor]) -> Tensor | None:
    """`torch.cat(parts)` without a copy, if they lie like that. It is valid only while they stay there."""
    first = parts[0]
    dtype, device, inner = first.dtype, first.device, first.shape[1:]
    start = end = first.data_ptr()
    rows = 0
    for part in parts:
        shape = part.shape
        if part.data_ptr() != end or not part.is_contiguous() or part.is_neg():
            return None
        if part.dtype is not dtype or shape[1:] != inner or part.device != device:
            return None
        end += part.nbytes
        rows += shape[0]
    return _tensor_at(start, (rows, *inner), dtype, device) if start else None


def can_move(tensor: Tensor) -> bool:
    """Not if it is part of a larger buffer, as some optimisers make, or in memory of a special kind."""
    if tensor.is_cpu and (tensor.is_shared() or tensor.is_pinned()):
        return False
    return tensor.untyped_storage().nbytes() == tensor.nbytes


def adjacent_copies(parts: Sequence[Tensor]) -> list[Tensor]:
    """Copies in one allocation, which lasts as long as any of them.

    Each has a storage of its own. safetensors and accelerate take tensors that share one for tied weights,
    and would save only the first.
    """
    device = parts[0].device
    whole = torch.empty(sum(part.nbytes for part in parts), dtype=torch.uint8, device=device)
    copies, start = [], 0
    for part in parts:
        storage = whole.untyped_storage()[start : start + part.nbytes]
        with torch.inference_mode(part.is_inference()), torch.no_grad():
            copy = torch.empty(0, dtype=part.dtype, device=device).set_(storage, 0, part.shape)
            copies.append(copy.copy_(part))
        start += part.nbytes
    return copies
