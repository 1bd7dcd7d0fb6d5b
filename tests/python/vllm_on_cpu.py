"""Runs vLLM's models, loaders and compiler on the CPU, as if it were an H100. It needs a process of its own.

vLLM's CUDA kernels are missing, so attention, routing and a few others have stand-ins.
"""

import contextlib
import importlib
import logging
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import torch

TOKENS = torch.arange(3, 3 + 7 * 24, 7)
messages = []


def start(folder, rank=0, world=1):
    """Prepares this process, and registers the plug-in."""
    os.environ.update(VLLM_CACHE_ROOT=f"{folder}/cache", TORCHINDUCTOR_CACHE_DIR=f"{folder}/inductor")
    os.environ.update(
        TILESWEEP_VLLM="1", HF_HUB_OFFLINE="1", VLLM_NO_USAGE_STATS="1", GLOO_SOCKET_IFNAME="lo"
    )
    os.environ.update(VLLM_HOST_IP="127.0.0.1", VLLM_USE_DEEP_GEMM="0", TORCHINDUCTOR_COMPILE_THREADS="1")
    torch.set_num_threads(1)
    _mock_platform()
    _mock_kernels()
    from tilesweep.vllm import register
    from vllm.config import VllmConfig, set_current_vllm_config
    from vllm.distributed import init_distributed_environment, initialize_model_parallel

    with set_current_vllm_config(VllmConfig()):
        init_distributed_environment(world, rank, f"file://{folder}/rendezvous", rank, "gloo")
        initialize_model_parallel(world)
    logging.getLogger("vllm.tilesweep").addFilter(lambda record: messages.append(record.getMessage()) or True)
    register()
    register()


def _mock_platform():
    import vllm.platforms
    from vllm.platforms.interface import DeviceCapability, Platform, PlatformEnum

    class H100(Platform):
        _enum, device_name, device_type, dispatch_key, dist_backend = (
            PlatformEnum.CUDA,
            "cpu",
            "cpu",
            "CPU",
            "gloo",
        )
        gpu = "NVIDIA H100 80GB HBM3"
        get_device_name = classmethod(lambda cls, device_id=0: cls.gpu)
        get_device_capability = classmethod(lambda cls, device_id=0: DeviceCapability(9, 0))
        get_device_total_memory = classmethod(lambda cls, device_id=0: 80 << 30)
        num_compute_units = classmethod(lambda cls, device_id=0: 132)
        get_attn_backend_cls = classmethod(lambda cls, *_, **__: "")
        supports_fp8 = opaque_attention_op = use_custom_op_collectives = classmethod(lambda cls: True)
        is_pin_memory_available = classmethod(lambda cls: False)
        import_kernels = import_ir_kernels = classmethod(lambda cls: None)

    vllm.platforms.current_platform = H100()


def _attention(q, k, v, scale):
    q, k, v = (each.transpose(0, 1).float() for each in (q, k, v))
    mixed = torch.nn.functional.scaled_dot_product_attention(
        q, k, v, is_causal=True, scale=scale, enable_gqa=True
    )
    return mixed.transpose(0, 1).flatten(1)


def _mock_kernels():
    from vllm import _custom_ops

    with contextlib.suppress(ImportError):  # Like the above, this must not find the mocked operators.
        importlib.import_module("vllm._cpu_ops")
    torch.ops._C, torch.ops._moe_C = mock.MagicMock(), mock.MagicMock()
    sys.modules["vllm.vllm_flash_attn"] = mock.MagicMock()
    torch.accelerator.max_memory_allocated = torch.accelerator.memory_reserved = lambda *_: 0
    torch.accelerator.get_memory_info = lambda *_: (1 << 36, 1 << 36)
    torch.accelerator.empty_cache = lambda: None
    os.environ["VLLM_DISABLE_SHARED_EXPERTS_STREAM"] = "1"

    def quantize(x, scale=None, use_per_token_if_dynamic=False, **_):
        if scale is None:
            scale = (
                x.abs().amax(-1, True) if use_per_token_if_dynamic else x.abs().max()[None]
            ).float() / 448
        return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn), scale

    def embed(ids, weight, start, end, *_):
        return weight[(ids - start).clamp(0, len(weight) - 1)] * ((start <= ids) & (ids < end))[:, None]

    _custom_ops.scaled_fp8_quant, _custom_ops.vocab_parallel_embedding = quantize, embed

    from vllm.model_executor.layers.attention import Attention, MLAAttention
    from vllm.model_executor.layers.fused_moe.router.base_router import BaseRouter
    from vllm.model_executor.models import registry

    registry._run_in_subprocess = lambda inspect: inspect()

    def route(router, hidden_states, router_logits, *_, **__):
        sigmoid = getattr(router, "scoring_func", "") == "sigmoid"
        weights, ids = (
            router_logits.float().sigmoid() if sigmoid else router_logits.float().softmax(-1)
        ).topk(router.top_k)
        return weights / weights.sum(-1, True) * getattr(router, "routed_scaling_factor", 1), ids.int()

    BaseRouter.select_experts = route

    @torch.library.custom_op("tests::attention", mutates_args=())
    def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float) -> torch.Tensor:
        return _attention(q, k, v, scale).to(q.dtype)

    attention.register_fake(lambda q, k, v, scale: q.new_empty(q.shape[0], q.shape[1] * v.shape[2]))

    def init(self, num_heads, head_size, scale, *_, **__):
        torch.nn.Module.__init__(self)
        self.head_size, self.scale = head_size, scale

    def forward(self, *qkv):
        return torch.ops.tests.attention(
            *(each.reshape(each.shape[0], -1, self.head_size) for each in qkv), self.scale
        )

    def init_latent(self, num_heads, scale, qk_nope_head_dim, kv_b_proj, **_):
        torch.nn.Module.__init__(self)
        self.scale, self.nope, self.kv_b_proj = scale, qk_nope_head_dim, kv_b_proj

    def forward_latent(self, q, latent, k_rope, **_):
        kv = self.kv_b_proj(latent)[0].view(q.shape[0], q.shape[1], -1)
        k = torch.cat((kv[..., : self.nope], k_rope.expand(-1, q.shape[1], -1)), -1)
        return torch.ops.tests.attention(q, k, kv[..., self.nope :], self.scale)

    for layer, methods in ((Attention, (init, forward)), (MLAAttention, (init_latent, forward_latent))):
        layer.__init__, layer.forward = methods
        layer.process_weights_after_loading = lambda *_: None


class Model:
    def __init__(self, folder, compiled=False, **options):
        from vllm.config import set_current_vllm_config
        from vllm.engine.arg_utils import EngineArgs
        from vllm.model_executor.layers import rotary_embedding
        from vllm.model_executor.model_loader import get_model

        rotary_embedding._ROPE_DICT.clear()  # The compile cache's key counts the operators that were built.
        compilation = {
            "mode": 3 if compiled else 0,
            "custom_ops": ["none"],
            "cudagraph_mode": "NONE",
            "compile_sizes": [],
        }
        compilation |= {"splitting_ops": ["tests::attention"], "pass_config": {}} | options.pop(
            "compilation", {}
        )
        for name in ("fuse_norm_quant", "fuse_act_quant", "fuse_allreduce_rms"):
            compilation["pass_config"].setdefault(name, False)
        options = {"skip_tokenizer_init": True, "max_model_len": 32, "max_num_batched_tokens": 32} | options
        arguments = EngineArgs(model=folder, max_num_seqs=4, compilation_config=compilation, **options)
        self.config = arguments.create_engine_config()
        messages.clear()
        with set_current_vllm_config(self.config):
            self.model = get_model(vllm_config=self.config)
        self.log = list(messages)

    @torch.inference_mode()
    def logits(self, tokens=TOKENS):
        from vllm.config import set_current_vllm_config
        from vllm.forward_context import set_forward_context

        with set_current_vllm_config(self.config), set_forward_context(None, self.config):
            return self.model.compute_logits(self.model(tokens.clone(), torch.arange(len(tokens))))


def log_misses(path):
    """Starts over with a library that has logged nothing and loaded no kernel."""
    from tilesweep import _library, _paths

    os.environ["TILESWEEP_MISS_LOG"] = str(path)
    _library.api = _library.load(shutil.copy(_paths.library_path(), f"{path}.so"))


def compiled_kernels():
    return {path for path in Path(os.environ["TILESWEEP_CACHE_DIR"]).rglob("*") if path.is_file()}


# The rest is what tests ask this process to do.
def reference_logits(folder):
    import transformers

    with torch.no_grad():
        return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(
            TOKENS[None]
        ).logits[0]


def run(folder, misses, **options):
    """Returns the log, the logits, and the kernels that were compiled only after loading."""
    log_misses(misses)
    model = Model(folder, **options)
    warm = compiled_kernels()
    logits = model.logits()
    first = model.logits(TOKENS[:1])
    assert torch.allclose(first.float(), logits[:1].float(), atol=0.3)
    return model.log, logits, compiled_kernels() - warm


def run_compiled(folder, misses, **options):
    """Also says whether the graph came from vLLM's cache."""
    from vllm.compilation.counter import compilation_counter

    torch._dynamo.reset()
    before = compilation_counter.num_aot_artifacts_loaded
    return *run(
        folder, misses, compiled=True, **options
    ), compilation_counter.num_aot_artifacts_loaded > before


def reload(folder, other_folder):
    """Loads other weights in place, as a trainer does. Returns the logits, and whether any tensor moved."""
    from safetensors.torch import load_file
    from vllm.config import set_current_vllm_config
    from vllm.model_executor.model_loader.reload import finalize_layerwise_reload, initialize_layerwise_reload

    model = Model(folder)
    addresses = {name: each.data_ptr() for name, each in model.model.named_parameters()}
    with set_current_vllm_config(model.config):
        initialize_layerwise_reload(model.model)
        model.model.load_weights(load_file(f"{other_folder}/model.safetensors").items())
        finalize_layerwise_reload(model.model, model.config.model_config)
    return model.logits(), addresses != {
        name: each.data_ptr() for name, each in model.model.named_parameters()
    }


def _reads_the_product_twice(mlp, x):
    both, _ = mlp.gate_up_proj(x)
    return mlp.down_proj(mlp.act_fn(both) + both.chunk(2, -1)[0])[0]


def _changes_the_product(mlp, x):
    return mlp.down_proj(mlp.act_fn(2 * mlp.gate_up_proj(x)[0]))[0]


def _depends_on_the_input(mlp, x):
    both, _ = mlp.gate_up_proj(x)
    return mlp.down_proj(mlp.act_fn(both if len(x) > 4 else 2 * both))[0]


def logs_with_unusual_mlps(folder):
    logs = []
    for forward in (_reads_the_product_twice, _changes_the_product, _depends_on_the_input):
        with mock.patch("vllm.model_executor.models.llama.LlamaMLP.forward", forward):
            model = Model(folder)
            model.logits()
        logs += model.log
    return logs


def dequantized_weight(folder, name):
    from vllm.model_executor.layers.quantization.utils.quant_utils import get_and_maybe_dequant_weights

    return (
        get_and_maybe_dequant_weights(Model(folder).model.get_submodule(name), torch.bfloat16)
        .detach()
        .clone()
    )


def inspect(folder, gpu=None, variables=(), **options):
    """Returns the log, the layers' methods, and the keys of vLLM's compile cache."""
    from vllm.compilation.caching import aot_compile_hash_factors
    from vllm.platforms import current_platform

    other_gpu = mock.patch.object(type(current_platform), "gpu", gpu or current_platform.gpu)
    with other_gpu, mock.patch.dict(os.environ, variables):
        model = Model(folder, **options)
    methods = (getattr(each, "quant_method", None) for each in model.model.modules())
    ours = [each for each in methods if type(each).__module__.startswith("tilesweep")]
    return (
        model.log,
        len(ours),
        aot_compile_hash_factors(model.config),
        model.config.compilation_config.cache_dir,
    )


def register_under(version):
    from tilesweep.vllm import register

    messages.clear()
    with mock.patch("vllm.__version__", version), mock.patch("tilesweep.vllm.hooks.install") as install:
        register()
    return list(messages), install.called
