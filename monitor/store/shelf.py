"""Saved models that wait in a temporary file, so that an engine's are never in memory twice."""

import os
import tempfile
import weakref
from functools import cached_property
from typing import BinaryIO, NamedTuple, SupportsBytes

_FEW_BYTES = 8 << 20


class Shelf:
    """The first few stay in memory, so that a run on many small files keeps none of them open."""

    def __init__(self) -> None:
        self._size = 0

    @cached_property
    def file(self) -> BinaryIO:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def put(self, state: bytes) -> SupportsBytes:
        self._size += len(state)
        if self._size <= _FEW_BYTES:
            return state
        start = self.file.tell()
        self.file.write(state)
        self.file.flush()
        return _Shelved(self, start, len(state))


class _Shelved(NamedTuple):
    shelf: Shelf
    start: int
    size: int

    def __bytes__(self) -> bytes:
        return os.pread(self.shelf.file.fileno(), self.size, self.start)
