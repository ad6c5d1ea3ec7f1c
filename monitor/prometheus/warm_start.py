"""The warm start: the live series' past, from Prometheus, as if it had come through the topic."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.config.settings import Settings
from monitor.config.signals import feeds, ruled_as
from monitor.core.batch import Batch
from monitor.core.clock import DAY, MINUTE, NEVER, SECOND
from monitor.core.conventions import ERROR_RATIO, MEAN, RATE, TAIL
from monitor.core.series import series_key
from monitor.prometheus.client import MOST_STEPS, Client, Refused, Trace, merged
from monitor.prometheus.matching import Labels, Matching, Past, identity_of, live_metrics, one_at_a_time

_RECENT = DAY
"""At least this much is loaded at the live step, so that the noise learned last is the live noise."""
_FINE_POINTS = 20_000_000
"""More is, as long as it takes no more points than this."""
_LOOKBACK = 5 * MINUTE
"""For so long Prometheus repeats a sample."""
_DATED_STEPS = 1000
"""In older servers, the cost of `timestamp()` grows with the square of the samples that it spans."""
_CHUNK_POINTS = 2_000_000
_EXAMPLES = 3


def fine_span(density: float) -> int:
    """How much of the newest history is loaded at the live step, given its points a millisecond."""
    return max(_RECENT, int(_FINE_POINTS / density))


class _Source(NamedTuple):
    past: Past
    step: int
    dated: bool
    """Whether a query needs the samples' own times."""
    longest: int
    """The time that one query may cover."""


class WarmStart:
    """Pairs the series of `live`, a sample of the topics, with their history before `end`."""

    def __init__(self, settings: Settings, live: Batch, end: int) -> None:
        assert settings.warm_start is not None
        self._settings, self._shaping, self._server = settings, settings.shaping, settings.warm_start
        self._start, self._end = end - self._server.history, end
        self._pasts: list[Past] = []
        self._live, self._missing, self._ambiguous = set(live.keys), set(live.keys), set[str]()
        self._refused: dict[str, Refused] = {}
        self.points, self.total = 0, len(live.keys)
        with Client(self._server) as client:
            self._name, matching = client.name, Matching(client, settings, self._start, end)
            for metric in live_metrics(live):
                if past := matching.past(metric, partial(self._is_combined, metric.names)):
                    self._pasts.append(past)
                    self._missing -= {series_key(metric.name, labels) for labels in past.pairs.values()}

    @property
    def matched(self) -> int:
        return self.total - len(self._missing)

    def report(self) -> str:
        share = f" ({self.matched * 100 // self.total}%)" if self.total else ""
        text = f"{self._name} has history for {self.matched:,} of {self.total:,} live series{share}"
        if self._missing:
            text += f"; none for {', '.join(sorted(self._missing)[:_EXAMPLES])}"
            text += " and others" if len(self._missing) > _EXAMPLES else ""
        if self._ambiguous:
            text += f"; {len(self._ambiguous):,} fit several series there: narrow them with warm_start.select"
        for name, refusal in list(self._refused.items())[:_EXAMPLES]:
            text += f"; a part of {name} is left out, since {refusal}"
        return text

    def batches(self, since: int = NEVER) -> Iterator[Batch]:
        """The history in time order, a bounded chunk at a time. `since` is the clock of an earlier batch."""
        if not self._pasts:
            return
        coarse, (older, recent) = self._server.step, zip(*map(self._sources, self._pasts), strict=True)
        start = max(self._start, since) // coarse * coarse
        turn = max(start, (self._end - fine_span(_density(recent))) // coarse * coarse)
        last = -(-self._end // coarse) * coarse
        with Client(self._server) as client:
            for begin, end, sources in ((start, turn, older), (turn, last, recent)):
                span = min(int(_CHUNK_POINTS / _density(sources)), *(source.longest for source in sources))
                span = max(span - span % coarse, coarse)
                for after in range(begin, end, span):
                    yield self._chunk(client, sources, after, min(after + span, end))

    def _sources(self, past: Past) -> Iterator[_Source]:
        """At the coarse step, and at its divisor nearest the live one, so that chunks hold whole steps."""
        coarse, gap = self._server.step, np.median(past.metric.gaps) if past.metric.gaps else MINUTE
        steps = range(SECOND, coarse + 1, SECOND)
        divisors = [step for step in steps if coarse % step == 0 and coarse // step <= MOST_STEPS]
        live = min(divisors, key=lambda step: abs(step - gap))
        for step in (coarse, live):
            dated = step < _LOOKBACK or step == live
            yield _Source(past, step, dated, _DATED_STEPS * live if dated else MOST_STEPS * step)

    def _is_combined(self, names: list[str], labels: Labels) -> bool:
        """Whether shaping would merge the series with others, whose past it then belongs to."""
        for rule in self._shaping:
            if any(rule.sides(name, labels) for name in names):
                if rule.combines:
                    return True
                labels = rule.renamed(labels)
        return self._settings.signals and any(self._served_requests(name, labels) for name in names)

    def _served_requests(self, name: str, labels: Labels) -> bool:
        policy = self._settings.policies.of(ruled_as(name), labels)
        of_pod = not labels.keys().isdisjoint(policy.ephemeral_labels or ())
        return of_pod and not feeds(name, labels, policy).keys().isdisjoint((ERROR_RATIO, RATE, MEAN, TAIL))

    def _chunk(self, client: Client, sources: Sequence[_Source], after: int, until: int) -> Batch:
        keys, traces = [], []
        counters: set[str] = set()
        stored = client.names(after - _LOOKBACK, until)  # one request, where thousands might find nothing
        for past, step, dated, _ in (source for source in sources if source.past.stored_name in stored):
            skip = partial(self._refused.setdefault, past.metric.name)
            ask = partial(client.traces, start=after + step, end=until, step=step, skip=skip)
            stamps = ask(f"timestamp({past.selector})") if dated else []
            taken = {identity_of(stamp.labels): stamp for stamp in stamps}
            for name, query in past.queries.items() if stamps or not dated else ():
                rivals: dict[str, list[Trace]] = defaultdict(list)
                for trace in ask(query):
                    if (labels := past.pairs.get(identity := identity_of(trace.labels))) is None:
                        continue
                    stamp = taken.get(identity)
                    _, time, value = _at_own_times(trace, stamp, step) if stamp else trace
                    if (good := (time < self._end) & np.isfinite(value)).any():
                        rivals[series_key(name, labels)].append(Trace(dict(labels), time[good], value[good]))
                for key, candidates in rivals.items():
                    if not (chosen := one_at_a_time(candidates)):
                        self._ambiguous.add(series_key(past.metric.name, candidates[0].labels))
                    keys += [key] * len(chosen)
                    traces += chosen
                counters.update(rivals if past.metric.counter else ())
        self._missing |= self._ambiguous & self._live
        batch = merged(keys, traces, min(until, self._end - 1))
        self.points += len(batch)
        return replace(batch, counters=frozenset(counters))


def _density(sources: Sequence[_Source]) -> float:
    """Points a millisecond."""
    return sum(len(source.past.metric.series) / source.step for source in sources)


def _at_own_times(trace: Trace, stamps: Trace, step: int) -> Trace:
    """Each sample once, at its own time. A query repeats a sample at every step until the next comes."""
    asked, own, stamped = np.intersect1d(trace.time, stamps.time, True, return_indices=True)
    time, value = np.rint(stamps.value[stamped] * SECOND).astype(np.int64), trace.value[own]
    new = (time > asked - step) & (time <= asked)
    return Trace(trace.labels, time[new], value[new])
