"""The warm start: the live series' past, from Prometheus, as if it had come through the topic."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from monitor.config.settings import Settings
from monitor.config.signals import feeds, ruled_as
from monitor.core.batch import Batch
from monitor.core.clock import DAY, MINUTE, NEVER, SECOND
from monitor.core.conventions import ERROR_RATIO, MEAN, RATE, TAIL
from monitor.core.series import series_key
from monitor.prometheus.client import MOST_STEPS, Client, Refused, Trace, merged
from monitor.prometheus.matching import (
    Identity,
    Labels,
    LiveMetric,
    Recipe,
    identity_of,
    keys_of,
    live_metrics,
    pair_series,
    recipe_for,
)

_RECENT = DAY
"""At least this much is loaded at the live step, so that the noise learned last is the live noise."""
_FINE_POINTS = 20_000_000
"""More is, as long as it takes no more points than this."""
_LOOKBACK = 5 * MINUTE
"""For so long Prometheus repeats a sample."""
_DATED_STEPS = 1000
"""In older servers, the cost of `timestamp()` grows with the square of the samples that it spans."""
_CHUNK_POINTS = 2_000_000
_REPLICA_AGREEMENT = 0.1
_EXAMPLES = 3


def fine_span(density: float) -> int:
    """How much of the newest history is loaded at the live step, given its points a millisecond."""
    return max(_RECENT, int(_FINE_POINTS / density))


@dataclass(frozen=True, slots=True)
class _Source:
    metric: LiveMetric
    recipe: Recipe
    pairs: dict[Identity, Labels]
    live_step: int

    def dated(self, step: int) -> bool:
        """Whether a query at this step needs the samples' own times."""
        return step < _LOOKBACK or step == self.live_step

    def span(self, step: int) -> int:
        """The longest time that one query may cover."""
        return _DATED_STEPS * self.live_step if self.dated(step) else MOST_STEPS * step


class WarmStart:
    """Pairs the series of `live`, a sample of the topics, with their history before `end`."""

    def __init__(self, settings: Settings, live: Batch, end: int) -> None:
        assert settings.warm_start is not None
        self._shaping, self._server, self._end = settings.shaping, settings.warm_start, end
        self._settings = settings
        self._start = end - self._server.history
        self._sources: list[_Source] = []
        self._live: set[str] = set()
        self._found: set[str] = set()
        self._ambiguous: set[str] = set()
        self._refused: dict[str, Refused] = {}
        self.points = 0
        with Client(self._server) as client:
            self._name = client.name
            names = client.names(self._start, end)
            for metric in live_metrics(live):
                self._live |= keys_of(metric.name, metric.series)
                if recipe := recipe_for(metric, names, settings):
                    self._add(metric, recipe, client.series(recipe.selector, self._start, end))

    @property
    def total(self) -> int:
        return len(self._live)

    @property
    def matched(self) -> int:
        return self.total - len(self._unmatched())

    def report(self) -> str:
        share = f" ({self.matched * 100 // self.total}%)" if self.total else ""
        text = f"{self._name} has history for {self.matched:,} of {self.total:,} live series{share}"
        if unmatched := self._unmatched():
            text += f"; none for {', '.join(sorted(unmatched)[:_EXAMPLES])}"
            text += " and others" if len(unmatched) > _EXAMPLES else ""
        if self._ambiguous:
            text += f"; {len(self._ambiguous):,} fit several series there: narrow them with warm_start.select"
        for name, refusal in list(self._refused.items())[:_EXAMPLES]:
            text += f"; a part of {name} is left out, since {refusal}"
        return text

    def batches(self, since: int = NEVER) -> Iterator[Batch]:
        """The history in time order, a bounded chunk at a time. `since` is the clock of an earlier batch."""
        if not self._sources:
            return
        coarse = self._server.step
        start = max(self._start, since) // coarse * coarse
        recent = fine_span(self._density([source.live_step for source in self._sources]))
        turn = max(start, (self._end - recent) // coarse * coarse)
        last = -(-self._end // coarse) * coarse
        with Client(self._server) as client:
            for begin, end, fine in ((start, turn, False), (turn, last, True)):
                steps = [source.live_step if fine else coarse for source in self._sources]
                span = min(
                    int(_CHUNK_POINTS / self._density(steps)), *map(_Source.span, self._sources, steps)
                )
                span = max(span - span % coarse, coarse)
                for after in range(begin, end, span):
                    yield self._chunk(client, steps, after, min(after + span, end))

    def _density(self, steps: list[int]) -> float:
        """Points a millisecond."""
        return sum(
            len(source.metric.series) / step for source, step in zip(self._sources, steps, strict=True)
        )

    def _add(self, metric: LiveMetric, recipe: Recipe, stored: Sequence[Labels]) -> None:
        wanted = partial(self._is_combined, list(recipe.queries))
        if pairs := pair_series(metric.series, stored, self._server.labels, wanted):
            self._found |= keys_of(metric.name, pairs.values())
            # A divisor of the coarse step, so that every chunk holds whole steps.
            coarse, gap = self._server.step, np.median(metric.gaps) if metric.gaps else MINUTE
            steps = range(SECOND, coarse + 1, SECOND)
            divisors = [step for step in steps if coarse % step == 0 and coarse // step <= MOST_STEPS]
            self._sources.append(_Source(metric, recipe, pairs, min(divisors, key=lambda d: abs(d - gap))))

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

    def _unmatched(self) -> set[str]:
        return self._live - (self._found - self._ambiguous)

    def _chunk(self, client: Client, steps: list[int], after: int, until: int) -> Batch:
        keys, traces = [], []
        counters: set[str] = set()
        stored = client.names(after - _LOOKBACK, until)  # one request, where thousands might find nothing
        for source, step in zip(self._sources, steps, strict=True):
            if source.recipe.stored_name not in stored:
                continue
            skip = partial(self._refused.setdefault, source.metric.name)
            ask = partial(client.traces, start=after + step, end=until, step=step, skip=skip)
            stamps = ask(f"timestamp({source.recipe.selector})") if source.dated(step) else []
            if source.dated(step) and not stamps:
                continue
            taken = {identity_of(stamp.labels): stamp for stamp in stamps}
            for name, query in source.recipe.queries.items():
                rivals: dict[str, list[Trace]] = defaultdict(list)
                for trace in ask(query):
                    identity = identity_of(trace.labels)
                    if (labels := source.pairs.get(identity)) is not None:
                        _, time, value = (
                            _at_own_times(trace, taken[identity], step) if identity in taken else trace
                        )
                        if (usable := (time < self._end) & np.isfinite(value)).any():
                            rivals[series_key(name, labels)].append(
                                Trace(dict(labels), time[usable], value[usable])
                            )
                for key, candidates in rivals.items():
                    chosen = one_at_a_time(candidates)
                    if not chosen:
                        self._ambiguous.add(series_key(source.metric.name, candidates[0].labels))
                    keys += [key] * len(chosen)
                    traces += chosen
                counters.update(rivals if source.metric.counter else ())
        batch = merged(keys, traces, min(until, self._end - 1))
        self.points += len(batch)
        return replace(batch, counters=frozenset(counters))


def _at_own_times(trace: Trace, stamps: Trace, step: int) -> Trace:
    """Each sample once, at its own time. A query repeats a sample at every step until the next comes."""
    asked, own, stamped = np.intersect1d(trace.time, stamps.time, True, return_indices=True)
    time, value = np.rint(stamps.value[stamped] * SECOND).astype(np.int64), trace.value[own]
    new = (time > asked - step) & (time <= asked)
    return Trace(trace.labels, time[new], value[new])


def one_at_a_time(traces: list[Trace]) -> list[Trace]:
    """Of several stored series for one live series: successors in turn, and one of any replicas.

    Nothing if two of them differ at the same time, since then neither can be trusted.
    """
    first, *others = sorted(traces, key=lambda trace: (trace.time[0], -trace.time[-1]))
    chosen = [first]
    for trace in others:
        last = chosen[-1]
        shared = trace.time <= last.time[-1]
        if shared.any():
            ours, theirs = np.interp(trace.time[shared], last.time, last.value), trace.value[shared]
            if abs(np.median(ours - theirs)) > _REPLICA_AGREEMENT * np.median(np.abs(ours)):
                return []
        if not shared.all():
            chosen.append(Trace(trace.labels, trace.time[~shared], trace.value[~shared]))
    return chosen
