"""Times single launches. Each begins with a cold cache, and with the inputs that it overwrites restored.

Copies of the inputs could not ensure a cold cache, since a call may read any small part of them, as a mixture
of experts does. So a buffer larger than the cache is read before each launch, outside the timed span.
"""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from .memory import Snapshot

# The device waits this long before a series of launches, so that the host gets ahead of it.
_FIRST_LEAD_SECONDS = 200e-6
_LONGEST_LEAD_SECONDS = 5e-3
_MOST_TRIES = 3
_CYCLES_IN_A_SECOND = 2e9


def has_faulted() -> bool:
    """Whether a kernel has left this process unable to use its GPU."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


@dataclass
class Plan:
    """A config that has been verified, ready to be timed."""

    launch: Callable[[], Any]  # Returns the outputs.
    overwritten: list[Snapshot] = field(default_factory=list)
    is_eager: bool = True
    outputs: Any = None  # Of the last launch.
    lead_seconds: float = 0.0  # How long the device must wait before each launch.
    waits_for_device: bool = False  # The call synchronises, so the host cannot get ahead.

    def prepare(self) -> None:
        for snapshot in self.overwritten:
            snapshot.restore()


class CpuClock:
    def __init__(self, device: torch.device, eviction_bytes: int) -> None:
        self._eviction = torch.zeros(eviction_bytes // 4, dtype=torch.float32, device=device)

    def synchronize(self) -> None:
        pass

    def plan(self, call: Callable[[], Any], *, eager: bool) -> Plan:
        return Plan(call)

    def stamps(self, *, eager: bool) -> Plan:
        """A plan that does nothing, whose time is to be subtracted from the others'."""
        return Plan(lambda: None)

    def periods(self, plan: Plan, launches: int, *, cold: bool) -> list[float]:
        """The microseconds that each launch took."""
        periods = []
        for _ in range(launches):
            plan.outputs = None
            plan.prepare()
            if cold:
                self._eviction.sum()
            start = time.perf_counter_ns()
            plan.outputs = plan.launch()
            periods.append(1e-3 * (time.perf_counter_ns() - start))
        return periods


class GpuClock(CpuClock):
    """A small kernel follows each call, as one would in a model. The stamps' plan is that kernel alone."""

    def __init__(self, device: torch.device, eviction_bytes: int) -> None:
        super().__init__(device, eviction_bytes)
        self._stream = torch.cuda.current_stream()
        self._capture_stream = torch.cuda.Stream()
        self._counter = torch.zeros(1, dtype=torch.int32, device=device).add_(1)
        self._events: list[tuple[torch.cuda.Event, torch.cuda.Event]] = []
        # The graphs share their memory, which the first of them keeps allocated.
        self._pool = torch.cuda.graph_pool_handle()
        self._stamps = {eager: self.plan(self._allocate, eager=eager) for eager in (False, True)}

    def _allocate(self) -> None:
        torch.empty(1, device=self._counter.device)

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def plan(self, call: Callable[[], Any], *, eager: bool) -> Plan:
        def launch() -> Any:
            outputs = call()
            self._counter.add_(1)
            return outputs

        if eager:
            return Plan(launch)
        # `torch.cuda.graph` would also empty the allocator's cache, which takes far longer than all the rest.
        graph = torch.cuda.CUDAGraph()
        self.synchronize()
        gc.disable()  # It might free another graph, which spoils a capture.
        try:
            with torch.cuda.stream(self._capture_stream):
                graph.capture_begin(pool=self._pool, capture_error_mode="thread_local")
                outputs = launch()
                graph.capture_end()
        finally:
            gc.enable()

        def replay() -> Any:
            graph.replay()
            return outputs

        return Plan(replay, is_eager=False, outputs=outputs)

    def stamps(self, *, eager: bool) -> Plan:
        return self._stamps[eager]

    def _enqueue(self, plan: Plan, index: int, lead_seconds: float, *, cold: bool) -> bool:
        """Returns whether the host had handed over the whole launch before the device began it."""
        start, stop = self._events[index]
        plan.outputs = None
        plan.prepare()
        if lead_seconds > 0:
            torch.cuda._sleep(int(lead_seconds * _CYCLES_IN_A_SECOND))
        if cold:
            self._eviction.sum()
        start.record(self._stream)
        plan.outputs = plan.launch()
        stop.record(self._stream)
        return not start.query()

    def periods(self, plan: Plan, launches: int, *, cold: bool) -> list[float]:
        while len(self._events) < launches:
            self._events.append((torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)))
        for index in range(launches):
            lead_seconds = plan.lead_seconds + (_FIRST_LEAD_SECONDS if index == 0 else 0)
            for _ in range(_MOST_TRIES):
                began = time.perf_counter()
                if self._enqueue(plan, index, lead_seconds, cold=cold) or plan.waits_for_device:
                    break
                # The host's delay would be in the time, so the launch is repeated.
                host_seconds = time.perf_counter() - began
                lead_seconds = min(2 * max(host_seconds, lead_seconds), _LONGEST_LEAD_SECONDS)
                plan.lead_seconds = lead_seconds if plan.is_eager else 0
            else:
                plan.waits_for_device, plan.lead_seconds = plan.is_eager, 0
        self.synchronize()
        return [1e3 * start.elapsed_time(stop) for start, stop in self._events[:launches]]
