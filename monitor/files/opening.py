"""Getting a file's bytes."""

import gzip
import io
import os
import sys
import zlib
from pathlib import Path
from typing import BinaryIO

from monitor.config.limits import Limits
from monitor.core.errors import MonitorError

STANDARD_INPUT = Path("-")
_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK = 16 << 20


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


def read_bytes(path: Path, limits: Limits) -> bytes:
    """The content of a file or, for `-`, of standard input; unpacked if it is gzip."""
    try:
        if path == STANDARD_INPUT:
            content = _bounded(sys.stdin.buffer, path, limits)
        else:
            with path.open("rb") as file:
                content = _bounded(file, path, limits)
        if content.startswith(_GZIP_MAGIC):
            return _bounded(gzip.GzipFile(fileobj=io.BytesIO(content)), path, limits)
        return content
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise MonitorError(f"{name_of(path)} is a damaged or cut-off gzip file") from None
    except OSError as error:
        raise MonitorError(f"cannot read {name_of(path)}: {error.strerror}") from None


def _bounded(file: BinaryIO | gzip.GzipFile, path: Path, limits: Limits) -> bytes:
    content = io.BytesIO()
    while block := file.read(_BLOCK):
        content.write(block)
        if content.tell() > limits.file_bytes:
            raise MonitorError(
                f"{name_of(path)} holds more than {limits.file_bytes:,} bytes; "
                "split it by time, or raise limits.file_bytes"
            )
    return content.getvalue()
