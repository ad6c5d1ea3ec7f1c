"""What chance alone brings to a person: `python -m benchmarks.healthy`.

A made-up fleet in which nothing goes wrong is replayed from its first point, at the default settings.
"""

import time
from collections import Counter

import click
import numpy as np
from scipy.signal import lfilter

from monitor.backtest.paging import Paging, with_a_chat
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, WEEK, from_datetime
from monitor.core.series import series_key
from monitor.pipeline import Pipeline
from tests.support.signals import MONDAY

HOSTS_A_SERVICE, SERIES_A_SERVICE = 7, 100
CHUNK = 12 * HOUR


class Fleet:
    """Each service has its own hours and load, which its hosts follow. Arrays have a row for each time."""

    def __init__(self, series, step, seed):
        self.services, self.step = max(1, series // SERIES_A_SERVICE), step
        self.random, self._kept = np.random.default_rng(seed), {}

    def batch(self, start):
        self.time = np.arange(start, start + CHUNK, self.step)[:, None]
        load = self._load()
        keys, columns = [], []
        for (name, labels), values in self._of_services(load).items():
            keys += [
                series_key(name, {"service": f"service-{n}", **dict(labels)}) for n in range(self.services)
            ]
            columns.append(values)
        hosts = range(self.services * HOSTS_A_SERVICE)
        places = [
            {"service": f"service-{n // HOSTS_A_SERVICE}", "host": f"host-{n}", "zone": "abc"[n % 3]}
            for n in hosts
        ]
        for name, values in self._of_hosts(load.repeat(HOSTS_A_SERVICE, 1)).items():
            keys += [series_key(name, place) for place in places]
            columns.append(values)
        index = np.tile(np.arange(len(keys), dtype=np.int32), len(self.time))
        times = self.time.ravel().repeat(len(keys))
        return Batch(keys, index, times, np.hstack(columns).ravel().astype(float), int(times[-1]))

    def _load(self):
        """A daily wave in its own time zone. Two in three services have quieter weekends."""
        count = self.services
        local = self.time - MONDAY + self._own("zone", -8, 8, count) * HOUR
        wave = (0.5 - 0.5 * np.cos(2 * np.pi * local / DAY)) ** self._own("sharpness", 1, 2, count)
        weekend = np.where(local % WEEK >= 5 * DAY, np.minimum(self._own("weekend", 0.4, 1.3, count), 1), 1)
        return (
            (0.25 + wave * weekend) * self._wander("load", 0.05, 6 * HOUR, count) * self._noise(0.03, count)
        )

    def _of_services(self, load):
        count, random, minutes = self.services, self.random, self.step / MINUTE
        calls = 10 ** self._own("calls", 1.5, 4, count) * minutes * load
        failing = 10 ** self._own("failing", -4, -2, count) * self._wander("failing", 0.3, HOUR, count)
        latency = 10 ** self._own("latency", -1.7, -0.3, count) * (0.85 + 0.2 * load)
        latency = latency * self._wander("latency", 0.06, 20 * MINUTE, count)
        return {
            ("http_requests_total", (("code", "200"),)): self._total("200", random.poisson(calls)),
            ("http_requests_total", (("code", "404"),)): self._total("404", random.poisson(0.01 * calls)),
            ("http_requests_total", (("code", "500"),)): self._total("500", random.poisson(failing * calls)),
            ("http_latency_p50_seconds", ()): latency * self._noise(0.05, count),
            ("http_latency_p99_seconds", ()): 5
            * latency
            * self._noise(0.15, count)
            * self._spikes(6, 0.5, count),
            ("orders", ()): random.poisson(10 ** self._own("orders", -0.5, 2, count) * minutes * load),
            ("queue_depth", ()): random.poisson(8 * load * self._wander("queue", 0.4, 15 * MINUTE, count)),
            ("cache_hit_ratio", ()): 1 - 0.1 * self._wander("hits", 0.15, HOUR, count),
            ("replicas_available", ()): np.full(load.shape, HOSTS_A_SERVICE),
        }

    def _of_hosts(self, load):
        count, random, since = load.shape[1], self.random, self.time - MONDAY
        night = (since - self._own("backup", 0, 24, count) * HOUR) % DAY < self._own(
            "lasts", 10, 60, count
        ) * MINUTE
        period = self._own("collection", 1, 5, count) * HOUR
        cpu = (4 + self._own("cpu", 10, 45, count) * load + 15 * night) * self._noise(0.06, count)
        return {
            "cpu_percent": np.minimum(cpu * self._spikes(0.5, 0.4, count), 100),
            "load1": cpu / 25 * self._wander("load1", 0.2, 10 * MINUTE, count),
            "memory_used_bytes": np.round(4e9 * self._wander("memory", 0.03, DAY, count)),
            "heap_used_bytes": np.round(1e9 * (1 + since % period / period) * self._noise(0.03, count)),
            "disk_used_bytes": np.round(1e11 * (1 + self._own("growth", 0, 0.05, count) * since / WEEK)),
            "disk_write_bytes": 1e6 * (load + 20 * night) * self._noise(0.3, count),
            "network_receive_bytes": 1e7 * load * self._noise(0.1, count) * self._spikes(2, 1, count),
            "open_connections": random.poisson(200 * load),
            "threads": np.round(40 * self._wander("threads", 0.04, 2 * HOUR, count)),
            "gc_pause_seconds": 0.002 * self._noise(0.6, count),
            "tcp_retransmits": random.poisson(0.2 * self.step / MINUTE * self._noise(1, count)),
            "temperature_celsius": np.round(45 + 0.2 * cpu + random.standard_t(4, load.shape), 1),
            "up": np.ones(load.shape),
        }

    def _own(self, name, low, high, count):
        """A number for each series, which it keeps."""
        return self._kept.setdefault(("own", name), self.random.uniform(low, high, count))

    def _noise(self, spread, count):
        return self.random.lognormal(0, spread, (len(self.time), count))

    def _spikes(self, a_day, size, count):
        lone = self.random.random((len(self.time), count)) < a_day * self.step / DAY
        return 1 + lone * self.random.lognormal(size, 0.6, lone.shape)

    def _wander(self, name, spread, memory, count):
        kept = np.exp(-self.step / memory)
        state = self._kept.setdefault(("wander", name), self.random.normal(0, spread, (1, count)))
        shocks = self.random.normal(0, spread * np.sqrt(1 - kept**2), (len(self.time), count))
        values, state[:] = lfilter([1], [1, -kept], shocks, axis=0, zi=state)
        return np.exp(values)

    def _total(self, name, counts):
        totals = self._kept[name] = self._kept.get(name, np.zeros((1, self.services)))[-1] + counts.cumsum(0)
        return totals


def results(series, days, step, seed):
    fleet, pipeline = Fleet(series, step, seed), Pipeline(Settings())
    for start in range(MONDAY, MONDAY + days * DAY, CHUNK):
        yield pipeline.process(fleet.batch(start))


def judge(results, days):
    """For each week: the alerts, the problems and those that were told, a day; and all that were critical."""
    paging, counts = Paging(with_a_chat(Settings()), {}, set(), []), Counter()
    paging.begin([])

    def count(what, moments):
        counts.update((what, (from_datetime(moment) - MONDAY) // WEEK) for moment in moments)

    for result in results:
        count(
            "Alerts a day", (event.at for event in paging.follow(result).events if event.status == "firing")
        )
    paging.finish(MONDAY + days * DAY - 1)
    count("Problems a day", (problem.starts_at for problem in paging.problems()))
    count("Told a day", (telling.at for telling in paging.tellings() if telling.change == "opened"))
    count("Critical", (problem.starts_at for problem in paging.problems() if problem.severity == "critical"))
    lengths = [min(7, days - start) for start in range(0, days, 7)]
    return {
        what: [
            counts[what, week] / (length if what.endswith("a day") else 1)
            for week, length in enumerate(lengths)
        ]
        for what in ("Alerts a day", "Problems a day", "Told a day", "Critical")
    }


@click.command()
@click.option("--series", default=10_000, show_default=True, help="Rounded down to whole hundreds.")
@click.option("--days", default=21, show_default=True)
@click.option("--step", default=5, show_default=True, help="The minutes between two points.")
@click.option("--seed", default=1, show_default=True)
def main(series, days, step, seed):
    """Print the figures for each week."""
    figures = judge(results(series, days, step * MINUTE, seed), days)
    weeks = [f"Week {week + 1}" for week in range(len(figures["Critical"]))]
    click.echo(f"| Measure | {' | '.join(weeks)} |\n|---{'|---' * len(weeks)}|")
    for name, numbers in figures.items():
        click.echo(f"| {name} | {' | '.join(f'{round(number, 1):,g}' for number in numbers)} |")
    click.echo(f"\n{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
