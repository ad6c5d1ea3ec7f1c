"""Plain text for the terminal."""

from collections.abc import Sequence

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, format_duration, to_datetime
from monitor.core.text import printable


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
