"""Where the gated and grouped products are fast."""

import functools

import torch

GATE_RUN = 16  # The Hopper kernel takes a gated product only if its gates are a multiple of this many.


@functools.cache
def has_fast_kernels(device: torch.device) -> bool:
    """On other GPUs these run on the portable kernel, which is slower than PyTorch's separate products."""
    if device.type != "cuda":
        return device.type in ("cpu", "meta")
    return not torch.version.hip and torch.cuda.get_device_capability(device) == (9, 0)
