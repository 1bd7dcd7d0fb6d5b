"""What the PyTorch benchmarks share. Without a GPU they run on the CPU, which only shows that they work."""

import contextlib
import functools
import statistics
import time
import traceback
from collections.abc import Callable, Iterator

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Work = Callable[[], object]
failures: list[str] = []


def describe_machine() -> str:
    return f"{torch.cuda.get_device_name() if DEVICE == 'cuda' else 'CPU'}, PyTorch {torch.__version__}"


@contextlib.contextmanager
def part(name: str) -> Iterator[None]:
    """Reports a failure, and lets the other parts go on."""
    try:
        yield
    except Exception:
        failures.append(name)
        print(f"FAILED: {name}\n{traceback.format_exc(limit=-6)}", flush=True)


def capture(work: Work) -> Work:
    """Runs `work` once, so that it compiles, and returns what replays it from a graph."""
    if DEVICE == "cpu":
        work()
        return work
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
        stream.synchronize()
        graph.capture_begin()
        try:
            work()
        finally:
            graph.capture_end()
    return lambda: (graph.replay(), work)  # `work` owns the tensors that the graph reads.


@functools.cache
def _larger_than_l2() -> torch.Tensor:
    return torch.zeros(2 * torch.cuda.get_device_properties().L2_cache_size, device="cuda")


def _microseconds(replay: Work, cold: bool) -> float:
    if DEVICE == "cpu":
        began = time.perf_counter()
        replay()
        return 1e6 * (time.perf_counter() - began)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The GPU is busy with this while the timed replay is queued, so no host delay is timed.
    (_larger_than_l2().sum if cold else replay)()
    start.record()
    replay()
    end.record()
    end.synchronize()
    return 1e3 * float(start.elapsed_time(end))


def time_in_turn(sides: dict[str, Work], rounds: int, *, cold: bool = False) -> dict[str, float]:
    """Each side's median microseconds. The sides alternate, so that clocks and heat treat them alike."""
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for turn in range(rounds):
        for name in list(sides)[:: -1 if turn % 2 else 1]:
            samples[name].append(_microseconds(sides[name], cold))
    return {name: statistics.median(times) for name, times in samples.items()}


def relative_error(result: torch.Tensor, exact: torch.Tensor) -> float:
    return float((result.float() - exact.float()).norm() / exact.float().norm())
