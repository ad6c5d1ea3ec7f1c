"""The types and units that a server's targets declare."""

from contextlib import suppress
from dataclasses import replace

from monitor.core.batch import Batch
from monitor.core.errors import MonitorError
from monitor.core.units import declare
from monitor.prometheus.client import Client

_PARTS = ("_sum", "_count", "_bucket")
_COUNTERS = {"counter": ("", "_total"), "histogram": _PARTS, "summary": _PARTS}


class Metadata:
    """Asks again when a new name appears. A server that cannot answer leaves it to the names."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._asked_for: set[str] = set()
        self._counters: set[str] = set()
        self._units: dict[str, str] = {}

    def declared(self, batch: Batch, names: dict[str, str]) -> Batch:
        """`names` has the metric of each key whose values are that metric's own."""
        if not self._asked_for.issuperset(names.values()):
            self._asked_for.update(names.values())
            with suppress(MonitorError):
                self._ask()
        counters = frozenset(key for key, name in names.items() if name in self._counters)
        return replace(batch, counters=counters, units=self._units)

    def _ask(self) -> None:
        units = dict(self._units)  # earlier batches hold the old one
        for family, declarations in self._client.metadata().items():
            if len(types := {each.type for each in declarations}) == 1:
                self._counters.update(family + suffix for suffix in _COUNTERS.get(types.pop(), ()))
                declare(units, family, declarations[0].unit)
        self._units = units
