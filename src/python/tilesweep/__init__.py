"""Tuned matrix kernels for PyTorch. docs/pytorch.md and docs/python-kernels.md are the manual."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._library import TableError, TilesweepError
    from .four_bit.gpt_oss import read_gpt_oss_experts
    from .four_bit.packed import PackedWeight, pack_4bit
    from .functional import grouped_linear, linear, moe, quantize_rowwise, scaled_linear
    from .layers import FourBitLinear, Fp8Linear, Linear, quantize_weight
    from .planning import explain, warm_up
    from .report import SwapReport, swap_report
    from .steps import gated_activation, quantize_static, rms_norm
    from .swap import swap_linears
    from .tables import get_config
    from .tunable import Problem, Tunable
    from .tuning import tune, use_tables

__all__ = [
    "FourBitLinear",
    "Fp8Linear",
    "Linear",
    "PackedWeight",
    "Problem",
    "SwapReport",
    "TableError",
    "TilesweepError",
    "Tunable",
    "explain",
    "gated_activation",
    "get_config",
    "grouped_linear",
    "linear",
    "moe",
    "pack_4bit",
    "quantize_rowwise",
    "quantize_static",
    "quantize_weight",
    "read_gpt_oss_experts",
    "rms_norm",
    "scaled_linear",
    "swap_linears",
    "swap_report",
    "tune",
    "use_tables",
    "warm_up",
]

_MODULES = {
    "._library": ("TableError", "TilesweepError"),
    ".four_bit.gpt_oss": ("read_gpt_oss_experts",),
    ".four_bit.packed": ("PackedWeight", "pack_4bit"),
    ".functional": ("grouped_linear", "linear", "moe", "quantize_rowwise", "scaled_linear"),
    ".layers": ("FourBitLinear", "Fp8Linear", "Linear", "quantize_weight"),
    ".planning": ("explain", "warm_up"),
    ".report": ("SwapReport", "swap_report"),
    ".steps": ("gated_activation", "quantize_static", "rms_norm"),
    ".swap": ("swap_linears",),
    ".tables": ("get_config",),
    ".tunable": ("Problem", "Tunable"),
    ".tuning": ("tune", "use_tables"),
}

if not TYPE_CHECKING:
    # The command line and a Tunable's file need neither PyTorch nor libtilesweep, so nothing loads early.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("._library", __name__).version()
        for module, names in _MODULES.items():
            if name in names:
                return globals().setdefault(name, getattr(importlib.import_module(module, __name__), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
