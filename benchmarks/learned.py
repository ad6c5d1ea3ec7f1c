"""Large fleets of learned series, made by learning a few and cloning their state."""

from dataclasses import dataclass
from functools import cache
from itertools import islice

from benchmarks import traffic
from monitor.config.settings import Settings
from monitor.core.clock import HOUR, MINUTE, SECOND, WEEK, wall_clock
from monitor.engine.engine import Engine
from monitor.store.saved import SavedState

STEP = 15 * SECOND
_CHUNK = 6 * HOUR
_UNITS_A_SAVE = 1000


@dataclass(frozen=True)
class Patterns:
    """The states of series that have learned all their points before `reached`."""

    states: list[bytes]
    reached: int

    @property
    def count(self):
        return len(self.states)

    def at(self, end):
        """The same series once they have learned on until `end`."""
        return _learned(self.engine(self.count), self.count, self.reached, end, STEP)

    def clones(self, count):
        """Units with their states. Series number `n` follows the pattern `n % self.count`."""
        for number, key in enumerate(traffic.keys(count)):
            yield _unit(key), self.states[number % self.count]

    def engine(self, count):
        engine = Engine(Settings())
        for unit, state in self.clones(count):
            engine.load(unit, state)
        return engine

    def save_clones(self, count, directory):
        clones = self.clones(count)
        with SavedState(directory) as state:
            while units := dict(islice(clones, _UNITS_A_SAVE)):
                state.save(units)


@cache
def patterns(quick):
    """Three weeks learned at a point a minute and then half a day at STEP, which ends six hours ago."""
    count, end = 10 if quick else 200, wall_clock() // MINUTE * MINUTE - _CHUNK
    change = end - 2 * _CHUNK
    return _learned(Engine(Settings()), count, change - 3 * WEEK, change, MINUTE).at(end)


def _learned(engine, count, start, end, step):
    for first in range(start, end, _CHUNK):
        engine.process(traffic.batch(count, first, min(end, first + _CHUNK), step))
    return Patterns([engine.dump(_unit(key)) for key in traffic.keys(count)], end)


def _unit(key):
    return f"series:{key}"
