"""Opening the files that the user names, to read or to write."""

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

STANDARD = Path("-")
"""Standard input or output."""
_GZIP_MAGIC = b"\x1f\x8b"
BLOCK = 2 << 20


def name_of(path: Path) -> str:
    """The file as messages name it."""
    return "standard input" if path == STANDARD else _as_text(str(path))


def unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def stem_of(path: Path) -> str:
    """`cpu` for `data/cpu.csv.gz`."""
    return "stdin" if path == STANDARD else _as_text(unzipped(path).stem)


def _as_text(name: str) -> str:
    """A file name that can be written out, whatever the locale made of its bytes."""
    return os.fsencode(name).decode(errors="replace")


@contextmanager
def opened(path: Path, limits: Limits) -> Iterator[BinaryIO]:
    """The content of a file or, for `-`, of standard input; unpacked if it is gzip. It can be read again."""
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if path == STANDARD else stack.enter_context(path.open("rb"))
            if path == STANDARD or not file.seekable():
                file = _copied(file, stack, limits)
            zipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
            if file.seek(0, io.SEEK_END) <= limits.file_bytes and zipped:
                file.seek(0)
                file = _copied(gzip.GzipFile(fileobj=file, mode="rb"), stack, limits)
            if file.seek(0, io.SEEK_END) > limits.file_bytes:
                raise MonitorError(
                    f"{name_of(path)} holds more than {limits.file_bytes:,} bytes; "
                    "split it by time, or raise limits.file_bytes"
                )
            file.seek(0)
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise MonitorError(f"{name_of(path)} is a damaged or cut-off gzip file") from None
    except OSError as error:
        raise MonitorError(f"cannot read {name_of(path)}: {error.strerror}") from None


def _copied(stream: Any, stack: ExitStack, limits: Limits) -> Any:
    """A stream's length is known only at its end, so it is read until it is too long."""
    copy = stack.enter_context(SpooledTemporaryFile(BLOCK))  # noqa: SIM115
    while copy.tell() <= limits.file_bytes and (block := stream.read(BLOCK)):
        copy.write(block)
    copy.seek(0)
    return copy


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


@contextmanager
def created(path: Path) -> Iterator[BinaryIO]:
    """A file takes its name only once it is whole, so an interrupted run leaves the last one's."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        if path == STANDARD:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif path.exists() and not path.is_file():
            with path.open("wb") as device:
                yield device
        else:
            with ExitStack() as leaving:
                with partial.open("wb") as file:
                    leaving.callback(partial.unlink, missing_ok=True)
                    yield file
                if path.exists():
                    shutil.copymode(path, partial)
                partial.replace(target)
    except BrokenPipeError:
        raise  # the reader has seen enough, as `head` does
    except OSError as error:
        named = path if error.filename in (str(partial), str(path)) else "the results"
        raise MonitorError(f"cannot write {named}: {error.strerror}") from None
