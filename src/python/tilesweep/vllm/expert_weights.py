"""Turns the weights that vLLM loaded for routed experts into the operands of tilesweep.moe.

vLLM's names begin with "w13" for the gate and up projections, and with "w2" for the down projection.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
from vllm.model_executor.layers.fused_moe.oracle.fp8 import Fp8MoeBackend
from vllm.model_executor.utils import replace_parameter

from .._library import SCALE_BLOCK
from ..four_bit import nibbles
from ..four_bit.packed import PackedWeight
from ..four_bit.packing import Packing
from ..four_bit.standard import GROUP_SIZES, FourBitWeight
from . import weights

_PARTS = ("w13", "w2")
_Step = Callable[[nn.Module], None]


def _gates_first(layer: nn.Module, *names: str, width: int | None = None) -> None:
    """gpt-oss alternates the rows of gates and ups. Only the first `width` of each are kept."""
    for name in names:
        if (rows := getattr(layer, name, None)) is not None:
            replace_parameter(layer, name, torch.cat((rows[:, ::2][:, :width], rows[:, 1::2][:, :width]), 1))


class ExpertWeights:
    format: str

    def prepare(self, layer: nn.Module, vllm_step: _Step) -> None:
        """Runs after each load, in place of `vllm_step`."""
        raise NotImplementedError

    def get(self, layer: nn.Module, part: str) -> tuple[Tensor | PackedWeight, Tensor | None]:
        """A weight, and its scales if it is FP8."""
        raise NotImplementedError


class _Dense(ExpertWeights):
    format = "16-bit"

    def __init__(self, interleaved: bool) -> None:
        self.interleaved = interleaved

    def prepare(self, layer: nn.Module, vllm_step: _Step) -> None:
        if self.interleaved:
            _gates_first(layer, "w13_weight", "w13_bias")

    def get(self, layer: nn.Module, part: str) -> tuple[Tensor, None]:
        return getattr(layer, f"{part}_weight"), None


class _Fp8(ExpertWeights):
    def __init__(self, method: Any) -> None:
        self.format = "FP8 block-scaled" if getattr(method, "weight_block_size", None) else "FP8 row-scaled"
        self.scale_name = getattr(method, "weight_scale_name", "weight_scale")

    def prepare(self, layer: nn.Module, vllm_step: _Step) -> None:
        # vLLM quantises 16-bit weights and merges the scales of gate and up. For Triton it reorders nothing.
        layer.quant_method.fp8_backend, layer.quant_method.experts_cls = Fp8MoeBackend.TRITON, TritonExperts
        vllm_step(layer)
        for part in _PARTS:
            weight, scale = self.get(layer, part)
            if scale.numel() == len(weight):
                scale = scale.view(-1, 1).expand(weight.shape[:2]).contiguous()
                replace_parameter(layer, f"{part}_{self.scale_name}", scale)

    def get(self, layer: nn.Module, part: str) -> tuple[Tensor, Tensor]:
        return getattr(layer, f"{part}_weight"), getattr(layer, f"{part}_{self.scale_name}")


class _FourBit(ExpertWeights):
    def __init__(self) -> None:
        self.packings: dict[str, Packing] = {}

    def prepare(self, layer: nn.Module, vllm_step: _Step) -> None:
        for part in _PARTS:
            loaded = {
                name.removeprefix(f"{part}_"): each.data
                for name, each in layer.named_parameters(recurse=False)
                if name.startswith(f"{part}_") and name != f"{part}_bias"
            }
            weights.drop(layer, (f"{part}_{name}" for name in loaded))
            self.packings[part] = weights.store(layer, f"{part}_weight", self.read(loaded))

    def get(self, layer: nn.Module, part: str) -> tuple[PackedWeight, None]:
        return weights.stored(layer, f"{part}_weight", self.packings[part]), None

    def read(self, loaded: dict[str, Tensor]) -> FourBitWeight:
        raise NotImplementedError


class _Int4(_FourBit):
    format = "INT4"

    def __init__(self, awq: bool, zero_points: bool, transposed: bool = True) -> None:
        super().__init__()
        self.awq, self.zero_points, self.transposed = awq, zero_points, transposed

    def prepare(self, layer: nn.Module, vllm_step: _Step) -> None:
        # Newer releases give GPTQ's experts biases, whether or not the checkpoint has them.
        biases = {f"{part}_bias" for part in _PARTS}
        weights.drop(layer, biases - getattr(layer, "_loaded_expert_biases", biases))
        super().prepare(layer, vllm_step)

    def read(self, loaded: dict[str, Tensor]) -> FourBitWeight:
        if self.awq:
            tensors = {name: loaded[name] for name in ("qweight", "qzeros", "scales")}
            n, k = loaded["scales"].shape[2], loaded["qweight"].shape[1]
        else:  # GPTQ's tensors are the transposes of those of compressed-tensors.
            names = {"weight_packed": "qweight", "weight_scale": "scales"}
            names |= {"weight_zero_point": "qzeros"} if self.zero_points else {}
            tensors = {name: loaded[name if name in loaded else gptq] for name, gptq in names.items()}
            tensors = {name: each.mT if self.transposed else each for name, each in tensors.items()}
            n, k = tensors["weight_packed"].shape[1], 8 * tensors["weight_packed"].shape[2]
        experts = [
            weights.read_int4(dict(zip(tensors, expert, strict=True)), n, k, self.zero_points)
            for expert in zip(*tensors.values(), strict=True)
        ]
        codes, scales = torch.stack([w.codes for w in experts]), torch.stack([w.scales for w in experts])
        zeros = [w.zeros for w in experts if w.zeros is not None]
        return FourBitWeight("int4", codes, scales, torch.stack(zeros) if zeros else None)


def _fp4_codes(loaded: dict[str, Tensor]) -> Tensor:
    return nibbles.split(loaded["weight_packed" if "weight_packed" in loaded else "weight"])


class _Nvfp4(_FourBit):
    format = "NVFP4"

    def read(self, loaded: dict[str, Tensor]) -> FourBitWeight:
        codes = _fp4_codes(loaded)
        scale = loaded["weight_scale_2"] if "weight_scale_2" in loaded else 1 / loaded["weight_global_scale"]
        scale = scale.view(len(codes), -1)  # The gates and the ups each have one.
        each_row = scale.repeat_interleave(codes.shape[1] // scale.shape[1], 1)
        return FourBitWeight("nvfp4", codes, loaded["weight_scale"], None, each_row)


class _Mxfp4(_FourBit):
    format = "MXFP4"

    def read(self, loaded: dict[str, Tensor]) -> FourBitWeight:
        return FourBitWeight("mxfp4", _fp4_codes(loaded), loaded["weight_scale"])


class _GptOss(_Mxfp4):
    def prepare(self, layer: nn.Module, vllm_step: _Step) -> None:
        # Removes the padding that vLLM's kernel wanted. A rank holds whole groups of the intermediate size.
        form, (group,) = layer.moe_config, GROUP_SIZES["mxfp4"]
        hidden = form.hidden_dim = form.hidden_dim_unpadded
        inner = -(-form.intermediate_size_per_partition_unpadded // group) * group
        _gates_first(layer, "w13_weight", "w13_weight_scale", "w13_bias", width=inner)
        for part, n, k in (("w13", 2 * inner, hidden), ("w2", hidden, inner)):
            for name, columns in ((f"{part}_weight", k // 2), (f"{part}_weight_scale", k // group)):
                replace_parameter(layer, name, getattr(layer, name)[:, :n, :columns])
        replace_parameter(layer, "w2_bias", layer.w2_bias[:, :hidden].contiguous())
        super().prepare(layer, vllm_step)


def _fp8_weights(layer: nn.Module) -> ExpertWeights | str:
    method = layer.quant_method
    fp8 = _Fp8(method)
    blocks = getattr(method, "moe_block_shape", getattr(method, "weight_block_size", None))
    if blocks is not None and tuple(blocks) != (SCALE_BLOCK, SCALE_BLOCK):
        return "with blocks other than 128x128"
    if blocks is not None and layer.moe_config.intermediate_size_per_partition % SCALE_BLOCK:
        return "with scale blocks split over ranks"
    scale = getattr(layer, f"w2_{fp8.scale_name}", None)
    return "with E8M0 scales" if scale is not None and scale.dtype != torch.float32 else fp8


def _int4_weights(
    layer: nn.Module, bits: int, group_size: int, reorders: bool, **form: bool
) -> ExpertWeights | str:
    widths = (layer.moe_config.hidden_dim, layer.moe_config.intermediate_size_per_partition)
    if bits != 4:
        return f"with {bits}-bit weights"
    if not all(weights.takes_int4_groups(group_size, k) for k in widths):
        return f"with groups of {group_size}"
    return "with activation order" if reorders else _Int4(**form)


def _gptq_weights(layer: nn.Module) -> ExpertWeights | str:
    form = layer.quant_method.quant_config
    reorders = getattr(form, "desc_act", False)
    return _int4_weights(layer, form.weight_bits, form.group_size, reorders, awq=False, zero_points=False)


def _awq_weights(layer: nn.Module) -> ExpertWeights | str:
    form = layer.quant_method.quant_config
    if not form.zero_point:
        return "in AWQ without zero points"
    return _int4_weights(layer, form.weight_bits, form.group_size, False, awq=True, zero_points=True)


def _compressed_int4_weights(layer: nn.Module) -> ExpertWeights | str:
    form = layer.quant_method.weight_quant
    reorders = form.actorder in ("group", "dynamic")
    group_size, zero_points = form.group_size or -1, not form.symmetric
    transposed = getattr(layer.quant_method, "is_transposed", True)
    return _int4_weights(
        layer, form.num_bits, group_size, reorders, awq=False, zero_points=zero_points, transposed=transposed
    )


# By the name of vLLM's method, for experts whose gates come before their ups.
_QUANTIZED: dict[str, Callable[[nn.Module], ExpertWeights | str]] = {
    "Fp8MoEMethod": _fp8_weights,
    "Fp8PerTensorOnlineMoEMethod": _fp8_weights,
    "Fp8PerBlockOnlineMoEMethod": _fp8_weights,
    "Fp8PtpcOnlineMoEMethod": _fp8_weights,
    "CompressedTensorsW8A8Fp8MoEMethod": _fp8_weights,
    "ModelOptFp8MoEMethod": _fp8_weights,
    "AutoGPTQMoEMethod": _gptq_weights,
    "AutoAWQMoEMethod": _awq_weights,
    "CompressedTensorsWNA16MoEMethod": _compressed_int4_weights,
    "CompressedTensorsWNA16MarlinMoEMethod": _compressed_int4_weights,
    "CompressedTensorsW4A4Mxfp4MoEMethod": lambda layer: _Mxfp4(),
    "PackedMxfp4MoEMethod": lambda layer: _Mxfp4(),
    "CompressedTensorsW4A4Nvfp4MoEMethod": lambda layer: _Nvfp4(),
    "ModelOptNvFp4FusedMoE": lambda layer: _Nvfp4(),
}


def expert_weights_of(layer: nn.Module, interleaved: bool) -> ExpertWeights | str:
    """What prepares a layer's weights, or else what is special about them."""
    name, form = type(layer.quant_method).__name__, layer.moe_config
    if form.hidden_dim % 16 or form.intermediate_size_per_partition % 16:
        return "with unaligned rows"
    if name == "UnquantizedFusedMoEMethod" and layer.w2_weight.dtype == form.in_dtype:
        return _Dense(interleaved)
    if name == "GptOssMxfp4MoEMethod" and interleaved and form.has_bias:
        return _GptOss()
    return _QUANTIZED[name](layer) if name in _QUANTIZED and not interleaved else f"on {name}"
