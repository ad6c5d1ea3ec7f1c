"""Replaying more series than `limits.series` has room for."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.events import Event
from monitor.core.pipeline_events import LINGER, pipeline_fault, pipeline_mended, series_limit_summary


def arrival_cuts(parts: Iterable[Batch]) -> NDArray[np.int64]:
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


class LimitAlarm:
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
