"""The demo's metrics: a small online shop, and the faults that are planted in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, count, cycle, product, takewhile
from threading import Event

import numpy as np
from numpy.typing import NDArray

from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, NEVER, SECOND, from_datetime, wall_clock
from monitor.core.feedback import selector
from monitor.core.problems import Problem
from monitor.core.series import series_key

STEP = 15 * SECOND
HISTORY = 4 * DAY

_REQUESTS_AT_PEAK = {"storefront": 900.0, "search": 320.0, "checkout": 60.0}
_LATENCY = {"storefront": 0.12, "search": 0.21, "checkout": 0.34}
_ERROR_SHARE = 0.004
_QUERY = 0.03
"""The seconds that each service usually waits for the database."""
_COUNTRIES, _METHODS = {"de": 6.0, "fr": 4.0, "us": 10.0}, {"card": 0.6, "paypal": 0.3, "invoice": 0.1}
"""Payments a second at the peak, and each method's share."""
_DECLINED = 0.02
_HOSTS = {f"web-{number}": "a" if number <= 6 else "b" for number in range(1, 13)}
_DISK = 'node_filesystem_avail_bytes{host="db-1",mountpoint="/data"}'
_GIB = 2.0**30
_CHUNK = 2 * HOUR
_IDLE_SECONDS = 0.25

Values = NDArray[np.float64]
Effect = Callable[[Values, Values], Values]


@dataclass(frozen=True)
class Fault:
    """An effect maps the healthy values, and how far the fault has run (0 to 1), to the faulty ones.

    NaN stands for no point. A series feels the effect of the first matcher that selects it.
    """

    story: str
    effects: dict[str, Effect]
    duration: int = 4 * MINUTE

    def effect_on(self, key: str) -> Effect | None:
        return next((effect for text, effect in self.effects.items() if selector(text)(key)), None)


@dataclass(frozen=True)
class Incident:
    fault: Fault
    start: int

    @property
    def end(self) -> int:
        return self.start + self.fault.duration


_PAST_FAULTS = (
    Fault(
        "a forgotten debug log fills the database's disk, until someone deletes it",
        {_DISK: lambda healthy, progress: healthy * (1 - 0.95 * progress)},
        11 * HOUR,
    ),
    Fault(
        "web-3 leaks memory until it is restarted",
        {'memory_used_bytes{host="web-3"}': lambda healthy, progress: healthy + 3 * _GIB * progress},
        40 * MINUTE,
    ),
    Fault("web-5 loses power", {'{host="web-5"}': lambda healthy, _: healthy * np.nan}, 20 * MINUTE),
)
_FAULTS = (
    Fault(
        "a missing index slows the database, and the three services that wait for it",
        {"*_latency_*": lambda healthy, _: healthy + 0.6},
    ),
    Fault(
        "most payments by PayPal fail, in every country",
        {
            'payments_total{method="paypal", status="failed"}': lambda healthy, _: 30 * healthy,
            'payments_total{method="paypal"}': lambda healthy, _: np.round(0.4 * healthy),
        },
    ),
    Fault(
        "a failing switch in zone b drops packets, and the retries load its hosts",
        {
            'tcp_*{zone="b"}': lambda healthy, _: 1.3 * healthy + 30,
            'cpu_*{zone="b"}': lambda healthy, part: np.where(part < 0.25, healthy, 1.3 * healthy + 30),
        },
    ),
    Fault(
        "a bad deploy makes storefront requests fail",
        {'http_errors_total{service="storefront"}': lambda healthy, _: 12 * healthy + 300},
    ),
    Fault(
        "a payment provider fails and most orders are lost",
        {"orders_per_minute": lambda healthy, _: np.round(0.15 * healthy)},
    ),
    Fault(
        "a cold cache slows search",
        {'http_latency_*{service="search"}': lambda healthy, progress: healthy * (4 - 2 * progress)},
    ),
    Fault(
        "a broken link cuts the traffic to checkout",
        {'http_requests_total{service="checkout"}': lambda healthy, _: np.round(0.3 * healthy)},
    ),
    Fault(
        "a stuck worker lets the e-mail queue grow",
        {"queue_depth": lambda healthy, progress: np.round(healthy + 100 + 900 * progress)},
    ),
    Fault(
        "a runaway process takes web-2's processor",
        {'cpu_percent{host="web-2"}': lambda healthy, _: 95 + healthy / 20},
    ),
)
_OPENING = (-600, -180, -100, -72, -60, -45, -30, -1, 0.5)
"""When the first faults begin, in minutes from the demo's start."""


def incidents(start: int) -> Iterator[Incident]:
    """The endless plan of a demo that starts at `start`, in time order."""
    for minutes, fault in zip(chain(_OPENING, count(2, 5)), chain(_PAST_FAULTS, cycle(_FAULTS)), strict=True):
        yield Incident(fault, (start + int(minutes * MINUTE)) // STEP * STEP)


def incidents_until(start: int, time: int) -> Iterator[Incident]:
    return takewhile(lambda incident: incident.start <= time, incidents(start))


def planted(start: int, problem: Problem) -> Incident | None:
    """The latest incident that affected one of a problem's series when its alert began, if any."""
    for member in problem.members:
        time = from_datetime(member.starts_at)
        begun = [each for each in incidents_until(start, time + STEP) if time <= each.end]
        if found := [each for each in begun if each.fault.effect_on(member.series)]:
            return found[-1]
    return None


class Shop:
    """Makes the points in time order: those after `since`, or else the whole history first."""

    def __init__(self, start: int, since: int = NEVER) -> None:
        first = max(start - HISTORY, since + STEP)
        self.next_time = first - first % STEP
        self._start = start
        self._random = np.random.default_rng(self.next_time)
        self._totals: dict[str, float] = {}

    def live(self, stopping: Event) -> Iterator[Batch]:
        """The history as quickly as it is taken, and then the present, until `stopping` is set."""
        while not stopping.is_set():
            if self.next_time > wall_clock():
                stopping.wait(_IDLE_SECONDS)
            yield self.until(min(wall_clock(), self.next_time + _CHUNK))

    def until(self, end: int) -> Batch:
        """The points that have not been made yet, up to and including the time `end`."""
        times = np.arange(self.next_time, end + 1, STEP)
        if not len(times):
            return Batch.tick(end)
        self.next_time = int(times[-1]) + STEP
        columns = self._healthy(times)
        self._plant(times, columns)
        for key in filter(selector("*_total"), columns):
            columns[key] = self._totals.get(key, 0.0) + columns[key].cumsum()
            self._totals[key] = columns[key][-1]
        index = np.tile(np.arange(len(columns), dtype=np.int32), len(times))
        values = np.column_stack(list(columns.values())).ravel().round(4)
        return Batch(list(columns), index, times.repeat(len(columns)), values, end).take(~np.isnan(values))

    def _healthy(self, times: NDArray[np.int64]) -> dict[str, Values]:
        """Each series' values; for a counter, what it gains in each step."""
        angle = 2 * np.pi * (times % DAY) / DAY
        load = 0.62 - 0.3 * np.cos(angle - 0.9) - 0.08 * np.cos(2 * angle - 0.6)

        def noisy(values: Values | float, spread: float) -> Values:
            return values * self._random.lognormal(0, spread, len(times))

        def counted(mean: Values) -> Values:
            return self._random.poisson(mean).astype(np.float64)

        columns = {"orders_per_minute": counted(600 * load), "queue_depth": counted(10 + 40 * load)}
        ripples = sum(np.sin(times / (period * MINUTE)) for period in (0.37, 0.83, 1.9, 3.1))
        query = _QUERY * np.exp(0.25 * ripples)
        columns['db_query_latency_seconds{service="database"}'] = noisy(query, 0.05)
        for (country, peak), (method, share) in product(_COUNTRIES.items(), _METHODS.items()):
            for status, part in (("paid", 1 - _DECLINED), ("failed", _DECLINED)):
                key = series_key("payments_total", {"country": country, "method": method, "status": status})
                columns[key] = counted(peak * share * part * load * STEP / SECOND)
        for service, peak in _REQUESTS_AT_PEAK.items():
            labels = {"service": service}
            requests = noisy(peak * load * STEP / SECOND, 0.02)
            columns[series_key("http_requests_total", labels)] = counted(requests)
            columns[series_key("http_errors_total", labels)] = counted(_ERROR_SHARE * requests)
            latency = noisy(_LATENCY[service] * (0.8 + 0.3 * load), 0.05) + query
            columns[series_key("http_latency_p95_seconds", labels)] = latency
        for host, zone in _HOSTS.items():
            labels = {"host": host, "zone": zone}
            columns[series_key("cpu_percent", labels)] = noisy(8 + 50 * load, 0.04)
            columns[series_key("memory_used_bytes", labels)] = noisy((5 + load) * _GIB, 0.005).round()
            columns[series_key("tcp_retransmits_per_second", labels)] = noisy(2 + 6 * load, 0.1)
        columns[_DISK] = noisy(200 * _GIB, 0.0005).round()
        return columns

    def _plant(self, times: NDArray[np.int64], columns: dict[str, Values]) -> None:
        for incident in (each for each in incidents_until(self._start, times[-1]) if each.end > times[0]):
            progress = (times - incident.start) / incident.fault.duration
            during = (progress >= 0) & (progress < 1)
            for key, values in columns.items():
                if effect := incident.fault.effect_on(key):
                    values[during] = effect(values[during], progress[during])
