"""Each problem's inputs and expected outputs, which are made once and kept while there is room."""

import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ..tunable import Problem, Tunable
from .channel import Channel, Message, RequestError, Stage, summary_of
from .clocks import has_faulted
from .expected import Expected
from .memory import Inputs, tensors_in, with_poisoned_allocations

_DTYPES = {
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp32": torch.float32,
    "fp8": torch.float8_e4m3fn,
    "int8": torch.int8,
}
_SHARE_OF_GPU_MEMORY = 0.4
_MOST_HOST_BYTES = 2 << 30


def problem_of(request: Message) -> Problem:
    fields: dict[str, Any] = {"bias": False}
    for name, text in (field.split("=") for field in request["key"].split()):
        fields[name] = int(text) if text.isdigit() else {"true": True, "false": False}.get(text, text)
    return Problem(
        **fields | {"m": request["m"], "n": fields["N"], "k": fields["K"], "dtype": _DTYPES[fields["dtype"]]}
    )


@contextmanager
def blamed_on(member: str) -> Iterator[None]:
    """Turns an exception in one of the Tunable's functions into a line that names it."""
    try:
        yield
    except (RequestError, torch.OutOfMemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise RequestError(f"`{member}` failed: {summary_of(error)}", tainted=has_faulted()) from None


class Case:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.expected: list[Expected] = []  # Empty until a candidate is verified.

    def mismatch(self, result: object) -> str | None:
        outputs = list(tensors_in(result))
        if len(outputs) != len(self.expected):
            return f"`run` returned {len(outputs)} tensors, and `reference` {len(self.expected)}"
        for index, (output, expected) in enumerate(zip(outputs, self.expected, strict=True)):
            if text := expected.mismatch(output):
                return f"output {index} {text}" if len(outputs) > 1 else f"the output {text}"
        return None

    def is_intact(self) -> bool:
        """Whether no stray write has hit what candidates are judged by."""
        snapshots = self.inputs.snapshots.values()
        return all(one.is_intact() for one in self.expected) and all(one.is_intact() for one in snapshots)


class Cases:
    def __init__(self, channel: Channel, tunable: Tunable, device: torch.device) -> None:
        self._channel = channel
        self._tunable = tunable
        self._device = device
        self._cases: dict[tuple[int, str], Case] = {}  # The one used last comes last.
        self._room = _MOST_HOST_BYTES
        if device.type == "cuda":
            self._room = int(_SHARE_OF_GPU_MEMORY * torch.cuda.get_device_properties(device).total_memory)
        self.seconds = 0.0  # Spent on inputs and references.

    def find(self, request: Message, *, with_expected: bool) -> Case:
        key = request["m"], request["key"]
        case = self._cases.pop(key, None) or self._set_up(lambda: self._make(request))
        self._cases[key] = case
        if with_expected and not case.expected:
            self._set_up(lambda: self._add_expected(case, problem_of(request)))
        return case

    def drop_others(self, request: Message) -> bool:
        """Returns whether there were any."""
        others = self._cases.keys() - {(request["m"], request["key"])}
        for key in others:
            del self._cases[key]
        return bool(others)

    def _set_up(self, step: Callable[[], Any]) -> Any:
        self._channel.enter(Stage.SETUP)
        start = time.monotonic()
        try:
            return step()
        finally:
            self.seconds += time.monotonic() - start

    def _bytes(self) -> int:
        snapshots = {one for case in self._cases.values() for one in case.inputs.snapshots.values()}
        expected = [one for case in self._cases.values() for one in case.expected]
        return sum(one.bytes for one in snapshots) + sum(one.bytes for one in expected)

    def _make(self, request: Message) -> Case:
        while self._bytes() > self._room:
            del self._cases[next(iter(self._cases))]
        random.seed(0)
        torch.manual_seed(0)
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed(0)
        with blamed_on("inputs"):
            given = with_poisoned_allocations(lambda: self._tunable.inputs(problem_of(request), self._device))
            arguments = tuple(given) if isinstance(given, (tuple, list)) else (given,)
            inputs = Inputs(arguments, copy=request["copies"])
        if self._device.type == "cuda" and not any(tensor.is_cuda for tensor in tensors_in(arguments)):
            raise RequestError(
                f"`inputs` returned no tensor on {self._device}; use its `device`, or --device cpu"
            )
        if inputs.outdates_others:
            self._cases.clear()
        return Case(inputs)

    def _add_expected(self, case: Case, problem: Problem) -> None:
        inputs = list(tensors_in(case.inputs.arguments))
        with blamed_on("reference"):
            outputs = list(tensors_in(self._tunable.reference(*case.inputs.arguments)))
            expected = [Expected(output, inputs, self._tunable, problem) for output in outputs]
        case.inputs.restore()
        case.inputs.poison(outputs)
        if not expected:
            raise RequestError("`reference` returned no tensor")
        if any(one.is_all_nan() for one in expected):
            raise RequestError(
                "`reference` returned only NaN, which verifies nothing; is an input left empty?"
            )
        case.expected = expected
