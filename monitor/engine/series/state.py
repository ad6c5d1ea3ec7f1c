"""Everything that is kept about one series, as one record."""

from collections.abc import Sequence
from typing import Annotated

from monitor.core.records import Doubles, Pair, Record, Singles
from monitor.engine.runtime.incidents import Incident
from monitor.engine.runtime.lifecycle import Scored, layout_of
from monitor.engine.runtime.policy import Rule
from monitor.engine.scoring.rarity import SIGNALS, Window
from monitor.engine.series.forecast.history import History
from monitor.engine.series.forecast.plan import Plan
from monitor.engine.series.forecast.repeats import Repeats

WARM_UP = 24
HELD_POINTS = 6
"""A lone spike or a short pause is over before so many points, however far it goes."""


class SeriesRule(Rule):
    plugged: bool
    use_features: bool


class Level(Record):
    offset: float  # how far the series' level lies from the plan's
    moved_at: int  # the latest new normal
    moved_by: float
    # The residual during an anomaly: two averages, and its mean deviation.
    quick: float
    slow: float
    wobble: float


class Expectation(Record):
    """Each pair is for the side below and the side above."""

    value: float
    planned: float  # the same without the offset
    weight: float  # how much of the offset applies at this time of day
    leeway: Pair
    noise: Pair
    jump_noise: float
    profile: Annotated[Doubles, 3]  # the plan's share in those three


class Spread(Record):
    """How much the series varies. Each pair is for the residual and for the jump."""

    points: int
    scale: Pair  # their mean size over days, where the plan's noise is 1
    recent: Pair  # and over the last points, in units of noise
    grain: float  # the finest change that counts
    least_change: float
    changing: float  # the share of points that differ from the one before
    mean: float  # of the value
    swing: float  # its mean deviation
    height: float  # the unit of the signal of that name, which follows the swing


class Trackers(Record):
    """What the signals need of the points before."""

    outside: Annotated[Singles, HELD_POINTS]  # a ring of how far each lay outside its leeway
    lasting: float  # their average
    run: int  # points in a row on one side, negative below
    pair: float  # the lesser of the last two
    unrest: float  # an average of the jumps
    repeats: int  # -1 once standing still has become normal
    absent: float  # what was expected in the present run of zeros
    missed: float  # of a job that is owed
    jump: float
    displaced: int  # the side of a departure that began with a jump or an alert, as -1 or 1; or 0
    plain_jump: float  # its size with no allowances
    fast: float  # an average of the residual
    before: float  # `fast` when the series was last in its place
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
    rarities: Annotated[Singles, SIGNALS]  # of the latest point's signals, for its explanation
    leader: int  # the rarest of them
    windows: Annotated[Sequence[Window], 2]  # for the side below and the side above
    first_residuals: Annotated[Doubles, WARM_UP]
    plan: Plan
    history: History


SERIES = layout_of(Series, transient=["seed", "expected"])
