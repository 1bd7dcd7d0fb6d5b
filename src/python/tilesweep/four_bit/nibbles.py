"""Two 4-bit values in each byte, with the first in the low bits, as all checkpoints have them."""

import torch
from torch import Tensor, nn


def split(words: Tensor) -> Tensor:
    """A byte for each 4 bits along the last dimension."""
    pairs = words.contiguous().flatten().view(torch.uint8)
    width = 2 * words.element_size() * words.shape[-1]
    return torch.stack((pairs & 15, pairs >> 4), -1).view(*words.shape[:-1], width)


def join(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Undoes `split`, and fills each row's last word with zeros."""
    values = nn.functional.pad(values, (0, -values.shape[-1] % (2 * dtype.itemsize)))
    pairs = values[..., ::2] | values[..., 1::2] << 4
    return pairs.contiguous().flatten().view(dtype).view(*values.shape[:-1], -1)
