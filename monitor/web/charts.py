"""A series' points as the page draws them. A gap in the data stays a gap, however many are left out."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import NEVER
from monitor.core.scores import Description, State
from monitor.metrics import trace
from monitor.prometheus.span import Span
from monitor.web.documents import LEVELS, SCORE_DECIMALS, Document

_POINTS_A_BUCKET = 3
_RESOLUTION_DIGITS = 5
"""A chart's numbers keep this many digits of their spread."""
_JOINED_STEPS = 2.5
"""Points further apart than so many steps have a gap between them."""


def gaps(time: NDArray[np.int64], step: int, before: int = NEVER) -> NDArray[np.bool_]:
    """Whether data is missing before each point."""
    return np.diff(time, prepend=before) > _JOINED_STEPS * step


def usual_step(time: NDArray[np.int64]) -> int:
    return int(np.median(np.diff(time))) if len(time) > 1 else 0


def from_samples(samples: NDArray[np.void], step: int) -> NDArray[np.void]:
    """The two ends of a run of equal points are one stretch, however far apart."""
    points = trace.unpack(samples)
    ends_run = np.isin(points["time"], trace.times(samples)[trace.ends_run(samples)])
    in_run = ends_run & (np.diff(points["value"], prepend=np.nan) == 0)
    points["stretch"] = np.cumsum(gaps(points["time"], step) & ~in_run)
    return points


def from_span(span: Span) -> NDArray[np.void]:
    """Points that have only their values."""
    points = np.zeros(len(span.time), trace.POINT)
    points["time"], points["value"] = span.time, span.low
    points["stretch"] = np.cumsum(gaps(span.time, usual_step(span.time)))
    return points


def extremes(
    points: NDArray[np.void], span: int, most: int, whole: Sequence[tuple[int, int]] = ()
) -> NDArray[np.void]:
    """About `most` to a `span` of time: both ends, and each bucket's lowest, highest and highest-scoring.

    A sudden change keeps its neighbours too, or a line would draw a spike as a slow rise. The stretches of
    time in `whole` keep all of their points.
    """
    width = span * _POINTS_A_BUCKET // most + 1
    start = np.flatnonzero(np.diff(points["time"] // width, prepend=NEVER))
    length, keep = np.diff(start, append=len(points)), np.zeros(len(points), np.bool_)

    def highest(column: NDArray) -> NDArray[np.intp]:
        known = np.where(np.isnan(column), -np.inf, column)
        tops = np.flatnonzero(known == np.repeat(np.maximum.reduceat(known, start), length))
        return tops[np.searchsorted(tops, start)]

    value = points["value"] / 4  # so that differences stay finite
    high, low, jump = highest(value), highest(-value), np.abs(np.diff(value, prepend=value[0]))
    sudden = highest(jump)
    sudden = sudden[jump[sudden] > 2 * np.median(value[high] - value[low])]
    for places in (0, -1, high, low, highest(points["score"]), sudden[:, None] + np.arange(-2, 2)):
        keep[np.minimum(places, len(points) - 1)] = True
    for first, last in np.searchsorted(points["time"], whole).tolist():
        keep[first:last] = True
    return points[keep]


def thinned(points: NDArray[np.void], most: int) -> NDArray[np.void]:
    """About `most` of them at most, with every spike."""
    return points if len(points) <= most else extremes(points, np.ptp(points["time"]), most)


def columns(points: NDArray[np.void]) -> Document:
    """With time in epoch milliseconds. A point is `joined` to the one before unless data is missing."""
    labels = [state.label for state in State]
    score, lof, iforest = (points[name].astype(np.float64) for name in ("score", "lof", "iforest"))
    rounded = score.round(SCORE_DECIMALS)
    return {
        "time": points["time"].tolist(),
        **_levels(**{level: points[level] for level in (*LEVELS, "seasonal")}),
        "score": np.where(score > 1, rounded.clip(1 + 10**-SCORE_DECIMALS), rounded).tolist(),
        "lof": lof.round(SCORE_DECIMALS).tolist(),
        "iforest": iforest.round(SCORE_DECIMALS).tolist(),
        "state": [labels[state] for state in points["state"].tolist()],
        "joined": (np.diff(points["stretch"], prepend=-1) == 0).astype(int).tolist(),
    }


def history(description: Description | None, before: int) -> Document:
    """The model's coarse history, as far as the latest points do not cover it."""
    if description is None:
        return {"time": [], "value": []}
    time, value = description.history_time, description.history_value
    return {"time": time[time < before].tolist(), **_levels(value=value[time < before])}


def learned_ranges(
    description: Description, start: int, end: int, known: Iterable[tuple[int, int]]
) -> list[Document]:
    time, width = description.history_time, description.history_width
    shown = (time + width >= start) & (time <= end)
    lows, highs = description.history_low, description.history_high
    return [_ranges(Span(time[shown], lows[shown], highs[shown], width), known)] if width else []


def stretches(points: NDArray[np.void]) -> list[NDArray[np.void]]:
    return np.split(points, np.flatnonzero(np.diff(points["stretch"])) + 1) if len(points) else []


def stored(span: Span | None) -> Document:
    """What Prometheus has of a series, as points or as ranges."""
    if span is None:
        return {"points": None, "ranges": []}
    if span.width:
        none: Document = {"time": [], "value": [], "joined": []}
        return {"points": none, "ranges": [_ranges(span)]}
    joined = (~gaps(span.time, usual_step(span.time))).astype(int).tolist()
    return {"points": {"time": span.time.tolist(), **_levels(value=span.low), "joined": joined}, "ranges": []}


def forecast(description: Description, latest: NDArray[np.void]) -> Document | None:
    """None while the latest point is outside its band, as the forecast would then mislead."""
    if ((latest["value"] < latest["lower"]) | (latest["value"] > latest["upper"])).any():
        return None
    band = {name: getattr(description, f"ahead_{name}") for name in LEVELS[1:]}
    return {"time": description.ahead_time.tolist(), **_levels(**band)}


def _ranges(span: Span, known: Iterable[tuple[int, int]] = ()) -> Document:
    """The lowest and highest value in each interval that starts at `time`. It is drawn up to `end`.

    They are cut back from the spans of which more is `known`: the points, or that there were none.
    """
    bins = np.flatnonzero(np.isfinite(span.low) & np.isfinite(span.high))
    time, end = span.time[bins], span.time[bins] + span.width
    for first, last in known:
        starts = np.column_stack([time, np.maximum(time, last)]).ravel()
        ends = np.column_stack([np.minimum(end, first), end]).ravel()
        left = starts < ends
        time, end, bins = starts[left], ends[left], bins.repeat(2)[left]
    levels = _levels(low=span.low[bins], high=span.high[bins])
    return {"width": int(span.width), "time": time.tolist(), "end": end.tolist(), **levels}


def _levels(**columns: NDArray) -> dict[str, list[float]]:
    """Rounded to places that keep the first column's ordinary differences, whatever their size and offset."""
    numbers = {name: column.astype(np.float64) for name, column in columns.items()}
    with np.errstate(all="ignore"):
        steps = np.abs(np.diff(next(iter(numbers.values()))))
        steps = steps[np.isfinite(steps) & (steps > 0)]
        if len(steps) > 2:
            decimals = max(0, _RESOLUTION_DIGITS - 1 - int(np.log10(np.median(steps))))
            for name, column in numbers.items():
                rounded = column.round(decimals)
                numbers[name] = np.where(np.isfinite(rounded), rounded, column)
    return {name: column.tolist() for name, column in numbers.items()}
