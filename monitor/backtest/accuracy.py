"""Pages against labels: incident F1 and the NAB score. docs/backtesting.md defines both in words."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

WARM_UP_SHARE = 0.15
WARM_UP_ROWS = 750
JOIN_ROWS = 20
"""Labelled rows no further apart than this are one incident."""
EARLY_ROWS = 5
LATE_ROWS = 10

_NAB_FALSE_PAGE = 0.11
_NAB_STEEPNESS = 5
_NAB_REACH = 3
"""A page this many window lengths past a window costs as much as any other false one."""


@dataclass
class Tally:
    """Sums over labelled series."""

    incidents: int = 0
    false_pages: int = 0
    delay_rows: list[int] = field(default_factory=list)
    """For each hit, from the incident's first row to its page."""
    delays: list[int] = field(default_factory=list)
    """The same in time."""
    missed: list[int] = field(default_factory=list)
    """When each incident without a page began."""
    windows: int = 0
    credit: float = 0.0

    @property
    def hits(self) -> int:
        return len(self.delays)

    @property
    def f1(self) -> float | None:
        """None if there was nothing to find and nothing paged."""
        total = self.hits + self.false_pages + self.incidents
        return 2 * self.hits / total if total else None

    @property
    def nab(self) -> float | None:
        """0 for never paging, and 100 for paging once on the first row of every window."""
        return 100 * self.credit / (2 * self.windows) if self.windows else None

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: mine + getattr(other, name) for name, mine in vars(self).items()})


def judge(time: NDArray[np.int64], label: NDArray[np.int8], paged_at: NDArray[np.int64]) -> Tally:
    """Score one labelled series, given the times at which it paged."""
    pages = np.minimum(np.searchsorted(time, np.sort(paged_at)), len(time) - 1)
    start = first_judged_row(label)
    pages = pages[pages >= start]
    tally = Tally()
    excused = label[pages] < 0
    hit = np.zeros(len(pages), bool)
    for first, last in _runs(label, JOIN_ROWS).tolist():
        low, high = np.searchsorted(pages, [first - EARLY_ROWS, last + LATE_ROWS + 1])
        if first < start:
            excused[low:high] = True
            continue
        tally.incidents += 1
        if low == high:
            tally.missed.append(int(time[first]))
        else:
            hit[low] = True
            tally.delay_rows.append(int(pages[low] - first))
            tally.delays.append(int(time[pages[low]] - time[first]))
    tally.false_pages = int(np.count_nonzero(~hit & ~excused))

    windows = _runs(label, 1)
    tally.windows, tally.credit = len(windows), _nab_credit(windows, pages[label[pages] >= 0])
    return tally


def incident_spans(time: NDArray[np.int64], label: NDArray[np.int8]) -> NDArray[np.int64]:
    """For each labelled incident: the first time at which a page hits it, its middle, and the last."""
    first, last = _runs(label, JOIN_ROWS).T
    rows = np.column_stack([first - EARLY_ROWS, (first + last) // 2, last + LATE_ROWS])
    return time[rows.clip(0, len(time) - 1)]


def first_judged_row(label: NDArray[np.int8]) -> int:
    warm_up = min(int(WARM_UP_SHARE * len(label)), WARM_UP_ROWS)
    return max(warm_up, int(np.argmax(label >= 0)))


def _runs(label: NDArray[np.int8], gap: int) -> NDArray[np.int64]:
    """The first and last row of each run of incident rows that are at most `gap` apart."""
    rows = np.flatnonzero(label > 0)
    first, last = np.diff(rows, prepend=-np.inf) > gap, np.diff(rows, append=np.inf) > gap
    return np.column_stack([rows[first], rows[last]])


def _nab_credit(windows: NDArray[np.int64], pages: NDArray[np.int64]) -> float:
    """The Numenta Anomaly Benchmark's standard profile (Lavin and Ahmad, 2015), above that of silence."""
    latest = np.searchsorted(windows[:, 0], pages, "right") - 1
    credit = -_NAB_FALSE_PAGE * np.count_nonzero(latest < 0)
    pages, latest = pages[latest >= 0], latest[latest >= 0]
    first, last = windows[latest].T

    after = pages > last
    distance = (pages - last)[after] / np.maximum(last - first, 1)[after]
    credit += _NAB_FALSE_PAGE * np.where(distance > _NAB_REACH, -1, _falling(distance)).sum()

    earliest = ~after & (np.diff(latest, prepend=-1) > 0)
    position = (pages - last - 1)[earliest] / (last - first + 1)[earliest]
    return float(credit + (1 + _falling(position) / _falling(np.array(-1.0))).sum())


def _falling(position: NDArray) -> NDArray[np.float64]:
    """NAB's scaled sigmoid: near 1 a window's length before its end, 0 at the end, near -1 well after."""
    return -np.tanh(_NAB_STEEPNESS * position / 2)
