"""Small fleets with obvious faults, replayed through the real engine."""

import numpy as np

from monitor.backtest.replay import Replay
from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE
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

    def add(self, metrics=METRICS, since=None, **labels):
        for metric in metrics:
            values = self.values[series_key(metric, labels)] = self._random.uniform(99, 101, self.length)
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

    def stop(self, matcher, at, minutes=10**6):
        return self.set(matcher, np.nan, at, minutes)

    def batch(self):
        table = np.array(list(self.values.values())).T.round(3)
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


def got(replay, receiver):
    (paging,) = replay.pagings.values()
    return paging.counts()[receiver]
