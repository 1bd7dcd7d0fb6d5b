"""The releases, GPUs, modes and models in which the plug-in takes layers. A refusal is the reason why not."""

import logging
import re
from typing import Any

import torch
import vllm
from torch import nn

RELEASES = ("0.26", "0.36")
_GPUS = re.compile(r"\b(H100|H800|G?H200)\b")
# The other formats hold weights that are already laid out for vLLM's kernels.
_LOAD_FORMATS = (
    *("auto", "hf", "safetensors", "fastsafetensors", "instanttensor", "runai_streamer"),
    *("mistral", "npcache", "pt", "dummy"),
)

logger = logging.getLogger("vllm.tilesweep")  # vLLM prints only what is logged under its name.


def log_refusal(reason: str) -> None:
    logger.warning("tilesweep takes no layers: %s", reason)


def version_refusal() -> str | None:
    release = re.fullmatch(r"(\d+\.\d+)\.\d+(\.post\d+)?(\+.*)?", vllm.__version__)
    if release and release[1] in RELEASES:
        return None
    return f"it knows vLLM {' and '.join(RELEASES)}, but this is {vllm.__version__}"


def config_refusal(config: Any, dtype: torch.dtype) -> str | None:
    """`config` is a VllmConfig, and `dtype` the type of the model's activations."""
    from vllm import envs
    from vllm.platforms import current_platform

    if not current_platform.is_cuda():
        return "this is not an NVIDIA GPU"
    if not _GPUS.search(gpu := current_platform.get_device_name()):
        return f"it is known to be faster on an H100, H800, H200 or GH200, but this is {gpu}"
    offload, load_format = config.offload_config, config.load_config.load_format
    overlaps_communication = getattr(config.compilation_config.pass_config, "fuse_gemm_comms", False)
    refusals = {
        "its results depend on the batch size, and VLLM_BATCH_INVARIANT is set": envs.VLLM_BATCH_INVARIANT,
        "LoRA is enabled": config.lora_config is not None,
        "weights are offloaded": offload.uva.cpu_offload_gb > 0 or offload.prefetch.offload_group_size > 0,
        "fuse_gemm_comms needs vLLM's own products": overlaps_communication,
        f"the load format is {load_format}": load_format not in _LOAD_FORMATS,
        f"the model's type is {dtype}": dtype not in (torch.bfloat16, torch.float16),
    }
    return next((reason for reason, applies in refusals.items() if applies), None)


def model_refusal(model: nn.Module) -> str | None:
    """The models under vllm.models pass their layers' weights to kernels of their own."""
    for module in model.modules():
        if type(module).__module__.startswith("vllm.models."):
            return f"{type(module).__name__} has kernels of its own"
    return None
