"""Opening whatever the user gave to replay."""

import codecs
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from msgspec import structs

from monitor.config.formats import Format, FormatName, SchemaType, as_format
from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.decode import guess_format
from monitor.files.columns import Reading, read_series
from monitor.files.layout import TIME_NAMES
from monitor.files.messages import read_messages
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
            if format:
                return _checked(read_messages(file, source, stem, format, limits, categories))
            return _checked(
                read_series(file, source, stem, replace(self.reading, categories=categories), limits)
            )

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
    if start.startswith(b"\0") and (framed := guess_format(start[4:])) in ("otlp", "remote-write"):
        return framed
    return guess_format(start) or ("json" if suffix in _JSON_SUFFIXES else "csv")


def _checked(recording: Recording) -> Recording:
    if not len(recording.spool):
        reasons = ", ".join(reason.replace("_", " ") for reason in recording.refused)
        raise MonitorError(f"{recording.source} has no usable points" + (reasons and f" ({reasons})"))
    return recording
