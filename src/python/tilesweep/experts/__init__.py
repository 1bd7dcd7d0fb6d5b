"""The experts of transformers' mixture-of-experts models, on tilesweep.moe."""

from .module import Experts

__all__ = ["Experts"]
