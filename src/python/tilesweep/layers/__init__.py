"""Layers that run on the kernels. Each format of quantised weights is a subclass of QuantizedLinear."""

from .base import SwappedLayer
from .dense import Linear
from .four_bit import FourBitLinear
from .fp8 import Fp8Linear, Scaling, quantize_weight
from .quantized import FORMATS, QuantizedLinear

__all__ = [
    "FORMATS",
    "FourBitLinear",
    "Fp8Linear",
    "Linear",
    "QuantizedLinear",
    "Scaling",
    "SwappedLayer",
    "quantize_weight",
]
