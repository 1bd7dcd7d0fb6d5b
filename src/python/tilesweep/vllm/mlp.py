"""Moves an MLP's gated activation into the epilogue of the product before it.

This changes modules and not the compiled graph, because vLLM runs shared experts outside of it.
"""

import copy
import operator
from collections.abc import Mapping
from typing import Any

from torch import fx, nn
from vllm.model_executor.layers.activation import GeluAndMul, SiluAndMul
from vllm.model_executor.layers.linear import ColumnParallelLinear, ReplicatedLinear

from .._activations import Activation
from .linear import Product


class _ChildTracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return True


def _activation_of(module: nn.Module) -> Activation | None:
    if type(module) is SiluAndMul:
        return "silu"
    return "gelu_tanh" if type(module) is GeluAndMul and module.approximate == "tanh" else None


def _trace(parent: nn.Module) -> fx.Graph | None:
    """How `forward` connects the children, if that is the same for every input."""
    try:
        graph = _ChildTracer().trace(copy.copy(parent))  # Tracing may assign to attributes.
    except Exception:  # Model code fails in any way on the tracer's stand-ins for tensors.
        return None
    return graph if len(graph.find_nodes(op="placeholder")) == 1 else None


def _only_call(graph: fx.Graph, child: Any) -> fx.Node | None:
    calls = [node for node in graph.nodes if node.op == "call_module" and node.target == child]
    return calls[0] if len(calls) == 1 else None


def _sole_source(graph: fx.Graph, activation: str) -> str | None:
    """The child whose output goes to the child `activation` and nowhere else, and is all that goes there."""
    call = _only_call(graph, activation)
    if call is None or call.kwargs or len(call.all_input_nodes) != 1:
        return None
    source: fx.Node = call.all_input_nodes[0]
    if len(source.users) != 1:
        return None
    if source.target is operator.getitem and source.args[1] == 0:  # Most layers return a bias too.
        output, source = source, source.all_input_nodes[0]
        if any(user is not output and user.users for user in source.users):
            return None
    return str(source.target) if _only_call(graph, source.target) is source else None


def _returns_its_product(layer: nn.Module) -> bool:
    forward = type(layer).forward
    return forward is ReplicatedLinear.forward or (
        forward is ColumnParallelLinear.forward and not layer.gather_output
    )


def fuse_activations(parent: nn.Module, products: Mapping[nn.Module, Product]) -> int:
    """Fuses those among the children of `parent`, and counts them."""
    children = dict(parent.named_children())
    activations = {name: kind for name, child in children.items() if (kind := _activation_of(child))}
    if not activations or not products.keys() & children.values() or (graph := _trace(parent)) is None:
        return 0
    fused = 0
    for name, activation in activations.items():
        source = _sole_source(graph, name)
        layer = parent.get_submodule(source) if source else None
        if layer in products and products[layer].gates_quickly() and _returns_its_product(layer):
            products[layer].activation = activation
            setattr(parent, name, nn.Identity())
            fused += 1
    return fused
