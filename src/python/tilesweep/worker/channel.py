"""The connection to the tuning process. src/sweep/workers/protocol.h describes its messages."""

import io
import os
import socket
import struct
import traceback
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from types import TracebackType
from typing import Any

from .messagepack import pack, unpack

Message = dict[str, Any]
_LENGTH = struct.Struct("N")
_LONGEST_LOG = 8000
_OWN_FILES = (str(Path(__file__).parent), str(Path(__file__).parent.with_name("tunable.py")), "<")


class Stage(IntEnum):
    SETUP = 0
    LOAD = 1
    RUN = 2


class Status(IntEnum):
    WRONG = 1
    CRASH = 2
    COMPILE_ERROR = 4
    LAUNCH_ERROR = 5


class RequestError(Exception):
    """A request failed. With `tainted`, this process is replaced."""

    def __init__(self, log: str, status: Status = Status.LAUNCH_ERROR, *, tainted: bool = False) -> None:
        super().__init__(log)
        self.reply: Message = {"failure": status, "log": log[-_LONGEST_LOG:], "tainted": tainted}


class RestartError(RequestError):
    """The request is to be made again of a new process, which `needs` something that this one lacked."""

    def __init__(self, needs: str, log: str) -> None:
        super().__init__(log)
        self.reply = {"needs": needs, "log": log[-_LONGEST_LOG:], "tainted": True}


def _from_users_code(error: BaseException) -> TracebackType | None:
    """Its traceback without the worker's own frames at the start."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OWN_FILES):
        frames = frames.tb_next
    return frames


def summary_of(error: BaseException) -> str:
    """One line: the exception, and where it left the user's file."""
    frames = traceback.extract_tb(_from_users_code(error))
    last = [frame for frame in frames if frame.filename == frames[0].filename][-1:]
    place = "".join(f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in last)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:1000]}{place}"


def traceback_of(error: BaseException) -> str:
    """The summary, then the traceback."""
    lines = traceback.format_exception(type(error), error, _from_users_code(error) or error.__traceback__)
    return f"{summary_of(error)}\n{''.join(lines)[-(_LONGEST_LOG - 1500) :]}".rstrip()


class Channel:
    """Takes over standard input and output. What the kernel prints goes to standard error."""

    def __init__(self) -> None:
        self._requests = socket.socket(fileno=os.dup(0))
        self._replies = os.fdopen(os.dup(1), "wb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self.stage = Stage.SETUP
        self.expected_seconds = 0.0

    def close(self) -> None:
        self._requests.close()
        self._replies.close()

    def send(self, message: Message) -> None:
        body = pack(message)
        self._replies.write(_LENGTH.pack(len(body)) + body)
        self._replies.flush()

    def enter(self, stage: Stage) -> None:
        """Says what a crash or a hang is charged to from now on."""
        self.stage = stage
        self.send({"stage": stage, "expected_seconds": self.expected_seconds})

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := self._requests.recv(count - len(data))):
                raise EOFError
            data += more
        return data

    def _receive(self) -> Message:
        first, descriptors, _, _ = socket.recv_fds(self._requests, 1, 3)
        (length,) = _LENGTH.unpack(first + self._read(_LENGTH.size - len(first)))
        request: Message = unpack(io.BytesIO(self._read(length)))
        return request | {"descriptors": descriptors}

    def serve(self, answer: Callable[[Message], Message], replied: Callable[[], None] = lambda: None) -> None:
        """Answers requests until the tuning process ends."""
        while True:
            try:
                request = self._receive()
            except (EOFError, ConnectionError):
                return
            self.stage, self.expected_seconds = Stage.SETUP, request.get("expected_seconds", 0.0)
            try:
                reply = answer(request)
            except RequestError as error:
                reply = error.reply
            except Exception as error:
                reply = RequestError(traceback_of(error), tainted=True).reply
            self.send(reply)
            replied()
