"""How heavy this fleet's problems get by chance, and so what one must weigh to reach a person."""

from math import exp, inf, log, log2

import msgspec

from monitor.core.clock import DAY, HOUR, NEVER, WEEK

_MEMORY, _LEAST_SPAN = WEEK, 6 * HOUR
_LEVELS = 48
"""Each is heavier than the last by the root of two. The first holds all that weighs up to 1."""
_ALLOWED = 0.4
"""How many problems a day chance may bring to people, of those that hurt and again of those that do not."""
_ROUTINE = 10
"""Fewer problems of a weight may all have been real, and say nothing of chance."""
_TAIL = 3
"""Beyond what is routine, chance is taken to grow rarer with this power of the weight."""


class Background(msgspec.Struct):
    reached: list[list[float]] = msgspec.field(default_factory=lambda: [[0.0] * _LEVELS for _ in range(2)])
    """How many problems got to each level, without harm and with it. Older ones count for less."""
    spikes: dict[str, float] = {}
    """By metric: how many alerts were one point that nobody was told of."""
    since: int = NEVER
    at: int = NEVER

    def age(self, now: int) -> None:
        if self.since == NEVER:
            self.since = self.at = now
        if now - self.at >= HOUR:
            kept, self.at = exp((self.at - now) / _MEMORY), now
            self.reached = [[count * kept for count in counts] for counts in self.reached]
            self.spikes = {metric: count * kept for metric, count in self.spikes.items() if count > 0.1}

    def count(self, level: int, weight: float, hurts: bool) -> int:
        """Note that a problem which was counted below `level` has grown. Gives its new level."""
        if level and weight < 2 ** (level / 2):
            return level
        reached = min(max(int(2 * log2(max(weight, 1.0))) + 1, level), _LEVELS)
        for each in range(level, reached):
            self.reached[hurts][each] += 1
        return reached

    def bar(self, series: int, hurts: bool) -> float:
        """A large fleet's is high from the start, before its chance has been seen."""
        least, counts = 2.5 * max(series, 1) ** 0.125, self.reached[hurts]
        level = next((level for level in reversed(range(_LEVELS)) if counts[level] >= _ROUTINE), None)
        if level is None:
            return least
        return max(least, 2 ** (level / 2) * (counts[level] * DAY / self._span / _ALLOWED) ** (1 / _TAIL))

    def rarity(self, step: int, metric: str | None = None) -> float:
        """Minus the log of the chance that a problem, or a spike of a metric, begins in a given step."""
        if metric is None:
            return log(self._span / step / (1 + self.reached[False][0] + self.reached[True][0]))
        return log(self._span / step / count) if (count := self.spikes.get(metric, 0)) >= _ROUTINE else inf

    @property
    def _span(self) -> float:
        return max(_LEAST_SPAN, _MEMORY * (1 - exp((self.since - self.at) / _MEMORY)))
