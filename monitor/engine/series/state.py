"""Everything that is kept about one series, as one record."""

import numpy as np

from monitor.engine.runtime.incidents import INCIDENT
from monitor.engine.runtime.policy import RULE_FIELDS
from monitor.engine.series.features import TRACKERS
from monitor.engine.series.forecast import MODEL
from monitor.engine.series.history import HISTORY
from monitor.engine.series.intake import INTAKE
from monitor.engine.series.neighbours import MEMORY
from monitor.engine.series.score import EVIDENCE
from monitor.engine.series.spread import SPREAD
from monitor.engine.series.tails import TAILS

LAYOUT_VERSION = 1
"""Stored with every record. A change to any part of `SERIES` needs a new version and a migration."""

RULE = np.dtype(
    [
        *RULE_FIELDS,
        ("plugged", np.bool_),
        ("use_lof", np.bool_),
        ("use_forest", np.bool_),
        ("use_features", np.bool_),
    ],
    align=True,
)
"""A series' policy in the form that compiled code reads."""

SERIES = np.dtype(
    [
        ("seed", np.int64),
        ("heard", np.int64),  # the stream's clock when the last point came
        ("points", np.int64),  # learned since the model was begun
        ("check_at", np.int64),  # the next look at whether to refit
        ("fitted_at", np.int64),
        ("normal_since", np.int64),  # the start of the present normal
        ("disturbed_points", np.int64),  # in a row
        ("asked_at", np.int64),  # the point that plug-ins last answered for
        ("new_step", np.bool_),
        ("retired", np.bool_),
        ("rule", RULE),
        ("intake", INTAKE),
        ("episode", INCIDENT),  # of the score before rules apply; it governs learning
        ("incident", INCIDENT),
        ("silence", INCIDENT),
        ("evidence", EVIDENCE),
        ("trackers", TRACKERS),
        ("spread", SPREAD),
        ("tails", TAILS),
        ("model", MODEL),
        ("history", HISTORY),
        ("memory", MEMORY),
    ],
    align=True,
)
