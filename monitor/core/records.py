"""Records: state that compiled code reads by field, declared as classes so that its use is type-checked.

A class is never instantiated. `dtype_of` makes the numpy type that holds it.
"""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

Single = Annotated[float, np.float32]
Int32 = Annotated[int, np.int32]
Byte = Annotated[int, np.uint8]
Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Pair = Annotated[Doubles, 2]
"""An array field is annotated with its shape."""

_PLAIN = {int: np.int64, float: np.float64, bool: np.bool_}


class Record:
    """A subclass lists its fields as annotations, after those that it inherits."""


@cache
def dtype_of(record: type[Record]) -> np.dtype:
    fields = get_type_hints(record, include_extras=True)
    return np.dtype([(name, _stored(kind)) for name, kind in fields.items()], align=True)


def _stored(kind: Any) -> Any:
    if get_origin(kind) is not Annotated:
        return _PLAIN.get(kind) or dtype_of(kind)
    base, *details = get_args(kind)
    if base in _PLAIN:
        return details[0]
    if isinstance(base, type) and issubclass(base, Record):  # with the subclass that gives its sizes
        return dtype_of(details[0])
    if get_origin(base) is Sequence:
        return dtype_of(get_args(base)[0]), tuple(details)
    return get_args(get_args(base)[-1])[0], tuple(details)
