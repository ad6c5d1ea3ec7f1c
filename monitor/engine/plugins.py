"""Running the river detectors that rules add to a series' ensemble.

Their models are Python objects, which cannot be saved safely. A series saves its latest residuals
instead, and after a restart fresh detectors learn those before they score.
"""

import logging
import math
from collections import Counter, deque
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from monitor.config.rules import Plugin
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
_reported: set[tuple[str, type]] = set()
"""Each kind of failure is logged once, however many series it strikes."""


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


class Ensemble:
    """The plug-ins of one series."""

    def __init__(self, key: str) -> None:
        self._key, self._seed = key, seed_of(key)
        self._members: list[_Member] = []
        self._points, self._deviation, self._recent = 0, 0.0, deque([0.5])

    def configure(self, plugins: tuple[Plugin, ...]) -> None:
        """The models of those that it had already are kept."""
        self._recent = deque(self._recent, 1 + max(_MEMORY, *(plugin.warm_up for plugin in plugins)))
        old, self._members = self._members, []
        for plugin in plugins:
            kept = next((i for i, member in enumerate(old) if member.plugin == plugin), None)
            self._members.append(_Member(plugin) if kept is None else old.pop(kept))

    def dump(self) -> dict[str, Any]:
        return {"points": self._points, "deviation": self._deviation, "recent": list(self._recent)}

    def load(self, saved: dict[str, Any]) -> None:
        self._points, self._deviation = saved["points"], saved["deviation"]
        self._recent = deque(saved["recent"], self._recent.maxlen)
        for member in self._members:
            member.restored = True

    def vote(self, residual: float, refits: Counter[str]) -> float:
        """Score a residual and learn it. Gives the highest vote, where above 1 is anomalous.

        A detector that fails votes 0, and is counted in `refits`.
        """
        self._recent.append(self._scaled(residual))
        highest = 0.0
        for member in self._members:
            if member.resting:
                member.resting -= 1
                continue
            try:
                highest = max(highest, member.vote(self._recent, self._seed))
            except (Exception, SystemExit) as error:
                member.detector, member.learned, member.resting, member.restored = None, 0, _REST, False
                refits["plugin_failed"] += 1
                if (path := member.plugin.path, type(error)) not in _reported:
                    _reported.add((path, type(error)))
                    text = "the plug-in %s failed on %s, and is set aside for a while: %r"
                    _log.warning(text, path, self._key, error)
        return highest

    def _scaled(self, residual: float) -> float:
        """The residual as river's detectors assume it: 0.5 when as expected, ordinary from 0 to 1."""
        reach = _REACH * (self._deviation or abs(residual) / max(self._points, _REACH))
        self._points += 1
        size = min(abs(residual), reach) if self._points > _REACH else abs(residual)
        self._deviation += (size - self._deviation) / min(self._points, _MEMORY)
        return 0.5 + (max(min(residual / reach / 2, _LARGEST), -_LARGEST) if reach else 0.0)
