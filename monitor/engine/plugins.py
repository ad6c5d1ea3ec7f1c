"""Running the river detectors that rules add to a series' ensemble.

Their models are Python objects, so they are no part of a unit's saved state: they warm up afresh after a
restart, and when the series moves to another replica.
"""

import logging
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from monitor.config.plugins import Plugin

_MEMORY = 1000
"""About how many points the running scale remembers."""
_REACH = 7.5
"""The residuals, in mean deviations, that map to 0 and 1: six standard deviations of normal noise."""
_LEAST_VOTE = 1.1
_LARGEST = 1e6
_REST = 1000
"""How many points a detector that has failed sits out before a fresh one is tried."""

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Member:
    plugin: Plugin
    detector: Any = None
    learned: int = 0
    resting: int = 0

    def vote(self, now: float, before: float, seed: int) -> float:
        """Above 1 past its threshold, and otherwise 0.

        Many detectors give ordinary points scores just short of any useful threshold. Passed on in
        proportion, those would hold incidents open.
        """
        if self.detector is None:
            self.detector = self.plugin.build(seed)
        if self.detector._supervised:
            point: tuple = ({"previous": before}, now)
        else:
            point = ({"residual": now, "change": 0.5 + (now - before) / math.sqrt(2)},)
        score, threshold = float(self.detector.score_one(*point)), self.plugin.threshold
        self.detector.learn_one(*point)
        self.learned += 1
        if self.learned <= self.plugin.warm_up or not score > threshold:
            return 0.0
        return min(_LEAST_VOTE + (score - threshold) / (abs(threshold) or 1.0), _LARGEST)


@dataclass(slots=True)
class _Ensemble:
    members: list[_Member]
    seed: int
    points: int = 0
    deviation: float = 0.0
    last: float = 0.5

    def scaled(self, residual: float) -> float:
        """The residual as river's detectors assume it: 0.5 when as expected, ordinary from 0 to 1."""
        reach = _REACH * (self.deviation or abs(residual) / max(self.points, _REACH))
        self.points += 1
        size = min(abs(residual), reach) if self.points > _REACH else abs(residual)
        self.deviation += (size - self.deviation) / min(self.points, _MEMORY)
        return 0.5 + (max(min(residual / reach / 2, _LARGEST), -_LARGEST) if reach else 0.0)


class Plugins:
    """The plug-ins of every series that has any."""

    def __init__(self) -> None:
        self._ensembles: dict[str, _Ensemble] = {}
        self._reported: set[tuple[str, type]] = set()

    def configure(self, key: str, plugins: tuple[Plugin, ...] | None, seed: int) -> bool:
        """Give a series these plug-ins, keeping the models of those it had. True if there are any."""
        if not plugins:
            self.forget(key)
            return False
        ensemble = self._ensembles.setdefault(key, _Ensemble([], int(seed) % 2**32))
        old, ensemble.members = ensemble.members, []
        for plugin in plugins:
            kept = next((i for i, member in enumerate(old) if member.plugin == plugin), None)
            ensemble.members.append(_Member(plugin) if kept is None else old.pop(kept))
        return True

    def forget(self, key: str) -> None:
        self._ensembles.pop(key, None)

    def vote(self, key: str, residual: float, refits: Counter[str]) -> float:
        """Score a residual and learn it. Gives the highest vote, where above 1 is anomalous.

        A detector that fails votes 0, and is counted in `refits`.
        """
        ensemble = self._ensembles[key]
        before, ensemble.last = ensemble.last, ensemble.scaled(residual)
        highest = 0.0
        for member in ensemble.members:
            if member.resting:
                member.resting -= 1
                continue
            try:
                highest = max(highest, member.vote(ensemble.last, before, ensemble.seed))
            except (Exception, SystemExit) as error:
                member.detector, member.learned, member.resting = None, 0, _REST
                refits["plugin_failed"] += 1
                self._report(key, member.plugin, error)
        return highest

    def _report(self, key: str, plugin: Plugin, error: BaseException) -> None:
        """Once for each kind of failure, however many series it strikes."""
        if (plugin.path, type(error)) not in self._reported:
            self._reported.add((plugin.path, type(error)))
            _log.warning(
                "the plug-in %s failed on %s, and is set aside for a while: %r", plugin.path, key, error
            )
