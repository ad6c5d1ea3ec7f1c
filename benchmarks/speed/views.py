"""each view of the page at 100,000 series, when calm and in a storm."""

import time

import numpy as np

from benchmarks.harness import Row, cpu_time
from monitor.core.clock import DAY, HOUR, SECOND, from_datetime
from monitor.core.scores import Result
from monitor.core.sightings import Sightings
from monitor.notify import Notifier
from tests.notify.rig import MemoryLedger, census
from tests.support.wait import wait_until
from tests.web.samples import NOW, Site, event, scored

STEP = 15 * SECOND
TARGET = 300


def measure(quick):
    """A view costs the CPU time of all its requests, at both ends of the connection."""
    count = 2000 if quick else 100_000
    keys = [f'http_requests{{host="web-{n}",service="api-{n % 50}",zone="z{n % 3}"}}' for n in range(count)]
    site, ledger = _fleet(keys), MemoryLedger()
    notifier = Notifier(site.settings, ledger, site.registry)
    site.backend.notifier = notifier
    notifier.start()

    def fire(events):
        site.update(Result(events=events))
        site.recorder.flush()
        ledger.events += [*events, Sightings([], clock=from_datetime(events[-1].at) + HOUR)]
        wait_until(lambda: notifier.standings([events[-1].id]) and _is_idle(), 600)

    with site.serving() as client:

        def ask(requests):
            for path, parameters in [("status", {}), *requests]:
                client.get(f"/api/v1/{path}", params=parameters).raise_for_status()

        ledger.events.append(census(keys, NOW))
        scattered = [event(key, start=NOW + DAY + n * HOUR) for n, key in enumerate(keys[1::100])]
        storm = [event(key, start=NOW + 99 * DAY, score=2.0) for key in keys[::2]]
        for events in (scattered, storm):
            fire(events)
            problems = notifier.problems()
            note = f"{count:,} series, {len(site.live.open_incidents()):,} firing, {len(problems):,} problems"
            for name, requests in _views(keys, max(problems, key=lambda problem: problem.size)):
                seconds = cpu_time(lambda requests=requests: ask(requests), 3)
                yield Row(name, seconds * 1e3, "ms", note, at_most=TARGET)
    notifier.stop()


def _is_idle():
    """Whether the notifier's threads have finished, so that their work is not put down to a view."""
    return cpu_time(lambda: time.sleep(1)) < 0.05


def _fleet(keys):
    """One series in twenty has had an incident, and the first has one that lasted a day."""
    site, random = Site(limits={"series": len(keys)}), np.random.default_rng(1)
    for turn in range(-64, 0):
        values, scores = random.normal(10, 1, len(keys)), random.exponential(0.15, len(keys))
        site.update(scored(keys, NOW + turn * STEP, scores, values))
    site.update(Result(events=[event(key) for key in keys[::20]]))
    times = np.arange(NOW, NOW + DAY, STEP)
    site.update(scored(keys[0], times, 2, random.normal(20, 1, len(times))))
    site.update(Result(events=[event(key, "resolved", at=NOW + DAY) for key in keys[::20]]))
    site.recorder.flush()
    return site


def _views(keys, problem):
    def listed(path, **parameters):
        return [(path, {"limit": 25, **parameters})]

    def chart(key):
        return "series/chart", {"series": key, "start": NOW - DAY, "end": NOW + DAY}

    lists = [listed("problems", status=status)[0] for status in ("firing", "resolved")]
    yield "Problems", [*lists, ("notifications", {})]
    yield "Problems, searched", listed("problems", q="web-7")
    yield (
        "The largest problem",
        [(f"problems/{problem.id}", {}), *(chart(m.series) for m in problem.members[:8])],
    )
    yield "Open incidents", listed("incidents")
    yield "Open incidents, searched", listed("incidents", q="zone=z1")
    yield "Ended incidents, by peak", listed("incidents", status="resolved", sort="peak")
    yield "Series", listed("series")
    yield "Series, by name", listed("series", sort="name")
    yield "Search for words", listed("series", q="web-7 zone=z1")
    yield "Search for a word that all have", listed("series", q="http")
    yield "Search with a matcher", listed("series", q='http_requests{host="web-7"}')
    yield "Search with patterns", listed("series", q='http_*{host=~"web-7.*",zone!="z1"}')
    yield "A silence's preview", listed("series", match='http_requests{zone="z1"}')
    yield "An incident of a day", [("series/detail", {"series": keys[0]}), chart(keys[0])]
