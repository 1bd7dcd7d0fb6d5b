"""Takes the layers of one model, says which, and compiles their kernels."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from vllm.config import CompilationMode
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.layernorm import RMSNorm
from vllm.model_executor.layers.linear import LinearBase, RowParallelLinear
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead, VocabParallelEmbedding
from vllm.model_executor.models.interfaces import supports_multimodal

from ..planning import warm_up
from ..steps import rms_norm
from .experts import Experts, take_experts
from .linear import Product, take_linear
from .mlp import fuse_activations


def _text_modules(model: nn.Module) -> list[nn.Module]:
    """Vision and audio towers are left out: no table is tuned for their layers or their numbers of rows."""
    if not supports_multimodal(model):
        return list(model.modules())
    try:
        text = list(model.get_language_model().modules())
    except NotImplementedError:
        return []
    return list(
        dict.fromkeys([*text, *(each for each in model.children() if isinstance(each, ParallelLMHead))])
    )


class TakenLayers:
    """Moves every layer that it can to our kernels. The model's weights must not be loaded yet."""

    def __init__(self, model: nn.Module, config: Any, dtype: torch.dtype) -> None:
        self._config, self._dtype = config, dtype
        self._products: dict[nn.Module, Product] = {}
        self._experts: dict[nn.Module, Experts] = {}
        self._left: Counter[str] = Counter()
        modules = _text_modules(model)
        # A model without a head of its own multiplies by its embeddings.
        has_head = any(isinstance(each, ParallelLMHead) for each in modules)
        head_type = ParallelLMHead if has_head else VocabParallelEmbedding
        for layer in modules:
            if isinstance(layer, RoutedExperts):
                self._note(layer, take_experts(layer, config), self._experts)
            elif isinstance(layer, (LinearBase, head_type)):
                self._note(layer, take_linear(layer, config, dtype), self._products)
        self._activations = sum(fuse_activations(each, self._products) for each in modules)
        self._norm_widths = {each.hidden_size for each in modules if isinstance(each, RMSNorm)}

    def _note(self, layer: nn.Module, outcome: Any, taken: dict[nn.Module, Any]) -> None:
        if isinstance(outcome, str):
            self._left[outcome] += 1
        else:
            taken[layer] = outcome

    def summary(self) -> str:
        kinds = Counter(
            f"{product.format} {'linear' if isinstance(layer, LinearBase) else 'head'}"
            for layer, product in self._products.items()
        )
        kinds.update(f"{experts.format} MoE" for experts in self._experts.values())
        taken = ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none"
        left = ", ".join(f"{count} {reason}" for reason, count in self._left.items()) or "none"
        return (
            f"tilesweep takes layers: {taken}. Fused activations: {self._activations}. Left to vLLM: {left}."
        )

    def warm_up(self) -> None:
        """Compiles for every batch size, so that neither a capture nor a request waits for the compiler."""
        samples = [*self._product_samples(), *self._norm_samples()]
        samples += [functools.partial(experts.run_sample, layer) for layer, experts in self._experts.items()]
        if samples:
            warm_up(samples, self._config.scheduler_config.max_num_batched_tokens)

    def _row(self, layer: nn.Module, width: int) -> torch.Tensor:
        return torch.zeros(1, width, dtype=self._dtype, device=next(layer.parameters()).device)

    def _product_samples(self) -> Iterator[Callable[[], object]]:
        for layer, product in self._products.items():
            other_rank_adds = isinstance(layer, RowParallelLinear) and layer.tp_rank > 0
            skips = other_rank_adds or getattr(layer, "skip_bias_add", False)
            bias = None if skips else getattr(layer, "bias", None)
            yield functools.partial(product.apply_weights, layer, self._row(layer, product.k), bias)

    def _norm_samples(self) -> Iterator[Callable[[], object]]:
        """Whatever `fuse_norms` could call. It does not run when a graph comes from vLLM's cache."""
        if self._config.compilation_config.mode != CompilationMode.VLLM_COMPILE:
            return
        inputs = {(product.k, product.quantize): layer for layer, product in self._products.items()}
        for (width, quantize), layer in inputs.items():
            if width not in self._norm_widths:
                continue
            x = self._row(layer, width)
            scale = x.new_ones(1, dtype=torch.float32) if quantize == "tensor" else None
            for residual in (None, x):
                yield functools.partial(rms_norm, x, x[0], 1e-6, residual)
                yield functools.partial(rms_norm, x, x[0], 1e-6, residual, quantize=quantize, scale=scale)
