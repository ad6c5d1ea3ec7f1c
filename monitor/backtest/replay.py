"""Playing recordings through the engine, each as a stream with its own clock."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from monitor.config.settings import Settings
from monitor.core.scores import Result
from monitor.core.series import series_key, split_key
from monitor.engine.engine import Engine
from monitor.sources.recording import Recording

BATCH_POINTS = 1 << 18


class Stream(msgspec.Struct):
    """Series that share a clock, as their last recording left them."""

    keys: set[str]
    """The series that came in, before any shaping."""
    clock: int
    units: dict[str, bytes]


class Replay:
    """A recording continues the streams that have any of its series; other streams are left alone."""

    def __init__(self, settings: Settings, joint: bool = False, batch_points: int = BATCH_POINTS) -> None:
        self.settings = settings
        self.streams: list[Stream] = []
        self.engine = Engine(settings)
        """The engine of the recording that was played last."""
        self._joint = joint
        self._batch_points = batch_points
        self._played: dict[str, int] = {}

    def play(self, recording: Recording) -> Iterator[tuple[int, Result]]:
        """The result of each batch, with the number of points that went into it."""
        self._set_apart(recording)
        keys = self._keys(recording)
        earlier = [stream for stream in self.streams if not keys.isdisjoint(stream.keys)]
        self.streams = [stream for stream in self.streams if keys.isdisjoint(stream.keys)]
        engine = self.engine = Engine(self.settings)
        for stream in earlier:
            for unit, state in stream.units.items():
                engine.load(unit, state)

        for batch in recording.batches(self._batch_points):
            yield len(batch), engine.process(batch)

        clock = int(recording.points.time[-1])
        self._played |= dict.fromkeys(keys, clock)
        keys = keys.union(*(stream.keys for stream in earlier))
        self.streams.append(Stream(keys, clock, {unit: engine.dump(unit) for unit in engine.units()}))

    def _keys(self, recording: Recording) -> set[str]:
        return {series_key(recording.stem)} if self._joint else set(recording.points.keys)

    def _set_apart(self, recording: Recording) -> None:
        """Rename a recording's series if an earlier file had the same names over the same time."""
        start = int(recording.points.time[0])
        if all(self._played.get(key, start) <= start for key in self._keys(recording)):
            return
        if self._joint:
            recording.stem = recording.source
        else:
            renamed = {key: _with_file(key, recording.source) for key in recording.points.keys}
            counters = frozenset(renamed[key] for key in recording.points.counters)
            recording.points = replace(recording.points, keys=list(renamed.values()), counters=counters)
            for timeline in recording.timelines:
                timeline.keys[:] = [renamed[key] for key in timeline.keys]
        recording.notes.append(
            "its series are in an earlier file too, and it does not follow that file in time, "
            "so they were learned afresh and named after the file"
        )


def _with_file(key: str, source: str) -> str:
    name, labels = split_key(key)
    label = "file"
    while label in labels:
        label += "_"
    return series_key(name, labels | {label: source})
