"""Replaces vLLM's RMS norms in a compiled graph by ours, with the quantisation that follows them."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import fx

from .. import steps  # noqa: F401, since it defines the operators.
from .._eager import HALF_TYPES

_NORM, _ADD_NORM = "vllm_ir::rms_norm", "vllm_ir::fused_add_rms_norm"
_VIEWS = ("aten::view", "aten::reshape", "aten::alias")
# Inductor writes the kernels for these, and fuses neighbours.
_GENERATED = ("aten::", "prims::", "vllm_ir::")


class _Quantization(NamedTuple):
    kind: str | None = None
    scale: Any = None


def _name(node: fx.Node) -> str:
    return node.target.name() if isinstance(node.target, torch._ops.OpOverload) else ""


def _producer(node: fx.Node) -> fx.Node:
    passes_on = node.target is operator.getitem or _name(node) in _VIEWS
    return _producer(node.all_input_nodes[0]) if passes_on else node


def _consumers(node: fx.Node) -> Iterator[fx.Node]:
    for user in node.users:
        yield from _consumers(user) if _name(user) in _VIEWS else (user,)


def _results(node: fx.Node, index: int) -> list[fx.Node]:
    return [user for user in node.users if user.target is operator.getitem and user.args[1] == index]


def _quantization_by(node: fx.Node) -> _Quantization:
    if _name(node) == "tilesweep::quantize" and node.args[1] is None:
        return _Quantization("row" if node.args[2] is None else "block")
    if _name(node) == "tilesweep::quantize_static" and node.all_input_nodes[1].op == "placeholder":
        return _Quantization("tensor", node.args[1])
    return _Quantization()


def _suits(x: fx.Node, residual: fx.Node | None, weight: fx.Node | None) -> bool:
    # A computed weight, such as Gemma's 1 + w, would need a kernel of its own.
    if weight is None or _producer(weight).op != "placeholder":
        return False
    rows, scales = x.meta["val"], weight.meta["val"]
    addend = (residual or x).meta["val"]
    same_type = rows.dtype in HALF_TYPES and rows.dtype == scales.dtype == addend.dtype
    return same_type and scales.dim() == 1 and rows.dim() == addend.dim() == 2


def _call(graph: fx.Graph, target: Any, *args: Any) -> fx.Node:
    node = graph.call_function(target, args)
    values = fx.map_arg(args, lambda each: each.meta["val"])
    with torch._guards.detect_fake_mode(values):
        node.meta["val"] = target(*values)
    return node


def _fuse(graph: fx.Graph, norm: fx.Node) -> None:
    adds = _name(norm) == _ADD_NORM
    args: tuple[Any, ...] = norm.args if adds else (norm.args[0], None, *norm.args[1:])
    x, residual, weight, eps, *partial_width = args
    if norm.kwargs or any(partial_width) or not _suits(x, residual, weight):
        return
    outputs = _results(norm, 0) if adds else [norm]
    users = [user for output in outputs for user in output.users]
    wanted = {_quantization_by(user) for user in users}
    quantize, scale = wanted.pop() if len(wanted) == 1 else _Quantization()
    neighbours = [_producer(x), *(each for output in outputs for each in _consumers(output))]
    if quantize is None and any(_name(each).startswith(_GENERATED) for each in neighbours):
        return

    # For each result of our operator, the nodes that it replaces.
    if quantize in ("row", "block"):
        replaced = [[each for user in users for each in _results(user, index)] for index in (0, 1)]
    else:
        replaced = [users if quantize else outputs]
    replaced += [_results(norm, 1)] if adds else []
    with graph.inserting_before(norm):
        fused = _call(graph, torch.ops.tilesweep.rms_norm.default, x, weight, eps, residual, quantize, scale)
        for index, nodes in enumerate(replaced):
            result = _call(graph, operator.getitem, fused, index)
            for node in nodes:
                node.replace_all_uses_with(result)
    _erase(graph, norm)


def _erase(graph: fx.Graph, node: fx.Node) -> None:
    for user in list(node.users):
        _erase(graph, user)
    graph.erase_node(node)


def fuse_norms(graph: fx.Graph) -> None:
    """Takes a norm whose output is only quantised, or that Inductor could fuse with no neighbour.

    That leaves the norms of attention heads, which are next to the rotary embedding. A norm that vLLM has
    fused into an all-reduce is no longer in the graph.
    """
    if any(_name(node).startswith("tilesweep::") for node in graph.nodes):
        for norm in [node for node in graph.nodes if _name(node) in (_NORM, _ADD_NORM)]:
            _fuse(graph, norm)
