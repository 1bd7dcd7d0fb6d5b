"""vLLM's linear layers and head on our products.

A quantised layer keeps its method, which creates and loads the weights, and only the kernel that the method
holds is replaced. Our kernels do not derive from vLLM's classes, whose names change between releases.
"""

import copy
from typing import Any, Literal

import torch
from torch import Tensor, nn
from vllm.model_executor.layers.linear import UnquantizedLinearMethod
from vllm.model_executor.layers.vocab_parallel_embedding import UnquantizedEmbeddingMethod
from vllm.model_executor.utils import replace_parameter
from vllm.scalar_type import scalar_types

from .._activations import Activation
from .._devices import GATE_RUN
from .._library import SCALE_BLOCK
from ..four_bit import nibbles
from ..four_bit.standard import Format, FourBitWeight
from ..functional import linear, quantize_rowwise, scaled_linear
from ..steps import quantize_static
from . import weights

# With rows at other multiples, a product would get the portable kernel or store from registers.
_ROW_BYTES = 16
# Those of vLLM's FP8 kernels that quantise the activations too.
_W8A8_KERNELS = ("Cutlass", "FlashInfer", "DeepGemm", "Triton")
# The methods and schemes whose result is that of their kernel, unchanged, and the attribute that holds it.
_KERNEL_ATTRIBUTES = {
    "Fp8LinearMethod": "fp8_linear",
    "Fp8PerTensorOnlineLinearMethod": "fp8_linear",
    "Fp8PerBlockOnlineLinearMethod": "fp8_linear",
    "Fp8PtpcOnlineLinearMethod": "fp8_linear",
    "AutoGPTQLinearMethod": "kernel",
    "AutoAWQMarlinLinearMethod": "kernel",
    "CompressedTensorsW8A8Fp8": "fp8_linear",
    "CompressedTensorsWNA16": "kernel",
    "CompressedTensorsW4A4Mxfp4": "kernel",
    "CompressedTensorsW4A4Fp4": "kernel",
    "ModelOptLinearMethod": "kernel",
    "ModelOptFp8LinearMethod": "fp8_linear",
    "ModelOptFp8PcPtLinearMethod": "fp8_linear",
    "ModelOptFp8PbWoLinearMethod": "w8a8_block_fp8_linear",
    "ModelOptNvFp4LinearMethod": "kernel",
    "ModelOptNvFp4W4A16LinearMethod": "kernel",
}


class Product:
    """Computes one layer, with the interface of vLLM's linear kernels."""

    format: str
    quantize: Literal["row", "block", "tensor"] | None = None  # What it does to its input.
    activation: Activation | None = None

    def __init__(self, n: int, k: int) -> None:
        self.n, self.k = n, k

    def gates_quickly(self) -> bool:
        """Whether the Hopper kernel would still serve it with an activation."""
        return self.n % (2 * (SCALE_BLOCK if self.quantize == "block" else GATE_RUN)) == 0

    def input_quant_key(self) -> None:
        """Tells vLLM not to quantise the input."""

    def process_weights_after_loading(self, layer: nn.Module) -> None:
        pass

    def apply_weights(self, layer: nn.Module, x: Tensor, bias: Tensor | None = None) -> Tensor:
        raise NotImplementedError


class _Dense(Product):
    format = "16-bit"

    def apply_weights(self, layer: nn.Module, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return linear(x, layer.weight, bias, activation=self.activation, constant_weights=True)


def _apply_product(method: Any, layer: nn.Module, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return method.product.apply_weights(layer, x, bias)


class _LinearMethod(UnquantizedLinearMethod):
    apply = _apply_product


class _EmbeddingMethod(UnquantizedEmbeddingMethod):
    apply = _apply_product


_DENSE_METHODS = {UnquantizedLinearMethod: _LinearMethod, UnquantizedEmbeddingMethod: _EmbeddingMethod}


class _Fp8(Product):
    def __init__(self, layer: nn.Module, kernel: Any, passes: Any) -> None:
        super().__init__(*kernel.config.weight_shape)
        x_scale = kernel.config.activation_quant_key.scale
        blocks = x_scale.group_shape.is_per_group()
        self.quantize = "block" if blocks else "tensor" if x_scale.static else "row"
        self.format = f"FP8 {self.quantize}-scaled"
        # A layer that is quantised as it loads has no scales yet.
        self.scale_name = (
            "weight_scale_inv" if blocks and not hasattr(layer, "weight_scale") else "weight_scale"
        )
        # vLLM fuses a static quantisation into the all-reduce or the attention before it, but only its own.
        vllm_fuses = self.quantize == "tensor" and (passes.fuse_allreduce_rms or passes.fuse_attn_quant)
        self.vllm_quantize = kernel.quant_fp8 if vllm_fuses else None

    def apply_weights(self, layer: nn.Module, x: Tensor, bias: Tensor | None = None) -> Tensor:
        if self.quantize != "tensor":
            q, scale = quantize_rowwise(x, group_size=SCALE_BLOCK if self.quantize == "block" else None)
        elif self.vllm_quantize is None:
            q, scale = quantize_static(x, layer.input_scale), layer.input_scale
        else:
            q, scale = self.vllm_quantize(x.reshape(-1, self.k), layer.input_scale)
            q = q.view(x.shape)
        w = layer.weight if layer.weight.stride(1) == 1 else layer.weight.t()  # Some methods transpose it.
        w_scale = getattr(layer, self.scale_name)
        return scaled_linear(
            q, w, scale, w_scale, bias, out_dtype=x.dtype, activation=self.activation, constant_weights=True
        )


class _FourBit(Product):
    """The packed weight keeps the name of the codes, by which vLLM's latent attention finds its device."""

    name = "weight"
    reorders = False

    def apply_weights(self, layer: nn.Module, x: Tensor, bias: Tensor | None = None) -> Tensor:
        if self.reorders:
            x = x.index_select(-1, layer.column_order)
        w = weights.stored(layer, self.name, self.packing)
        return linear(x, w, bias, activation=self.activation, constant_weights=True)

    def process_weights_after_loading(self, layer: nn.Module) -> None:
        self.packing = weights.store(layer, self.name, self.extract(layer))

    def extract(self, layer: nn.Module) -> FourBitWeight:
        """Reads the weight, and removes the parameters that only it needed."""
        raise NotImplementedError


class _Int4(_FourBit):
    format = "INT4"

    def __init__(self, kernel: Any) -> None:
        super().__init__(*reversed(kernel.config.partition_weight_shape))
        self.config, self.w_zp_name = kernel.config, kernel.w_zp_name  # vLLM's methods read these.
        self.name, self.scale_name = kernel.w_q_name, kernel.w_s_name
        self.group_index_name = getattr(kernel, "w_gidx_name", None)
        self.reorders = getattr(kernel.config, "has_g_idx", False)

    def extract(self, layer: nn.Module) -> FourBitWeight:
        names = {"weight_packed": self.name, "weight_scale": self.scale_name}
        names |= {"weight_zero_point": self.w_zp_name} if self.config.zero_points else {}
        # With N as their first axis, these are the tensors of a compressed-tensors checkpoint.
        parameters = {role: getattr(layer, name) for role, name in names.items()}
        tensors = {role: each.data.movedim(each.output_dim, 0) for role, each in parameters.items()}
        weight = weights.read_int4(tensors, self.n, self.k, self.config.zero_points)
        if self.reorders:
            order = getattr(layer, str(self.group_index_name)).data.argsort(stable=True)
            replace_parameter(layer, "column_order", order)
            weight = weight._replace(codes=weight.codes[:, order])
        weights.drop(layer, (self.scale_name, self.w_zp_name, self.group_index_name))
        return weight


class _Fp4(_FourBit):
    def __init__(self, layer: nn.Module, format: Format) -> None:
        super().__init__(layer.output_size_per_partition, layer.input_size_per_partition)
        self.format, self.packed_format = format.upper(), format

    def extract(self, layer: nn.Module) -> FourBitWeight:
        codes, scales = nibbles.split(layer.weight.data), layer.weight_scale.data
        global_scale = layer.weight_global_scale.data if self.packed_format == "nvfp4" else None
        weights.drop(layer, ("weight_scale", "weight_global_scale"))
        return FourBitWeight(self.packed_format, codes, scales, None, global_scale)


def _fp8_product(layer: nn.Module, kernel: Any, config: Any) -> Product | str:
    product = _Fp8(layer, kernel, config.compilation_config.pass_config)
    if not type(kernel).__name__.startswith(_W8A8_KERNELS):
        return f"on {type(kernel).__name__}"
    if layer.weight.shape != (product.n, product.k):
        return "with padded weights"
    if product.quantize == "block":
        if tuple(kernel.config.weight_quant_key.scale.group_shape) != (SCALE_BLOCK, SCALE_BLOCK):
            return "with blocks other than 128x128"
        if (scale := getattr(layer, product.scale_name, None)) is not None and scale.dtype != torch.float32:
            return "with E8M0 scales"
    return product


def _int4_product(kernel: Any, dtype: torch.dtype) -> Product | str:
    product, form = _Int4(kernel), kernel.config
    if form.weight_type != (scalar_types.uint4 if form.zero_points else scalar_types.uint4b8):
        return f"with {form.weight_type} weights"
    if form.act_type != dtype:
        return f"with {form.act_type} activations"
    if not weights.takes_int4_groups(form.group_size, product.k):
        return f"with groups of {form.group_size}"
    if product.reorders and product.k != form.full_weight_shape[0]:
        return "with activation order across ranks"
    return product


def _quantized_product(layer: nn.Module, kernel: Any, config: Any, dtype: torch.dtype) -> Product | str:
    bases = {each.__name__ for each in type(kernel).__mro__}
    if "MPLinearKernel" in bases:
        return _int4_product(kernel, dtype)
    if "NvFp4LinearKernel" in bases:
        return _Fp4(layer, "nvfp4")
    if "MxFp4LinearKernel" in bases:
        return _Fp4(layer, "mxfp4")
    if any(name.lower().startswith("fp8") and name.endswith("LinearKernel") for name in bases):
        return _fp8_product(layer, kernel, config)
    return f"on {type(kernel).__name__}"


def _is_aligned(product: Product) -> bool:
    x_bytes = 1 if product.quantize else 2
    return product.k * x_bytes % _ROW_BYTES == 0 and product.n * 2 % _ROW_BYTES == 0


def take_linear(layer: nn.Module, config: Any, dtype: torch.dtype) -> Product | str:
    """Moves a layer to our kernels and returns its product, or else says what kind of layer it left."""
    backend = (
        getattr(config.kernel_config, "linear_backend_per_quant", None) or config.kernel_config.linear_backend
    )
    if backend != "auto":
        return f"for --linear-backend {backend}"
    method = layer.quant_method
    owner = layer.scheme if type(method).__name__ == "CompressedTensorsLinearMethod" else method
    attribute = _KERNEL_ATTRIBUTES.get(type(owner).__name__, "")
    product: Product | str
    if type(method) in _DENSE_METHODS:
        plain = layer.weight.dtype == dtype and layer.weight.dim() == 2
        product = _Dense(*layer.weight.shape) if plain else "of another type or shape"
    elif attribute and getattr(owner, "requantization_source", None) is None:
        product = _quantized_product(layer, getattr(owner, attribute), config, dtype)
    else:
        product = f"on {type(owner).__name__}"
    if isinstance(product, str):
        return product
    if not _is_aligned(product):
        return "with unaligned rows"

    if isinstance(product, _Dense):
        layer.quant_method = method = copy.copy(method)
        method.__class__, method.product = _DENSE_METHODS[type(method)], product
    else:
        setattr(owner, attribute, product)
        weights.drop(layer, ("input_quant_key", "_input_quant_key"))
    return product
