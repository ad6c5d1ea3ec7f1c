"""Small fleets with obvious faults, replayed through the real engine."""

import numpy as np

from monitor.backtest.replay import Replay
from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, from_datetime
from monitor.core.matcher import Matcher
from monitor.core.series import series_key, split_key
from monitor.files.recording import Recording
from tests.support.signals import MONDAY

METRICS = ("cpu", "memory", "latency", "errors")
QUIET = 150
"""Minutes that the engine gets to learn from, before a test's faults."""


class Fleet:
    """A point a minute. Times are minutes after the quiet start."""

    def __init__(self, minutes=60, start=MONDAY):
        self.start, self.length, self.values = start, QUIET + minutes, {}
        self._random = np.random.default_rng(0)

    def add(self, metrics=METRICS, since=None, level=100, noise=0.01, **labels):
        for metric in metrics:
            values = level * self._random.uniform(1 - noise, 1 + noise, self.length)
            self.values[series_key(metric, labels)] = values
            if since is not None:
                values[: QUIET + since] = np.nan
        return self

    def hosts(self, count=40, metrics=METRICS):
        """`db3` has no service. Six hosts run `payments`, and the others are spread over five services."""
        for number in range(count):
            service = "payments" if number < 6 else f"shop-{number % 5}"
            self.add(metrics, host=f"h{number}", service=service, zone="abcd"[number % 4], env="prod")
        return self.add(metrics, host="db3", zone="a", env="prod")

    def set(self, matcher, value, at, minutes=10**6):
        for key in filter(Matcher(matcher).matches_key, self.values):
            span = slice(QUIET + at, QUIET + at + minutes)
            self.values[key][span] += value - 100
        return self

    def scale(self, matcher, times, at, minutes=10**6):
        """`times` may also have a factor for each minute."""
        for key in filter(Matcher(matcher).matches_key, self.values):
            self.values[key][max(0, QUIET + at) : QUIET + at + minutes] *= times
        return self

    def stop(self, matcher, at, minutes=10**6):
        return self.set(matcher, np.nan, at, minutes)

    def batch(self):
        table = np.array(list(self.values.values())).T.round(10)
        minute, index = np.nonzero(~np.isnan(table))
        return Batch(
            list(self.values), index.astype(np.int32), self.start + MINUTE * minute, table[minute, index]
        )

    def messages(self):
        """A list of native points for each minute that has any."""
        batch, minutes = self.batch(), {}
        series = [dict(zip(("name", "labels"), split_key(key), strict=True)) for key in batch.keys]
        for index, time, value in zip(
            *(c.tolist() for c in (batch.index, batch.time, batch.value)), strict=True
        ):
            minutes.setdefault(time, []).append(series[index] | {"timestamp": time // 1000, "value": value})
        return list(minutes.values())

    def replay(self, **settings):
        """The replay has the `events` that it gave."""
        replay = Replay(parse_settings(settings))
        replay.silences = []
        results = replay.play(Recording("fleet", "fleet", self.batch()))
        replay.events = [event for _, result in results for event in result.events]
        return replay

    def titles(self, **settings):
        return [problem.title for problem in self.replay(**settings).problems()]


def heard(replay, receiver):
    """What a receiver was told but for all-clears, each with its minute."""
    tellings = [each for each in replay.tellings() if each.receiver == receiver and each.change != "ended"]
    return [((from_datetime(each.at) - MONDAY) / MINUTE - QUIET, each) for each in tellings]


def got(replay, receiver):
    (paging,) = replay.pagings.values()
    return paging.counts()[receiver]
