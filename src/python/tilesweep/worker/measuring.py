"""The worker that owns a device. src/sweep/python/python_device.cpp decides which steps it takes."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ..tunable import is_config_value
from .cases import Case, Cases, blamed_on, problem_of
from .channel import Channel, Message, RequestError, RestartError, Stage, Status, summary_of, traceback_of
from .clocks import CpuClock, GpuClock, Plan, has_faulted
from .compile_watch import CompileWatch
from .loading import Kernel
from .memory import Snapshot, tensors_in, with_poisoned_allocations
from .triton_programs import TraceEnded, Tracer, is_compile_error

_MOST_PLANS = 16


def _open_device(name: str) -> torch.device:
    backend, _, index = name.partition(":")
    if backend == "cpu":
        return torch.device("cpu")
    if getattr(torch.version, backend) is None:
        raise RequestError(f"PyTorch {torch.__version__} is not built for it; use --device cpu, or --python")
    torch.cuda.set_device(int(index))
    return torch.device("cuda", int(index))


class _Steps:
    """A request is answered by the method that its "op" names."""

    def __init__(self, channel: Channel, kernel: Kernel, device_name: str, eviction_bytes: int) -> None:
        device = _open_device(device_name)
        # On the CPU a worker has one core, as ours do, unless the user says otherwise.
        if device.type != "cpu" or "OMP_NUM_THREADS" in os.environ:
            torch.set_num_threads(kernel.threads)
        self._channel = channel
        self._kernel = kernel
        self._tunable = kernel.tunable
        self._clock = (GpuClock if device.type == "cuda" else CpuClock)(device, eviction_bytes)
        self._watch = CompileWatch(channel)
        self._tracer = Tracer(self._watch.compiling) if kernel.uses_triton else None
        self._plans: dict[str, tuple[Plan, Case]] = {}  # The one used last comes last.
        self._unrestored: Case | None = None  # It has been launched on since its inputs were last compared.
        self.cases = Cases(channel, kernel.tunable, device)

    def open(self, _: Message) -> Message:
        return {}

    def defaults(self, request: Message) -> Message:
        with blamed_on("default"):
            given = (self._tunable.default and self._tunable.default(problem_of(request))) or []
            configs = [dict(config) for config in ([given] if isinstance(given, Mapping) else given)]
        for config in configs:
            if config.keys() != self._tunable.params.keys() or not all(map(is_config_value, config.values())):
                names = ", ".join(self._tunable.params)
                raise RequestError(
                    f"`default` gave {config}, but a config has a plain value for each of {names}"
                )
        return {"configs": configs}

    def trace(self, request: Message) -> Message:
        """The Triton programs that the config launches."""
        assert self._tracer
        case = self._find(request, with_expected=False)
        programs: list[Message] = []
        complete = True
        self._watch.enter_run()
        try:
            with self._tracer.tracing(programs, first_only=request["first_only"]):
                case.inputs.poison(tensors_in(self._call(request, case)()))
        except (TraceEnded, Exception, SystemExit):  # If the config is at fault, that shows when it runs.
            complete = False
        self._clock.synchronize()
        case.inputs.restore()
        return {"programs": programs, "complete": complete}

    def verify(self, request: Message) -> Message:
        case = self._find(request)
        for _ in range(request["runs"]):
            self._verify(request, case)
        return {}

    def check(self, request: Message) -> Message:
        """Verifies the config, and again as it will be timed. Gives the period of that launch."""
        return {"period": self._add_plan(request)}

    def time(self, request: Message) -> Message:
        if (key := self._key(request)) not in self._plans:
            self._add_plan(request)
        plan, case = self._plans[key] = self._plans.pop(key)
        if self._unrestored is not case:
            self._restore_inputs()
        self._unrestored = case
        self._watch.enter_run()
        periods = self._clock.periods(plan, request["launches"], cold=request["cold"])
        self._clean_up(plan, case)
        return {"periods": periods}

    def stamps(self, request: Message) -> Message:
        plan = self._clock.stamps(eager=request["eager"])
        return {"periods": self._clock.periods(plan, request["launches"], cold=True)}

    def free_memory(self, request: Message) -> bool:
        """Returns whether there was any to free."""
        freed = bool(self._plans)
        self._plans.clear()
        return self.cases.drop_others(request) or freed

    def failure(self, error: BaseException) -> RequestError:
        if self._channel.stage == Stage.SETUP:
            return RequestError(summary_of(error), tainted=True)
        if has_faulted():
            return RequestError(traceback_of(error), Status.CRASH, tainted=True)
        status = Status.COMPILE_ERROR if is_compile_error(error) else Status.LAUNCH_ERROR
        # Only a new process gets back the memory of the graphs.
        return RequestError(traceback_of(error), status, tainted=isinstance(error, torch.OutOfMemoryError))

    @staticmethod
    def _key(request: Message) -> str:
        return repr([request[name] for name in ("m", "key", "config", "eager")])

    def _restore_inputs(self) -> None:
        if self._unrestored:
            self._unrestored.inputs.restore()
        self._unrestored = None

    def _find(self, request: Message, *, with_expected: bool = True) -> Case:
        self._restore_inputs()
        return self.cases.find(request, with_expected=with_expected)

    def _call(self, request: Message, case: Case) -> Callable[[], Any]:
        run, config, arguments = self._tunable.run, self._kernel.config_of(request), case.inputs.arguments
        return lambda: run(dict(config), *arguments)  # It may take entries out of its config.

    def _verify(self, request: Message, case: Case) -> list[Snapshot]:
        """Returns the inputs that the config overwrites."""
        self._watch.enter_run()
        self._unrestored = case
        result = with_poisoned_allocations(self._call(request, case))
        self._clock.synchronize()
        mismatch = case.mismatch(result)
        case.inputs.poison(tensors_in(result))
        overwritten = case.inputs.restore()
        self._unrestored = None
        if mismatch and not case.is_intact():
            raise RestartError("memory", f"it writes outside its tensors, and {mismatch}")
        if mismatch:
            raise RequestError(mismatch, Status.WRONG)
        return overwritten

    def _add_plan(self, request: Message) -> float:
        case = self._find(request)
        overwritten = self._verify(request, case)
        if request["eager"] and isinstance(self._clock, GpuClock):
            self._verify(
                request, case
            )  # The launch below may be repeated, and only its last run is compared.
        self._watch.enter_run()
        self._unrestored = case
        try:
            plan = self._clock.plan(self._call(request, case), eager=request["eager"])
        except Exception as error:  # A failed capture leaves PyTorch's allocator in the midst of it.
            raise RestartError("eager", summary_of(error)) from None
        plan.overwritten = overwritten
        # A launch on another stream has run during the capture, and is missing from the graph.
        self._clock.synchronize()
        case.inputs.poison(tensors_in(plan.outputs))
        (period,) = self._clock.periods(plan, 1, cold=True)
        mismatch = case.mismatch(plan.outputs)
        self._clean_up(plan, case)
        if mismatch and plan.is_eager:
            raise RequestError(f"in its second run, {mismatch}", Status.WRONG)
        if mismatch:
            raise RestartError("eager", f"when it is replayed, {mismatch}")
        if len(self._plans) >= _MOST_PLANS:
            del self._plans[next(iter(self._plans))]
        self._plans[self._key(request)] = plan, case
        return period

    @staticmethod
    def _clean_up(plan: Plan, case: Case) -> None:
        case.inputs.poison(tensors_in(plan.outputs))
        plan.outputs = None
        plan.prepare()


class Measurer:
    def __init__(self, channel: Channel, kernel: Kernel, device: str) -> None:
        self._open = functools.partial(_Steps, channel, kernel, device)
        self._steps: _Steps | None = None

    def answer(self, request: Message) -> Message:
        steps = self._steps = self._steps or self._open(request["eviction_bytes"])
        steps.cases.seconds = 0
        while True:
            try:
                reply: Message = getattr(steps, request["op"])(request)
                return reply | {"reference_seconds": steps.cases.seconds}
            except RequestError:
                raise
            except (Exception, SystemExit, KeyboardInterrupt) as error:
                if not (isinstance(error, torch.OutOfMemoryError) and steps.free_memory(request)):
                    raise steps.failure(error) from None
