"""Everything that is kept about one series, as one record."""

from collections.abc import Sequence
from typing import Annotated

from monitor.core.records import Bytes, Pair, Record, Single, Singles, dtype_of
from monitor.engine.runtime.incidents import Incident
from monitor.engine.runtime.lifecycle import Scored
from monitor.engine.runtime.policy import Rule
from monitor.engine.scoring.window import SIGNALS, Window
from monitor.engine.series.forecast.history import History
from monitor.engine.series.forecast.jobs import Repeats
from monitor.engine.series.forecast.plan import Plan
from monitor.engine.traces import Trace

WARM_UP = 24
HELD_POINTS = 6
"""A lone spike or a short pause is over before so many points, however far it goes."""


class SeriesRule(Rule):
    plugged: bool
    use_features: bool


class Level(Record):
    offset: float  # how far the series' level lies from the plan's
    moved_at: int  # the latest new normal
    former: float  # the offset before it
    new_noise: float  # how much the series varied on its way there
    # The residual during an anomaly: two averages, and its mean deviation.
    quick: float
    slow: float
    wobble: float


class Expectation(Record):
    """Each pair is for the side below and the side above."""

    value: float
    planned: float  # the same without the offset
    trend: float  # and without the seasons
    cycle: float  # the part of the seasons that a cycle other than the day makes up
    weight: float  # how much of the offset applies at this time of day
    leeway: Pair  # the room that timing and precedents explain
    room: Pair  # and with the series' habits
    noise: Pair
    jump_noise: float
    doubt: float  # about the expected value


class Spread(Record):
    """How much the series varies. Each pair is for the residual and for the jump, in units of their noise."""

    points: int
    recent: Pair  # the mean size of the last points
    square: Pair  # the mean square of many more
    size: Pair  # between the two
    grain: float  # the finest change that counts
    least_change: float
    changing: float  # the share of points that differ from the one before
    change: Single  # the mean size of that difference
    zeros: Single  # the share of points that are 0
    mean: float  # of the value
    swing: float  # its mean deviation


class Trackers(Record):
    """What the signals need of the points before."""

    outside: Annotated[Singles, 2, HELD_POINTS]  # rings of how far each lay outside the range, in two ways
    lasting: float  # their average
    run: int  # points in a row that were plainly on one side, negative below
    unrest: float  # an average of the jumps
    repeats: int  # -1 once standing still has become normal
    absent: float  # what was expected in the present run of zeros
    displaced: int  # the side of a departure that began with a jump or a page, as -1 or 1; or 0
    plain_jump: float  # the latest jump, with no allowances
    fast: float  # an average of the residual
    before: float  # `fast` when the series was last in its place
    pages: Single  # how many incidents there have lately been
    missed: Single  # the share that is missing of a job that is owed
    last_value: float
    last_time: int


class Series(Scored):
    rule: SeriesRule
    seed: int
    points: int  # learned since the model was begun
    warm_points: int
    asked_at: int  # the point that plug-ins last answered for
    vote: float  # theirs
    dead_below: float  # 0 unless the series has collapsed
    finest_step: int  # since the last plan
    new_step: bool
    episode: Incident  # of the score before rules apply; it governs learning
    expected: Expectation
    level: Level
    repeats: Repeats
    trackers: Trackers
    spread: Spread
    rarities: Annotated[Bytes, SIGNALS]  # the latest point's coordinates, for its explanation
    windows: Annotated[Sequence[Window], 2]  # for the side below and the side above
    first_residuals: Annotated[Singles, WARM_UP]
    trace: Trace
    plan: Plan
    history: History


SERIES = dtype_of(Series)
