"""Getting a file's bytes."""

import gzip
import io
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO

from monitor.config.limits import Limits
from monitor.core.errors import MonitorError

STANDARD_INPUT = Path("-")
_GZIP_MAGIC = b"\x1f\x8b"
BLOCK = 2 << 20
_BUFFER = 1 << 16


def name_of(path: Path) -> str:
    """The file as messages name it."""
    return "standard input" if path == STANDARD_INPUT else _as_text(str(path))


def unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def stem_of(path: Path) -> str:
    """`cpu` for `data/cpu.csv.gz`."""
    return "stdin" if path == STANDARD_INPUT else _as_text(unzipped(path).stem)


def _as_text(name: str) -> str:
    """A file name that can be written out, whatever the locale made of its bytes."""
    return os.fsencode(name).decode(errors="replace")


@contextmanager
def opened(path: Path, limits: Limits) -> Iterator[BinaryIO]:
    """The content of a file or, for `-`, of standard input; unpacked if it is gzip. It can be read again."""
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            if path == STANDARD_INPUT or not file.seekable():
                pipe, file = _Bounded(file, path, limits), stack.enter_context(SpooledTemporaryFile(BLOCK))
                shutil.copyfileobj(pipe, file)
            _check_size(file.seek(0, io.SEEK_END), path, limits)
            file.seek(0)
            zipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
            file.seek(0)
            if zipped:
                file = io.BufferedReader(
                    _Bounded(stack.enter_context(gzip.open(file)), path, limits), _BUFFER
                )
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise MonitorError(f"{name_of(path)} is a damaged or cut-off gzip file") from None
    except OSError as error:
        raise MonitorError(f"cannot read {name_of(path)}: {error.strerror}") from None


def line_blocks(file: BinaryIO, size: Callable[[], int], quoted: bool = False) -> Iterator[bytes]:
    """Whole lines, `size()` bytes or more at a time. If `quoted`, no block ends between two quotes."""
    ready = b""
    while len(block := file.read(wanted := size())) == wanted:
        if ready:
            yield ready
        lines = [block, file.readline()]
        inside = quoted and sum(part.count(b'"') for part in lines if b'"' in part) % 2  # `in` is faster
        while inside and (line := file.readline()):
            lines.append(line)
            inside ^= line.count(b'"') % 2
        ready = b"".join(lines)
    yield ready + block


class _Bounded(io.RawIOBase):
    """A stream whose length is known only at its end."""

    def __init__(self, file: Any, path: Path, limits: Limits) -> None:
        self._file, self._path, self._limits = file, path, limits
        self._position = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = self._file.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(memoryview(buffer)[:BLOCK])
        self._position += count
        _check_size(self._position, self._path, self._limits)
        return count


def _check_size(size: int, path: Path, limits: Limits) -> None:
    if size > limits.file_bytes:
        raise MonitorError(
            f"{name_of(path)} holds more than {limits.file_bytes:,} bytes; "
            "split it by time, or raise limits.file_bytes"
        )
