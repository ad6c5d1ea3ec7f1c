"""How far one partition has come in event time, in a way that no single message can change."""

from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import MINUTE, NEVER

_MARK_POINTS = 256
_WITNESSES = 5
_MOST_AHEAD = 1000
_GAP_HALF_LIFE = 10 * MINUTE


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
