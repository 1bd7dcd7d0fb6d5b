"""A module of experts that runs on tilesweep.moe."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from .._activations import Activation
from .._devices import has_fast_kernels
from .._eager import HALF_TYPES
from .._subclasses import Subclass, subclass
from ..four_bit.packed import PackedWeight
from ..four_bit.packing import Packing
from ..functional import moe
from ..layers.base import autocast, kernels_take
from ..layers.quantized import Tensors, mover_of_bytes
from . import reference, weights
from .weights import Format, Layout, Weight

PRODUCTS = ("gate_up", "down")
_PLAIN_TYPES = (Tensor, nn.Parameter)
_DESCRIPTIONS = {"16-bit": "16-bit", "row": "FP8 by row", "block": "FP8 by block", "mxfp4": "MXFP4"}


class _WithGradients(torch.autograd.Function):
    """Runs the kernels, and finds gradients as if nothing were rounded to FP8, so adapters can be trained."""

    @staticmethod
    def forward(ctx: Any, experts: "Experts", ids: Tensor, *inputs: Any) -> Tensor:
        ctx.experts = experts
        ctx.save_for_backward(ids, *inputs)
        return experts._launch(inputs[0], ids, inputs[1], experts.weights(), inputs[2:4])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (ids, *saved), needed = ctx.saved_tensors, ctx.needs_input_grad[2:]
        inputs = [
            each.detach().requires_grad_() if need else each for each, need in zip(saved, needed, strict=True)
        ]
        held = list(map(Weight, inputs[4:])) or ctx.experts.weights()
        with torch.enable_grad():
            result = reference.moe(inputs[0], ids, inputs[1], held, inputs[2:4], ctx.experts.gate_activation)
        wanted = [each for each, need in zip(inputs, needed, strict=True) if need]
        found = iter(torch.autograd.grad(result, wanted, gradient))
        return None, None, *(next(found) if need else None for need in needed)


class Experts(Subclass):
    """What swap_linears makes of transformers' experts, whose own class stays a base class.

    16-bit weights that the kernels can read stay as they are. Any others are converted, and held under the
    names of tilesweep.moe's arguments, while the state dict keeps transformers' names.
    """

    _argument_names: ClassVar[tuple[str, ...]]

    _buffers: dict[str, Any]
    gate_activation: Activation
    layouts: Mapping[str, Layout]
    shapes: Mapping[str, tuple[int, int, int]]  # [E, N, K]
    has_biases: bool
    experts_per_token: int | None = None
    activation_dtype: torch.dtype = torch.bfloat16
    converted = False
    calls_pytorch = False  # Whether 16-bit weights are to stay on transformers' own forward.
    swap_note = ""
    runs_kernels = False
    _packings: Mapping[str, Packing] = {}
    _arrived: Mapping[str, Tensors] = {}  # Part of a quantised weight, whose rest is in another shard.

    def weights(self) -> list[Weight]:
        if not self.converted:
            return [Weight(self.gate_up_proj), Weight(self.down_proj)]
        return [self._weight(product) for product in PRODUCTS]

    def _weight(self, product: str) -> Weight:
        data, scale = getattr(self, f"w_{product}"), self._buffers.get(f"{product}_scale")
        packing = self._packings.get(product)
        return Weight(data, scale) if packing is None else Weight(PackedWeight(data, scale, packing))

    def biases(self) -> list[Tensor | None]:
        suffix = "_bias" if self.converted else "_proj_bias"
        return [getattr(self, product + suffix) if self.has_biases else None for product in PRODUCTS]

    @property
    def weight_format(self) -> Format:
        return self._weight(PRODUCTS[0]).format if self.converted else "16-bit"

    def describe(self) -> str:
        return _DESCRIPTIONS[self.weight_format] + ("" if self.runs_kernels else ", on PyTorch")

    def extra_repr(self) -> str:
        note = f", note={self.swap_note!r}" if self.swap_note else ""
        return f"tilesweep.moe: {self.describe()}, activation={self.gate_activation}{note}"

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        named = [kwargs[name] for name in self._argument_names[len(args) :] if name in kwargs]
        x, ids, routing_weights = *args, *named
        if not self.runs_kernels:
            return super().forward(*args, **kwargs)
        if self.experts_per_token != ids.shape[-1] and not is_compiling():
            self.experts_per_token = ids.shape[-1]
        held, biases = self.weights(), self.biases()
        if self._arrived or held[0].format != held[1].format:
            raise RuntimeError(f"{type(self).__name__} has loaded only part of a quantised checkpoint")
        dense = [each.data for each in held if each.format == "16-bit"]
        inputs: list[Any] = [x, routing_weights, *biases, *dense]
        learns = torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in inputs)
        dtype = x.dtype
        if torch._C._is_any_autocast_enabled():
            inputs[0] = x = autocast(x)
        suits = kernels_take(x) and all(type(w) in _PLAIN_TYPES and w.dtype == x.dtype for w in inputs[4:])
        if not self.converted and (learns or not suits):
            return super().forward(*args, **kwargs)
        if not suits:
            result = reference.moe(x, ids, routing_weights, held, biases, self.gate_activation)
        elif learns:
            result = _WithGradients.apply(self, ids, *inputs)
        else:
            result = self._launch(x, ids, routing_weights, held, biases)
        return result if result.dtype == dtype else result.to(dtype)

    def _launch(
        self, x: Tensor, ids: Tensor, routing_weights: Tensor, held: list[Weight], biases: Any
    ) -> Tensor:
        if routing_weights.dtype not in (x.dtype, torch.float32):
            routing_weights = routing_weights.float()
        first, second = (
            each if each is None or each.dtype == x.dtype else each.to(x.dtype) for each in biases
        )
        (gate_up, gate_up_scale), (down, down_scale) = held
        # fmt: off
        return moe(
            x, gate_up, down, ids, routing_weights, gate_up_scale, down_scale,
            activation=self.gate_activation, gate_up_bias=first, down_bias=second,
        )
        # fmt: on

    def hold(self, product: str, weight: Weight) -> None:
        """Takes a product's weight in place of the one that it has."""
        from .._saving import extend_saving  # It imports this module.

        self._reorder(for_kernels=True)
        data, scale = weight
        names = f"w_{product}", f"{product}_scale"
        old = self._parameters.pop(names[0], None)
        self._packings = {name: each for name, each in self._packings.items() if name != product}
        if isinstance(data, PackedWeight):
            self._packings = {**self._packings, product: data.packing}
            data, scale = data.data, data.row_scales
        if scale is None:
            self._parameters[names[0]] = nn.Parameter(data, old is not None and old.requires_grad)
        else:
            self._buffers.update(zip(names, (data, scale), strict=True))
            self.runs_kernels = True
            extend_saving()

    def _reorder(self, for_kernels: bool) -> None:
        """Gives 16-bit weights and biases the kernels' layout and names, or the model's."""
        for product, layout in self.layouts.items() if for_kernels != self.converted else ():
            changes = (
                (f"{product}_proj", f"w_{product}", layout.for_kernels, layout.for_model),
                (f"{product}_proj_bias", f"{product}_bias", layout.rows_for_kernels, layout.rows_for_model),
            )
            for theirs, ours, there, back in changes:
                old, new, change = (theirs, ours, there) if for_kernels else (ours, theirs, back)
                if (parameter := self._parameters.pop(old, None)) is not None:
                    with torch.inference_mode(parameter.is_inference()):
                        parameter.data = change(parameter.detach())
                        if parameter.grad is not None:
                            parameter.grad = change(parameter.grad)
                    self._parameters[new] = parameter
        self.converted = for_kernels

    def settle(self) -> None:
        """Chooses whose kernels 16-bit weights run on, where they are now, and lays them out for those."""
        held = self.weights()
        if all(each.format == "16-bit" for each in held) and isinstance(w := held[0].data, Tensor):
            self.activation_dtype = w.dtype
            self.runs_kernels = (
                not self.calls_pytorch and w.dtype in HALF_TYPES and has_fast_kernels(w.device)
            )
            self._reorder(self.runs_kernels and not self.layouts[PRODUCTS[0]].suits_kernels)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        held = zip(PRODUCTS, self.weights(), strict=True)
        frozen = {product: weight.data.device for product, weight in held if weight.format != "16-bit"}
        buffers, self._buffers = self._buffers, {}
        try:
            super()._apply(fn, recurse)
        finally:
            self._buffers = buffers
        for product, source in frozen.items():
            self.activation_dtype = fn(torch.empty(0, dtype=self.activation_dtype, device=source)).dtype
            move, device = mover_of_bytes(fn, source)
            buffers.update({name: move(buffers[name]) for name in (f"w_{product}", f"{product}_scale")})
            if device != source:
                self.hold(product, self._weight(product).for_device(device))
        self.settle()
        return self

    def __getstate__(self) -> dict[str, Any]:
        # Another release may pack differently, and a PackedWeight is pickled unpacked.
        packed = {product: self._weight(product) for product in self._packings}
        names = {name for product in packed for name in (f"w_{product}", f"{product}_scale")}
        buffers = {name: each for name, each in self._buffers.items() if name not in names}
        return super().__getstate__() | {"_buffers": buffers, "packed": packed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for product, weight in self.__dict__.pop("packed").items():
            self.hold(product, weight)
        if self.weight_format != "16-bit":
            self.hold(PRODUCTS[0], self._weight(PRODUCTS[0]))  # So that save_pretrained knows our formats.

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        if not self.converted:
            super()._save_to_state_dict(destination, prefix, keep_vars)
            return
        if self._arrived:
            raise RuntimeError(f"{prefix[:-1]} has loaded only part of a quantised checkpoint")
        for (product, layout), weight, bias in zip(
            self.layouts.items(), self.weights(), self.biases(), strict=True
        ):
            tensors = weights.write(weight, layout)
            if bias is not None:
                tensors["_bias"] = layout.rows_for_model(bias.detach())
            destination.update({f"{prefix}{product}_proj{suffix}": each for suffix, each in tensors.items()})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        names = {f"{prefix}{product}_proj": product for product in PRODUCTS}
        given = {
            name: {each: state_dict[name + each] for each in weights.SUFFIXES if name + each in state_dict}
            for name in names
        }
        tensors = [(suffix, each) for found in given.values() for suffix, each in found.items()]
        lists = missing_keys, unexpected_keys, error_msgs
        if not self.converted and not any(suffix or each.element_size() == 1 for suffix, each in tensors):
            super()._load_from_state_dict(state_dict, prefix, local_metadata, strict, *lists)
            self.settle()
            return
        self._reorder(for_kernels=True)
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name, product in names.items():
            try:
                missing_keys += [name + each for each in self._load_weight(product, given[name], assign)]
                if self.has_biases and f"{name}_bias" in state_dict:
                    self._load_bias(product, state_dict[f"{name}_bias"].detach(), assign)
                elif self.has_biases:
                    missing_keys.append(f"{name}_bias")
            except ValueError as error:
                error_msgs.append(f"{name}: {error}")
        known = {
            name + suffix for name in names for suffix in (*weights.SUFFIXES, *["_bias"] * self.has_biases)
        }
        unexpected_keys += [
            key for key in state_dict if strict and key.startswith(prefix) and key not in known
        ]
        self.settle()

    def _load_bias(self, product: str, given: Tensor, assign: bool) -> None:
        name = f"{product}_bias"
        weights._check_shape(given, self.shapes[product][:2])
        bias, old = self.layouts[product].rows_for_kernels(given), self._parameters[name]
        if assign:
            self._parameters[name] = nn.Parameter(bias, old.requires_grad)
        else:
            old.detach().copy_(bias)

    def _load_weight(self, product: str, given: Tensors, assign: bool) -> list[str]:
        """Returns the suffixes of the tensors that are still needed."""
        old = self._weight(product)
        if not given:
            return list(weights.SUFFIXES_OF[old.format])
        waiting = self._arrived.get(product, {})
        found = {name: each.detach() for name, each in given.items()}
        found = found if found.keys() & waiting.keys() else waiting | found
        assign = assign or old.data.device.type == "meta"
        device = next(iter(given.values())).device if assign else old.data.device
        new = weights.read(found, self.shapes[product], self.layouts[product], old.format)
        self._arrived = {name: each for name, each in self._arrived.items() if name != product}
        if new is None:
            self._arrived = {**self._arrived, product: {name: each.clone() for name, each in found.items()}}
            is_mxfp4 = found.keys() & set(weights.SUFFIXES_OF["mxfp4"])
            return [each for each in weights.SUFFIXES_OF["mxfp4" if is_mxfp4 else "row"] if each not in found]
        new = weights.as_format(new.for_device(device), old.format, self.activation_dtype)
        if assign or new.format != old.format:
            self.hold(product, new if assign else new.clone())
        else:  # Graphs that were captured go on working.
            for held, loaded in zip(old.tensors(), new.tensors(), strict=True):
                held.detach().copy_(loaded)
        return []


@functools.cache
def experts_class(kind: type[nn.Module]) -> type[nn.Module]:
    names = tuple(inspect.signature(kind.forward).parameters)[1:]
    return subclass(Experts, kind, (experts_class, (kind,)), _argument_names=names)
