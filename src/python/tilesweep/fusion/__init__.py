"""Runs layers that share an input as one product: Q, K and V, or gate and up with their activation."""

from .modules import FusedModule, fuse

__all__ = ["FusedModule", "fuse"]
