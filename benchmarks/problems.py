"""How well alerts are grouped by cause: `python -m benchmarks.problems`.

A made-up fleet with planted causes is replayed at the default settings, with one Slack receiver.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import comb

import click
import numpy as np

from monitor.backtest.replay import Replay
from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, SECOND, from_datetime
from monitor.core.series import series_key
from monitor.files.recording import Recording
from tests.support.signals import MONDAY

METRICS, ZONES, SERVICES, HOSTS_A_RACK = 20, 4, 12, 5
LEARNING, SPACING = 240, 25
"""In minutes: the quiet start, and the time between causes that do not overlap."""
REST = 60
"""A series is left alone for this many minutes after a fault, so that each alert has one cause."""
OVERLAPPING = 0.35
SCOPES = {"host": 12, "service": 14, "rack": 6, "zone": 6, "metric": 4, "dead host": 4, "series": 4}
SLACK = {"alerts": {"receivers": [{"type": "slack", "url": "http://127.0.0.1:9/", "hourly_cap": None}]}}


@dataclass(frozen=True)
class Fleet:
    recording: Recording
    faults: dict
    """By series: when each of its faults begins, in minutes, and its cause. Noise has negative numbers."""


def plant(seed, hosts=100, causes=50, noise=150, scrape_spread=0):
    """Hosts are scraped each minute, up to `scrape_spread` apart."""
    random = np.random.default_rng(seed)
    rack = np.arange(hosts) // HOSTS_A_RACK
    places = {"host": np.arange(hosts), "rack": rack, "zone": rack % ZONES}
    places["service"] = random.permutation(hosts) % SERVICES
    kinds = random.permutation([kind for kind, count in SCOPES.items() for _ in range(count)])[:causes]
    gaps = [random.integers(2) if random.random() < OVERLAPPING else SPACING for _ in kinds]
    starts = LEARNING + np.cumsum(gaps)
    minutes = int(starts[-1]) + REST
    level = random.lognormal(3, 1.5, (1, METRICS, 1)) * random.uniform(0.7, 1.3, (hosts, METRICS, 1))
    spread = level * random.uniform(0.01, 0.04, (hosts, METRICS, 1))
    values = level + spread * random.normal(size=(hosts, METRICS, minutes))
    faults = defaultdict(list)

    def is_free(host, metric, start):
        return all(abs(start - other) > REST for other, _ in faults[host, metric])

    for cause, (kind, start) in enumerate(zip(kinds, starts.tolist(), strict=True)):
        place = places.get(kind, places["host"])
        chosen = np.flatnonzero((place == random.choice(place)) | (kind == "metric"))
        count = {"host": random.integers(4, 16), "dead host": METRICS, "series": 1}.get(
            kind, random.integers(1, 4)
        )
        length, share, stagger = random.integers(5, 21), random.uniform(0.7, 1), random.integers(1, 5)
        for metric in random.choice(METRICS, count, replace=False):
            sign, lag = random.choice([-1, 1]), random.integers(stagger)
            for host in chosen:
                begin = start + lag + random.integers(stagger)
                if kind == "dead host":
                    values[host, metric, start : start + 30] = np.nan
                    faults[host, metric].append((start - 1, cause))
                elif is_free(host, metric, begin) and (len(chosen) == 1 or random.random() < share):
                    size = sign * random.uniform(12, 24) * spread[host, metric]
                    values[host, metric, begin : begin + length] += size
                    faults[host, metric].append((begin, cause))
    for number in range(1, noise + 1):
        host, metric, begin = random.integers([0, 0, LEARNING], [hosts, METRICS, minutes - 30])
        if is_free(host, metric, begin):
            size = random.choice([-1, 1]) * random.uniform(12, 24) * spread[host, metric]
            values[host, metric, begin : begin + random.integers(1, 4)] += size
            faults[host, metric].append((begin, -number))

    def key(host, metric):
        labels = {label: f"{label}-{place[host]}" for label, place in places.items()}
        return series_key(f"metric_{metric}", labels | {"env": "prod"})

    offsets = random.integers(scrape_spread // SECOND + 1, size=(hosts, 1, 1)) * SECOND
    times = np.broadcast_to(MONDAY + MINUTE * np.arange(minutes) + offsets, values.shape).ravel()
    order = np.argsort(times, kind="stable")
    order = order[~np.isnan(values.ravel()[order])]
    keys = [key(host, metric) for host in range(hosts) for metric in range(METRICS)]
    batch = Batch(keys, (order // minutes).astype(np.int32), times[order], values.ravel()[order])
    return Fleet(Recording("fleet", "fleet", batch), {key(*series): each for series, each in faults.items()})


def cause_of(event, faults):
    """The planted cause, or for an alert that has none, a cause of its own."""
    minute = (from_datetime(event.starts_at) - MONDAY) // MINUTE
    begun = [(begin, cause) for begin, cause in faults.get(event.series, ()) if 0 <= minute - begin < REST]
    return max(begun)[1] if begun else event.id


def judge(events, faults, paged):
    """`paged` holds the ids of the problems that opened with a notification."""
    pairs = Counter((cause_of(event, faults), event.problem) for event in events if event.status == "firing")
    by_cause, by_problem = Counter(), Counter()
    for (cause, problem), count in pairs.items():
        by_cause[cause] += count
        by_problem[problem] += count
    right, true, made = (sum(comb(n, 2) for n in each.values()) for each in (pairs, by_cause, by_problem))
    planted = {cause for cause in by_cause if isinstance(cause, int) and cause >= 0}
    main_cause = {problem: cause for (cause, problem), _ in reversed(pairs.most_common())}
    return {
        "Alerts": pairs.total(),
        "Causes that alerted": len(planted),
        "Pairwise precision": right / made,
        "Pairwise recall": right / true,
        "Pairwise F1": 2 * right / (made + true),
        "Opening notifications a cause": sum(main_cause[id] in planted for id in paged) / len(planted),
        "Causes hidden in another's problem": len(planted - set(main_cause.values())),
    }


def measure(fleet):
    replay = Replay(parse_settings(SLACK))
    replay.silences = []
    events = [event for _, result in replay.play(fleet.recording) for event in result.events]
    told = {telling.problem for telling in replay.tellings() if telling.change == "opened"}
    return judge(events, fleet.faults, told)


@click.command()
@click.option("--seed", "seeds", multiple=True, default=[1], show_default=True, help="May be repeated.")
def main(seeds):
    """Print the figures for hosts that are scraped together, and for hosts that are scraped apart."""
    runs = {
        f"seed {seed}, {name}": measure(plant(seed, scrape_spread=spread))
        for seed in seeds
        for name, spread in [("together", 0), ("apart", 59 * SECOND)]
    }
    click.echo(f"| Measure | {' | '.join(runs)} |\n|---{'|---' * len(runs)}|")
    for name in next(iter(runs.values())):
        click.echo(f"| {name} | {' | '.join(f'{round(run[name], 3):g}' for run in runs.values())} |")


if __name__ == "__main__":
    main()
