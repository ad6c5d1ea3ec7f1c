"""Running the river detectors that rules add to a series' ensemble.

Their models are Python objects, which cannot be saved safely. A series saves its latest residuals
instead, and after a restart fresh detectors learn those before they score.
"""

import logging
import math
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from monitor.config.plugins import Plugin
from monitor.engine.runtime.table import seed_of

_MEMORY = 1000
"""About how many points the running scale remembers, and the least that are saved."""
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
    restored: bool = False

    def vote(self, recent: deque[float], seed: int) -> float:
        """Above 1 past its threshold, and otherwise 0.

        Many detectors give ordinary points scores just short of any useful threshold. Passed on in
        proportion, those would hold incidents open.
        """
        if self.detector is None:
            self.detector = self.plugin.build(seed)
            for before, now in list(pairwise(recent))[:-1] if self.restored else ():
                self.detector.learn_one(*self._point(before, now))
                self.learned += 1
        point = self._point(recent[-2], recent[-1])
        score, threshold = float(self.detector.score_one(*point)), self.plugin.threshold
        self.detector.learn_one(*point)
        self.learned += 1
        if self.learned <= self.plugin.warm_up or not score > threshold:
            return 0.0
        return min(_LEAST_VOTE + (score - threshold) / (abs(threshold) or 1.0), _LARGEST)

    def _point(self, before: float, now: float) -> tuple:
        if self.detector._supervised:
            return {"previous": before}, now
        return ({"residual": now, "change": 0.5 + (now - before) / math.sqrt(2)},)


@dataclass(slots=True)
class _Ensemble:
    members: list[_Member]
    key: str
    seed: int
    points: int = 0
    deviation: float = 0.0
    recent: deque[float] = field(default_factory=lambda: deque([0.5]))

    def scaled(self, residual: float) -> float:
        """The residual as river's detectors assume it: 0.5 when as expected, ordinary from 0 to 1."""
        reach = _REACH * (self.deviation or abs(residual) / max(self.points, _REACH))
        self.points += 1
        size = min(abs(residual), reach) if self.points > _REACH else abs(residual)
        self.deviation += (size - self.deviation) / min(self.points, _MEMORY)
        return 0.5 + (max(min(residual / reach / 2, _LARGEST), -_LARGEST) if reach else 0.0)


class Plugins:
    """The plug-ins of every series that has any, by slot."""

    def __init__(self) -> None:
        self._ensembles: dict[int, _Ensemble] = {}
        self._reported: set[tuple[str, type]] = set()

    def configure(self, slot: int, key: str, plugins: tuple[Plugin, ...] | None) -> bool:
        """Give a series these plug-ins, keeping the models of those it had. True if there are any."""
        if not plugins:
            self.forget(slot)
            return False
        ensemble = self._ensembles.setdefault(slot, _Ensemble([], key, seed_of(key)))
        ensemble.recent = deque(ensemble.recent, 1 + max(_MEMORY, *(plugin.warm_up for plugin in plugins)))
        old, ensemble.members = ensemble.members, []
        for plugin in plugins:
            kept = next((i for i, member in enumerate(old) if member.plugin == plugin), None)
            ensemble.members.append(_Member(plugin) if kept is None else old.pop(kept))
        return True

    def forget(self, slot: int) -> None:
        self._ensembles.pop(slot, None)

    def dump(self, slot: int) -> dict[str, Any] | None:
        if (held := self._ensembles.get(slot)) is None:
            return None
        return {"points": held.points, "deviation": held.deviation, "recent": list(held.recent)}

    def load(self, slot: int, saved: dict[str, Any] | None) -> None:
        if saved and (ensemble := self._ensembles.get(slot)):
            ensemble.points, ensemble.deviation = saved["points"], saved["deviation"]
            ensemble.recent = deque(saved["recent"], ensemble.recent.maxlen)
            for member in ensemble.members:
                member.restored = True

    def vote(self, slot: int, residual: float, refits: Counter[str]) -> float:
        """Score a residual and learn it. Gives the highest vote, where above 1 is anomalous.

        A detector that fails votes 0, and is counted in `refits`.
        """
        ensemble = self._ensembles[slot]
        ensemble.recent.append(ensemble.scaled(residual))
        highest = 0.0
        for member in ensemble.members:
            if member.resting:
                member.resting -= 1
                continue
            try:
                highest = max(highest, member.vote(ensemble.recent, ensemble.seed))
            except (Exception, SystemExit) as error:
                member.detector, member.learned, member.resting, member.restored = None, 0, _REST, False
                refits["plugin_failed"] += 1
                self._report(ensemble.key, member.plugin, error)
        return highest

    def _report(self, key: str, plugin: Plugin, error: BaseException) -> None:
        """Once for each kind of failure, however many series it strikes."""
        if (plugin.path, type(error)) not in self._reported:
            self._reported.add((plugin.path, type(error)))
            _log.warning(
                "the plug-in %s failed on %s, and is set aside for a while: %r", plugin.path, key, error
            )
