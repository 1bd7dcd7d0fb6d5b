"""What layers with quantised weights share, whatever the format."""

import weakref
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from .base import SwappedLayer, autocast, kernels_take

Tensors = dict[str, Tensor]
_REAL_TYPES = (Tensor, nn.Parameter)
_SAMPLES = 4096
# The layers whose buffers are the tensors of their checkpoints. Each adds itself.
FORMATS: list[type["QuantizedLinear"]] = []


class Saved(NamedTuple):
    """A layer in the compressed-tensors format."""

    tensors: Tensors
    scheme: dict[str, Any]  # A config group, without its targets.


class _FrozenProduct(torch.autograd.Function):
    """Passes gradients to the input and bias as if the input were not rounded, so adapters can be trained."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, bias: Tensor | None, layer: "QuantizedLinear") -> Tensor:
        ctx.layer = layer
        return layer._product(input, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        for_input = gradient @ ctx.layer.dequantize(gradient.dtype) if ctx.needs_input_grad[0] else None
        for_bias = gradient.reshape(-1, gradient.shape[-1]).sum(0) if ctx.needs_input_grad[1] else None
        return for_input, for_bias, None


def _sample(tensor: Tensor) -> int | None:
    """Enough of a tensor to tell it from another layer's or checkpoint's, on any device."""
    if tensor.is_meta:
        return None
    spread = tensor.detach().flatten()[:: tensor.numel() // _SAMPLES | 1]
    return hash(tuple(spread.float().nan_to_num().tolist()))


def _form(tensor: Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.device


def is_same(tensor: Tensor, other: Tensor | None) -> bool:
    return other is not None and _form(tensor) == _form(other) and tensor.data_ptr() == other.data_ptr()


def _version(tensor: Tensor) -> tuple[int, int]:
    return tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version


def mover_of_bytes(
    fn: Callable[[Tensor], Tensor], source: torch.device
) -> tuple[Callable[[Tensor], Tensor], torch.device]:
    """What Module._apply's function does to a tensor, other than casting it, and its new device."""
    # As bytes they follow the model to another device but not another type, except under Module.type.
    probe = fn(torch.empty(0, dtype=torch.uint8, device=source))
    move = fn if probe.dtype == torch.uint8 else lambda each: each.to(probe.device)
    return lambda each: move(each.view(torch.uint8)).view(each.dtype), probe.device


def require_whole(layer: "QuantizedLinear") -> None:
    buffers, seen = layer._buffers, layer._seen
    for name, known, version in seen:
        tensor = buffers.get(name)
        if tensor is None or known() is not tensor or _version(tensor) != version:
            break
    else:
        if seen:
            return
    layer._review()


def _require_whole_while_tracing(context: Any) -> None:
    require_whole(context.get_local("self")._i_will_not_complain_if_bc_breaks_VariableTracker().value)


class QuantizedLinear(SwappedLayer):
    """A layer whose frozen weight is several buffers, such as codes and scales, that belong together.

    This class keeps them together through moves, casts and every way of loading. A format supplies the rest.
    """

    BUFFERS: ClassVar[tuple[str, ...]]  # "weight" is the first.
    CODES: ClassVar[str] = "weight"  # Their name in a state dict.
    # The buffer that each of a checkpoint's other names stands for.
    ALIASES: ClassVar[Mapping[str, str]] = {}
    # What a checkpoint may hold besides, which `_convert` gets too.
    EXTRAS: ClassVar[tuple[str, ...]] = ()

    activation_dtype: torch.dtype = torch.bfloat16
    _seen: tuple[tuple[str, Callable[[], Tensor | None], tuple[int, int]], ...] = ()
    _samples: tuple[object, ...] = ()

    @classmethod
    def published_tensors(cls, layer: nn.Module) -> Tensors | None:
        """The tensors of another library's layer, if they are in this format."""
        raise NotImplementedError

    @classmethod
    def decode(cls, found: Tensors) -> Tensor | None:
        """A checkpoint's weight in float32, or None if not in this format. Raises ValueError if broken."""
        raise NotImplementedError

    def dequantize(self, dtype: torch.dtype) -> Tensor:
        """The [N, K] weight that the buffers stand for."""
        raise NotImplementedError

    def for_saving(self, found: Tensors) -> Saved:
        """`found` is this layer's part of a state dict."""
        raise NotImplementedError

    def _convert(self, found: Tensors, device: torch.device) -> Tensors | None:
        """Buffers from a checkpoint's tensors, or None if some are missing. Raises ValueError if bad."""
        raise NotImplementedError

    def _product(self, input: Tensor, bias: Tensor | None) -> Tensor:
        raise NotImplementedError

    def check_whole(self) -> None:
        """Raises unless the buffers belong together."""
        if is_dynamo_compiling():
            # The check runs once, on the real layer. In PyTorch 2.11 no public call can do that for a module.
            from torch._dynamo.comptime import comptime

            comptime(_require_whole_while_tracing)
        else:
            require_whole(self)

    def forward(self, input: Tensor) -> Tensor:
        self.check_whole()
        bias = self.bias
        if torch._C._is_any_autocast_enabled():
            input = autocast(input)
        if bias is not None and bias.dtype != input.dtype:
            bias = bias.to(input.dtype)
        if not kernels_take(input):
            if input.element_size() == 1:
                raise TypeError(
                    f"{self} got a {input.dtype} input. If its parent casts to the type of its weight, "
                    "name the layer in keep_16_bit"
                )
            return nn.functional.linear(input, self.dequantize(input.dtype), bias)
        if torch.is_grad_enabled() and (input.requires_grad or (bias is not None and bias.requires_grad)):
            return _FrozenProduct.apply(input, bias, self)
        return self._product(input, bias)

    def _own(self) -> Tensors:
        return {name: getattr(self, name) for name in self.BUFFERS}

    def _keep(self, tensors: Tensors, in_place: bool = False) -> None:
        """Takes buffers that belong together. Graphs that were captured go on working if `in_place`."""
        for name, new in tensors.items():
            self._parameters.pop(name, None)
            old = self._buffers.get(name)
            if in_place and old is not None and (old.shape, old.dtype, old.device) == _form(new):
                old.copy_(new)
            else:
                self._buffers[name] = new.clone() if in_place else new
        self._arrived = {}
        self._remember()

    def _remember(self) -> None:
        from .._saving import extend_saving  # It imports this module.

        extend_saving()
        own = self._own()
        self._seen = tuple((name, weakref.ref(each), _version(each)) for name, each in own.items())
        self._samples = tuple(map(_sample, own.values()))

    def _lacking(self) -> str:
        return " and ".join(self.BUFFERS)

    def _is_unchanged(self) -> bool:
        return tuple(map(_sample, self._own().values())) == self._samples

    def _review(self) -> None:
        """Deals with buffers that were written from outside, as accelerate does both to move and to load."""
        own = self._own()
        if self._arrived:
            raise RuntimeError(
                f"{self} has loaded only {' and '.join(self._arrived)} of a checkpoint, "
                f"but needs {self._lacking()} from the same one"
            )
        tensors = own.values()
        if all(each.is_meta for each in tensors) or any(type(each) not in _REAL_TYPES for each in tensors):
            return  # They are offloaded, or a tracer's.
        kept = {name for name, old in zip(own, self._samples, strict=True) if _sample(own[name]) == old}
        found = own if len(kept) == len(own) else {name: own[name] for name in own if name not in kept}
        try:
            if (converted := self._convert(found, own["weight"].device)) is None:
                raise ValueError(f"{' and '.join(found)} changed, but {' and '.join(sorted(kept))} did not")
        except ValueError as error:
            raise RuntimeError(
                f"{self} was written to, and its tensors no longer belong together: {error}. "
                "Load the checkpoint with load_state_dict, or before swap_linears"
            ) from None
        self._keep(converted)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        if not (arrived := self._arrived):
            require_whole(self)
        own = self._own()
        source = own["weight"].device
        self.activation_dtype = fn(torch.empty(0, dtype=self.activation_dtype, device=source)).dtype
        move, device = mover_of_bytes(fn, source)
        moved = {name: move(each) for name, each in own.items()}
        self._buffers.update(dict.fromkeys(own))
        try:
            super()._apply(fn, recurse)
        finally:
            self._keep(moved if device == source else self._for_device(moved, device))
            self._arrived = arrived
            self._seen = () if arrived else self._seen
        return self

    def _for_device(self, tensors: Tensors, device: torch.device) -> Tensors:
        """The buffers as the kernels of another device want them."""
        return tensors

    def __getstate__(self) -> dict[str, Any]:
        require_whole(self)
        return {name: each for name, each in super().__getstate__().items() if name != "_seen"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._remember()

    def _save_to_state_dict(self, *arguments: Any) -> None:
        require_whole(self)
        super()._save_to_state_dict(*arguments)

    @classmethod
    def take_tensors(cls, state: dict[str, Any], prefix: str) -> Tensors:
        """Removes a weight's tensors from a state dict, and returns them under this format's names."""
        names = (*cls.BUFFERS, *cls.ALIASES, *cls.EXTRAS)
        return {
            cls.ALIASES.get(name, name): state.pop(prefix + name)
            for name in names
            if isinstance(state.get(prefix + name), Tensor)
        }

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
        state_dict = dict(state_dict)
        given = self.take_tensors(state_dict, prefix)
        assign = local_metadata.get("assign_to_params_buffers", False)
        try:
            loaded = self._load(given, assign or self.weight.is_meta)
        except ValueError as error:
            error_msgs.append(f"{prefix}weight: {error}")
            loaded = given
        missing: list[str] = []
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing, unexpected_keys, error_msgs
        )
        missing_keys += [key for key in missing if key.removeprefix(prefix) not in loaded]

    def _load(self, given: Tensors, assign: bool) -> Collection[str]:
        """Returns the names of the buffers that `given` accounts for."""
        own = self._own()
        # accelerate fills a checkpoint's gaps with the layer's own tensors, which must not count as loaded.
        given = {name: each.detach() for name, each in given.items()}
        found = {name: each for name, each in given.items() if not is_same(each, own.get(name))}
        if not found.keys() & own.keys():
            return given
        if all(_sample(found[name]) == _sample(own[name]) for name in found.keys() & own.keys()):
            found = given
        found = {**self._arrived, **found}
        device = (found.get("weight", self.weight) if assign else self.weight).device
        if (converted := self._convert(found, device)) is None:
            self._arrived, self._seen = {name: each.clone() for name, each in found.items()}, ()
            return found
        self._keep(converted, in_place=not assign)
        return converted
