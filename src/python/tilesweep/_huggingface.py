"""Takes over the models that transformers loaded quantised."""

import collections
import sys
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from .experts import Experts
from .four_bit.modules import gptq_version_in, holds_packed_weight, is_packed
from .layers.quantized import QuantizedLinear

_METHODS = ("compressed-tensors", "fp8", "gptq", "awq", "mxfp4")


def _models_in(model: nn.Module) -> list[Any]:
    transformers = sys.modules.get("transformers.modeling_utils")
    return [
        each for each in model.modules() if transformers and isinstance(each, transformers.PreTrainedModel)
    ]


def is_foreign(module: nn.Module) -> bool:
    """Whether another library keeps this module quantised or transformed."""
    if isinstance(module, (QuantizedLinear, Experts)):
        return False
    if getattr(module, "quantization_scheme", None) is not None or holds_packed_weight(module):
        return True
    package = type(module).__module__
    if package.startswith(("transformers.integrations.", "compressed_tensors.")):
        return True
    return any(each.element_size() == 1 for each in module.parameters(recurse=False))


def heads(model: nn.Module) -> set[nn.Module]:
    """The layers that give the logits, whatever their names."""
    found = (each.get_output_embeddings() for each in _models_in(model))
    return {inner for each in found if isinstance(each, nn.Module) for inner in each.modules()}


def in_compressed_checkpoints(model: nn.Module) -> set[nn.Module]:
    """The modules that were loaded from a checkpoint of compressed-tensors."""
    loaded = (
        each
        for each in _models_in(model)
        if getattr(each, "quantization_method", None) == "compressed-tensors"
    )
    return {inner for each in loaded for inner in each.modules()}


def split_experts(model: nn.Module) -> set[nn.Module]:
    """The 16-bit experts of a quantised Llama 4, which is loaded with an MLP for each.

    They should round as they did in the model that was saved, where they were not linear layers.
    """
    lists = (each for each in model.modules() if type(each).__name__ == "SequentialLlama4TextExperts")
    return {mlp for each in lists for mlp in each.children() if isinstance(mlp.gate_proj, nn.Linear)}


def gptq_version(model: nn.Module) -> int | None:
    """What the model's config says of its GPTQ weights."""
    config = getattr(next(iter(_models_in(model)), model), "config", None)
    return gptq_version_in(getattr(config, "quantization_config", None))


def strip(layer: nn.Module) -> None:
    """Removes another library's quantised weight from a layer, with all that describes it."""
    for name in layer._parameters.keys() - {"bias"}:
        del layer._parameters[name]
    for name in ("quantization_scheme", "quantization_status", "quantization_enabled", "exact_scale"):
        vars(layer).pop(name, None)


def _stored_scales(model: Any) -> dict[str, Tensor]:
    """The float32 scales in the files that a model was loaded from, by their layers' names there."""
    from safetensors import safe_open
    from transformers.utils import cached_file

    revision = getattr(model.config, "_commit_hash", None)
    try:
        config = cached_file(model.name_or_path, "config.json", revision=revision, local_files_only=True)
    except OSError:
        return {}  # The files have gone, and the rounded scales are still right to 16 bits.
    scales = {}
    for path in Path(config).parent.glob("model*.safetensors") if config else ():
        with safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118
                if key.endswith(".weight_scale") and file.get_slice(key).get_dtype() == "F32":
                    scales[key.removesuffix(".weight_scale")] = file.get_tensor(key)
    return scales


def _values(scale: Tensor) -> tuple[float, ...]:
    return tuple(scale.flatten().tolist())


def note_exact_scales(model: nn.Module) -> None:
    """transformers rounds the scales of compressed-tensors to the model's type.

    This reads them again, and leaves on each layer, as `exact_scale`, the one that rounds to what it holds.
    """
    for each in _models_in(model):
        if getattr(each, "quantization_method", None) != "compressed-tensors":
            continue
        if not (stored := _stored_scales(each)):
            continue
        # Layers may have been renamed as they were loaded, so scales are found by their values.
        names = collections.defaultdict(list)
        for name, scale in stored.items():
            names[_values(scale.to(each.dtype))].append(name)
        for name, layer in each.named_modules():
            held = getattr(layer, "weight_scale", None)
            if isinstance(held, Tensor) and not held.is_meta and is_foreign(layer) and not is_packed(layer):
                alike = names[_values(held)]
                if name in alike or len(alike) == 1:
                    layer.exact_scale = stored[name if name in alike else alike[0]]


def release(model: nn.Module) -> None:
    """Ends transformers' care of each model in which it has no quantised module left."""
    for each in _models_in(model):
        quantizer = getattr(each, "hf_quantizer", None)
        if quantizer is None or quantizer.quantization_config.quant_method not in _METHODS:
            continue
        if not any(map(is_foreign, each.modules())):
            if hasattr(quantizer, "compressor"):
                quantizer.compressor.remove_decompression_hook(each)
            quantizer.remove_quantization_config(each)
            for part in _models_in(each):
                vars(part.config).pop("_is_quantized", None)
