"""Describes a Python kernel to `tilesweep tune --kernel`. docs/python-kernels.md is the manual."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from types import SimpleNamespace
from typing import Any

Config = dict[str, Any]
_FAMILY = re.compile(r"((vllm|sglang|aiter):)?[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_WEIGHTS = ("16_bit", "fp8_row", "fp8_block")


class Problem(SimpleNamespace):
    """One shape to tune: `m`, `n`, `k`, `dtype` (a `torch.dtype`), and each field of the key by its name."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the problem has no field {name}; give it with --set {name}=VALUE")


def is_config_value(value: object) -> bool:
    """Whether a table can hold it."""
    if isinstance(value, (tuple, list)):
        return all(type(part) is int and is_config_value(part) for part in value)
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str) or (isinstance(value, int) and abs(value) < 2**53)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _is_list(values: object) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, (str, bytes, Mapping))


@dataclass
class Tunable:
    """A callable over tensors, the configs that it takes, and how to check it.

    `inputs(problem, device)` returns the arguments, `run(config, *arguments)` a tensor or a tuple of them,
    and `reference(*arguments)` the right answer.
    """

    family: str
    params: Mapping[str, Sequence[Any]]
    inputs: Callable[[Problem, Any], Any]
    run: Callable[..., Any]
    reference: Callable[..., Any]
    constraints: Sequence[str] = ()
    _: KW_ONLY
    default: Callable[[Problem], Config | Sequence[Config] | None] | None = None
    compile: Callable[[Config], object] | None = None
    shared_memory: str | None = None
    fields: Mapping[str, Any] | None = None
    m: Sequence[int] = ()
    rtol: float | None = None
    atol: float | Callable[[Problem, Any], Any] | None = None
    weights: str | None = None
    version: str = ""

    def __post_init__(self) -> None:
        _require(
            isinstance(self.family, str) and _FAMILY.fullmatch(self.family),
            f"family is {self.family!r}, but must be up to 64 letters, digits, - and _, such as GEMM-MINE",
        )
        for name in ("inputs", "run", "reference"):
            _require(callable(getattr(self, name)), f"{name} must be callable")
        for name in ("default", "compile"):
            _require(getattr(self, name) is None or callable(getattr(self, name)), f"{name} must be callable")
        self._check_params()
        self._check_fields()
        _require(
            isinstance(self.constraints, (list, tuple)) and all(isinstance(c, str) for c in self.constraints),
            'constraints must be a list of strings, such as ["BLOCK_M * num_warps <= 128"]',
        )
        _require(isinstance(self.shared_memory, str | None), "shared_memory must be a string")
        _require(isinstance(self.version, str), "version must be a string")
        _require(self.weights in (None, *_WEIGHTS), f"weights must be one of {', '.join(_WEIGHTS)}")
        _require(_is_list(self.m), "m must be a list")
        self.m = list(self.m)
        _require(all(type(m) is int and 0 < m < 2**30 for m in self.m), "m must hold whole numbers from 1 up")
        for name, limit in (("rtol", self.rtol), ("atol", None if callable(self.atol) else self.atol)):
            _require(
                limit is None or (isinstance(limit, (int, float)) and 0 <= limit < math.inf),
                f"{name} is {limit!r}, but must be a number from 0 up",
            )

    def _check_params(self) -> None:
        _require(isinstance(self.params, Mapping) and self.params, "params must be a dict of lists of values")
        for name, values in self.params.items():
            _require(
                isinstance(name, str) and name.isidentifier() and name.isascii() and name[0] != "_",
                f"params: {name!r} must be a name that starts with a letter",
            )
            _require(name != "kernel", "params: tables reserve the name kernel; choose another")
            _require(_is_list(values), f"params.{name} must be a list of values")
        self.params = {name: list(values) for name, values in self.params.items()}
        for name, values in self.params.items():
            _require(values, f"params.{name} has no value")
            for value in values:
                _require(
                    is_config_value(value),
                    f"params.{name}: {value!r} is not a number, bool, string, None or tuple of whole numbers",
                )

    def _check_fields(self) -> None:
        _require(isinstance(self.fields, Mapping | None), "fields must be a dict of names and defaults")
        for name, default in (self.fields or {}).items():
            _require(isinstance(name, str), f"fields: {name!r} must be a name")
            _require(name not in self.params, f"fields: {name} is one of params too")
            choices = default if isinstance(default, (list, tuple)) else [default]
            _require(
                default is None or (choices and all(isinstance(choice, int | str) for choice in choices)),
                f"fields.{name} must be None, a whole number, a word or a list of choices",
            )
