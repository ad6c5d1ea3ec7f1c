"""Everything that is kept about one series, as one record."""

import numpy as np

from monitor.engine.runtime.incidents import INCIDENT
from monitor.engine.runtime.lifecycle import Scored, layout_of
from monitor.engine.runtime.policy import Rule
from monitor.engine.series.forecast.expect import EXPECTATION, LEVEL
from monitor.engine.series.forecast.history import HISTORY
from monitor.engine.series.forecast.plan import PLAN
from monitor.engine.series.judge import WARM_UP
from monitor.engine.series.signals.familiar import DEPARTURES
from monitor.engine.series.signals.measure import TRACKERS
from monitor.engine.series.signals.score import EVIDENCE
from monitor.engine.series.signals.spread import SPREAD
from monitor.engine.series.signals.tails import TAILS


class SeriesRule(Rule):
    plugged: bool
    use_lof: bool
    use_forest: bool
    use_features: bool


class Series(Scored):
    rule: SeriesRule


SERIES = layout_of(
    Series,
    ("seed", np.int64),
    ("points", np.int64),  # learned since the model was begun
    ("warm_points", np.int64),  # of the warm-up, which a change of step repeats
    ("disturbed_points", np.int64),  # in a row
    ("asked_at", np.int64),  # the point that plug-ins last answered for
    ("dead_below", np.float64),  # 0 unless the series has collapsed
    ("absent", np.float64),  # what was expected in the present run of zeros
    ("absent_unpaged", np.float64),  # the part of that before it paged
    ("usual_absence", np.float64),
    ("forest_editions", np.int64, (2,)),  # by side, the latest that a forest was grown for
    ("new_forests", np.int64),  # since they were last counted
    ("new_step", np.bool_),
    ("episode", INCIDENT),  # of the score before rules apply; it governs learning
    ("expected", EXPECTATION),
    ("evidence", EVIDENCE),
    ("level", LEVEL),
    ("trackers", TRACKERS),
    ("spread", SPREAD),
    ("tails", TAILS),
    ("departures", DEPARTURES),
    ("first_residuals", np.float64, (WARM_UP,)),
    ("plan", PLAN),
    ("history", HISTORY),
    transient=["seed", "expected"],
)
