"""Merging partitions by event time.

Points are held until a watermark passes them. Each partition, or lane, bounds the watermark, and
has two ways to raise its bound:

- By the wall clock. If the lane had been read to its end `lateness` after some event time was
  seen, it owes nothing up to that time. So an idle lane stalls nothing, and a live point waits for
  `lateness` and no longer.
- By its own points, whose median is its mark. One host with a wrong clock cannot move a median.
  In a backlog this is used only once `window` points are held, which makes for a deep sort.

A lane that is silent for longer than it has lately been is overdue. It is waited for, but for no more
than `partition_wait`.

What comes behind the watermark is counted as late, and passed on at once.
"""

from bisect import bisect_right
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.config.kafka import Pipeline
from monitor.core.batch import Batch
from monitor.core.clock import DAY, MINUTE, NEVER, SECOND, steady_clock, wall_clock
from monitor.core.units import Units
from monitor.sequence.dates import plausible

WINDOW = 400_000

_MARK_POINTS = 256
_WITNESSES = 5
_LEAP = 2 * DAY
_LEVEL = 5 * SECOND
"""Lanes read to their ends this recently hold no backlog."""
_BEHIND = MINUTE
_PAUSE_WINDOWS = 2
_FORCE_WINDOWS = 8
_GAP_HALF_LIFE = 10 * MINUTE
_JITTER = 0.1
_KEY_BYTES_A_POINT = 1024
"""A point with a key this long counts twice towards the window, so that memory is bounded by it."""

Name = TypeVar("Name", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Now:
    """Milliseconds by two clocks: `steady` for waiting, and `wall` to compare with event times."""

    steady: int
    wall: int

    @classmethod
    def read(cls) -> "Now":
        return cls(steady_clock(), wall_clock())


@dataclass(slots=True)
class _Lane:
    drained_at: int = NEVER
    mark: int = NEVER
    recent: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    newest: int = NEVER
    gap: float = 0
    """The longest that it has lately gone from one event time to the next."""

    def advance(self, times: NDArray[np.int64]) -> None:
        if len(times := np.sort(times[times > self.newest])):
            start = times[0] if self.newest == NEVER else self.newest
            faded = self.gap * 0.5 ** ((times[-1] - start) / _GAP_HALF_LIFE)
            self.newest, self.gap = int(times[-1]), max(faded, np.diff(times, prepend=start).max())


@dataclass(frozen=True, slots=True)
class _Points:
    """Like a `Batch`, but with a key for each point, so that joining and splitting need no look-ups."""

    key: NDArray[np.object_]
    time: NDArray[np.int64]
    value: NDArray[np.float64]
    counter: NDArray[np.bool_]
    detail: NDArray[np.object_]
    weight: NDArray[np.int32]

    @classmethod
    def of(cls, batch: Batch) -> "_Points":
        counter = np.zeros(len(batch.keys), np.bool_)
        if batch.counters:
            counter[:] = [key in batch.counters for key in batch.keys]
        key = np.array(batch.keys, object)[batch.index]
        weight = 1 + np.fromiter(map(len, batch.keys), np.int32) // _KEY_BYTES_A_POINT
        return cls(key, batch.time, batch.value, counter[batch.index], batch.details(), weight[batch.index])

    @classmethod
    def join(cls, parts: list["_Points"]) -> "_Points":
        if len(parts) < 2:
            return parts[0] if parts else cls.of(Batch.tick(NEVER))
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__slots__))

    def __getitem__(self, rows: NDArray) -> "_Points":
        return _Points(*(getattr(self, name)[rows] for name in self.__slots__))

    def batch(self, clock: int, units: Units) -> Batch:
        counters = frozenset(self.key[self.counter].tolist())
        detail = self.detail if any(self.detail) else None
        batch = Batch.of(self.key.tolist(), self.time, self.value, clock, counters, detail)
        return replace(batch, units=units) if len(batch) else batch


class Sequencer(Generic[Name]):
    def __init__(self, settings: Pipeline, now: Now, window: int = WINDOW) -> None:
        self.settings = settings
        self.watermark = NEVER
        self.clock = NEVER
        """The watermark, but never past a time that points have vouched for: silence does not move it."""
        self.runs_on = False
        """Whether silence does move it, as fast as the steady clock, while every lane is read to its end."""
        self.held = 0
        self.late = 0
        self.misdated: list[str] = []
        """The key of each point that was refused for its date. The caller may clear it."""
        self.level = False
        """Whether the backlog has been read, and none of it is held."""
        self.caught_up = False
        """Whether, besides, the allowance for its late points has run out."""
        self._window = window
        self._units: dict[str, str] = {}
        self._started = now.steady
        self._lanes: dict[Name, _Lane] = {}
        self._waiting: list[_Points] = []
        self._overdue: list[_Points] = []
        self._newest = NEVER
        self._vouched = self._presumed = NEVER
        self._released_at = now.steady
        self._seen_at: list[int] = []
        self._seen: list[int] = []
        self._level_since: int | None = None

    @property
    def newest(self) -> int:
        return self._seen[-1] if self._seen else NEVER

    def open_lanes(self, names: Iterable[Name]) -> None:
        self._lanes = {name: self._lanes.get(name) or _Lane() for name in names}

    def add(self, name: Name, batch: Batch, now: Now) -> None:
        """Take a lane's next points."""
        points, self._units = _Points.of(batch), {**self._units, **batch.units}
        sound = plausible(points.time, now.wall, self.settings.max_ahead)
        if not sound.all():
            self.misdated += points.key[~sound].tolist()
            points = points[sound]
        if len(points.time):
            lane = self._lanes[name]
            lane.recent = np.concatenate([lane.recent, points.time])[-max(_MARK_POINTS, len(points.time)) :]
            lane.advance(points.time[points.time <= now.wall])
            lane.mark = min(_median(lane.recent), now.wall)
            # A lone point dated far ahead of a stream must not make every series look long silent.
            credible = points.time[points.time <= _median(lane.recent[-_WITNESSES:]) + _LEAP]
            self._presumed = min(int(credible.max(initial=NEVER)), now.wall)
            self._vouched = max(self._vouched, self._presumed)
            self._hold(points)
            self._remember(now)

    def hear(self, newest: int, now: Now) -> None:
        """Another reader has seen this event time. So idle lanes owe nothing before it, after a wait."""
        if newest > self._newest:
            self._newest = newest
            self._remember(now)

    def drained(self, name: Name, at: int) -> None:
        """All that the lane had at a steady time has been added."""
        self._lanes[name].drained_at = at

    def release(self, now: Now) -> Batch:
        """The points that need wait no longer, in time order."""
        self._remember(now)
        lag, lateness = self.lag(now), self.settings.lateness
        drained_at = min((lane.drained_at for lane in self._lanes.values()), default=NEVER)
        current = now.steady - drained_at <= _LEVEL
        if lag > _BEHIND:
            self._level_since = None
        elif current and self._level_since is None:
            self._level_since = now.steady
        self.caught_up = self._level_since is not None and drained_at - lateness >= self._level_since
        elapsed, self._released_at = min(now.steady - self._released_at, _LEVEL), now.steady
        if self.runs_on and current and self.caught_up and self._presumed > NEVER:
            self._presumed = min(self._presumed + elapsed, now.wall)
            self._vouched, self._newest = (
                max(self._vouched, self._presumed),
                max(self._newest, self._presumed),
            )

        watermark = min(map(self._settled, self._lanes.values()), default=NEVER)
        by_marks = min(map(self._bound, self._lanes.values()), default=NEVER)
        if current:
            watermark = by_marks
        if self.held > _FORCE_WINDOWS * self._window:
            watermark = max(watermark, self._middle())
        elif self.held > self._window and by_marks > max(watermark, self.watermark):
            watermark = max(watermark, min(by_marks, self._middle()))
        batch = self.release_through(watermark)
        self.level = self._level_since is not None and (self.level or self.caught_up or not self.held)
        return batch

    def release_through(self, watermark: int) -> Batch:
        due, self._overdue = self._overdue, []
        if watermark > self.watermark:
            self.watermark = watermark
            waiting = _Points.join(self._waiting)
            ripe = waiting.time <= watermark
            due.append(waiting[ripe])
            self._waiting = [waiting[~ripe]]
            self.held = int(self._waiting[0].weight.sum())
        self.clock = max(self.clock, min(self.watermark, self._vouched))
        points = _Points.join(due)
        return points[np.argsort(points.time, kind="stable")].batch(self.clock, self._units)

    def ahead(self) -> set[Name]:
        """The lanes that should pause while the others catch up."""
        if self.held <= _PAUSE_WINDOWS * self._window:
            return set()
        bounds = {name: self._bound(lane) for name, lane in self._lanes.items()}
        slowest = min(bounds.values(), default=NEVER)
        return {name for name, bound in bounds.items() if bound > slowest}

    def lag(self, now: Now) -> int:
        """How long the oldest unread message may have been waiting."""
        drained_at = min((lane.drained_at for lane in self._lanes.values()), default=NEVER)
        return now.steady - max(drained_at, self._started)

    def usual_gap(self) -> int:
        """The longest wait for a new event time that the latest points show to be ordinary."""
        lane = max(self._lanes.values(), key=lambda lane: lane.mark, default=_Lane())
        gaps = np.diff(np.unique(lane.recent[-_MARK_POINTS:]))
        return int(np.sort(gaps)[(len(gaps) - 1) * 9 // 10]) if len(gaps) else 0

    def unreleased(self) -> Batch:
        return _Points.join(self._overdue + self._waiting).batch(self.clock, self._units)

    def restore(self, unreleased: Batch, watermark: int, now: Now) -> None:
        self.watermark, self.clock, self._units = watermark, unreleased.clock, dict(unreleased.units)
        if len(unreleased):
            self._vouched = min(int(unreleased.time.max()), now.wall, _median(unreleased.time) + _LEAP)
            self._hold(_Points.of(unreleased))
        self._presumed = max(self._vouched, self.clock)

    def _hold(self, points: _Points) -> None:
        self._newest = max(self._newest, int(points.time.max()))
        late = points.time <= self.watermark
        if late.any():
            self.late += int(late.sum())
            self._overdue.append(points[late])
            points = points[~late]
        self._waiting.append(points)
        self.held += int(points.weight.sum())

    def _remember(self, now: Now) -> None:
        """Note the newest event time seen by now. A host that runs fast must wait for the wall clock."""
        newest = min(self._newest, now.wall)
        if not self._seen or newest > self._seen[-1]:
            self._seen_at.append(now.steady)
            self._seen.append(newest)
        oldest = min((lane.drained_at for lane in self._lanes.values()), default=NEVER)
        stale = max(0, bisect_right(self._seen_at, oldest - self.settings.longest_wait) - 1)
        del self._seen_at[:stale], self._seen[:stale]

    def _seen_by(self, steady: int) -> int:
        count = bisect_right(self._seen_at, steady)
        return self._seen[count - 1] if count else NEVER

    def _settled(self, lane: _Lane) -> int:
        settled = self._seen_by(lane.drained_at - self.settings.lateness)
        due = lane.newest + int((1 - _JITTER) * lane.gap)
        awaited = lane.gap and self._seen_by(lane.drained_at - self.settings.longest_wait) <= due
        return min(settled, due) if awaited else settled

    def _bound(self, lane: _Lane) -> int:
        # Points of the same time as the mark may still follow it.
        return max(self._settled(lane), lane.mark - self.settings.lateness - 1, NEVER)

    def _middle(self) -> int:
        return _median(np.concatenate([points.time for points in self._waiting]))


def _median(times: NDArray[np.int64]) -> int:
    middle = (len(times) - 1) // 2
    return int(np.partition(times, middle)[middle])
