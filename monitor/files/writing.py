"""Writing an output file whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from monitor.core.errors import MonitorError

STANDARD_OUTPUT = Path("-")


@contextmanager
def created(path: Path) -> Iterator[BinaryIO]:
    """A file takes its name only once it is whole, so an interrupted run leaves the last one's."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        if path == STANDARD_OUTPUT:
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
