"""Finds the layers whose `weight` other modules read, as T5 does for its type and Mamba to multiply by it.

Such code would take FP8 codes for weights. There are no inputs to run the model on, and a run would take only
some of its branches, so this reads the modules' bytecode. Where it cannot tell whose weight is meant, it
assumes the worst.
"""

import contextlib
import dis
import functools
import re
from collections.abc import Iterator
from types import CodeType, FunctionType

from torch import nn

# Methods that build, describe or edit a model, and have no part in running it.
_NOT_FOR_RUNNING = re.compile(r"(^|_)(init|initialize|reset|tie|resize|prune|load|save|repr)(_|$)")
# What is as true of the codes as of the weight, and what is unless they are packed.
_PLACE = frozenset({"device", "is_cuda", "is_meta"})
_SHAPE = frozenset({"shape", "size", "ndim", "dim"})
_CONTAINERS = (nn.ModuleList, nn.ModuleDict, nn.Sequential)
_UNKNOWN = "?"
_PARAMETERS = "parameters()"


def _is_framework(module_name: str) -> bool:
    """Whether code belongs to the base classes and helpers that all models share."""
    package = module_name.partition(".")[0]
    if package == "transformers":
        return not module_name.startswith("transformers.models.")
    return package in ("builtins", "peft", "tilesweep") or module_name == nn.Module.__module__


def _owners_in(code: CodeType, harmless: frozenset[str]) -> Iterator[str]:
    """For each `x.weight`, the name x, or _UNKNOWN if x is some other expression."""
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
        is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if is_attribute and step.argval == "parameters":
            yield _PARAMETERS
        elif step.argval == "weight" and (is_attribute or "getattr" in code.co_names):
            if after.opname in ("LOAD_ATTR", "LOAD_METHOD") and after.argval in harmless:
                continue
            # One instruction may load two variables.
            name = (
                before.argval[-1]
                if "FAST" in before.opname and type(before.argval) is tuple
                else before.argval
            )
            yield name if "LOAD" in before.opname and isinstance(name, str) else _UNKNOWN


def _code_of(function: object, seen: set[CodeType]) -> Iterator[CodeType]:
    """A function's code, with that of its inner functions and of the global functions that it names."""
    if not isinstance(function, FunctionType):
        return
    yield from _code_of(getattr(function, "__wrapped__", None), seen)
    if _is_framework(function.__globals__.get("__name__", "")):
        # A decorator may hold the real function only in its closure.
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The cell is empty.
                if isinstance(inner := cell.cell_contents, FunctionType) and inner.__code__ not in seen:
                    seen.add(function.__code__)
                    yield from _code_of(inner, seen)
        return
    waiting = [function.__code__]
    while waiting:
        if (code := waiting.pop()) not in seen:
            seen.add(code)
            yield code
            waiting += [each for each in code.co_consts if isinstance(each, CodeType)]
            for name in code.co_names:
                yield from _code_of(function.__globals__.get(name), seen)


@functools.cache
def _owners(kind: type, harmless: frozenset[str]) -> frozenset[str]:
    seen: set[CodeType] = set()
    owners: set[str] = set()
    for base in kind.__mro__:
        for name, member in () if _is_framework(base.__module__) else vars(base).items():
            if not _NOT_FOR_RUNNING.search(name):
                function = (
                    member.fget if isinstance(member, property) else getattr(member, "__func__", member)
                )
                owners.update(
                    owner for code in _code_of(function, seen) for owner in _owners_in(code, harmless)
                )
    return frozenset(owners - {"self"})


def _direct_layers(module: nn.Module) -> Iterator[nn.Module]:
    """A module's children, looking through lists and the wrappers of adapters."""
    for child in module.children():
        yield child
        if isinstance(child, _CONTAINERS) or hasattr(child, "base_layer"):
            yield from _direct_layers(child)


def weight_readers(model: nn.Module, packed: bool = False) -> dict[nn.Module, str]:
    """For each layer whose weight may be read from outside, the class of a module that reads it."""
    readers: dict[nn.Module, str] = {}
    for module in model.modules():
        kind: type = type(module)
        for owner in _owners(kind, _PLACE if packed else _PLACE | _SHAPE):
            if owner == _PARAMETERS:
                # `next(self.parameters())` gives a module's type or device, and codes are not parameters.
                holders = [each for each in module.modules() if list(each.parameters(recurse=False))]
                only_weights = all(isinstance(each, nn.Linear) and each.bias is None for each in holders)
                read = holders[:1] if only_weights else []
            elif named := [each for name, each in module.named_modules() if f".{name}".endswith(f".{owner}")]:
                read = named + [inner for each in named for inner in _direct_layers(each)]
            else:
                read = list(_direct_layers(module))
            readers.update(dict.fromkeys(read, type(module).__name__))
    return readers
