"""Everything that is kept about one series, as one record."""

import numpy as np

from monitor.engine.runtime.incidents import INCIDENT
from monitor.engine.runtime.lifecycle import layout
from monitor.engine.series.features import TRACKERS
from monitor.engine.series.forecast import MODEL
from monitor.engine.series.history import HISTORY
from monitor.engine.series.neighbours import MEMORY
from monitor.engine.series.score import EVIDENCE
from monitor.engine.series.spread import SPREAD
from monitor.engine.series.tails import TAILS

SERIES = layout(
    ("seed", np.int64),
    ("points", np.int64),  # learned since the model was begun
    ("check_at", np.int64),  # the next look at whether to refit
    ("fitted_at", np.int64),
    ("normal_since", np.int64),  # the start of the present normal
    ("disturbed_points", np.int64),  # in a row
    ("asked_at", np.int64),  # the point that plug-ins last answered for
    ("new_step", np.bool_),
    ("episode", INCIDENT),  # of the score before rules apply; it governs learning
    ("evidence", EVIDENCE),
    ("trackers", TRACKERS),
    ("spread", SPREAD),
    ("tails", TAILS),
    ("model", MODEL),
    ("history", HISTORY),
    ("memory", MEMORY),
    rule=[(name, np.bool_) for name in ("plugged", "use_lof", "use_forest", "use_features")],
    transient=["seed", "evidence", "memory.k_distances"],
)
