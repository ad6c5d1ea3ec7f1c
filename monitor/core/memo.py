"""A cache of bounded size for the per-point path: a hit costs one dictionary look-up."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_OBJECT_BYTES = 56


class Memo(dict[Key, Value]):
    """`memo[key]` is `compute(key)`. It starts afresh once it holds about `budget` bytes."""

    __slots__ = ("_budget", "_compute", "_held")

    def __init__(self, compute: Callable[[Key], Value], budget: int) -> None:
        self._compute = compute
        self._budget = budget
        self._held = 0

    def __missing__(self, key: Key) -> Value:
        value = self._compute(key)
        size = _size(key) + _size(value)
        if self._held + size > self._budget:
            self.clear()
            self._held = 0
        self._held += size
        self[key] = value
        return value


def _size(item: object) -> int:
    if isinstance(item, str | bytes):
        return _OBJECT_BYTES + len(item)
    return _OBJECT_BYTES + (sum(map(_size, item)) if isinstance(item, tuple) else 0)
