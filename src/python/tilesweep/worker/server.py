"""The fork server. It imports the kernel once and never touches a GPU, so a new worker costs only a fork."""

import ctypes
import faulthandler
import gc
import importlib
import os
import resource
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .._paths import offer_cuda_wheels
from . import triton_programs
from .channel import Channel, Message, RequestError
from .compiling import compile_config
from .loading import Kernel, load

# The environment of a worker that measures names its device.
_DEVICE = "TILESWEEP_WORKER_DEVICE"
_SOURCE_HASH = "TILESWEEP_WORKER_SOURCE_HASH"
_COMPILER_NICENESS = 10


def _signal_at_parents_end(number: int) -> None:
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, ctypes.c_ulong(number), 0, 0, 0)


def _has_initialised_gpu() -> bool:
    """A process that is forked after that cannot use the GPU."""
    not_initialised = 3
    with suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD | os.RTLD_LAZY)
        return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != not_initialised)
    return any(os.path.realpath(path) == "/dev/kfd" for path in Path("/proc/self/fd").iterdir())


def _work(name: str, kernel: Kernel | None) -> None:
    channel = Channel()
    _signal_at_parents_end(signal.SIGKILL)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)
    kernel = kernel or load(name)
    if kernel.source_hash != os.environ.pop(_SOURCE_HASH):

        def refuse(_: Message) -> Message:
            raise RequestError("the kernel's source changed during the run")

        channel.serve(refuse)
    elif device := os.environ.pop(_DEVICE, None):
        channel.serve(
            importlib.import_module(".measuring", __package__).Measurer(channel, kernel, device).answer
        )
    else:
        os.nice(_COMPILER_NICENESS)  # A measuring worker must never wait for a core.
        channel.serve(lambda request: compile_config(channel, kernel, request))


class _Server:
    def __init__(self, name: str) -> None:
        self._name = name
        self._channel = Channel()
        self._kernel: Kernel | None = None
        self._warmed_up = False
        self._children: set[int] = set()

    def serve(self) -> None:
        self._channel.serve(lambda request: getattr(self, "_" + request["op"])(request), self._warm_up)
        for child in list(self._children):
            self._reap({"id": child})

    def _loaded(self) -> Kernel:
        if self._kernel is None:
            # At any other time, the end of the requests shows that the tuning process has gone.
            _signal_at_parents_end(signal.SIGKILL)
            gc.disable()
            self._kernel = load(self._name)
            importlib.import_module(".measuring", __package__)
            gc.freeze()  # Or each worker's collector would copy every page.
            gc.enable()
            _signal_at_parents_end(0)
        return self._kernel

    def _warm_up(self) -> None:
        if self._kernel and self._kernel.uses_triton and not self._warmed_up:
            self._warmed_up = True
            triton_programs.warm_up()

    def _locate(self, _: Message) -> Message:
        offer_cuda_wheels()
        name = "TILESWEEP_CUDA_LIBRARY_DIR"
        return {"environment": [f"{name}={os.environ.get(name, '')}"]}

    def _describe(self, _: Message) -> Message:
        return self._loaded().description() | {"initialises_gpu": _has_initialised_gpu()}

    def _fork(self, request: Message) -> Message:
        try:
            self._loaded()
            sys.stdout.flush()
            sys.stderr.flush()
            # After a fork the driver answers as if it had never started.
            has_initialised_gpu = _has_initialised_gpu()
            if (child := os.fork()) == 0:
                self._become_worker(request, has_initialised_gpu)
        finally:
            for descriptor in request["descriptors"]:
                os.close(descriptor)
        with suppress(OSError):  # The child has done it.
            os.setpgid(child, child)
        self._children.add(child)
        return {"id": child}

    def _become_worker(self, request: Message, has_initialised_gpu: bool) -> NoReturn:
        try:
            os.setpgid(0, 0)
            self._channel.close()
            for stream, descriptor in enumerate(request["descriptors"]):
                os.dup2(descriptor, stream)
                os.close(descriptor)
            os.environ.update(entry.split("=", 1) for entry in request["environment"])
            os.environ[_SOURCE_HASH] = request["source_hash"]
            tempfile.tempdir = None
            if os.environ.get(_DEVICE, "cpu") != "cpu" and has_initialised_gpu:
                script = str(Path(__file__).with_name("start.py"))
                os.execv(sys.executable, [sys.executable, script, self._name])
            _work(self._name, self._kernel)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self, request: Message) -> Message:
        if (child := request["id"]) not in self._children:
            return {"code": 0, "signal": signal.SIGKILL}  # It ended with an earlier server.
        self._children.remove(child)
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return {"code": max(status, 0), "signal": max(-status, 0)}


def main(name: str) -> NoReturn:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Crashes are routine here.
    # Then torch.cuda.is_available() leaves the driver alone.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    if _SOURCE_HASH in os.environ:
        _work(name, None)
    else:
        _Server(name).serve()
    os._exit(0)
