"""Saved state that describes itself: each array comes with the names, types and shapes of its fields.

Loading copies the fields that both layouts have, so adding or removing a field needs no code. To change
what a field means, raise the kind's `version` and set the field in its `migrate`.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

_MARK = b"\x02\x00"
_FORMAT_1_SERIES = b"\x01\x00"


class Packed(msgspec.Struct, array_like=True):
    fields: bytes
    """The description that a `.npy` file would have, as compressed JSON."""
    shape: tuple[int, ...]
    content: memoryview

    @classmethod
    def of(cls, array: NDArray) -> "Packed":
        content = _bytes_of(array).copy()
        if "rule" in (array.dtype.names or ()):  # the one field that tells of reloads and restarts
            content.view(array.dtype)["rule"]["until"] = 0
        return cls(_fields_of(array.dtype), array.shape, content.data)

    def array(self) -> NDArray:
        """With the fields that it was saved with."""
        return np.frombuffer(self.content, _dtype_of(self.fields)).reshape(self.shape)

    def copied_to(self, target: NDArray) -> NDArray:
        """Its fields that were not saved stay as they are."""
        if self.fields == _fields_of(target.dtype):
            _bytes_of(target)[:] = _bytes_of(self.array())
        else:
            copy_fields(self.array(), target)
        return target


class Saved(msgspec.Struct, array_like=True):
    version: int
    arrays: dict[str, Packed]
    keys: list[str] = []
    extra: Any = None

    def encode(self) -> bytes:
        return _MARK + msgspec.msgpack.encode(self)


def copy_fields(source: NDArray, target: NDArray) -> None:
    """Copy, at any depth, the fields that have the same name and shape in both."""
    if source.dtype.names and target.dtype.names:
        for name in set(source.dtype.names).intersection(target.dtype.names):
            copy_fields(source[name], target[name])
    elif source.shape == target.shape and source.dtype.names == target.dtype.names:
        target[...] = source


@contextmanager
def opened(state: bytes, kind: str, version: int) -> Iterator[Saved]:
    """Decode a unit's state. Whatever goes wrong with it, here or in the block, is a ValueError."""
    try:
        if state.startswith(_MARK):
            saved = msgspec.msgpack.decode(memoryview(state)[len(_MARK) :], type=Saved)
        else:
            saved = _from_format_1(state, kind)
        if saved.version > version:
            raise ValueError("a later release saved it")
        yield saved
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"the model is stored in an unknown layout: {error}") from error


def _from_format_1(state: bytes, kind: str) -> Saved:
    """Format 1 held bare records. `format_1.json` describes them, and must never change."""
    fields = _format_1_fields()
    if state.startswith(_FORMAT_1_SERIES):
        packed = Packed(fields[f"{kind}.records"], (1,), memoryview(bytearray(state[2:])))
        packed.array()["live"] ^= True  # it held the opposite
        return Saved(1, {"records": packed})
    version, keys, arrays, extra = msgspec.msgpack.decode(state)
    arrays["records"] = arrays.pop("members")
    described = {name: Packed(fields[f"{kind}.{name}"], *array) for name, array in arrays.items()}
    return Saved(version, described, keys, extra)


@cache
def _format_1_fields() -> dict[str, bytes]:
    layouts = json.loads(files(__package__).joinpath("format_1.json").read_bytes())
    return {name: _fields_of(descr_to_dtype(description)) for name, description in layouts.items()}


@cache
def _fields_of(dtype: np.dtype) -> bytes:
    return zlib.compress(msgspec.json.encode(dtype_to_descr(dtype)))


@lru_cache(64)
def _dtype_of(fields: bytes) -> np.dtype:
    return descr_to_dtype(json.loads(zlib.decompress(fields)))


def _bytes_of(array: NDArray) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)
