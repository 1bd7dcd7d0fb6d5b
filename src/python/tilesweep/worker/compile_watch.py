"""Tells the tuning process when a call is compiling or importing, so that it is not taken for a hang."""

import functools
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .channel import Channel, Stage

# An import, a child process such as nvcc, and torch.compile.
_SLOW_FUNCTIONS = (
    "importlib._bootstrap:_find_and_load",
    "subprocess:Popen.wait",
    "subprocess:Popen.communicate",
    "os:system",
    "torch._dynamo.convert_frame:_compile",
)
# A call that goes on compiling for longer has hung.
_LONGEST_CALL_SECONDS = 600


class CompileWatch:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._unwatched = set(_SLOW_FUNCTIONS)
        self._call_began = 0.0

    def enter_run(self) -> None:
        """A candidate is about to be called."""
        self._watch_loaded_modules()
        self._call_began = time.monotonic()
        self._channel.enter(Stage.RUN)

    @contextmanager
    def compiling(self) -> Iterator[None]:
        counts = (
            self._channel.stage == Stage.RUN
            and threading.current_thread() is threading.main_thread()
            and time.monotonic() - self._call_began < _LONGEST_CALL_SECONDS
        )
        if counts:
            self._channel.enter(Stage.LOAD)
        try:
            yield
        finally:
            if counts:
                self._watch_loaded_modules()
                self._channel.enter(Stage.RUN)

    def _watch_loaded_modules(self) -> None:
        for path in list(self._unwatched):
            module, _, attributes = path.partition(":")
            if module in sys.modules:
                self._unwatched.remove(path)
                *owners, name = attributes.split(".")
                owner: Any = functools.reduce(getattr, owners, sys.modules[module])
                if hasattr(owner, name):
                    setattr(owner, name, self.compiling()(getattr(owner, name)))
