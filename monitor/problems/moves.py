"""Series that move and have no alert. They may get one, or help to explain another's."""

from collections.abc import Iterable, Mapping

import msgspec

from monitor.core.clock import MINUTE, SECOND
from monitor.core.series import split_key
from monitor.core.sightings import Reading
from monitor.problems.labels import described, host_of
from monitor.problems.records import OpenProblem
from monitor.problems.register import Register
from monitor.problems.tables import Table

_RUN_GAP, _WINDOW = 90 * SECOND, 5 * MINUTE
_MOST_RELATED, _MOST_READINGS = 200, 16


class Move(msgspec.Struct, array_like=True, gc=False):
    """A run of notable scores."""

    first: int
    last: int
    peak: float
    again: bool = False
    """It follows another run closely. At a step of minutes, each point is a run of its own."""
    step: int = 0
    readings: list[tuple[int, Reading]] = []
    """Its latest abnormal points, while its alert is held back."""
    sketch: bytes = b""

    @property
    def is_real(self) -> bool:
        """One point a little under the threshold is only noise. One that a rule holds back scores 1."""
        return self.peak >= 1 or self.again or self.last > self.first


class Moves:
    def __init__(self, register: Register, blobs: Mapping[str, bytes]) -> None:
        self._register, self.table = register, Table("moves", Move, blobs)

    def moved(self, key: str, time: int, reading: Reading, departed: bool) -> None:
        move, score, step = self.table.get(key), reading[0], reading[3]
        if move is None or time - move.last > max(_RUN_GAP, step * (step > _WINDOW or departed)):
            move = Move(time, time, score, move is not None and time - move.last <= _WINDOW)
        move.last, move.peak, move.step = time, max(move.peak, score), step
        if departed:
            move.readings = [*move.readings[1 - _MOST_READINGS :], (time, reading)]
        self.table.put(key, move)

    def sketched(self, key: str, sketch: bytes) -> None:
        if key in self.table:
            self.table[key].sketch = sketch

    def tidy(self, now: int) -> None:
        for key in [key for key, move in self.table.items() if now - move.last > 2 * max(_WINDOW, move.step)]:
            self.table.drop(key)

    def relate(self, keys: Iterable[str], now: int) -> None:
        """Name series that have just moved in the young problems near them."""
        if moves := {key: move for key in keys if (move := self.table.get(key)) and move.is_real}:
            since = now - max(_WINDOW, *(move.step for move in moves.values()))
            self._relate([p for p in self._register.open.values() if p.header.joined_at >= since], moves)

    def look_back(self, problem: OpenProblem) -> None:
        """Name those that moved just before a problem opened or widened."""
        lately = {k: m for k, m in self.table.items() if m.is_real and problem.first - m.last <= _WINDOW}
        self._relate([problem], lately)

    def _relate(self, problems: list[OpenProblem], moves: Mapping[str, Move]) -> None:
        """A series is related if it is on the problem's host, or else in its scope, or else of its metric."""
        for key, move in sorted(moves.items()) if problems else ():
            if not any(key in p.header.related or len(p.header.related) < _MOST_RELATED for p in problems):
                continue
            metric, labels = described(*split_key(key))
            for problem in problems:
                header = problem.header
                host = host_of(header.scope)
                near = host in labels if host else header.scope <= labels
                if not header.scope:
                    near = any(metric == each for each, _ in problem.symptoms)
                if near and (key in header.related or len(header.related) < _MOST_RELATED):
                    header.related[key] = max(move.peak, header.related.get(key, 0.0))
                    self._register.headers.dirty.add(problem.id)
