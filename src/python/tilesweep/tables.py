"""Reads tables for a kernel that the caller launches. It needs no PyTorch. docs/tables.md is the manual."""

import copy
import ctypes
import json
import operator
import os
import sys
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

Config = dict[str, Any]
Folder = str | os.PathLike[str]
# What the library answered for one layer: each range's last M, a function that copies its config, and whether
# that is tuned.
_Ranges = tuple[list[int], list[Callable[[], Config]], list[bool]]

_DTYPE_NAMES = {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32"}
_answers: dict[tuple[object, ...], _Ranges] = {}


def get_config(
    family: str,
    m: int,
    n: int,
    k: int,
    configs: Folder | None = None,
    *,
    arch: str | None = None,
    device_name: str | None = None,
    **names: object,
) -> tuple[Config, bool]:
    """A new dict with the config that the tables in `configs` give a shape, and whether it is tuned.

    `configs` defaults to TILESWEEP_CONFIG_DIR, and `arch` to that of the first GPU, or else "cpu". The files
    of vLLM and SGLang go by `device_name` instead. `names` are the other fields of the problem, as given to
    `tune --set`. A layer's table is read once: see `reload_tables`.

    Raises TableError if the table is missing or broken, and ValueError for a bad argument.
    """
    if m < 0:
        raise ValueError(f"m must not be negative, but is {m}")
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling():
        return _traced(m, family, operator.index(n), operator.index(k), configs, arch, device_name, names)
    if configs is None:
        try:  # noqa: SIM105, since this is a third quicker than get().
            configs = os.environ["TILESWEEP_CONFIG_DIR"]
        except KeyError:
            pass
    key: tuple[object, ...] = (family, n, k, configs, arch, device_name)
    if names:
        key += tuple(names.items())
    ranges = _answers.get(key)
    if ranges is None:
        answer = _ask(family, n, k, configs, arch, device_name, **names)
        ends, found, tuned = zip(*answer, strict=True)
        ranges = _answers[key] = (list(ends), [_copier(dict(items)) for items in found], list(tuned))
    index = bisect_left(ranges[0], m)
    return ranges[1][index](), ranges[2][index]


def reload_tables() -> None:
    """Has `get_config` read every table again, as it must after an export."""
    _answers.clear()


def _ask(
    family: str,
    n: int,
    k: int,
    configs: Folder | None,
    arch: str | None,
    device_name: str | None,
    /,
    **names: object,
) -> tuple[tuple[int, tuple[tuple[str, Any], ...], bool], ...]:
    """Each range's last M, the items of its config, and whether that is tuned."""
    # Loading it before PyTorch could give the process a C++ run time that is too old for PyTorch.
    from . import _library

    fields = " ".join(_field(name, value) for name, value in names.items())
    if max(abs(n), abs(k)) >= 2**63:
        raise ValueError(f"n = {n} or k = {k} is too large")
    query = _library.ConfigQuery(
        ctypes.sizeof(_library.ConfigQuery),
        _c_text(family),
        n,
        k,
        *map(_c_text, (fields, configs, arch, device_name)),
    )
    text = ctypes.c_char_p()
    if status := _library.api.tilesweep_get_configs(query, text):
        raise _library.failure(status)
    ranges = json.loads(text.value or b"")["ranges"]
    return tuple((one["to"], tuple(one["config"].items()), one["tuned"]) for one in ranges)


# What torch.compiler.assume_constant_result does, without the import.
_ask._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _traced(
    m: int,
    family: str,
    n: int,
    k: int,
    configs: Folder | None,
    arch: str | None,
    device_name: str | None,
    names: dict[str, object],
) -> tuple[Config, bool]:
    """Under torch.compile the table is a constant, and comparisons with a symbolic M become guards."""
    folder = None if configs is None else str(configs)
    ranges = _ask(family, n, k, folder, arch, device_name, **names)
    for end, items, tuned in ranges[:-1]:
        if m <= end:
            return dict(items), tuned
    return dict(ranges[-1][1]), ranges[-1][2]


def _copier(config: Config) -> Callable[[], Config]:
    """The quickest way to a copy that shares nothing that can be changed."""
    nested = [(name, value) for name, value in config.items() if isinstance(value, list | dict)]
    if not nested:
        return config.copy
    if any(
        isinstance(value, dict) or any(isinstance(item, list | dict) for item in value) for _, value in nested
    ):
        return lambda: copy.deepcopy(config)

    def copy_with_lists() -> Config:
        result = config.copy()
        for name, value in nested:
            result[name] = value.copy()
        return result

    return copy_with_lists


def _field(name: str, value: object) -> str:
    """As `--set` spells it."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if name == "dtype":
        text = text.removeprefix("torch.")
        text = _DTYPE_NAMES.get(text, text)
    if len(f"{name}={text}".split()) != 1:
        raise ValueError(f"{name} must be a whole number or a word, not {text!r}")
    return f"{name}={text}"


def _c_text(text: Folder | None) -> bytes:
    encoded = b"" if text is None else os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a null character")
    return encoded
