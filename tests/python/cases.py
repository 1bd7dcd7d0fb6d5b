"""A random call of each family, with its answer worked out by PyTorch in float64."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tilesweep
import torch
from torch import Tensor

GEMMS = [
    "GEMM-A16W16",
    "GEMM-A8W8",
    "GEMM-A8W8_BLOCKSCALE",
    "GROUPED_GEMM-A16W16",
    "GROUPED_GEMM-A8W8_BLOCKSCALE",
]
FAMILIES = [*GEMMS, "QUANT_ROWWISE"]
FP8 = torch.float8_e4m3fn


@dataclasses.dataclass
class Case:
    function: Callable[..., Any]
    operands: list[Tensor]
    answer: Callable[[], Tensor]

    def run(self, **options: Any) -> Tensor:
        return self.as_tensor(self.function(*self.operands, **options))

    def as_tensor(self, result: Any) -> Tensor:
        return result if isinstance(result, Tensor) else result[0].float() * result[1][..., None]

    def check(self, result: Tensor) -> None:
        if self.function is tilesweep.quantize_rowwise:  # FP8 has three bits of mantissa.
            torch.testing.assert_close(result.double(), self.answer(), rtol=2**-4, atol=1e-4)
        else:
            assert_rounded(result, self.answer())


def assert_rounded(result: Tensor, exact: Tensor) -> None:
    """Allows for rounding the result, and for sums that are kept with a tensor core's precision."""
    slack = 2e-3 * exact.abs().mean().item() if exact.numel() else 0
    torch.testing.assert_close(
        result.double(), exact.double(), rtol=torch.finfo(result.dtype).eps, atol=slack
    )


def error(result: Tensor, exact: Tensor) -> float:
    return ((result.float() - exact.float()).norm() / exact.float().norm()).item()


def make_case(family: str, m: int, n: int, k: int, device: str) -> Case:
    def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
        return torch.randn(shape, device=device).to(dtype)

    def scales(*shape: int) -> Tensor:
        return torch.rand(shape, device=device) + 0.5

    if family == "QUANT_ROWWISE":
        x = random(m, k)
        return Case(tilesweep.quantize_rowwise, [x], x.double)
    groups = (4,) if "GROUPED" in family else ()
    dtype = FP8 if "A8W8" in family else torch.bfloat16
    x, w, bias = random(m, k, dtype=dtype), random(*groups, n, k, dtype=dtype), random(n)
    factors = []
    if "BLOCKSCALE" in family:
        factors = [scales(m, -(-k // 128)), scales(*groups, -(-n // 128), -(-k // 128))]
    elif "A8W8" in family:
        factors = [scales(m), scales(n)]
    ends = [m // 5, m // 5, m - m // 3, m]

    def answer() -> Tensor:
        left, right = x.double(), w.double()
        if "BLOCKSCALE" in family:
            left = left * factors[0].repeat_interleave(128, -1)[:, :k]
            right = right * factors[1].repeat_interleave(128, -1).repeat_interleave(128, -2)[..., :n, :k]
        elif factors:
            left, right = left * factors[0][:, None], right * factors[1][:, None]
        if not groups:
            return left @ right.T + bias.double()
        return torch.cat(
            [rows @ one.T for rows, one in zip(left.tensor_split(ends[:-1]), right, strict=True)]
        )

    if groups:
        offsets = torch.tensor(ends, dtype=torch.int32, device=device)
        return Case(tilesweep.grouped_linear, [x, w, offsets, *factors], answer)
    return Case(tilesweep.scaled_linear if factors else tilesweep.linear, [x, w, *factors, bias], answer)
