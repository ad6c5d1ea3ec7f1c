"""Playing recordings through the pipeline, each as a stream with its own clock."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from itertools import filterfalse
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.backtest.crew import Crew, Solo, Units, fork_workers
from monitor.backtest.operators import Operator
from monitor.backtest.paging import Paging
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.delivery import Silence
from monitor.core.events import LINGER, Event, pipeline_fault, pipeline_mended, series_limit_summary
from monitor.core.problems import Problem, Telling
from monitor.core.scores import Result
from monitor.core.series import series_key, split_key
from monitor.files.recording import Recording
from monitor.pipeline import Pipeline
from monitor.shape import Shaper
from monitor.store.shelf import Shelf

BATCH_POINTS = 1 << 18
_POINTS_A_SERIES = 256
"""Enough to repay bringing a series into the processor's cache. Fewer points stay there themselves."""
_PROBE_POINTS = 1 << 14
_WORTH_A_CREW = 250_000
"""Points. Fewer are done before workers would repay their start."""
_FEWEST_EACH = 200
"""With fewer points for each series, sending its model to and fro would cost more than scoring it."""
_MOST_SHAPED = 10
"""The most series that shaping is taken to make of one."""

Played = tuple[float, Result]
"""A batch's share of its recording, and its result."""


class Stream(msgspec.Struct):
    """Series that share a clock, as a recording leaves them for a later one to continue."""

    name: str = ""
    keys: set[str] = set()
    """The series that came in, before any shaping."""
    clock: int = NEVER
    units: dict[str, Any] = {}
    """What `bytes` turns into each unit's state."""
    shaper: bytes | None = None
    problems: dict[str, bytes] = {}


class Replay:
    """A recording continues the streams that it has series in common with. Others are left alone.

    With more `cores` than one, results may come after their `play` has ended, and `rest` gives the last.
    """

    def __init__(
        self, settings: Settings, joint: bool = False, batch_points: int = BATCH_POINTS, cores: int = 1
    ) -> None:
        self.settings = settings
        self.streams: list[Stream] = []
        self.engine = Pipeline(settings).engine
        """On one core, the engine of the recording that was played last."""
        self.stream_name = ""
        """The source that began that recording's stream."""
        self.pagings: dict[str, Paging] = {}
        """By the name of their streams."""
        self.silences: list[Silence] | None = None
        """Set it, even to none, to have what the receivers would get worked out."""
        self.scores = True
        """If not, a result's rows may have only `series` and `state`, and come in any order."""
        self.joint, self._batch_points, self.cores = joint, batch_points, cores
        self._played: dict[str, int] = {}
        self._problem_ids: set[str] = set()
        self._points = 0
        self._workers: deque[Executor] = deque()
        self._asked: deque[tuple[int, Callable[[], Played]]] = deque()
        """Steps that are still to be followed up, each with its number of points."""

    def play(self, recording: Recording, operator: Operator | None = None) -> Iterator[Played]:
        self.set_apart(recording)
        keys, joint = self._keys(recording), recording.stem if self.joint else None
        pipeline = Pipeline(self.settings, joint=joint, warn=recording.notes.append)
        self.engine = pipeline.engine
        earlier = yield from self._take_earlier(recording, keys)
        self.stream_name = next((stream.name for stream in earlier if stream.name), recording.source)
        stream = Stream(self.stream_name, keys.union(*(each.keys for each in earlier)), recording.end)
        units = {unit: state for each in earlier for unit, state in each.units.items()}
        for each in earlier:
            pipeline.shaper.restore(each.shaper, recording.notes.append)
        scorer = (None if operator else self._crew(recording, joint, units)) or Solo(pipeline, units)
        if stream.name not in self.pagings:
            blobs = earlier[0].problems if earlier else {}
            self.pagings[stream.name] = Paging(self.settings, blobs, self._problem_ids, self.silences)
        paging = self.pagings[stream.name]
        paging.begin(scorer.live)
        alarm, shaped_keys = _LimitAlarm(self.settings), set(keys)

        def follow(batch: Batch, outcome: Callable[[], Result], refused: Counter[str]) -> Played:
            result = outcome()
            result.refused += refused
            if operator:
                operator.see(result.events)
            # Shaped points keep the order of their windows.
            if self.scores and not self.settings.shape and (np.diff(result.rows["time"]) < 0).any():
                result.rows = result.rows[np.argsort(result.rows["time"], kind="stable")]
            result.events += alarm.check(int(batch.time[0]), result.refused["series_limit"] > 0)
            return len(batch) / len(recording), paging.follow(result)

        def finish(dumped: Callable[[], Units]) -> Played:
            result = paging.finish(stream.clock)
            stream.units, stream.problems = dict(dumped()), paging.blobs
            return 0, result

        batches = self._batches(recording, len(keys), len(units))
        for batch in operator.attend(self.engine.tutor, batches) if operator else batches:
            shaped, refused = pipeline.shape(batch)
            shaped_keys.update(shaped.keys)
            self._asked.append((len(batch), partial(follow, batch, scorer.process(shaped), refused.copy())))
            yield from self.rest(scorer.ahead)
        if isinstance(scorer, Crew):  # until its units come, a later recording must see which they may be
            stream.units = dict.fromkeys([*units, *self._units_of(shaped_keys)])
        stream.shaper = pipeline.shaper.dump()
        self.streams.append(stream)
        self._played |= dict.fromkeys(keys, stream.clock)
        self._asked.append((0, partial(finish, scorer.end(Shelf().put))))
        yield from self.rest(scorer.ahead)

    def rest(self, but: int = -1) -> Iterator[Played]:
        """The results that workers still owe, `but` for so many points."""
        while self._asked and sum(count for count, _ in self._asked) > but:
            yield self._asked.popleft()[1]()

    def close(self) -> None:
        for worker in self._workers:
            worker.shutdown(cancel_futures=True)

    def _batches(self, recording: Recording, series: int, units: int) -> Iterator[Batch]:
        fits = series + units <= self.settings.limits.series
        cuts = () if fits else _arrival_cuts(recording.in_order(self._batch_points))
        return recording.batches(min(self._batch_points, _POINTS_A_SERIES * max(series, 128)), cuts)

    def _crew(self, recording: Recording, joint: str | None, units: Units) -> Crew | None:
        """All the workers if the series do not depend on each other, or else the next in turn."""
        settings, points, series = self.settings, len(recording), len(recording.keys)
        self._points += points
        if self.cores == 1 or self._points < _WORTH_A_CREW or points < _FEWEST_EACH * max(series, len(units)):
            return None
        if not self._workers:  # one series loads the kernels first, so that the workers inherit them
            batch = next(recording.batches(self._batch_points))
            Pipeline(settings).process(batch.take(np.flatnonzero(batch.index == 0)[:_PROBE_POINTS]))
            self._workers += fork_workers(settings, self.cores)
        self._workers.rotate()
        linked = joint or settings.groups or settings.fleets or any(r.categories for r in settings.rules)
        apart = not linked and series > 1 and _MOST_SHAPED * series + len(units) < settings.limits.series
        crew = Crew(list(self._workers) if apart else [self._workers[0]], settings, joint, units, self.scores)
        recording.notes += crew.warnings
        return crew

    def problems(self) -> list[Problem]:
        problems = [problem for paging in self.pagings.values() for problem in paging.problems()]
        return sorted(problems, key=lambda problem: problem.starts_at)

    def tellings(self) -> list[Telling]:
        tellings = [each for paging in self.pagings.values() for each in paging.tellings()]
        return sorted(tellings, key=lambda each: each.at)

    def _keys(self, recording: Recording) -> set[str]:
        return {series_key(recording.stem)} if self.joint else set(recording.keys)

    def _units_of(self, keys: set[str]) -> set[str]:
        return {unit for key in keys for unit in self.engine.units_of(key)}

    def _take_earlier(self, recording: Recording, keys: set[str]) -> Generator[Played, None, list[Stream]]:
        """The streams that have the same series, or that have ended and fed the same units."""
        if not self.streams:
            return []
        shaped = Shaper(self.settings).process(next(recording.batches(_PROBE_POINTS))).keys
        units, start = self._units_of(keys.union(shaped)), recording.start

        def goes_on(stream: Stream) -> bool:
            follows = stream.clock <= start and not units.isdisjoint(stream.units)
            return follows or not keys.isdisjoint(stream.keys)

        if any(map(goes_on, self.streams)):
            yield from self.rest()
        earlier = list(filter(goes_on, self.streams))
        self.streams = list(filterfalse(goes_on, self.streams))
        return earlier

    def set_apart(self, recording: Recording) -> None:
        """Rename a recording's series if an earlier file had the same names and did not end before it."""
        start = recording.start
        if all(self._played.get(key, start) <= start for key in self._keys(recording)):
            return
        if self.joint:
            recording.stem = recording.source
        else:
            recording.rename({key: _with_file(key, recording.source) for key in recording.keys})
        recording.notes.append(
            "an earlier file has the same series and does not end before this one starts, "
            "so these were learned afresh and named after their file"
        )


def _with_file(key: str, source: str) -> str:
    name, labels = split_key(key)
    label = "file"
    while label in labels:
        label += "_"
    return series_key(name, labels | {label: source})


def _arrival_cuts(parts: Iterable[Batch]) -> NDArray[np.int64]:
    """The times at which a batch must begin: each series' first, and the first in each of the alarm's spans.

    The clock must reach a new series' time first, as it would in the daemon, for idle series to make room.
    """
    cuts, seen, span = [], np.empty(0, np.int32), None
    for points in parts:
        used, first = np.unique(points.index, return_index=True)
        spans = points.time // LINGER
        changes = np.flatnonzero(np.diff(spans, prepend=spans[0] if span is None else span))
        cuts += [points.time[first[~np.isin(used, seen)]], points.time[changes]]
        seen, span = np.union1d(seen, used), spans[-1]
    return np.unique(np.concatenate(cuts))


class _LimitAlarm:
    """The daemon's `series_limit` alert in event time. It ends after a whole span without a refusal."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: Event | None = None
        self._span = self._refused_in = 0

    def check(self, time: int, refused: bool) -> list[Event]:
        """The events of the batch that begins at `time`."""
        events, last, self._span = [], self._span, time // LINGER
        if self._open and self._refused_in < last < self._span:
            events.append(pipeline_mended(self._open, time))
            self._open = None
        if refused:
            self._refused_in = self._span
            if not self._open:
                summary = series_limit_summary(self._settings.limits.series)
                self._open = pipeline_fault("series_limit", self._settings.kafka.group, summary, time)
                events.append(self._open)
        return events
