"""What a replay came to, for a person."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, WEEK, format_duration, from_datetime, to_datetime
from monitor.core.events import Event
from monitor.core.scores import Result, State
from monitor.core.text import printable
from monitor.files.recording import Recording

_SHOWN, _NOISIEST = 20, 10


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 or noun.endswith("s") else "s")


def minute(time: int) -> str:
    return f"{to_datetime(time):%Y-%m-%d %H:%M}"


def rough_duration(duration: float) -> str:
    """A duration to about two of its units: `3w2d`, `1h30m`."""
    grains = ((7 * DAY, DAY), (DAY, HOUR), (HOUR, MINUTE), (SECOND, SECOND))
    grain = next((grain for least, grain in grains if abs(duration) >= least), 1)
    return ("-" if duration < 0 else "") + format_duration(round(abs(duration) / grain) * grain)


def columns(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """Lay out a table. `alignment` has `<` or `>` for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(alignment, widths, strict=True))
    return [layout.format(*row).rstrip() for row in cells]


@dataclass
class Summary:
    points: int = 0
    learning: int = 0
    held: int = 0
    series: set[str] = field(default_factory=set)
    refused: Counter[str] = field(default_factory=Counter)
    pages: dict[str, Event] = field(default_factory=dict)
    resolved: dict[str, Event] = field(default_factory=dict)
    spans: list[tuple[int, int]] = field(default_factory=list)

    def add(self, result: Result) -> None:
        self.points += len(result.rows)
        self.learning += int(np.count_nonzero(result.rows["state"] == State.LEARNING))
        self.held += int(np.count_nonzero(result.rows["state"] == State.FEEDBACK))
        self.series.update(result.keys[i] for i in np.flatnonzero(np.bincount(result.rows["series"])))
        self.refused += result.refused
        for event in result.events:
            (self.pages if event.status == "firing" else self.resolved).setdefault(event.id, event)

    def add_recording(self, recording: Recording) -> None:
        self.refused += recording.refused
        self.spans.append((recording.start, recording.end))

    @property
    def duration(self) -> int:
        """The time that the recordings cover between them, with overlaps counted once."""
        total, reached = 0, min(self.spans)[0]
        for start, end in sorted(self.spans):
            total += max(0, end - max(start, reached))
            reached = max(reached, end)
        return total

    @property
    def pages_per_week(self) -> float:
        return len(self.pages) * WEEK / self.duration if self.duration else 0.0

    def lines(self) -> list[str]:
        lines = [*self.input_lines(), self._pages_line()]
        if self.held:
            lines.append(f"Verdicts held back {counted(self.held, 'unusual point')}.")
        if self.pages:
            lines += ["", *self._incident_lines()]
        if len(self.pages) > _SHOWN and len(self.series) > 1:
            lines += ["", *self.noisiest_lines()]
        return lines

    def input_lines(self) -> list[str]:
        start, end = min(self.spans)[0], max(end for _, end in self.spans)
        lines = [
            f"Scored {counted(self.points, 'point')} of {counted(len(self.series), 'series')}, "
            f"from {minute(start)} to {minute(end)} UTC ({rough_duration(self.duration)} of data)."
        ]
        if self.refused:
            reasons = (
                f"{count:,} {reason.replace('_', ' ')}" for reason, count in self.refused.most_common()
            )
            lines.append(f"Refused {self.refused.total():,}: {', '.join(reasons)}.")
        if self.points and self.learning == self.points:
            lines.append("Every series is still learning: there are too few points to judge.")
        return lines

    def noisiest(self) -> list[tuple[str, int]]:
        return Counter(event.series for event in self.pages.values()).most_common(_NOISIEST)

    def noisiest_lines(self) -> list[str]:
        rows = [(f"{count:,}", key) for key, count in self.noisiest()]
        return columns([("Pages", "Noisiest series"), *rows], "><") if rows else []

    def _pages_line(self) -> str:
        if not self.pages:
            return "No pages."
        series = {event.series for event in self.pages.values()}
        line = f"{counted(len(self.pages), 'page')} on {counted(len(series), 'series')}"
        line += f", {self.pages_per_week:,.1f} a week"
        still = len(self.pages.keys() - self.resolved.keys())
        return line + (f"; {still:,} still firing at the end." if still else ".")

    def _incident_lines(self) -> list[str]:
        worst = sorted(self.pages.values(), key=lambda event: -(event.score or 0))[:_SHOWN]
        rows = [("Paged (UTC)", "Lasted", "Score", "What happened")]
        for page in sorted(worst, key=lambda event: event.at):
            end = self.resolved.get(page.id)
            lasted = from_datetime(end.ends_at or end.at) - from_datetime(page.starts_at) if end else None
            story = page.summary if page.series in page.summary else f"{page.series}: {page.summary}"
            score = "" if page.score is None else f"{page.score:.1f}"
            length = "open" if lasted is None else rough_duration(lasted)
            rows.append((minute(from_datetime(page.at)), length, score, story))
        lines = columns(rows, "<>><")
        if len(self.pages) > _SHOWN:
            lines.append(f"These are the {_SHOWN} highest scores; --alerts writes every event.")
        return lines
