"""Reading the files of `replay --feedback` and `--changes`: one JSON object a line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec

from monitor.backtest.operators import Line, Script
from monitor.core.clock import to_datetime
from monitor.core.errors import MonitorError
from monitor.core.feedback import ChangeMarker, Judgement, Note
from monitor.core.matcher import Matcher
from monitor.core.times import parse_time


class _Timed(msgspec.Struct, dict=True):
    at: str | float

    def __post_init__(self) -> None:
        try:
            self.time = parse_time(str(self.at).strip())
        except ValueError:
            raise ValueError(f"{self.at!r} is not a time; write it like 2026-03-01T14:05:00Z") from None


class _Verdict(_Timed):
    series: str
    verdict: Any
    comment: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.verdict = str(self.verdict).strip().lower()
        if self.verdict not in get_args(Judgement):
            raise ValueError(f"the verdict {self.verdict!r} is not one of {', '.join(get_args(Judgement))}")


class _Change(_Timed):
    matcher: str
    note: Note

    def __post_init__(self) -> None:
        super().__post_init__()
        Matcher(self.matcher)


_Entry = TypeVar("_Entry", bound=_Timed)


def read_script(feedback: Path | None, changes: Path | None) -> Script:
    lines = [Line(v.time, v.series, v.verdict, v.comment, place) for place, v in _entries(feedback, _Verdict)]
    markers = [
        ChangeMarker.of(change.matcher, at := to_datetime(change.time), change.note, at)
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
                yield place, msgspec.json.decode(line, type=kind)
            except (msgspec.DecodeError, RecursionError) as error:
                hint = "" if line.lstrip().startswith("{") else "; write one JSON object on each line"
                raise MonitorError(f"{place}: {error}{hint}") from None
