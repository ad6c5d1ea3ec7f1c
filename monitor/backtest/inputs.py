"""Opening whatever the user gave to replay."""

import codecs
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from monitor.config.formats import Format, FormatName, as_format
from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.decode import guess_format
from monitor.files.columns import Reading, read_series
from monitor.files.layout import TIME_NAMES
from monitor.files.messages import read_messages
from monitor.files.opening import name_of, read_bytes, stem_of, unzipped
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
        content, source, stem = read_bytes(path, limits), name_of(path), stem_of(path)
        categories = self.settings.text_fields
        if format := self._message_format(path, content[:_GLANCE].removeprefix(codecs.BOM_UTF8)):
            return _checked(read_messages(content, source, stem, format, limits, categories))
        reading = replace(self.reading, categories=categories)
        return _checked(read_series(content, source, stem, reading, limits))

    def _message_format(self, path: Path, start: bytes) -> Format | None:
        """None for a table."""
        configured = as_format(self.settings.format)
        name = self.format or _looks_like(unzipped(path).suffix.lower(), start)
        if name == "csv":
            return None
        chosen = self.format is None and configured != Format()
        return configured if chosen or name == configured.type else Format(type=name)


def _looks_like(suffix: str, start: bytes) -> FormatName | Literal["csv"]:
    if suffix in _TABLE_SUFFIXES or _TABLE_START.match(start):
        return "csv"
    if start.startswith(b"\0") and guess_format(start[4:]) == "otlp":
        return "otlp"
    return guess_format(start) or ("json" if suffix in _JSON_SUFFIXES else "csv")


def _checked(recording: Recording) -> Recording:
    if not len(recording.points):
        reasons = ", ".join(reason.replace("_", " ") for reason in recording.refused)
        raise MonitorError(f"{recording.source} has no usable points" + (reasons and f" ({reasons})"))
    return recording
