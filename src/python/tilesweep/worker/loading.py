"""Imports the kernel that --kernel names, and describes its Tunable."""

import importlib
import importlib.util
import pkgutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from ..tunable import Config, Tunable
from . import triton_programs
from .channel import Message, RequestError, summary_of
from .source_hash import source_hash

_TARGETS = "tilesweep.targets"


@dataclass
class Kernel:
    tunable: Tunable
    source_hash: str
    uses_triton: bool
    threads: int  # How many PyTorch would have used.

    def config_of(self, request: Message) -> Config:
        given = request["config"]
        return {
            name: tuple(given[name]) if isinstance(given[name], list) else given[name]
            for name in self.tunable.params
        }

    def description(self) -> Message:
        tunable = self.tunable
        return {
            "family": tunable.family,
            "params": dict(tunable.params),
            "constraints": tunable.constraints,
            "fields": None if tunable.fields is None else dict(tunable.fields),
            "m": sorted(set(tunable.m)),
            "weights": tunable.weights or "",
            "has_default": tunable.default is not None,
            "has_compile": tunable.compile is not None,
            "source_hash": self.source_hash,
            "triton_cache": triton_programs.cache_folder() if self.uses_triton else None,
        } | ({} if tunable.shared_memory is None else {"shared_memory": tunable.shared_memory})


def _from_file(path: Path) -> Tunable:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise RequestError(str(error.strerror)) from None
    module = sys.modules["tilesweep_kernel"] = ModuleType("tilesweep_kernel")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]
    exec(compile(source, path, "exec"), vars(module))
    tunable = getattr(module, "tunable", None)
    if not isinstance(tunable, Tunable):
        raise RequestError("it must set `tunable` to a tilesweep.Tunable")
    return tunable


def _from_target(library: str, name: str) -> Tunable:
    package = importlib.util.find_spec(_TARGETS)
    folders = (package and package.submodule_search_locations) or []
    known = [module.name for module in pkgutil.iter_modules(folders) if not module.name.startswith("_")]
    if library not in known:
        libraries = ", ".join(known) or "no library"
        raise RequestError(f"it is no file, and tilesweep has ready-made targets only for {libraries}")
    try:
        tunable: Tunable = importlib.import_module(f"{_TARGETS}.{library}").tunable(name)
    except ModuleNotFoundError as error:
        raise RequestError(f"{error}; name an interpreter that has {library} with --python") from None
    return tunable if ":" in tunable.family else replace(tunable, family=f"{library}:{tunable.family}")


def load(kernel: str) -> Kernel:
    """`kernel` is a file, or LIBRARY:NAME."""
    if importlib.util.find_spec("torch") is None:
        raise RequestError("it has no PyTorch; name an interpreter that has with --python")
    path = Path(kernel).absolute() if kernel.endswith(".py") else None
    try:
        torch = importlib.import_module("torch")
        # OpenMP's threads do not survive a fork, so none may start here.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        tunable = _from_file(path) if path else _from_target(*kernel.split(":", 1))
    except RequestError:
        raise
    except (Exception, SystemExit) as error:
        raise RequestError(summary_of(error)) from None
    uses_triton = triton_programs.find_kernels()
    compiler = sys.modules["triton"] if uses_triton else torch
    return Kernel(tunable, source_hash(tunable, path, str(compiler.__version__)), uses_triton, threads)
