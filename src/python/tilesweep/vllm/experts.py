"""vLLM's routed experts on tilesweep.moe. Routing, shared experts and the all-reduce stay with vLLM."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from vllm.model_executor.layers.fused_moe.config import FUSED_MOE_UNQUANTIZED_CONFIG

from .._activations import Activation
from ..functional import moe
from .expert_weights import ExpertWeights, expert_weights_of

_SWIGLU_OAI = {"swiglu_alpha": 1.702, "swiglu_beta": 1.0, "swiglu_limit": 7.0}


class Experts:
    """Computes one layer."""

    def __init__(self, weights: ExpertWeights, activation: Activation) -> None:
        self.weights, self.activation, self.format = weights, activation, weights.format

    def run(self, layer: nn.Module, x: Tensor, topk_ids: Tensor, topk_weights: Tensor) -> Tensor:
        if layer.expert_map is not None:  # The experts of other ranks become -1.
            topk_ids = layer.expert_map[topk_ids]
        if layer.apply_router_weight_on_input:  # There is one expert for each token.
            x, topk_weights = x * topk_weights.to(x.dtype), torch.ones_like(topk_weights)
        (gate_up, gate_up_scale), (down, down_scale) = (
            self.weights.get(layer, each) for each in ("w13", "w2")
        )
        return moe(
            *(x, gate_up, down, topk_ids, topk_weights, gate_up_scale, down_scale),
            activation=self.activation,
            gate_up_bias=getattr(layer, "w13_bias", None),
            down_bias=getattr(layer, "w2_bias", None),
        )

    def run_sample(self, layer: nn.Module) -> Tensor:
        form, device = layer.moe_config, self.weights.get(layer, "w2")[0].device
        x = torch.zeros(1, form.hidden_dim, dtype=form.in_dtype, device=device)
        ids = torch.zeros(1, form.experts_per_token, dtype=torch.int32, device=device)
        return self.run(layer, x, ids, ids.float())


@functools.cache
def _extended(method: Any) -> type:
    """A subclass of vLLM's method that replaces what comes after loading."""

    class Method(method):
        experts: Experts
        is_monolithic = skip_forward_padding = has_unpadded_output = False

        def process_weights_after_loading(self, layer: nn.Module) -> None:
            self.experts.weights.prepare(layer, super().process_weights_after_loading)
            self.moe_kernel = None

        def get_fused_moe_quant_config(self, layer: nn.Module) -> Any:
            return FUSED_MOE_UNQUANTIZED_CONFIG  # vLLM is not to quantise the input.

        def maybe_make_prepare_finalize(self, routing_tables: object = None) -> None:
            """Tokens stay on their rank."""

        def apply(
            self, layer: nn.Module, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, **_: Any
        ) -> Tensor:
            return self.experts.run(layer, x, topk_ids, topk_weights)

    Method.__name__ = method.__name__  # vLLM's weight loader goes by it.
    return Method


def _activation_of(layer: nn.Module) -> Activation | None:
    name = layer.activation.value
    given = {key: value for key in _SWIGLU_OAI if (value := getattr(layer, key, None)) is not None}
    if name in ("silu", "gelu_tanh") and not given:
        return name
    return "swigluoai" if name == "swigluoai" and given.items() <= _SWIGLU_OAI.items() else None


def take_experts(layer: nn.Module, config: Any) -> Experts | str:
    """Moves a layer to our kernels and returns what computes it, or else says what kind of layer it left."""
    form, method = layer.moe_config, layer.quant_method
    if form.moe_backend != "auto":
        return f"MoE for --moe-backend {form.moe_backend}"
    if form.dp_size > 1 or form.pcp_size > 1 or form.is_sequence_parallel:
        return "MoE with tokens from other ranks"
    if config.parallel_config.enable_eplb:
        return "MoE with load balancing"
    if getattr(form, "require_partial_expert_execution", False):
        return "MoE with substituted experts"
    if (activation := _activation_of(layer)) is None:
        return f"MoE with this form of {layer.activation.value}"
    weights = expert_weights_of(layer, interleaved=activation == "swigluoai")
    if isinstance(weights, str):
        return f"MoE {weights}"
    experts = Experts(weights, activation)
    method.__class__, method.experts = _extended(method.__class__), experts
    return experts
