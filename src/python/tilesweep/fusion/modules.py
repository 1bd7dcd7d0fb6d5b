"""Modules whose `forward` runs some of their layers as one product."""

import builtins
import collections
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.nn.modules import module as torch_module

from .. import _hooks
from .._devices import GATE_RUN, has_fast_kernels
from .._subclasses import Subclass, can_subclass, subclass
from ..layers import QuantizedLinear, SwappedLayer
from ..layers.base import kernels_take
from . import products, sites, source
from .sites import Children, Site

# Above this, copying each layer's result out of the whole takes longer than the launches that it saves.
_MOST_ROWS_TO_COPY = 256
_TRANSFORMERS_ACTIVATIONS = {
    "SiLUActivation": "silu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
    "FastGELUActivation": "gelu_tanh",
}


def _is_watched(module: nn.Module) -> bool:
    """Whether something expects to see this module being called."""
    return bool(module._forward_hooks or module._forward_pre_hooks or "forward" in module.__dict__)


def _activation_of(function: Any) -> str | None:
    if function is nn.functional.silu:
        return "silu"
    if not isinstance(function, nn.Module) or _is_watched(function):
        return None
    kind = type(function)
    if kind is nn.GELU:
        return "gelu_tanh" if function.approximate == "tanh" else None
    if kind.__module__ == "transformers.activations":
        return _TRANSFORMERS_ACTIVATIONS.get(kind.__name__)
    return "silu" if kind is nn.SiLU else None


def _is_plain_call(x: Tensor) -> bool:
    """Whether a launch is all that a layer would do with this input."""
    if type(x) is not Tensor or not kernels_take(x) or torch._C._is_any_autocast_enabled():
        return False
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        return False
    return is_dynamo_compiling() or not (torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())


def _addresses(layers: Sequence[Any]) -> list[int]:
    operands = products.operands_of(layers)
    return [each.data_ptr() for each in operands.tensors()] if operands else []


class FusedModule(Subclass):
    """The layers keep their own tensors, which lie one after the other in memory."""

    fusion_sites: ClassVar[tuple[Site, ...]]
    _layer_calls: ClassVar[collections.Counter[str | None]]
    _joined: tuple[bool, ...]  # For each site, whether its layers were last found or put in order.
    _addresses_before_loading: list[list[int]]

    def _layers(self, site: Site) -> list[Any]:
        return [self._modules.get(name) for name in site.layers]

    def _activation(self, site: Site) -> str | None:
        attribute = site.activation_attribute
        return _activation_of(getattr(self, attribute, None)) if attribute else site.activation

    def _fusable(self, index: int) -> tuple[products.Operands, str | None] | None:
        """A site's operands and activation, unless its layers must run one by one."""
        site = self.fusion_sites[index]
        layers, activation = self._layers(site), self._activation(site)
        if not self._joined[index] or (site.gated and activation is None):
            return None
        for layer in layers:
            if layer is None or _is_watched(layer):
                return None
            if isinstance(layer, QuantizedLinear):
                layer.check_whole()
        operands = products.operands_of(layers)
        if operands is None or (site.gated and operands.rows[0] != operands.rows[1]):
            return None
        return operands, activation

    def _fused_product(self, index: int, x: Tensor) -> Sequence[Tensor] | None:
        """What a site's layers give, or their gated product. None has `forward` call each layer itself."""
        dense = self.fusion_sites[index].dense
        if not _is_plain_call(x) or (found := self._fusable(index)) is None:
            return None
        if dense and not is_dynamo_compiling() and x.shape[:-1].numel() > _MOST_ROWS_TO_COPY:
            return None
        operands, activation = found
        if not operands.takes(x.dtype):
            return None
        if torch.is_grad_enabled() and any(
            each.requires_grad for each in (x, *operands.weights, *operands.biases)
        ):
            return None
        if is_dynamo_compiling():
            result = products.joined_gemm(x, activation, *operands)
        elif (result := products.launch(x, operands, activation)) is None:
            return None
        if activation is not None:
            return (result,)
        parts = result.split_with_sizes(operands.rows, -1)
        return [each.contiguous() for each in parts] if dense else parts

    def running_sites(self) -> Iterator[tuple[int, Site]]:
        """The sites that are fused now, where no gradient is needed."""
        for index, site in enumerate(self.fusion_sites):
            if self._fusable(index) is not None and products.join(self._layers(site), may_move=False):
                yield index, site

    def always_fused(self, rows: int) -> set[str]:
        """The layers that `forward` now calls at those sites alone, for inputs of up to that many rows."""
        running = (site for _, site in self.running_sites() if not site.dense or rows <= _MOST_ROWS_TO_COPY)
        fused = collections.Counter(name for site in running for name in site.layers)
        return {name for name, count in fused.items() if count == self._layer_calls[name]}

    def _join(self, may_move: Sequence[bool]) -> None:
        joined = []
        for site, allowed in zip(self.fusion_sites, may_move, strict=True):
            layers = self._layers(site)
            is_worth_it = all(isinstance(each, SwappedLayer) and not each._arrived for each in layers)
            if is_worth_it and site.gated:
                is_worth_it = bool(self._activation(site)) and has_fast_kernels(layers[0].weight.device)
                is_worth_it = is_worth_it and layers[0].out_features % GATE_RUN == 0
            joined.append(is_worth_it and products.join(layers, allowed))
        self._joined = tuple(joined)

    def _all_addresses(self) -> list[list[int]]:
        return [_addresses(self._layers(site)) for site in self.fusion_sites]

    def _moved(self, before: list[list[int]]) -> list[bool]:
        """A captured graph may hold the weights' addresses, so they move only when they have moved anyway."""
        return [old != new for old, new in zip(before, self._all_addresses(), strict=True)]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        before = self._all_addresses()
        super()._apply(fn, recurse)
        self._join(self._moved(before))
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # If a child refers to this module, it may still be empty.
        if all(each is None or vars(each) for each in self._modules.values()):
            self._join(self._joined)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._addresses_before_loading = self._all_addresses()
        super()._load_from_state_dict(*arguments)


def _join_after_loading(module: nn.Module, _: object) -> None:
    if isinstance(module, FusedModule):
        # A 16-bit weight that was assigned goes on sharing memory with the tensor that was given.
        moved = module._moved(module.__dict__.pop("_addresses_before_loading"))
        frozen = [isinstance(module._layers(site)[0], QuantizedLinear) for site in module.fusion_sites]
        module._join([all(each) for each in zip(moved, frozen, strict=True)])


@functools.cache
def _fused_class(kind: type[nn.Module], children: Children) -> type[nn.Module]:
    """`kind` itself, if nothing in its `forward` can be fused."""
    original: Any = kind.forward
    if not can_subclass(kind) or (function := source.innermost(original)) is None:
        return kind
    code = function.__code__
    mentioned = set(code.co_names)
    if not code.co_argcount or len(mentioned & children.layers) < 2 or mentioned & {"locals", "vars"}:
        return kind
    if (found := source.read(function)) is None:
        return kind
    own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    names = {
        name: value for name, value in (vars(builtins) | function.__globals__).items() if name not in own
    }
    fusion_sites, calls = sites.edit(found.definition, children, names)
    if not fusion_sites or (edited := found.compile()) is None:
        return kind
    fused = source.with_code(original, edited)

    @functools.wraps(original)
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        # Another library may patch the class later.
        return (fused if kind.forward is original else kind.forward)(self, *args, **kwargs)

    recipe = _fused_class, (kind, children)
    members = {"forward": forward, "fusion_sites": tuple(fusion_sites), "_layer_calls": calls}
    return subclass(FusedModule, kind, recipe, **members)


def _children(module: nn.Module) -> Children:
    kinds = {name: type(each) for name, each in module._modules.items()}
    norms = {name: kind for name, kind in kinds.items() if "Norm" in kind.__name__ or kind is nn.Identity}
    stock = ("torch.nn.", "transformers.models.")
    return Children(
        frozenset(name for name, kind in kinds.items() if issubclass(kind, SwappedLayer)),
        frozenset(norms),
        frozenset(name for name, kind in norms.items() if kind.__module__.startswith(stock)),
    )


def fuse(model: nn.Module, left_apart: Collection[nn.Module]) -> None:
    """Fuses what can be in a swapped model, and undoes that in the modules that are `left_apart`."""
    # Distinct parameters may share memory, and moving one would untie them.
    plain = (
        each for each in model.parameters() if type(each) is nn.Parameter and each.layout == torch.strided
    )
    owners = collections.Counter(each.data_ptr() for each in plain)
    for module in model.modules():
        children, kind = _children(module), type(module)
        if len(children.layers) < 2 or _hooks.has_own_forward(module):
            continue
        original = vars(kind).get("original_class", kind)
        if (fused := original if module in left_apart else _fused_class(original, children)) is not kind:
            _hooks.change_class(module, fused)
        if isinstance(module, FusedModule):
            module._join([all(owners[each] < 2 for each in site) for site in module._all_addresses()])
            if _join_after_loading not in module._load_state_dict_post_hooks.values():
                module.register_load_state_dict_post_hook(_join_after_loading)
