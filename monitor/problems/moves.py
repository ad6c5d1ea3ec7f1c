"""Series that move and have no alert. They may get one, or help to explain another's."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from monitor.core.clock import MINUTE, SECOND
from monitor.core.series import split_key
from monitor.core.sightings import Reading
from monitor.problems.labels import Label, described, host_of
from monitor.problems.records import OpenProblem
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
    notes: dict[int, bytes] = {}
    """What the engine has said of it as it fired, by the kind of sighting."""

    @property
    def is_real(self) -> bool:
        """One point a little under the threshold is only noise. One that a rule holds back scores 1."""
        return self.peak >= 1 or self.again or self.last > self.first


def note(moves: Table[Move], key: str, time: int, reading: Reading, departed: bool) -> None:
    move, score, step = moves.get(key), reading[0], reading[3]
    if move is None or time - move.last > max(_RUN_GAP, step * (step > _WINDOW or departed)):
        move = Move(time, time, score, move is not None and time - move.last <= _WINDOW)
    move.last, move.peak, move.step = time, max(move.peak, score), step
    if departed:
        move.readings = [*move.readings[1 - _MOST_READINGS :], (time, reading)]
    moves.put(key, move)


def tidy(moves: Table[Move], now: int) -> None:
    for key in [key for key, move in moves.items() if now - move.last > 2 * max(_WINDOW, move.step)]:
        moves.drop(key)


def relate(moves: Table[Move], problems: Iterable[OpenProblem], now: int) -> list[str]:
    """Name what moves on a young problem's host, or else in its scope or its metrics. Gives their ids."""
    young = [p for p in problems if now - p.joined_at <= max(_WINDOW, p.alerts[-1].course.step)]
    at: dict[Label, set[str]] = defaultdict(set)
    for key in [key for key, move in moves.items() if move.is_real] if young else ():
        metric, labels = described(*split_key(key))
        for place in (("__name__", metric), *labels):
            at[place].add(key)
    for problem in young:
        scope, related = problem.scope, problem.related
        if labels := frozenset([host]) if (host := host_of(scope)) else scope:
            near = set.intersection(*(at[label] for label in labels))
        else:
            near = set().union(*(at["__name__", metric] for metric, _ in problem.symptoms))
        for key in problem.series.intersection(related) if len(related) >= _MOST_RELATED else ():
            del related[key]
        for key in sorted(near - problem.series):
            has_room = key in related or len(related) < _MOST_RELATED
            if has_room and problem.first - moves[key].last <= _WINDOW:
                related[key] = max(moves[key].peak, related.get(key, 0.0))
    return [problem.id for problem in young]
