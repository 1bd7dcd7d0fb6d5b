"""Has transformers' save_pretrained write our layers in the compressed-tensors format."""

import functools
import inspect
import json
import sys
from collections.abc import Callable
from typing import Any

from torch import nn

from ._huggingface import is_foreign, release
from .experts import Experts
from .experts import saving as saving_experts
from .layers.fp8 import fp8_scheme
from .layers.quantized import QuantizedLinear


class _OurConfig(dict[str, Any]):
    """A quantization_config that was written here, and so may be written again."""


def _is_all_mxfp4(model: Any, experts: dict[str, Experts]) -> bool:
    """Whether the experts are those of a gpt-oss checkpoint, which quantises every one."""
    names = {name for name, _ in model.named_modules() if name.endswith(".experts")}
    return names == experts.keys() and all(each.weight_format == "mxfp4" for each in experts.values())


def _describe(
    model: Any, layers: dict[str, QuantizedLinear], experts: dict[str, Experts], state: dict[str, Any]
) -> _OurConfig | None:
    """Puts the quantised part of `state` in a format that transformers reads, and returns its config."""
    others = [name for name, each in model.named_modules() if isinstance(each, nn.Linear)]
    if not layers and _is_all_mxfp4(model, experts):
        return _OurConfig(quant_method="mxfp4", modules_to_not_convert=others)
    groups: dict[str, dict[str, Any]] = {}
    for name, layer in layers.items():
        found = layer.take_tensors(state, f"{name}.")
        if layer.CODES not in found or found[layer.CODES].is_meta:
            raise ValueError(f"cannot save {name}: its weight is offloaded, or is not in the state dict")
        tensors, scheme = layer.for_saving(found)
        state.update({f"{name}.{key}": each for key, each in tensors.items()})
        groups.setdefault(json.dumps(scheme), scheme | {"targets": []})["targets"].append(name)
    for name, module in experts.items():
        if (pattern := saving_experts.split(model, name, module, state)) is None:
            saving_experts.multiply_out(name, module, state)
        else:
            scheme = fp8_scheme("row", module.shapes["down"][-1])
            groups.setdefault("experts", scheme | {"targets": []})["targets"].append(pattern)
    if not groups:
        return None
    # Layers are named one by one, since vLLM takes "Linear" to cover routers and experts too.
    formats = {group["format"] for group in groups.values()}
    return _OurConfig(
        quant_method="compressed-tensors",
        quantization_status="compressed",
        format=formats.pop() if len(formats) == 1 else "mixed-precision",
        config_groups={f"group_{index}": group for index, group in enumerate(groups.values())},
        ignore=others,
    )


def _split_experts(model: Any, state: dict[str, Any]) -> None:
    """In this format, transformers expects each of Llama 4's experts as three linear layers."""
    for name, module in model.named_modules():
        if type(module).__name__ == "Llama4TextExperts":
            gate, up = state.pop(f"{name}.gate_up_proj").chunk(2, -1)
            parts = {"gate_proj": gate, "up_proj": up, "down_proj": state.pop(f"{name}.down_proj")}
            for part, experts in parts.items():
                for index, weight in enumerate(experts):
                    state[f"{name}.{index}.{part}.weight"] = weight.T.contiguous()


def _only_renames(model: Any, layers: dict[str, QuantizedLinear], state: dict[str, Any]) -> bool:
    """Whether going back to the layout of a model's first checkpoints keeps each layer's tensors together.

    For some models that fuses, splits or permutes weights, and does not do the same to their scales.
    """
    from transformers.core_model_loading import revert_weight_conversion

    empty = {key: each.to("meta") for key, each in state.items()}
    try:
        owners = {
            id(each): key.rpartition(".")[0] for key, each in revert_weight_conversion(model, empty).items()
        }
    except (RuntimeError, ValueError):
        return False
    for name, layer in layers.items():
        found = {owners.get(id(each)) for each in layer.take_tensors(empty, f"{name}.").values()}
        if len(found) > 1 or None in found:
            return False
    return True


def _saving_quantized_layers(save: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(save)
    def save_pretrained(model: Any, *args: Any, **kwargs: Any) -> Any:
        # Models may share a config, and layers may have changed since the last time.
        if isinstance(getattr(model.config, "quantization_config", None), _OurConfig):
            del model.config.quantization_config
        named = list(model.named_modules(remove_duplicate=False))
        experts = {
            name: each for name, each in named if isinstance(each, Experts) and each.weight_format != "16-bit"
        }
        layers = {name: each for name, each in named if isinstance(each, QuantizedLinear)}
        only_adapters = getattr(model, "_hf_peft_config_loaded", False)
        if only_adapters or not (layers or experts):
            return save(model, *args, **kwargs)
        release(model)
        if getattr(model, "hf_quantizer", None) is not None:
            other = next((name for name, each in model.named_modules() if is_foreign(each)), "part of it")
            raise ValueError(
                f"cannot save this model: tilesweep holds some of its quantised layers, and transformers "
                f"holds {other}. Load the checkpoint that it came from, and swap it again"
            )
        call = inspect.signature(save).bind(model, *args, **kwargs)
        given = call.arguments.get("state_dict")
        call.arguments["state_dict"] = state = dict(model.state_dict() if given is None else given)
        if (config := _describe(model, layers, experts, state)) is not None:
            model.config.quantization_config = config
        _split_experts(model, state)
        if "save_original_format" in call.signature.parameters and not _only_renames(model, layers, state):
            call.arguments["save_original_format"] = False
        return save(*call.args, **call.kwargs)

    save_pretrained.saves_tilesweep = True  # type: ignore[attr-defined]
    return save_pretrained


def extend_saving() -> None:
    """Has save_pretrained describe our layers, which from_pretrained would otherwise read as plain weights.

    The class is changed, and not one model, because a layer does not know which model it is or will be in.
    """
    if transformers := sys.modules.get("transformers.modeling_utils"):
        save = transformers.PreTrainedModel.save_pretrained
        if not hasattr(save, "saves_tilesweep"):
            transformers.PreTrainedModel.save_pretrained = _saving_quantized_layers(save)
