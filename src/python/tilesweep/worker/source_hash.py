"""Identifies the code that a Tunable runs, so that an edit makes its results stale."""

import functools
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

from ..tunable import Tunable

# Their versions stand for them.
_FRAMEWORKS = sys.stdlib_module_names | {"torch", "triton", "numpy"}


def _names_in(code: CodeType) -> set[str]:
    nested = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*nested)


def _is_framework(module: object) -> bool:
    return str(module).partition(".")[0] in _FRAMEWORKS


def _named_by(function: FunctionType) -> Iterator[object]:
    """Its globals and enclosed variables, and what it may read from those that are modules."""
    names = _names_in(function.__code__)
    pending = [function.__globals__.get(name) for name in names] + list(function.__defaults__ or ())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            pending.append(cell.cell_contents)
    modules = set()
    while pending:
        value = pending.pop()
        if type(value) is not ModuleType:
            yield value
        elif value not in modules and not _is_framework(value.__name__):
            modules.add(value)
            pending += map(vars(value).get, names)


def _wrapped_by(value: object) -> list[object]:
    kind = type(value)
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType):
        return [value.__func__]
    if isinstance(value, (dict, list, tuple)):
        return [item for item in (value.values() if isinstance(value, dict) else value) if callable(item)]
    if isinstance(value, type):
        return [] if _is_framework(value.__module__) else [vars(value).get("forward")]
    # Triton's decorators keep the function as `fn`, and functools' as `__wrapped__`.
    members = getattr(value, "__dict__", {})
    return [members.get("fn"), members.get("__wrapped__"), vars(kind).get("__call__"), kind]


def _files_reached_from(start: object) -> set[Path]:
    files = set()
    seen: dict[int, object] = {}
    pending = [start]
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        # A stand-in for a missing package may raise at any question.
        with suppress(Exception):
            pending += _wrapped_by(value)
            if isinstance(value, FunctionType) and not _is_framework(value.__globals__.get("__name__")):
                files.add(Path(value.__code__.co_filename))
                pending += _named_by(value)
    return files


def _files_beside(path: Path) -> Iterator[Path]:
    """The loaded modules that the file's own folder provides."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        top = name.partition(".")[0]
        if top != "tilesweep" and str(file).startswith((f"{path.parent / top}.", f"{path.parent / top}/")):
            yield Path(str(file))


def source_hash(tunable: Tunable, path: Path | None, compiler_version: str) -> str:
    """Covers the user's file, the modules beside it, and each file with a function that `run` can reach."""
    files = _files_reached_from([tunable.run, tunable.compile]) | (
        {path, *_files_beside(path)} if path else set()
    )
    digests = {hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file()}
    return hashlib.sha256(repr((sorted(digests), compiler_version, tunable.version)).encode()).hexdigest()
