"""What the engine says about each point and each series."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import NEVER
from monitor.core.events import Event
from monitor.core.records import Byte, Int32, Record, Single, dtype_of
from monitor.core.sightings import Sighting


class State(IntEnum):
    """Why a point did or did not page. Users see the names in lower case. Stored: only append."""

    LEARNING = 0
    NORMAL = 1
    ANOMALOUS = 2
    PENDING = 3
    RECOVERING = 4
    TOO_SMALL = 5
    WRONG_DIRECTION = 6
    CALENDAR = 7
    FEEDBACK = 8
    MUTED = 9

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def reason(self) -> str:
        return _REASONS[self]


_REASONS = {
    State.LEARNING: "Too few points have been seen to judge it.",
    State.NORMAL: "It behaves as it usually does.",
    State.ANOMALOUS: "It departs from its usual behaviour.",
    State.PENDING: "It departs from its usual behaviour, but not yet for as long as its rule asks.",
    State.RECOVERING: "It looks normal again; the incident ends if it stays so.",
    State.TOO_SMALL: "It is unusual, but by less than its rule's min_deviation.",
    State.WRONG_DIRECTION: "It is unusual, but in the direction that its rule ignores.",
    State.CALENDAR: "A holiday or maintenance window is in force: nothing pages and nothing is learned.",
    State.FEEDBACK: "It is unusual, but like an alert that was marked as wrong.",
    State.MUTED: "It is unusual, but a preset or a rule mutes this series.",
}


class Row(Record):
    """One scored point. `series` indexes the result's keys; a counter's `value` is its rate a second."""

    series: Int32
    state: Byte
    firing: bool
    time: int
    value: float
    expected: float
    trend: float  # the part of that which is no season; NaN where there is no forecast
    lower: float
    upper: float
    lof: Single
    iforest: Single
    score: Single
    verdict: Annotated[int, np.uint32]  # in the state FEEDBACK, the verdict that holds the point back


SCORE = dtype_of(Row)


@dataclass(slots=True)
class Result:
    """The outcome of one batch. Each series' rows and events are in time order."""

    keys: list[str] = field(default_factory=list)
    rows: NDArray[np.void] = field(default_factory=lambda: np.empty(0, SCORE))
    events: list[Event] = field(default_factory=list)
    refused: Counter[str] = field(default_factory=Counter)
    """Points that were not scored, by reason."""
    retired: list[str] = field(default_factory=list)
    """Keys that have gone silent or been dropped, and should no longer be exported."""
    dropped: list[str] = field(default_factory=list)
    """Units whose models are gone, so their snapshots should go too."""
    refits: Counter[str] = field(default_factory=Counter)
    """Models rebuilt, by kind."""
    ignored: list[str] = field(default_factory=list)
    """Keys that an `ignore` rule has turned away for the first time."""
    failed: list[str] = field(default_factory=list)
    """Units that the engine raised an error for. Each is dropped, and learned afresh."""
    sightings: list[Sighting] = field(default_factory=list)
    clock: int = NEVER

    def extend(self, other: "Result") -> None:
        if not len(self.rows) and len(other.rows):
            self.keys, self.rows = other.keys, other.rows
        elif len(other.rows):
            rows = other.rows.copy()
            rows["series"] += len(self.keys)
            self.keys = self.keys + other.keys
            self.rows = np.concatenate([self.rows, rows])
        self.events += other.events
        self.refused += other.refused
        self.retired += other.retired
        self.dropped += other.dropped
        self.refits += other.refits
        self.ignored += other.ignored
        self.failed += other.failed
        self.sightings += other.sightings
        self.clock = max(self.clock, other.clock)


_no_times: Callable[[], NDArray] = partial(np.empty, 0, np.int64)
_no_values: Callable[[], NDArray] = partial(np.empty, 0, np.float64)


@dataclass(frozen=True, slots=True)
class Description:
    """What has been learned about one series, for people."""

    step: int
    seasons: tuple[int, ...]
    counter: bool
    points: int
    history_time: NDArray[np.int64] = field(default_factory=_no_times)
    history_value: NDArray[np.float64] = field(default_factory=_no_values)
    """The coarse history that seasons are fitted on; NaN where nothing was learned."""
    history_width: int = 0
    history_low: NDArray[np.float64] = field(default_factory=_no_values)
    history_high: NDArray[np.float64] = field(default_factory=_no_values)
    """The length of one of its bins, and each bin's extremes."""
    ahead_time: NDArray[np.int64] = field(default_factory=_no_times)
    ahead_expected: NDArray[np.float64] = field(default_factory=_no_values)
    ahead_lower: NDArray[np.float64] = field(default_factory=_no_values)
    ahead_upper: NDArray[np.float64] = field(default_factory=_no_values)
    """The forecast and its band for about the next day."""
    channels: tuple[str, ...] = ()
    """The keys of the series that a group, fleet or mix is made of; the first 50."""
    unit: str = ""
    """As its source declares it."""
