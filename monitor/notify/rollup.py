"""Naming the part of the fleet that a storm comes from."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from sys import intern

from monitor.core.events import Event
from monitor.core.series import split_key
from monitor.detectors.cube import find_slice
from monitor.notify.notification import clip

_SLICE_LENGTH = 400

log = logging.getLogger(__name__)


class RollUp:
    """Compares a storm's series with the live ones. Receivers share it, and so its last answer."""

    def __init__(self, live_keys: Callable[[], Iterable[str]]) -> None:
        self._live_keys = live_keys
        self._lock = threading.Lock()
        self._labels: dict[str, dict[str, str]] = {}
        self._last: tuple[set[str], str | None] = set(), None

    def __call__(self, events: Sequence[Event]) -> str | None:
        incidents = {event.id for event in events}
        with self._lock:
            if incidents != self._last[0]:
                try:
                    self._last = incidents, self._find(events)
                except Exception:  # the page matters more than its explanation
                    log.exception("cannot roll a storm up")
                    return None
            return self._last[1]

    def _find(self, events: Sequence[Event]) -> str | None:
        firing = dict.fromkeys(event.series for event in events if event.kind != "pipeline")
        known = self._labels
        self._labels = {key: known.get(key) or _labels(key) for key in (*self._live_keys(), *firing)}
        found = find_slice([self._labels[key] for key in firing], list(self._labels.values()))
        return clip(str(found), _SLICE_LENGTH) if found else None


def _labels(key: str) -> dict[str, str]:
    name, labels = split_key(key)
    labels["__name__" if "metric" in labels else "metric"] = name
    return {intern(label): intern(value) for label, value in labels.items()}
