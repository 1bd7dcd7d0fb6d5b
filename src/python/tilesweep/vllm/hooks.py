"""Joins vLLM's model loader at two points: once a model is built, and once its weights are ready.

Until the first, vLLM chooses its kernels as usual, and that choice says what each layer computes. A layer
that we do not take is never touched.
"""

import functools
import hashlib
import os
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from torch import fx, nn
from vllm.compilation.passes.inductor_pass import InductorPass
from vllm.distributed import get_tensor_model_parallel_rank
from vllm.model_executor.model_loader import base_loader

from .._paths import PACKAGE
from . import support

_PASS_KEY = "post_grad_custom_post_pass"
_loading: WeakKeyDictionary[nn.Module, Callable[[], None]] = WeakKeyDictionary()


@functools.cache
def _source_hash() -> str:
    """Covers all that shapes a compiled graph. Kernels and tables are chosen as it runs."""
    sources = b"".join(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:16]


class NormFusionPass(InductorPass):
    """vLLM runs this after its own fusions, and makes `uuid` part of the keys of its compile caches."""

    def __init__(self, users_pass: Any) -> None:
        self.users_pass = users_pass

    def __call__(self, graph: fx.Graph) -> None:
        from .norms import fuse_norms

        if self.users_pass is not None:
            self.users_pass(graph)
        fuse_norms(graph)

    def uuid(self) -> str:
        return f"tilesweep-{_source_hash()}-{self.users_pass.uuid() if self.users_pass else ''}"


def _extend_compilation(compilation: Any) -> None:
    options = compilation.inductor_compile_config
    if isinstance(options.get(_PASS_KEY), NormFusionPass):  # A draft model shares the config.
        return
    options[_PASS_KEY] = NormFusionPass(options.get(_PASS_KEY))
    if compilation.cache_dir:  # vLLM does not key a folder that the user names.
        compilation.cache_dir = os.path.join(compilation.cache_dir, f"tilesweep-{_source_hash()}")


def _build(initialize_model: Callable[..., nn.Module], vllm_config: Any, **options: Any) -> nn.Module:
    dtype = (options.get("model_config") or vllm_config.model_config).dtype
    if not (reason := support.config_refusal(vllm_config, dtype)):
        _extend_compilation(vllm_config.compilation_config)  # A model copies this as it is built.
    model = initialize_model(vllm_config=vllm_config, **options)
    logs = get_tensor_model_parallel_rank() == 0
    if reason := reason or support.model_refusal(model):
        if logs:
            support.log_refusal(reason)
        return model
    from .model import TakenLayers  # This loads the library, which only a worker needs.

    taken = TakenLayers(model, vllm_config, dtype)
    if logs:
        support.logger.info("%s", taken.summary())
    _loading[model] = taken.warm_up
    return model


def _finish(process_weights: Callable[..., None], model: nn.Module, *others: Any) -> None:
    warm_up = _loading.pop(model, None)
    process_weights(model, *others)
    if warm_up:
        warm_up()


@functools.cache
def install() -> None:
    base_loader.initialize_model = functools.partial(_build, base_loader.initialize_model)
    base_loader.process_weights_after_loading = functools.partial(
        _finish, base_loader.process_weights_after_loading
    )
