"""One vLLM engine with random weights, in a process of its own, which vllm_step.py asks for times."""

import itertools
import os
import statistics
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

CONTEXT, STEPS = 128, 48
# The first steps of a batch still take in prompts.
SETTLING_STEPS, PROFILED_STEPS = 6, 8
ENVIRONMENT = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # The model must be in this process.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "VLLM_DEEP_GEMM_WARMUP": "skip",
    "TORCHINDUCTOR_COMPILE_THREADS": "2",
}


def _prepare_vllm() -> None:
    import torch
    from tilesweep.vllm import register
    from vllm.model_executor.model_loader import weight_utils
    from vllm.model_executor.models import registry

    register()  # A checkout has no entry point.
    registry._run_in_subprocess = lambda inspect: inspect()  # That would import vLLM once more.
    fill_floats = weight_utils.initialize_single_dummy_weight

    def fill(weight: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        """vLLM leaves 4-bit codes unset, and zeros take less power than real weights."""
        fill_floats(weight, *args, **kwargs)
        if weight.dtype == torch.int32 and weight.dim() > 1:
            weight.random_(-(2**31), 2**31 - 1)

    weight_utils.initialize_single_dummy_weight = fill


class Engine:
    def __init__(self, options: dict[str, Any], batch: int) -> None:
        _prepare_vllm()
        import torch
        import vllm

        self.torch, self.vllm = torch, vllm
        self.llm = vllm.LLM(**options)
        config = self.llm.llm_engine.vllm_config
        self.vocabulary = config.model_config.get_vocab_size()
        room = getattr(config.cache_config, "kv_cache_size_tokens", None)
        if room and room < batch * (CONTEXT + STEPS):
            raise RuntimeError(
                f"the KV cache holds {room} tokens, too few for {batch} requests: raise --kv-gib"
            )

        self.spans: list[tuple[Any, Any]] = []
        self.on_step: Callable[[int], None] = lambda rows: None
        torch.cuda.CUDAGraph.replay = self._timed(torch.cuda.CUDAGraph.replay)
        self.llm.apply_model(self._watch_head)

    def _timed(self, launch: Callable[..., Any]) -> Callable[..., Any]:
        def timed_launch(*args: Any, **kwargs: Any) -> Any:
            start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            result = launch(*args, **kwargs)
            end.record()
            self.spans.append((start, end))
            return result

        return timed_launch

    def _watch_head(self, model: Any) -> None:
        head = self._timed(model.compute_logits)

        def compute_logits(*args: Any, **kwargs: Any) -> Any:
            logits = head(*args, **kwargs)
            self.on_step(len(logits))
            return logits

        model.compute_logits = compute_logits

    def _generate(self, batch: int, prompt: int, steps: int, on_step: Callable[[int], None]) -> float:
        """Returns the milliseconds that it took. Every engine gets the same prompts."""
        ids = self.torch.randint(
            self.vocabulary, (batch, prompt), generator=self.torch.Generator().manual_seed(0)
        )
        prompts = [{"prompt_token_ids": row} for row in ids.tolist()]
        sampling = self.vllm.SamplingParams(
            temperature=0, max_tokens=steps, ignore_eos=True, detokenize=False
        )
        self.spans, self.on_step = [], on_step
        start = time.perf_counter()
        self.llm.generate(prompts, sampling, use_tqdm=False)
        self.torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - start)

    def decode(self, batch: int) -> dict[str, float]:
        """The device's median time from one step to the next, and within the graph and the head."""
        steps = []

        def end_step(rows: int) -> None:
            if rows == batch:
                steps.append(self.spans)
            self.spans = []

        self._generate(batch, CONTEXT, STEPS, end_step)
        steps = steps[SETTLING_STEPS:]
        if not steps or any(len(spans) < 2 for spans in steps):
            raise RuntimeError(f"vLLM did not run a batch of {batch} in a CUDA graph")
        periods = [before[-1][1].elapsed_time(after[-1][1]) for before, after in itertools.pairwise(steps)]
        busy = [sum(start.elapsed_time(end) for start, end in spans) for spans in steps]
        return {"step": statistics.median(periods), "graph + head": statistics.median(busy)}

    def prefill(self, tokens: int) -> dict[str, float]:
        """The wall-clock time to the first token. The first of four runs may allocate memory."""
        times = [self._generate(1, tokens, 1, lambda rows: None) for _ in range(4)]
        return {"first token": statistics.median(times[1:])}

    def kernels(self, batch: int) -> list[tuple[float, float, str]]:
        """The microseconds and launches of each kernel in one decode step, and its name."""
        profiler = self.torch.profiler.profile(activities=[self.torch.profiler.ProfilerActivity.CUDA])
        actions = {SETTLING_STEPS: profiler.start, SETTLING_STEPS + PROFILED_STEPS: profiler.stop}
        count = itertools.count()

        def end_step(rows: int) -> None:
            if action := actions.get(next(count)):
                self.torch.cuda.synchronize()
                action()

        self._generate(batch, CONTEXT, 2 * SETTLING_STEPS + PROFILED_STEPS, end_step)
        totals = [(each.self_device_time_total, each.count, each.key) for each in profiler.key_averages()]
        return [(us / PROFILED_STEPS, n / PROFILED_STEPS, name) for us, n, name in sorted(totals)[::-1] if us]


def serve(parent: Connection, log: str, plugin: bool, options: dict[str, Any], batch: int) -> None:
    """Replies (result, None) or (None, traceback), once it has started and then to each (method, size)."""
    with open(log, "w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    os.environ.update(ENVIRONMENT | dict(os.environ), TILESWEEP_VLLM=str(int(plugin)))
    try:
        engine, result = Engine(options, batch), None
        while True:
            engine.torch.cuda.empty_cache()  # The other engines need the room.
            parent.send((result, None))
            method, size = parent.recv()
            result = getattr(engine, method)(size)
    except Exception:
        parent.send((None, traceback.format_exc()))
