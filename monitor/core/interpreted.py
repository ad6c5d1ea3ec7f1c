"""Running kernels as plain Python, under `NUMBA_DISABLE_JIT=1`, so that they can be debugged.

Compiled code reads a record's fields as attributes, and numpy's records want them as keys.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np


def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        with np.errstate(all="ignore"):
            return _plain(function(*map(_by_attribute, arguments), **named))

    return call


def _plain(result: Any) -> Any:
    """Compiled code gives Python's own integers."""
    if type(result) is tuple:
        return tuple(map(_plain, result))
    return result.item() if isinstance(result, np.integer | np.bool_) else result


def _by_attribute(value: Any) -> Any:
    if isinstance(value, np.void):
        return _Record(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_by_attribute, value))
    return value.view(_Records) if isinstance(value, np.ndarray) and value.dtype.names else value


class _Record:
    def __init__(self, record: np.void) -> None:
        self.__dict__["_record"] = record

    def __getattr__(self, field: str) -> Any:
        return _by_attribute(self._record[field])

    def __setattr__(self, field: str, value: Any) -> None:
        self._record[field] = value


class _Records(np.ndarray):
    def __getitem__(self, place: Any) -> Any:
        return _by_attribute(self.view(np.ndarray)[place])

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))
