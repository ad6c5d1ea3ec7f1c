"""`monitor.detect`: the whole pipeline over data frames and arrays, as `monitor replay` runs it."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from monitor.backtest.replay import Replay
from monitor.config.load import load_settings, parse_settings
from monitor.config.settings import Settings
from monitor.core.clock import parse_duration
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.scores import Result, State
from monitor.files.columns import Reading, frame_series

_START = pd.Timestamp("2001-01-01", tz="UTC")
"""Where points that have a step but no times begin: a Monday."""
_NUMBERS = ("value", "expected", "lower", "upper", "lof", "iforest", "score")

Data: TypeAlias = pd.DataFrame | pd.Series | ArrayLike
Config = str | os.PathLike[str] | Mapping[str, Any] | None


@dataclass(frozen=True, slots=True)
class Detection:
    """What the monitor made of some history."""

    scores: pd.DataFrame = field(repr=False)
    """A row for each scored point, in time order, with the columns of `replay --scores`."""
    alerts: list[Event]
    """The `firing` and `resolved` events, in time order."""
    refused: dict[str, int]
    """How many points were not scored, by reason."""
    notes: list[str]
    """What was assumed or left out in reading the data."""


def detect(
    data: Data,
    *,
    time: ArrayLike | None = None,
    step: str | timedelta | None = None,
    name: str | None = None,
    labels: str | Iterable[str] = (),
    joint: bool = False,
    sensitivity: float | None = None,
    config: Config = None,
) -> Detection:
    """Score every point from those before it, and decide the incidents, as the daemon would have.

    Args:
        data: One series, a column for each series, or long rows of `name`, labels and `value`.
        time: The rows' times, where neither the index nor a column has them. UTC unless they name a zone.
        step: The interval between rows that have no times, such as "5m".
        name: The name of a lone series, or of the joint one.
        labels: Columns that tell series apart, whatever they look like.
        joint: Judge the columns together, as one series.
        sensitivity: 1 by default; higher pages more.
        config: A YAML configuration file, or a mapping of the same shape.

    Raises:
        MonitorError: The data or the configuration cannot be used. The message says why.
    """
    settings = _settings(config, sensitivity)
    frame, own_name = _timed(data, time, step)
    labels = [labels] if isinstance(labels, str) else list(labels)
    reading = Reading(labels=labels, categories=settings.text_fields)
    recording = frame_series(frame, name or own_name, reading, settings.limits)
    results = [result for _, result in Replay(settings, joint).play(recording)]
    refused = sum((result.refused for result in results), Counter(recording.refused))
    events = [event for result in results for event in result.events]
    return Detection(_scores(results), events, dict(refused), recording.notes)


def _settings(config: Config, sensitivity: float | None) -> Settings:
    given = {} if sensitivity is None else {"sensitivity": float(sensitivity)}
    if isinstance(config, Mapping):
        return parse_settings({**config, **given}, "config")
    return load_settings(None if config is None else Path(config), given)


def _timed(data: Data, time: ArrayLike | None, step: str | timedelta | None) -> tuple[pd.DataFrame, str]:
    """The data with its times and any labels in columns, and the name that a lone series came with."""
    frame, name = pd.DataFrame(data), "value"
    if frame.empty:
        raise MonitorError("the data is empty")
    if not isinstance(data, pd.DataFrame | Mapping) and frame.shape[1] == 1:
        name = frame.columns[0] if isinstance(frame.columns[0], str) else name
        frame = frame.set_axis(["value"], axis=1)
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    if step is not None:
        if time is not None:
            raise MonitorError("give `time` or `step`, not both")
        time = _START + _interval(step) * pd.RangeIndex(len(frame))
    if time is None and isinstance(frame.index, pd.DatetimeIndex):
        time = frame.index
    if time is not None:
        times = pd.Index(time)
        if len(times) != len(frame):
            raise MonitorError(f"there are {len(times):,} times for {len(frame):,} rows")
        return frame.assign(timestamp=times.array), name
    frame_has_names = not isinstance(frame.columns, pd.RangeIndex)
    numbered = frame.index.dtype.kind in "iu" and frame.index.name is None
    if numbered and (frame.shape[1] == 1 or not frame_has_names):
        raise MonitorError('the data has no times; give `time`, or a `step` such as "1m"')
    return frame.reset_index(drop=numbered, allow_duplicates=True), name


def _interval(step: str | timedelta) -> pd.Timedelta:
    try:
        interval = pd.Timedelta(step if isinstance(step, timedelta) else parse_duration(str(step)) * 10**6)
    except ValueError as error:
        raise MonitorError(f"step: {error}") from None
    if interval < pd.Timedelta(milliseconds=1):
        raise MonitorError("the step must be at least 1ms")
    return interval.as_unit("ms")


def _scores(results: list[Result]) -> pd.DataFrame:
    rows = np.concatenate([result.rows for result in results])
    series = np.concatenate([np.array(result.keys, object)[result.rows["series"]] for result in results])
    rows["series"], keys = pd.factorize(series)
    rows = rows[np.argsort(rows["time"], kind="stable")]
    return pd.DataFrame(
        {
            "timestamp": pd.DatetimeIndex(rows["time"].astype("datetime64[ms]"), tz="UTC"),
            "series": pd.Categorical.from_codes(rows["series"], keys.tolist()),
            **{name: rows[name].astype(np.float64) for name in _NUMBERS},
            "state": pd.Categorical.from_codes(rows["state"], [state.label for state in State]),
        }
    )
