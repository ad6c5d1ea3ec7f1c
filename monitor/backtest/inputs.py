"""Opening whatever the user gave to replay, and reading it in turn behind a progress bar."""

import codecs
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from msgspec import structs

from monitor.config.formats import Format, FormatName, SchemaType, as_format
from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.core.jit import announce_compiling
from monitor.core.text import printable
from monitor.files.columns import Reading, read_series
from monitor.files.layout import TIME_NAMES
from monitor.files.opening import name_of, opened, stem_of, unzipped
from monitor.files.recording import Recording

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_START = re.compile(rf'"?({"|".join(TIME_NAMES)})"?[,;\t](?![\w.]+=)'.encode(), re.IGNORECASE)
_GLANCE = 4096


@dataclass(frozen=True, slots=True)
class Reader:
    settings: Settings
    format: FormatName | Literal["csv"] | None = None
    """None goes by each file's name and look, and by the configured format."""
    reading: Reading = field(default_factory=Reading)

    def read(self, path: Path) -> Recording:
        limits = self.settings.limits
        source, stem, categories = name_of(path), stem_of(path), self.settings.text_fields
        with opened(path, limits) as file:
            format = self._message_format(path, file.read(_GLANCE).removeprefix(codecs.BOM_UTF8))
            file.seek(0)
            if not format:
                return read_series(file, source, stem, replace(self.reading, categories=categories), limits)
            from monitor.files.messages import read_messages

            return read_messages(file, source, stem, format, limits, categories)

    def _message_format(self, path: Path, start: bytes) -> Format | None:
        """None for a table."""
        configured = as_format(self.settings.format)
        if self.format is None and configured.binary and start.startswith(b"\0"):
            return configured
        name = self.format or _looks_like(unzipped(path).suffix.lower(), start)
        if name == "csv":
            return None
        if name == "json" and configured.type in get_args(SchemaType):  # as a console consumer prints them
            return structs.replace(configured, type="json", registry=None)
        chosen = self.format is None and configured != Format()
        return configured if chosen or name == configured.type else Format(type=name)


def _looks_like(suffix: str, start: bytes) -> FormatName | Literal["csv"]:
    if suffix in _TABLE_SUFFIXES or _TABLE_START.match(start):
        return "csv"
    from monitor.decode import guess_format  # a table is read without importing every decoder

    if start.startswith(b"\0") and (framed := guess_format(start[4:])) in ("otlp", "remote-write"):
        return framed
    return guess_format(start) or ("json" if suffix in _JSON_SUFFIXES else "csv")


class Playlist:
    """A source that cannot be read is put in `faults`, and does not stop the others."""

    def __init__(self, sources: Sequence[Callable[[], Recording]], title: str) -> None:
        self._sources, self.title = sources, title
        self.faults: list[MonitorError] = []
        self.update: Callable[..., None] = lambda advance=0, description="": None
        """Changes the bar, which each source may `advance` by 1."""

    def shown(self) -> AbstractContextManager[object]:
        """On a terminal, shows the bar while it is entered. It leaves nothing behind."""
        announce_compiling(say)
        if not sys.stderr.isatty():
            return nullcontext()
        from rich.console import Console  # slow to import
        from rich.progress import Progress, TextColumn

        columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
        console = Console(stderr=True)
        bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4)
        self.update = partial(bar.update, bar.add_task("", total=len(self._sources)))
        return bar

    def __iter__(self) -> Iterator[Recording]:
        for source in self._sources:
            self.update(description="Reading")
            try:
                recording = source()
            except MonitorError as fault:
                self.faults.append(fault)
                self.update(advance=1)
                continue
            self.update(description=printable(recording.source))
            yield recording
            for note in recording.notes:
                say(f"{recording.source}: {note}")


def say(line: str) -> None:
    """Print a line on standard error, above the bar."""
    print(printable(line), file=sys.stderr)
