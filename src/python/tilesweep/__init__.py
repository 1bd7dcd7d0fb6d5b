"""Tuned matrix kernels for PyTorch. docs/library.md is the manual."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._library import TableError, TilesweepError
    from .functional import grouped_linear, linear, quantize_rowwise, scaled_linear
    from .layers import Fp8Linear, Linear, quantize_weight, swap_linears
    from .planning import explain, warm_up

__all__ = [
    "Fp8Linear",
    "Linear",
    "TableError",
    "TilesweepError",
    "explain",
    "grouped_linear",
    "linear",
    "quantize_rowwise",
    "quantize_weight",
    "scaled_linear",
    "swap_linears",
    "warm_up",
]

if not TYPE_CHECKING:
    # The command line starts in this package too, and must neither need PyTorch nor wait for it to load.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("._library", __name__).version()
        if name in __all__:
            for module in ("._library", ".functional", ".layers", ".planning"):
                if name in (names := vars(importlib.import_module(module, __name__))):
                    return globals().setdefault(name, names[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
