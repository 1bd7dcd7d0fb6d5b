"""Compiles Triton's programs in processes that have no GPU.

The measuring worker runs a config with its Triton launches left out, and notes the arguments with which each
would have called `triton.compile`. A compile worker makes that very call, so the result lands in Triton's
cache under the key that the launch looks for.
"""

import base64
import gc
import hashlib
import importlib
import io
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from .channel import Message

_LAUNCHERS = {"cuda": ("nvidia", "CudaLauncher"), "hip": ("amd", "HIPLauncher")}
# The `@triton.jit` functions that existed before the fork, by name and line.
_kernels: dict[tuple[str, str, int], list[Any]] = {}


def _name_of(kernel: Any) -> tuple[str, str, int]:
    return kernel.fn.__module__, kernel.fn.__qualname__, kernel.starting_line_number


def _with_subclasses(kind: type) -> list[type]:
    children: list[type] = kind.__subclasses__()
    return [kind, *(below for child in children for below in _with_subclasses(child))]


def find_kernels() -> bool:
    """Notes the kernels that are loaded. Returns whether any is not Triton's own or PyTorch's."""
    if (jit := sys.modules.get("triton.runtime.jit")) is None:
        return False
    kinds = _with_subclasses(getattr(jit, "JITCallable", jit.JITFunction))
    found = [value for value in gc.get_referrers(*kinds) if type(value) in kinds]
    _kernels.clear()
    for kernel in found:
        _kernels.setdefault(_name_of(kernel), []).append(kernel)
    return any(str(module).partition(".")[0] not in ("triton", "torch") for module, _, _ in _kernels)


def cache_folder() -> str:
    return str(importlib.import_module("triton.runtime.cache").FileCacheManager("tilesweep").cache_dir)


def warm_up() -> None:
    """Does once, before the fork, what each worker would repeat. Triton's key hashes all of its library."""
    with suppress(Exception):  # Other versions keep these elsewhere.
        importlib.import_module("triton.compiler.code_generator")
        importlib.import_module("triton.runtime.cache").triton_key()


def is_compile_error(error: BaseException) -> bool:
    errors = sys.modules.get("triton.errors")
    return errors is not None and isinstance(error, errors.TritonError)


class _Pickler(pickle.Pickler):
    """Refers to kernels and to Triton's types by name."""

    def persistent_id(self, value: Any) -> object:
        language = sys.modules["triton.language"]
        if type(value) is language.dtype:
            return next((name for name, known in vars(language).items() if known is value), None)
        if type(value).__module__.startswith("triton.") and hasattr(value, "starting_line_number"):
            return *_name_of(value), value.cache_key
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: Any) -> object:
        if isinstance(name, str):
            return getattr(sys.modules["triton.language"], name)
        if name[:3] not in _kernels:  # The kernel was imported while it ran.
            importlib.import_module(name[0])
            find_kernels()
        return next(kernel for kernel in _kernels[name[:3]] if kernel.cache_key == name[3])


class _NotCompiled(BaseException):
    """Leaves JITFunction.run at the point where it would compile."""


class TraceEnded(BaseException):
    """Leaves a traced call that cannot go on without a compiled kernel."""


class Tracer:
    """Stands between Triton's launches and its compiler, in the measuring worker."""

    def __init__(self, compiling: Callable[[], AbstractContextManager[None]]) -> None:
        compiler: Any = importlib.import_module("triton.compiler")
        self._compile = compiler.compile
        compiler.compile = self._compile_or_note
        self._compiling = compiling
        self._programs: list[Message] | None = None
        self._ids: dict[str, str] = {}  # Of the programs that this process has loaded, by Triton's hash.

    def _compile_or_note(self, source: Any, target: Any = None, options: Any = None, **others: Any) -> Any:
        identity = repr((source if isinstance(source, str) else source.hash(), target, options))
        program = {"id": hashlib.sha256(identity.encode()).hexdigest()}
        if self._programs is None:
            with self._compiling():
                compiled = self._compile(source, target=target, options=options, **others)
            self._ids[compiled.hash] = program["id"]
            return compiled
        data = io.BytesIO()
        with suppress(pickle.PicklingError, TypeError, AttributeError):  # Then the launch compiles it.
            _Pickler(data).dump((source, target, options))
            program["data"] = base64.b64encode(data.getvalue()).decode()
        self._programs.append(program)
        raise _NotCompiled

    @contextmanager
    def tracing(self, programs: list[Message], *, first_only: bool) -> Iterator[None]:
        """Within it, each launch adds its program to `programs` and does nothing else."""
        runtime = importlib.import_module("triton.runtime")
        launch, autotune = runtime.JITFunction.run, runtime.Autotuner.run

        def note(kernel: Any, *args: Any, warmup: bool, **kwargs: Any) -> None:
            with suppress(_NotCompiled):
                loaded = launch(kernel, *args, warmup=True, **kwargs)
                programs.append({"id": self._ids.get(loaded.hash, loaded.hash)})
            if warmup or first_only:
                raise TraceEnded

        def autotune_or_end(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            # It would time launches that do nothing, and remember the result.
            if len(tuner.configs) > 1:
                raise TraceEnded
            return autotune(tuner, *args, **kwargs)

        self._programs, runtime.JITFunction.run, runtime.Autotuner.run = programs, note, autotune_or_end
        try:
            yield
        except _NotCompiled:  # The call asked for a compile by itself.
            raise TraceEnded from None
        finally:
            self._programs, runtime.JITFunction.run, runtime.Autotuner.run = None, launch, autotune


class _DriverWithoutDevice:
    """Tells a kernel that asks for its target while it compiles. Triton's own driver would open the GPU."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def get_current_target(self) -> Any:
        return self._target

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.modules["triton.runtime"].driver.default, name)


def _build_launcher(compiled: Any) -> None:
    """Has the C compiler build the kernel's launch function, which needs no GPU, and is cached too."""
    with suppress(Exception):  # Then the first launch builds it.
        backend, launcher = _LAUNCHERS[compiled.metadata.target.backend]
        driver = importlib.import_module(f"triton.backends.{backend}.driver")
        getattr(driver, launcher)(compiled.src, compiled.metadata)


def compile_program(program: Message, shared_bytes: int) -> None:
    """Leaves it in Triton's cache. `shared_bytes` is the device's limit, or 0."""
    triton = importlib.import_module("triton")
    try:
        source, target, options = _Unpickler(io.BytesIO(base64.b64decode(program["data"]))).load()
    except Exception:  # It is loaded already, or only the measuring worker has its source.
        return
    triton.runtime.driver.set_active(_DriverWithoutDevice(target))
    compiled = triton.compile(source, target=target, options=options)
    if 0 < shared_bytes < compiled.metadata.shared:
        raise triton.OutOfResources(compiled.metadata.shared, shared_bytes, "shared memory")
    _build_launcher(compiled)
