"""Every point of a replay, kept on disk until it is known which of them the report needs."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import NEVER
from monitor.metrics.trace import POINT
from monitor.web import charts

_READ_AT_ONCE = 1 << 19


class Wanted(NamedTuple):
    """What to keep of a series: every point in the `windows`, and the extremes of each `width` of time."""

    step: int
    width: int
    windows: list[tuple[int, int]]


class PointSpool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `take` closes it

    def add(self, series: NDArray[np.int32], rows: NDArray[np.void]) -> None:
        """Each series' rows come in time order. Until it is taken, a point's `stretch` is its series."""
        points = np.empty(len(rows), POINT)
        points["stretch"], points["seasonal"] = series, rows["expected"] - rows["trend"]
        for name in set(POINT.names or ()).intersection(rows.dtype.names or ()):
            points[name] = rows[name]
        self._file.write(points.data)

    def take(self, wanted: Mapping[int, Wanted]) -> dict[int, NDArray[np.void]]:
        pieces: dict[int, list[NDArray[np.void]]] = defaultdict(lambda: [np.empty(0, POINT)])
        with self._file as file:
            file.seek(0)
            while len(points := np.frombuffer(file.read(_READ_AT_ONCE * POINT.itemsize), POINT)):
                places = np.flatnonzero(np.isin(points["stretch"], list(wanted)))
                places = places[np.argsort(points["stretch"][places], kind="stable")]
                for part in charts.stretches(points.take(places)):
                    series = int(part["stretch"][0])
                    pieces[series].append(_kept(part, wanted[series], pieces[series][-1][-1:]))
        joined = {series: np.concatenate(pieces[series]) for series in wanted}
        return {series: _thinned(points, wanted[series]) for series, points in joined.items()}


def _kept(points: NDArray[np.void], wanted: Wanted, before: NDArray[np.void]) -> NDArray[np.void]:
    time, stretch = before[["time", "stretch"]][0].item() if len(before) else (NEVER, 0)
    points["stretch"] = stretch + np.cumsum(charts.gaps(points["time"], wanted.step, time))
    return _thinned(points, wanted)


def _thinned(points: NDArray[np.void], wanted: Wanted) -> NDArray[np.void]:
    if not len(points):
        return points
    keep = charts.extremes(points, wanted.width)
    for first, last in np.searchsorted(points["time"], wanted.windows).tolist():
        keep[first:last] = True
    return points[keep]
