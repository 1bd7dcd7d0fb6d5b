"""INT4, MXFP4 and NVFP4 weights, with 16-bit activations."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from .. import _hooks
from .._eager import HALF_TYPES
from ..four_bit import checkpoints
from ..four_bit.checkpoints import LayerWeight
from ..four_bit.packed import PackedWeight, pack_standard
from ..four_bit.packing import Packing
from ..functional import linear
from .base import SwappedLayer
from .quantized import QuantizedLinear, Saved, Tensors, is_same, require_whole

FROM_CHECKPOINT = "as in the checkpoint"


def _with_scales_in(weight: LayerWeight, dtype: torch.dtype) -> LayerWeight:
    """INT4's scales must have the activations' type."""
    scales = weight.weight.scales
    if weight.weight.format != "int4" or dtype == scales.dtype:
        return weight
    if dtype not in HALF_TYPES:
        dtype = scales.dtype if scales.dtype in HALF_TYPES else torch.bfloat16
    cast = scales.to(dtype)
    if not scales.is_meta and bool((cast.isinf() & scales.isfinite()).any()):
        raise ValueError(f"its scales are too large for {dtype}")
    return weight._replace(weight=weight.weight._replace(scales=cast))


def packed_buffers(weight: LayerWeight, dtype: torch.dtype) -> tuple[Tensors, Packing]:
    """What a layer holds for a weight, if its activations are `dtype`."""
    packed = pack_standard(_with_scales_in(weight, dtype).weight)
    tensors = (packed.data, packed.row_scales, weight.column_order, weight.global_divisor)
    named = zip(FourBitLinear.BUFFERS, tensors, strict=True)
    return {name: each for name, each in named if each is not None}, packed.packing


class FourBitLinear(QuantizedLinear):
    """A layer with frozen 4-bit weights. swap_linears and load_state_dict make these from checkpoints.

    Its buffers are packed. Its state_dict has copies in the compressed-tensors format, and any `bias`.
    """

    BUFFERS = ("weight", "row_scales", "column_order", "global_divisor")
    CODES = "weight_packed"

    packing: Packing
    # A checkpoint's optional tensors may come in a later shard than the rest. These are the ones that the
    # last load lacked, and the ones that came after it.
    _lacked: frozenset[str] = frozenset()
    _came_late: frozenset[str] = frozenset()

    def __init__(self, weight: PackedWeight, bias: Tensor | None = None) -> None:
        super().__init__()
        if len(weight.shape) != 2:
            raise ValueError(f"weight has shape {list(weight.shape)}, but must have shape [N, K]")
        self.out_features, self.in_features = weight.shape
        self.register_parameter("bias", None if bias is None else nn.Parameter(bias.detach()))
        standard, divisor = weight.unpack(), None
        if weight.format == "int4":
            self.activation_dtype = standard.scales.dtype
        elif bias is not None:
            self.activation_dtype = bias.dtype
        if (scale := standard.global_scale) is not None:
            if not scale.is_meta and bool((scale != scale[:1]).any()):
                raise ValueError("a layer has one global scale, since that is all that a checkpoint can hold")
            divisor = scale[:1].reciprocal()
            standard = standard._replace(global_scale=divisor.reciprocal())
        self.hold(*packed_buffers(LayerWeight(standard, None, divisor), self.activation_dtype))

    @property
    def packed(self) -> PackedWeight:
        """The weight for `linear`. If the layer has a `column_order`, it takes those columns of the input."""
        own = self._buffers  # A module's attributes are slow to find.
        return PackedWeight(own["weight"], own.get("row_scales"), self.packing)

    def hold(self, tensors: Tensors, packing: Packing, in_place: bool = False) -> None:
        """Takes what packed_buffers gave. If `in_place`, captured graphs go on working where they can."""
        in_place = in_place and packing == vars(self).get("packing") and tensors.keys() == self._own().keys()
        if not in_place:
            self._buffers.clear()
        self.packing = packing
        self._non_persistent_buffers_set.update(self.BUFFERS)
        self._keep(tensors, in_place)

    def _own(self) -> Tensors:
        return {name: each for name in self.BUFFERS if (each := self._buffers.get(name)) is not None}

    def _standard(self) -> LayerWeight:
        own = self._buffers
        return LayerWeight(self.packed.unpack(), own.get("column_order"), own.get("global_divisor"))

    def dequantize(self, dtype: torch.dtype) -> Tensor:
        return self._standard().dequantize(dtype)

    def _product(self, input: Tensor, bias: Tensor | None) -> Tensor:
        packing = self.packing
        if input.dtype is not packing.scale_dtype and packing.format == "int4":
            if not is_compiling():
                warnings.warn(
                    f"INT4 layers with {packing.scale_dtype} scales got a {input.dtype} input, so they "
                    f"unpack their weights at each call: call model.to({input.dtype})",
                    stacklevel=1,
                )
            return nn.functional.linear(input, self.dequantize(input.dtype), bias)
        if (order := self._buffers.get("column_order")) is not None:
            if input.shape[-1:] != order.shape:
                raise ValueError(f"x has shape {list(input.shape)}, but must have shape [..., {len(order)}]")
            input = input.index_select(-1, order)
        return linear(input, self.packed, bias)

    def describe(self) -> str:
        """Such as "INT4 in groups of 128"."""
        if self.packing.format != "int4":
            return self.packing.format.upper()
        size = self.packing.group_size
        grouping = "by row" if size == self.in_features and size != 128 else f"in groups of {size}"
        return f"INT4 {grouping}{' with zero points' if self.packing.zero_points else ''}"

    def _details(self) -> list[str]:
        flags = {"zero_points": self.packing.zero_points, "activation_order": "column_order" in self._buffers}
        details = [f"format={self.packing.format}", f"group_size={self.packing.group_size}"]
        return details + [f"{name}=True" for name, is_set in flags.items() if is_set]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        dtype = fn(torch.empty(0, dtype=torch.float32, device=self.weight.device)).dtype
        repacks = self.packing.format == "int4" and dtype in HALF_TYPES and dtype != self.packing.scale_dtype
        if repacks and not self._arrived:
            require_whole(self)
            self.hold(*packed_buffers(self._standard(), dtype))
        return super()._apply(fn, recurse)

    def _convert(self, found: Tensors, device: torch.device) -> Tensors | None:
        """Buffers that were written from outside may have been moved, but not changed."""
        if not self._is_unchanged():
            raise ValueError("its buffers are packed, and were changed")
        return found

    def _lacking(self) -> str:
        missing = checkpoints.missing_names(self._arrived) or sorted(self._came_late - self._arrived.keys())
        return " and ".join(missing)

    @classmethod
    def take_tensors(cls, state: dict[str, Any], prefix: str) -> Tensors:
        names = [name for name in checkpoints.NAMES if isinstance(state.get(prefix + name), Tensor)]
        return {name: state.pop(prefix + name).detach() for name in names}

    def for_saving(self, found: Tensors) -> Saved:
        weight = checkpoints.read(found, self.out_features, self.in_features, self.gptq_version)
        return Saved(checkpoints.write(weight), checkpoints.scheme_of(weight))

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update(
            {prefix + name: each for name, each in checkpoints.write(self._standard()).items()}
        )

    def __getstate__(self) -> dict[str, Any]:
        # Another release may pack differently.
        return super().__getstate__() | {"_buffers": {}, "standard": checkpoints.write(self._standard())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        nn.Module.__setstate__(self, state)
        weight = checkpoints.read(self.__dict__.pop("standard"), self.out_features, self.in_features)
        self.hold(*packed_buffers(weight, self.packing.scale_dtype))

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
        load_four_bits(
            self, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )


def given_tensors(layer: SwappedLayer, state: dict[str, Any], prefix: str) -> Tensors:
    """Removes a weight's tensors from a state dict. accelerate fills its gaps with the layer's own."""
    own: Mapping[str, Any] = {**layer._parameters, **layer._buffers}
    given = FourBitLinear.take_tensors(state, prefix)
    return {name: each for name, each in given.items() if not is_same(each, own.get(name))}


def _become(layer: Any) -> FourBitLinear:
    """Makes another of our layers a 4-bit one, with nothing to run on yet."""
    if not isinstance(layer, FourBitLinear):
        layer.activation_dtype, device = _activation_dtype(layer), layer.weight.device
        layer._parameters.pop("weight", None)
        layer._buffers.clear()
        _hooks.change_class(layer, FourBitLinear)
        layer.swap_note = FROM_CHECKPOINT
        empty = torch.empty(0, dtype=torch.uint8, device=device)
        layer.hold({"weight": empty}, Packing("mxfp4", (0, layer.in_features), 32, False, torch.uint8))
    return layer


def _activation_dtype(layer: SwappedLayer) -> torch.dtype:
    return layer.activation_dtype if isinstance(layer, QuantizedLinear) else layer.weight.dtype


def _starts_anew(given: Tensors, arrived: Mapping[str, Tensor]) -> bool:
    """Whether `given` cannot be from the same checkpoint as the tensors that were waiting."""
    if given.keys() & arrived.keys():
        return True
    if checkpoints.missing_names(given):
        return False
    return bool(arrived.keys() - checkpoints.optional_names(given) - {"weight_shape"})


def _load(layer: SwappedLayer, given: Tensors, assign: bool) -> list[str]:
    """Returns the names of the tensors that are still needed. A ValueError leaves the layer as it was."""
    n, k, dtype = layer.out_features, layer.in_features, _activation_dtype(layer)
    given = {name: each for name, each in given.items() if name not in checkpoints.UNUSED}
    if given.keys() <= {"weight_shape"}:
        return [FourBitLinear.CODES, "weight_scale"]
    if "weight" in given and not checkpoints.is_four_bit(given):
        raise ValueError(
            f"it is {given['weight'].dtype}, but the layer holds 4-bit weights, and takes only those"
        )
    restarts = _starts_anew(given, layer._arrived)
    found = given if restarts else {**layer._arrived, **given}
    lacked: frozenset[str] = getattr(layer, "_lacked", frozenset())
    late: frozenset[str] = getattr(layer, "_came_late", frozenset())
    names = found.keys() - {"weight_shape"}
    completes = isinstance(layer, FourBitLinear) and names <= lacked
    if completes:
        require_whole(layer)
        extras = {"weight_g_idx" if name == "g_idx" else name: each for name, each in found.items()}
        found = checkpoints.write(layer._standard()) | extras
        lacked, late = lacked - names, late | names
    elif missing := checkpoints.missing_names(found) or (
        # What came late may have been the start of this checkpoint, and not the end of the last.
        [] if restarts else sorted(late & checkpoints.optional_names(found) - names)
    ):
        layer = _become(layer)
        layer._arrived, layer._seen = {name: each.clone() for name, each in found.items()}, ()
        layer._lacked = frozenset()
        return missing
    else:
        lacked, late = frozenset(checkpoints.optional_names(found) - names), frozenset()
    if not assign:
        found = {name: each.to(layer.weight.device) for name, each in found.items()}
    buffers = packed_buffers(checkpoints.read(found, n, k, layer.gptq_version), dtype)
    layer = _become(layer)
    layer.hold(*buffers, in_place=not assign)
    layer._lacked, layer._came_late = lacked, late
    return []


def load_four_bits(
    layer: SwappedLayer,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """_load_from_state_dict for any of our layers that gets 4-bit weights. It becomes a FourBitLinear."""
    state_dict = dict(state_dict)
    assign = local_metadata.get("assign_to_params_buffers", False) or layer.weight.is_meta
    try:
        missing = _load(layer, given_tensors(layer, state_dict, prefix), assign)
    except ValueError as error:
        error_msgs.append(f"{prefix}weight: {error}")
        return
    missing_keys += [prefix + name for name in missing]
    # GPTQ's biases are fp16 in a model of any type, and old checkpoints give every layer one, of zeros.
    if isinstance(bias := state_dict.get(prefix + "bias"), Tensor):
        if layer.bias is None and not bias.is_meta and not bias.any():
            del state_dict[prefix + "bias"]
        elif layer.bias is not None:
            state_dict[prefix + "bias"] = bias.to(layer.bias.dtype)
    nn.Module._load_from_state_dict(
        layer, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
    )
