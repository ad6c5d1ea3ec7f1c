"""A new deployment reads history, and must page only for what is recent or still going on."""

from typing import NamedTuple

from monitor.core.clock import MINUTE, NEVER, SECOND, from_datetime
from monitor.core.events import Event
from monitor.notify.incidents import Incident

SETTLE = 2 * SECOND
"""History that is still being produced lets the reader catch up for a moment, again and again."""
_RACING = MINUTE
"""An event clock that gains this much within `SETTLE` is running through history."""


class Progress(NamedTuple):
    clock: int = NEVER
    caught_up: bool = False


class Backlog:
    """Holds each old incident until its end arrives, or the history runs out without one."""

    def __init__(self, first_start: int, max_age: int) -> None:
        self.max_age = max_age
        self._first_start = first_start
        self._held: dict[str, tuple[int, Incident]] = {}
        self._calm_since: int | None = None
        self._calm_clock = NEVER

    def is_old(self, event: Event) -> bool:
        return from_datetime(event.ends_at or event.at) < self._first_start - self.max_age

    def hold(self, incident: Incident, now: int) -> None:
        incident.held = True
        self._held[incident.id] = now, incident

    def let_go(self, incident: Incident) -> None:
        incident.held = False
        del self._held[incident.id]

    def still_open(self, progress: Progress, now: int) -> list[Incident]:
        """Let go of the incidents that outlasted the history. The log must be read up to `progress`."""
        racing = progress.clock - self._calm_clock > _RACING
        if progress.clock >= self._first_start:
            self._calm_since = NEVER
        elif not progress.caught_up:
            self._calm_since = None
        elif self._calm_since is None or racing:
            self._calm_since, self._calm_clock = now, progress.clock
        if self._calm_since is None or now - self._calm_since < SETTLE:
            return []
        incidents = [incident for since, incident in self._held.values() if now - since >= SETTLE]
        for incident in incidents:
            self.let_go(incident)
        return incidents
