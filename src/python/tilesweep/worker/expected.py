"""The reference's outputs, and how far a candidate's may be from them."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..tunable import Problem, Tunable
from .memory import checksum

# A shorter row says too little about its own scale.
_SHORTEST_ROW = 32


def _tolerance_of(dtype: torch.dtype, *, is_output: bool, on_gpu: bool) -> tuple[float, float]:
    """The error that a type explains: as a share of the element, and of its row's standard deviation."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0.0, 0.0
    if dtype.itemsize == 1:  # The tensor cores add FP8 products with few bits.
        return (torch.finfo(dtype).eps if is_output else 2**-6), 2**-4
    epsilon = torch.finfo(dtype).eps
    if epsilon == torch.finfo(torch.float32).eps:
        return (2**-9, 2**-7) if on_gpu else (2e-5, 1e-4)  # Triton multiplies in TF32 by default.
    return (2 * epsilon, 4 * epsilon) if dtype.itemsize == 2 else (1e-10, 1e-10)


def _widened(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    tensor = tensor.detach()
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).to(dtype)


def _row_scale(values: torch.Tensor) -> torch.Tensor:
    if values.numel() < _SHORTEST_ROW:
        return values.square().mean().sqrt()
    rows = values if values.shape[-1] >= _SHORTEST_ROW else values.flatten()
    return rows.std(-1, keepdim=True)


class Expected:
    """One output."""

    def __init__(
        self, output: torch.Tensor, inputs: Sequence[torch.Tensor], tunable: Tunable, problem: Problem
    ) -> None:
        self._problem = problem
        self._shape, self._dtype = output.shape, output.dtype
        self._is_exact = not (output.is_floating_point() or output.is_complex())
        wide = self._is_exact or output.dtype in (torch.float64, torch.complex128)
        self._values = _widened(output, torch.float64 if wide else torch.float32).contiguous().clone()
        # Doubles do not hold every 64-bit integer.
        self._integers = output.detach().clone() if self._is_exact and output.itemsize == 8 else None
        self._input_dtypes = {tensor.dtype for tensor in inputs}
        self._on_gpu = any(tensor.is_cuda for tensor in inputs)
        self._tunable = tunable
        self._limits: dict[torch.dtype, torch.Tensor] = {}
        self._checksums = [(self._values, checksum(self._values))]
        self._limit(output.dtype)
        self.bytes = 2 * self._values.nbytes

    def is_all_nan(self) -> bool:
        return self._values.numel() > 0 and bool(self._values.isnan().all())

    def is_intact(self) -> bool:
        return all(torch.equal(checksum(tensor), known) for tensor, known in self._checksums)

    def _limit(self, dtype: torch.dtype) -> torch.Tensor:
        """Each element's greatest error. The coarsest of the outputs' and the inputs' types decides."""
        if dtype not in self._limits:
            kinds = [(dtype, True), (self._dtype, True)]
            kinds += [] if self._is_exact else [(kind, False) for kind in self._input_dtypes]
            tolerances = [_tolerance_of(kind, is_output=out, on_gpu=self._on_gpu) for kind, out in kinds]
            rtol, share = map(max, zip(*tolerances, strict=True))
            finite = self._values.nan_to_num(0, 0, 0)
            atol: Any = self._tunable.atol
            if callable(atol):
                atol = atol(self._problem, finite)
            if atol is None:
                # One step between subnormal numbers is always forgiven.
                step = torch.finfo(dtype).tiny * torch.finfo(dtype).eps if dtype.is_floating_point else 0
                atol = share * _row_scale(finite).nan_to_num(0, 0, 0) + step
            limit = finite.abs().mul_(rtol if self._tunable.rtol is None else self._tunable.rtol).add_(atol)
            self._limits[dtype] = limit
            self._checksums.append((limit, checksum(limit)))
        return self._limits[dtype]

    def mismatch(self, output: torch.Tensor) -> str | None:
        if output.shape != self._shape or output.is_complex() != self._dtype.is_complex:
            return f"is {output.dtype} {list(output.shape)}, but should be {self._dtype} {list(self._shape)}"
        values = _widened(output, self._values.dtype).to(self._values.device)
        limit = self._limit(output.dtype)
        right = (values - self._values).abs_() <= limit
        if self._integers is not None and output.dtype == self._dtype:
            right &= (output.to(values.device) == self._integers) | (limit > 0)
        if right.all():
            return None
        right |= (values.isinf() & (values == self._values)) | (values.isnan() & self._values.isnan())
        wrong = ~right
        if (count := int(wrong.sum())) == 0:
            return None
        first, index = int(wrong.flatten().to(torch.uint8).argmax()), list[int]()
        for size in reversed(wrong.shape):
            first, place = divmod(first, size)
            index.insert(0, place)
        got, wanted, allowed = (float(tensor[tuple(index)]) for tensor in (values, self._values, limit))
        hint = "; memory that nothing has written holds NaN" if math.isnan(got) else ""
        return (
            f"has {count} of {wrong.numel()} elements wrong; the first, at {index}, is {got:.7g} "
            f"but should be {wanted:.7g} within {allowed:.3g}{hint}"
        )
