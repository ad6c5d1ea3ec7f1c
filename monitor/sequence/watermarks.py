"""Deciding up to which event time several partitions have given all their points.

Each partition, or lane, bounds the watermark, and has two ways to raise its bound:

- By waiting. If the lane had been read to its end `lateness` after some event time was seen, it owes
  nothing up to that time. So an idle lane stalls nothing, and a live point waits for `lateness`.
- By its own points, whose median is its mark. In a backlog this is used only once `window` points
  wait, which makes for a deep sort.

A lane that runs behind the others, or is silent for longer than it has lately been, is waited for, but
for no more than `partition_wait` beyond its steady delay.
"""

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.config.kafka import Pipeline
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, SECOND, steady_clock, wall_clock

WINDOW = 400_000

_LEVEL = 5 * SECOND
"""Lanes read to their ends this recently hold no backlog."""
_BEHIND = MINUTE
_LONGEST_DELAY = 5 * MINUTE
"""A lane that runs further behind the typical one has a wrong clock or old data, and is not waited for."""
_PAUSE_WINDOWS = 2
_FORCE_WINDOWS = 8
_JITTER = 0.1
_KEY_BYTES_A_POINT = 1024
"""A point with a key this long counts twice towards the window, so that memory is bounded by it."""
_MARK_POINTS = 256
_WITNESSES = 5
_MOST_AHEAD = 1000
_GAP_HALF_LIFE = 10 * MINUTE


Name = TypeVar("Name", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Now:
    """Milliseconds by two clocks: `steady` for waiting, and `wall` to compare with event times."""

    steady: int
    wall: int

    @classmethod
    def read(cls) -> "Now":
        return cls(steady_clock(), wall_clock())


class History:
    """A rising event time, with the steady times at which it rose."""

    def __init__(self) -> None:
        self._at, self._times = [NEVER], [NEVER]

    @property
    def last(self) -> int:
        return self._times[-1]

    @property
    def rose_at(self) -> int:
        return self._at[-1]

    def note(self, time: int, at: int) -> None:
        if time > self.last:
            self._at.append(at)
            self._times.append(time)

    def by(self, at: int) -> int:
        return self._times[max(bisect_right(self._at, at) - 1, 0)]

    def forget(self, before: int) -> None:
        stale = max(bisect_right(self._at, before) - 1, 0)
        del self._at[:stale], self._times[:stale]


class Lane:
    """How far one partition has come in event time, in a way that no single message can change."""

    def __init__(self) -> None:
        self.front = History()
        """The newest time that is believed."""
        self.drained_at = NEVER
        """All that it had at this steady time has been added."""
        self.added_at = NEVER
        """By the wall clock."""
        self.gap = 0.0
        """The longest that it has lately gone from one event time to the next."""
        self.pause = self.delay = 0
        """When its front last moved: how long that had rested, and how far it was behind the newest."""
        self.recent: NDArray[np.int64] = np.empty(0, np.int64)
        self.median = NEVER
        self._ahead: NDArray[np.int64] = np.empty(0, np.int64)
        self._gaps: NDArray[np.int64] = np.empty(0, np.int64)
        self._witnesses: list[int] = []
        """A time from each of the last few messages."""

    @property
    def last(self) -> int:
        """The time of its last point."""
        return self._witnesses[0] if self._witnesses else NEVER

    def add(self, times: NDArray[np.int64], messages: int, newest: int) -> None:
        """`newest` is the whole stream's, which speaks for a lane that has too few messages of its own."""
        self.recent = np.concatenate([self.recent, times])[-max(_MARK_POINTS, len(times)) :]
        self.median = median(self.recent)
        sampled = times[:: -max(len(times) // messages, 1)][: min(messages, _WITNESSES)]
        earlier = self._witnesses or [newest] * (_WITNESSES if newest > NEVER else 0)
        self._witnesses = [*sampled.tolist(), *earlier][:_WITNESSES]
        self._ahead = np.union1d(self._ahead, times[times > self.front.last])

    def believe(self, reach: int, slack: int, wall: int) -> int:
        """The front, with the times that most messages have reached, that lie within `reach`, or that follow.

        Times follow one another if between them lie only `slack` and a gap that was lately seen twice.
        """
        if not len(self._ahead):
            return self.front.last
        witnessed = median(np.array(self._witnesses)) if len(self._witnesses) > _WITNESSES // 2 else wall
        front = self._pass(self.front.last, min(max(witnessed, reach), wall))
        usual = np.sort(self._gaps)[-2:].min() if len(self._ahead) and len(self._gaps) else 0
        leaps = np.flatnonzero(np.diff(self._ahead, prepend=front) > usual + slack)
        if following := leaps[0] if len(leaps) else len(self._ahead):
            front = self._pass(front, min(self._ahead[following - 1], wall))
        if len(self._ahead) > _MOST_AHEAD:
            self._ahead = self._ahead[::-2][::-1]
        return front

    def _pass(self, front: int, through: int) -> int:
        passed, self._ahead = np.split(self._ahead, [np.searchsorted(self._ahead, through, "right")])
        if not len(passed):
            return front
        start = passed[0] if front == NEVER else front
        faded = self.gap * 0.5 ** ((passed[-1] - start) / _GAP_HALF_LIFE)
        gaps = np.diff(passed, prepend=start)
        self.gap, self._gaps = max(faded, gaps.max()), np.append(self._gaps, gaps[gaps > 0])[-_MARK_POINTS:]
        return int(passed[-1])

    def usual_gap(self) -> int:
        """The longest wait for a new event time that the latest points show to be ordinary."""
        gaps = np.diff(np.unique(self.recent[-_MARK_POINTS:]))
        return int(np.sort(gaps)[(len(gaps) - 1) * 9 // 10]) if len(gaps) else 0


def median(times: NDArray[np.int64]) -> int:
    middle = (len(times) - 1) // 2
    return int(np.partition(times, middle)[middle])


class Watermarks(Generic[Name]):
    """Sees the points' times. The points themselves wait in the shards' logs."""

    def __init__(self, settings: Pipeline, now: Now, window: int = WINDOW) -> None:
        self.settings = settings
        self.watermark = NEVER
        self.clock = NEVER
        """The latest time that points have vouched for: silence does not move it."""
        self.runs_on = False
        """Whether silence does move it, as fast as the steady clock, while every lane is read to its end."""
        self.held = 0
        self.level = False
        """Whether the backlog has been read, and none of it is held."""
        self.caught_up = False
        """Whether, besides, the allowance for its late points has run out."""
        self._window = window
        self._started = self._advanced_at = now.steady
        self._lanes: dict[Name, Lane] = {}
        self._held: list[NDArray[np.int64]] = []
        self._seen = History()
        self._other_fronts: Sequence[int] = ()
        self._presumed = NEVER
        self._level_since: int | None = None

    @property
    def newest(self) -> int:
        return self._seen.last

    def open_lanes(self, names: Iterable[Name]) -> None:
        self._lanes = {name: self._lanes.get(name) or Lane() for name in names}

    def resume(self, watermark: int, clock: int, newest: int, seen_at: int) -> None:
        self.watermark, self.clock, self._presumed = watermark, clock, clock
        self._seen.note(newest, seen_at)

    def add(self, name: Name, batch: Batch, messages: int, now: Now) -> int:
        """Note the points of a lane's next messages. Gives how many of them are behind the watermark."""
        lane, timely = self._lanes[name], batch.time > self.watermark
        lane.add(batch.time, messages, self.newest)
        lane.added_at = now.wall
        self._believe(lane, now)
        self._presumed = max(lane.front.last for lane in self._lanes.values())
        weight = 1 + np.fromiter(map(len, batch.keys), np.int32) // _KEY_BYTES_A_POINT
        self._held.append(batch.time.repeat(weight[batch.index] * timely))
        self.held += len(self._held[-1])
        return len(batch) - int(timely.sum())

    def hear(self, newest: int, fronts: Sequence[int], now: Now) -> None:
        """Other readers have seen this event time, and their busy lanes have these fronts."""
        self._seen.note(newest, now.steady)
        self._other_fronts = fronts

    def drained(self, name: Name, at: int) -> None:
        """All that the lane had at a steady time has been added."""
        self._lanes[name].drained_at = at

    def fronts(self) -> list[int]:
        return [lane.front.last for lane in self._lanes.values() if self._is_busy(lane)]

    def advance(self, now: Now) -> None:
        """Move the watermark as far as it may go."""
        lanes, drained_at = self._lanes.values(), self._drained_at()
        silent = not (self._other_fronts or self.fronts())
        silent &= all(now.wall - lane.added_at > self.settings.longest_wait for lane in lanes)
        for lane in lanes:
            self._believe(lane, now, silent)
            lane.front.forget(lane.drained_at - self.settings.lateness)
        current = now.steady - drained_at <= _LEVEL
        if self.lag(now) > _BEHIND:
            self._level_since = None
        elif current and self._level_since is None:
            self._level_since = now.steady
        since = self._level_since
        self.caught_up = since is not None and drained_at - self.settings.lateness >= since
        elapsed, self._advanced_at = min(now.steady - self._advanced_at, _LEVEL), now.steady
        if self.runs_on and current and self.caught_up and self._presumed > NEVER:
            self._presumed = min(self._presumed + elapsed, now.wall)
            self.clock = max(self.clock, self._presumed)
            self._seen.note(self._presumed, now.steady)
        self._seen.forget(drained_at - self.settings.longest_wait)

        by_marks = min(self._bounds().values(), default=NEVER)
        watermark = by_marks if current else min(self._settled().values(), default=NEVER)
        if self.held > _FORCE_WINDOWS * self._window:
            watermark = max(watermark, self._middle())
        elif self.held > self._window and by_marks > max(watermark, self.watermark):
            watermark = max(watermark, min(by_marks, self._middle()))
        if watermark > self.watermark:
            times = np.concatenate(self._held or [np.empty(0, np.int64)])
            self.watermark, self._held = watermark, [times[times > watermark]]
            self.held = len(self._held[0])
        self.level = since is not None and (self.level or self.caught_up or not self.held)

    def ahead(self) -> set[Name]:
        """The lanes that should pause while the others catch up."""
        if self.held <= _PAUSE_WINDOWS * self._window:
            return set()
        bounds = self._bounds()
        slowest = min(bounds.values(), default=NEVER)
        return {name for name, bound in bounds.items() if bound > slowest}

    def lag(self, now: Now) -> int:
        """How long the oldest unread message may have been waiting."""
        return now.steady - max(self._drained_at(), self._started)

    def usual_gap(self) -> int:
        return max(self._lanes.values(), key=lambda lane: lane.median, default=Lane()).usual_gap()

    def _drained_at(self) -> int:
        return min((lane.drained_at for lane in self._lanes.values()), default=NEVER)

    def _believe(self, lane: Lane, now: Now, silent: bool = False) -> None:
        """Event time may always go on as fast as real time. To leap further it needs witnesses,
        or else to be the last word of a stream that has long been silent.
        """
        slack, seen = self.settings.lateness, self._seen
        reach = seen.last + now.steady - seen.rose_at + slack if seen.last > NEVER else NEVER
        reach = max(reach, lane.last) if silent else reach
        if (front := lane.believe(reach, slack, now.wall)) > lane.front.last:
            lane.pause = now.steady - max(lane.front.rose_at, self._started)
            lane.front.note(front, now.steady)
            seen.note(front, now.steady)
            lane.delay = seen.last - front
            self.clock = max(self.clock, min(front, lane.added_at))

    def _is_busy(self, lane: Lane) -> bool:
        rested = lane.drained_at - lane.front.rose_at
        return lane.front.last > NEVER and rested <= lane.pause + self.settings.longest_wait

    def _settled(self) -> dict[Name, int]:
        """Each lane's bound by waiting."""
        fronts, bounds = sorted([*self.fronts(), *self._other_fronts]) or [NEVER], {}
        for name, lane in self._lanes.items():
            cut, step = lane.drained_at - self.settings.lateness, int((1 - _JITTER) * lane.gap)
            bounds[name], due = self._seen.by(cut), lane.front.last + step
            steady = self._is_busy(lane) and due >= fronts[len(fronts) // 2] - _LONGEST_DELAY
            overdue = self._seen.by(lane.drained_at - self.settings.longest_wait) - lane.delay * steady
            if lane.gap and overdue <= due:
                bounds[name] = min(bounds[name], max(lane.front.by(cut) + step, overdue))
        return bounds

    def _bounds(self) -> dict[Name, int]:
        # Points of the same time as the mark may still follow it.
        marks = (min(lane.median, lane.front.last) - 1 for lane in self._lanes.values())
        pairs = zip(self._settled().items(), marks, strict=True)
        return {name: max(settled, mark - self.settings.lateness, NEVER) for (name, settled), mark in pairs}

    def _middle(self) -> int:
        return median(np.concatenate(self._held))
