"""Saved models that wait in a temporary file, so that an engine's are never in memory twice."""

import os
import tempfile
import weakref
from typing import NamedTuple


class Shelf:
    """Its file goes when nothing that was put on it is referred to."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def put(self, state: bytes) -> "Shelved":
        start = self.file.tell()
        self.file.write(state)
        self.file.flush()
        return Shelved(self, start, len(state))


class Shelved(NamedTuple):
    shelf: Shelf
    start: int
    size: int

    def __bytes__(self) -> bytes:
        return os.pread(self.shelf.file.fileno(), self.size, self.start)
