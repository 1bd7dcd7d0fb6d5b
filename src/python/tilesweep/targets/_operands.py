"""Random operands for the targets, and the products that they are checked against."""

import torch

Block = tuple[int, int]  # The rows and columns that share a scale.


def random_matrix(rows: int, columns: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.randn(rows, columns, device=device).to(dtype)


def random_scales(rows: int, columns: int, block: Block, device: torch.device) -> torch.Tensor:
    """They differ by up to 4 times, so that a kernel that takes the wrong one is far off."""
    return torch.empty(-(-rows // block[0]), -(-columns // block[1]), device=device).uniform_(-1, 1).exp2_()


def dequantized(codes: torch.Tensor, scales: torch.Tensor, block: Block) -> torch.Tensor:
    rows, columns = (torch.arange(size, device=codes.device) for size in codes.shape)
    return codes.float() * scales[rows // block[0]][:, columns // block[1]]


def scaled_operands(
    m: int, n: int, k: int, fp8: torch.dtype, block: Block, device: torch.device
) -> tuple[torch.Tensor, ...]:
    """X, W, and their scales. Each row of X has scales of its own."""
    x, w = (random_matrix(rows, k, fp8, device) for rows in (m, n))
    return x, w, random_scales(m, k, (1, block[1]), device), random_scales(n, k, block, device) / k**0.5


def scaled_product(
    x: torch.Tensor, w: torch.Tensor, x_scale: torch.Tensor, w_scale: torch.Tensor, block: Block
) -> torch.Tensor:
    return dequantized(x, x_scale, (1, block[1])) @ dequantized(w, w_scale, block).T
