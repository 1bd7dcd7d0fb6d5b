"""Tuned matrix kernels for PyTorch. docs/pytorch.md is the manual."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._library import TableError, TilesweepError
    from .functional import grouped_linear, linear, quantize_rowwise, scaled_linear
    from .layers import Fp8Linear, Linear, quantize_weight
    from .planning import explain, warm_up
    from .report import SwapReport, swap_report
    from .swap import swap_linears
    from .tuning import tune, use_tables

__all__ = [
    "Fp8Linear",
    "Linear",
    "SwapReport",
    "TableError",
    "TilesweepError",
    "explain",
    "grouped_linear",
    "linear",
    "quantize_rowwise",
    "quantize_weight",
    "scaled_linear",
    "swap_linears",
    "swap_report",
    "tune",
    "use_tables",
    "warm_up",
]

if not TYPE_CHECKING:
    # The command line starts in this package too, and must neither need PyTorch nor wait for it to load.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("._library", __name__).version()
        if name in __all__:
            for module in ("._library", ".functional", ".layers", ".planning", ".report", ".swap", ".tuning"):
                if name in (names := vars(importlib.import_module(module, __name__))):
                    return globals().setdefault(name, names[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
