"""What a category unit remembers.

Its members are the series, one for each combination of values. Weights are tallied in cells: one for
each value of each field and, where there are several fields, one for each combination, as if of one more.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import MAX_CATEGORIES
from monitor.core.records import Doubles, Int32, Record, dtype_of
from monitor.engine.composite.members import Head, Member
from monitor.engine.runtime.lifecycle import layout_of
from monitor.engine.runtime.tail import Tail

HOURS = 24


class Mix(Head):
    first: int  # the open window's first point
    time: int  # and its latest
    points: int
    evidence: float  # how many events it stands for
    window_muted: bool
    rewound: bool  # points are being read again, so a repeated time is no new event
    windows: int  # learned so far
    day: int
    shown_at: int
    recent_evidence: float
    effective: float  # the sample size that the recent mix is worth
    stranger: int  # the cell behind the latest verdict, or -1 for a shift
    shifted: int  # the field whose mix has moved most


class Field(Record):
    tail: Tail
    dissimilarity: float


class Source(Member):
    cells: Annotated[NDArray[np.int32], MAX_CATEGORIES + 1]


class Cell(Record):
    weight: float  # in the open window
    recent: float  # its share of the last few windows, times their evidence
    usual: float  # its share at this time of day
    profile: Annotated[Doubles, HOURS]
    mass: float  # the profile's sum
    last_seen: int
    familiar: int  # the windows that it was learned in, and the incidents that it began
    surprise: float
    field: Int32
    sources: Int32  # members that feed it


MIX, SOURCE, FIELD, CELL = layout_of(Mix), layout_of(Source), dtype_of(Field), dtype_of(Cell)
