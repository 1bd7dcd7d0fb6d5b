"""Subclasses of a model's own classes, made at run time, so that `isinstance` and class names still hold."""

from collections.abc import Callable
from typing import Any, ClassVar

from torch import nn

Recipe = tuple[Callable[..., Any], tuple[object, ...]]


def _blank(make_class: Callable[..., Any], arguments: tuple[object, ...]) -> nn.Module:
    kind = make_class(*arguments)
    return kind.__new__(kind)


class Subclass(nn.Module):
    """Pickle cannot find such a class by its name, so it gets the call that makes the class."""

    original_class: ClassVar[Any]
    _recipe: ClassVar[Recipe]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _blank, self._recipe, self.__getstate__()


def can_subclass(kind: type) -> bool:
    """Whether a subclass would go unnoticed."""
    return type(kind) is type and not any("__init_subclass__" in vars(each) for each in kind.__mro__[:-1])


def subclass(mixin: type[Subclass], kind: type, recipe: Recipe, **members: object) -> type[nn.Module]:
    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    return type(kind.__name__, (mixin, kind), names | {"original_class": kind, "_recipe": recipe} | members)
