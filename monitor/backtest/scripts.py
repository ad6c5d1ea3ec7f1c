"""The verdicts and change markers of `replay --feedback` and `--changes`: one JSON object a line."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec

from monitor.backtest.text import minute
from monitor.core.clock import to_datetime
from monitor.core.errors import MonitorError
from monitor.core.feedback import ChangeMarker, Judgement, Note
from monitor.core.matcher import Matcher
from monitor.core.times import parse_time


class _Time(int):
    """Written as a date or as an epoch number."""


class Line(msgspec.Struct):
    """A verdict as a file gives it."""

    at: _Time
    series: str
    verdict: Any
    comment: str = ""
    place: str = ""
    """The file and line."""

    def __post_init__(self) -> None:
        self.verdict = str(self.verdict).strip().lower()
        if self.verdict not in get_args(Judgement):
            raise ValueError(f"the verdict {self.verdict!r} is not one of {', '.join(get_args(Judgement))}")


class _Change(msgspec.Struct):
    at: _Time
    matcher: Matcher
    note: Note


_Entry = TypeVar("_Entry", Line, _Change)


class Script:
    """Those of a whole replay, and which have found what they are about."""

    def __init__(self, lines: Iterable[Line], changes: Iterable[ChangeMarker]) -> None:
        self.lines = sorted(lines, key=msgspec.structs.astuple)
        self.changes = sorted(changes, key=lambda change: change.at)
        self.used: set[str] = set()
        """The places of lines, and the ids of changes."""

    def notes(self) -> Iterator[str]:
        for line in self.lines:
            if line.place not in self.used:
                lack = "nothing unusual was seen on" if line.verdict == "missed" else "no alert fired for"
                yield f"{line.place} changes nothing: {lack} {line.series} near {minute(line.at)} UTC"
        for change in self.changes:
            if change.id not in self.used:
                yield f"the change {change.note!r} is about nothing: no series matches {change.matcher}"


def read_script(feedback: Path | None, changes: Path | None) -> Script:
    lines = [msgspec.structs.replace(line, place=place) for place, line in _entries(feedback, Line)]
    markers = [
        ChangeMarker.of(change.matcher.text, at := to_datetime(change.at), change.note, at)
        for _, change in _entries(changes, _Change)
    ]
    return Script(lines, markers)


def _entries(path: Path | None, kind: type[_Entry]) -> Iterator[tuple[str, _Entry]]:
    try:
        text = path.read_text(encoding="utf-8-sig") if path else ""
    except (OSError, UnicodeDecodeError) as error:
        raise MonitorError(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            place = f"{path}, line {number}"
            try:
                yield place, msgspec.json.decode(line, type=kind, dec_hook=_read)
            except (msgspec.DecodeError, RecursionError) as error:
                hint = "" if line.lstrip().startswith("{") else "; write one JSON object on each line"
                raise MonitorError(f"{place}: {error}{hint}") from None


def _read(kind: type, written: object) -> Matcher | _Time:
    if kind is Matcher:
        return Matcher(msgspec.convert(written, str))
    try:
        return _Time(parse_time(str(written).strip()))
    except ValueError:
        raise ValueError(f"{written!r} is not a time; write it like 2026-03-01T14:05:00Z") from None
