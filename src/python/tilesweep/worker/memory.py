"""Keeps one candidate's writes from the next: inputs are restored, and outputs poisoned."""

import math
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import torch

from .channel import RestartError

# A larger input has only a checksum, until a kernel turns out to write to one.
_LARGEST_COPY = 256 << 20
_WORDS_IN_A_SUM = 1024


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def _address(tensor: torch.Tensor) -> int:
    """Of its storage, or 0 if it has no plain one."""
    try:
        return int(tensor.untyped_storage().data_ptr())
    except (RuntimeError, NotImplementedError):
        return 0


def _words(tensor: torch.Tensor) -> torch.Tensor:
    """All of its storage, as the widest integers that fit."""
    storage = tensor.untyped_storage()
    kinds = (torch.int64, torch.int32, torch.int16, torch.uint8)
    kind = next(kind for kind in kinds if storage.nbytes() % kind.itemsize == 0)
    return torch.empty(0, dtype=kind, device=tensor.device).set_(storage)


def checksum(tensor: torch.Tensor) -> torch.Tensor:
    """Of all of its storage."""
    words = _words(tensor)
    whole = len(words) // _WORDS_IN_A_SUM * _WORDS_IN_A_SUM
    return torch.cat([words[:whole].view(-1, _WORDS_IN_A_SUM).sum(1, dtype=words.dtype), words[whole:]])


class Snapshot:
    """The contents of one input's storage."""

    def __init__(self, tensor: torch.Tensor, *, copy: bool) -> None:
        self._words = _words(tensor)
        self._checksum = checksum(tensor)
        self._copy = self._words.clone() if copy or self._words.nbytes <= _LARGEST_COPY else None
        self.bytes = self._words.nbytes * (1 if self._copy is None else 2)

    def has_changed(self) -> bool:
        if self._copy is None:
            return not torch.equal(checksum(self._words), self._checksum)
        return not torch.equal(self._words, self._copy)

    def is_intact(self) -> bool:
        return self._copy is None or torch.equal(checksum(self._copy), self._checksum)

    def restore(self) -> None:
        if self._copy is None:
            raise RestartError("copies", "it overwrites an input that has no copy")
        self._words.copy_(self._copy)


class Inputs:
    """A problem's arguments. Problems that share a tensor, such as cached weights, share its snapshot."""

    _known: ClassVar[weakref.WeakValueDictionary[int, Snapshot]] = weakref.WeakValueDictionary()

    def __init__(self, arguments: tuple[Any, ...], *, copy: bool) -> None:
        self.arguments = arguments
        self.snapshots: dict[int, Snapshot] = {}
        # Whether making these changed the inputs of an earlier problem.
        self.outdates_others = False
        for tensor in tensors_in(arguments):
            if (address := _address(tensor)) == 0 or address in self.snapshots:
                continue
            snapshot = self._known.get(address)
            if snapshot is None or snapshot.has_changed():
                self.outdates_others |= snapshot is not None
                snapshot = self._known[address] = Snapshot(tensor, copy=copy)
            self.snapshots[address] = snapshot

    def restore(self) -> list[Snapshot]:
        """Returns those that had been overwritten."""
        changed = [snapshot for snapshot in self.snapshots.values() if snapshot.has_changed()]
        for snapshot in changed:
            snapshot.restore()
        return changed

    def poison(self, outputs: Iterable[torch.Tensor]) -> None:
        """Spoils outputs, whose memory a later call may get. One that is part of an input is left alone."""
        for tensor in outputs:
            if (address := _address(tensor)) == 0 or address in self.snapshots:
                continue
            # A tensor of our own is free of autograd and inference mode.
            alias = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
            alias.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
            if alias.is_floating_point() or alias.is_complex():
                alias.fill_(math.nan)
            else:
                alias.fill_(True if alias.dtype == torch.bool else torch.iinfo(alias.dtype).max)


def with_poisoned_allocations(call: Callable[[], Any]) -> Any:
    """Makes the call while `torch.empty` and its kin fill with NaN, as they do in deterministic mode.

    That mode reaches into custom operators and extensions too. Its public switch would import the compiler.
    """
    before = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return call()
    except (RuntimeError, NotImplementedError) as error:
        if "fill_empty_deterministic" not in str(error):  # It lacks some packed types.
            raise
    finally:
        torch._C._set_deterministic_algorithms(before[0], warn_only=before[1])
    return call()
