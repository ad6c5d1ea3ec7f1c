"""Playing recordings through the pipeline, each as a stream with its own clock."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from monitor.backtest.operators import Operator
from monitor.backtest.paging import Paging
from monitor.backtest.series_limit import LimitAlarm, arrival_cuts
from monitor.backtest.streams import Stream
from monitor.config.settings import Settings
from monitor.core.delivery import Silence
from monitor.core.problems import Problem, Telling
from monitor.core.scores import Result
from monitor.core.series import series_key, split_key
from monitor.engine.feedback.guidance import GUIDANCE
from monitor.files.recording import Recording
from monitor.pipeline import Pipeline
from monitor.store.shelf import Shelf

BATCH_POINTS = 1 << 18
_POINTS_A_SERIES = 256
"""Enough to repay bringing a series into the processor's cache. Fewer points stay there themselves."""
_PROBE_POINTS = 1 << 14


class Replay:
    """A recording continues the streams that it has series in common with. Others are left alone."""

    def __init__(self, settings: Settings, joint: bool = False, batch_points: int = BATCH_POINTS) -> None:
        self.settings = settings
        self.streams: list[Stream] = []
        self.engine = Pipeline(settings).engine
        """The engine of the recording that was played last."""
        self.stream_name = ""
        """The source that began that recording's stream."""
        self.pagings: dict[str, Paging] = {}
        """By the name of their streams."""
        self.silences: list[Silence] | None = None
        """Set it, even to none, to have what the receivers would get worked out."""
        self._joint = joint
        self._batch_points = batch_points
        self._played: dict[str, int] = {}

    def play(self, recording: Recording, operator: Operator | None = None) -> Iterator[tuple[int, Result]]:
        """The result of each batch, with the number of points that went into it."""
        self.set_apart(recording)
        keys = self._keys(recording)
        joint = recording.stem if self._joint else None
        pipeline = Pipeline(self.settings, joint=joint, warn=recording.notes.append)
        engine = self.engine = pipeline.engine
        earlier = self._take_earlier(recording, keys)
        self.stream_name = next((stream.name for stream in earlier if stream.name), recording.source)
        for stream in earlier:
            for unit, state in stream.units.items():
                pipeline.load_unit(unit, bytes(state))
            pipeline.load_shaper(stream.shaper)

        paging = self._paging(earlier)
        alarm = LimitAlarm(self.settings)
        size = min(self._batch_points, _POINTS_A_SERIES * max(len(keys), 128))
        for batch in recording.batches(size, self._cuts(recording, len(keys))):
            parts = operator.play(pipeline, batch) if operator else [(len(batch), pipeline.process(batch))]
            for count, result in parts:
                if not self.settings.shape:  # shaped points come as their windows close, and keep that order
                    _sort_by_time(result)
                if alerts := alarm.check(int(batch.time[0]), result.refused["series_limit"] > 0):
                    result.events = sorted(result.events + alerts, key=lambda event: (event.at, event.series))
                yield count, paging.follow(result)
        if operator:
            operator.finish(engine.tutor)

        clock = recording.spool.end
        if (rest := paging.finish(clock)).events:
            yield 0, rest
        self._played |= dict.fromkeys(keys, clock)
        keys = keys.union(*(stream.keys for stream in earlier))
        shelf, names = Shelf(), [GUIDANCE] * bool(engine.guidance) + engine.units()
        units = {unit: shelf.put(engine.dump(unit)) for unit in names}
        self.streams.append(
            Stream(self.stream_name, keys, clock, units, pipeline.shaper.dump(), paging.blobs)
        )

    def _paging(self, earlier: list[Stream]) -> Paging:
        if self.stream_name not in self.pagings:
            blobs, taken = earlier[0].problems if earlier else {}, {each.id for each in self.problems()}
            self.pagings[self.stream_name] = Paging(self.settings, blobs, taken, self.silences)
        self.pagings[self.stream_name].begin(self.engine.live_series())
        return self.pagings[self.stream_name]

    def problems(self) -> list[Problem]:
        problems = [problem for paging in self.pagings.values() for problem in paging.problems()]
        return sorted(problems, key=lambda problem: problem.starts_at)

    def tellings(self) -> list[Telling]:
        tellings = [each for paging in self.pagings.values() for each in paging.tellings()]
        return sorted(tellings, key=lambda each: each.at)

    def _keys(self, recording: Recording) -> set[str]:
        return {series_key(recording.stem)} if self._joint else set(recording.spool.keys)

    def _take_earlier(self, recording: Recording, keys: set[str]) -> list[Stream]:
        """The streams that have the same series, or that have ended and fed the same units."""
        if not self.streams:
            return []
        shaped = Pipeline(self.settings).shape(next(recording.batches(_PROBE_POINTS)))[0].keys
        units = {unit for key in keys.union(shaped) for unit in self.engine.units_of(key)}
        start = recording.spool.start
        earlier: list[Stream] = []
        others: list[Stream] = []
        for stream in self.streams:
            follows = stream.clock <= start and not units.isdisjoint(stream.units)
            (earlier if follows or not keys.isdisjoint(stream.keys) else others).append(stream)
        self.streams = others
        return earlier

    def _cuts(self, recording: Recording, series: int) -> NDArray[np.int64]:
        fits = series + len(self.engine.units()) <= self.settings.limits.series
        return np.empty(0, np.int64) if fits else arrival_cuts(recording.spool.in_order(self._batch_points))

    def set_apart(self, recording: Recording) -> None:
        """Rename a recording's series if an earlier file had the same names and did not end before it."""
        start = recording.spool.start
        if all(self._played.get(key, start) <= start for key in self._keys(recording)):
            return
        if self._joint:
            recording.stem = recording.source
        else:
            renamed = {key: _with_file(key, recording.source) for key in recording.spool.keys}
            recording.spool.rename(renamed)
            for timeline in recording.timelines:
                timeline.keys[:] = [renamed[key] for key in timeline.keys]
        recording.notes.append(
            "an earlier file has the same series and does not end before this one starts, "
            "so these were learned afresh and named after their file"
        )


def _sort_by_time(result: Result) -> None:
    time = result.rows["time"]
    if (time[1:] < time[:-1]).any():
        result.rows = result.rows[np.argsort(time, kind="stable")]


def _with_file(key: str, source: str) -> str:
    name, labels = split_key(key)
    label = "file"
    while label in labels:
        label += "_"
    return series_key(name, labels | {label: source})
