"""What a category unit remembers.

Its members are the series, one for each combination of values. Weights are tallied in cells: one for
each value of each field and, where there are several fields, one for each combination, as if of one more.
"""

import numpy as np

from monitor.config.rules import MAX_CATEGORIES
from monitor.engine.composite.members import HEAD_FIELDS, MEMBER_FIELDS
from monitor.engine.runtime.lifecycle import layout
from monitor.engine.runtime.tail import TAIL

HOURS = 24

MIX = layout(
    *HEAD_FIELDS,
    ("first", np.int64),  # the open window's first point
    ("time", np.int64),  # and its latest
    ("points", np.int64),
    ("evidence", np.float64),  # how many events it stands for
    ("window_muted", np.bool_),
    ("rewound", np.bool_),  # points are being read again, so a repeated time is no new event
    ("windows", np.int64),  # learned so far
    ("day", np.int64),
    ("shown_at", np.int64),
    ("recent_evidence", np.float64),
    ("effective", np.float64),  # the sample size that the recent mix is worth
    ("stranger", np.int64),  # the cell behind the latest verdict, or -1 for a shift
    ("shifted", np.int64),  # the field whose mix has moved most
)

FIELD = np.dtype([("tail", TAIL), ("dissimilarity", np.float64)], align=True)

SOURCE = layout(*MEMBER_FIELDS, ("cells", np.int32, (MAX_CATEGORIES + 1,)), scored=False)

CELL = np.dtype(
    [
        ("weight", np.float64),  # in the open window
        ("recent", np.float64),  # its share of the last few windows, times their evidence
        ("usual", np.float64),  # its share at this time of day
        ("profile", np.float64, (HOURS,)),
        ("mass", np.float64),  # the profile's sum
        ("last_seen", np.int64),
        ("familiar", np.int64),  # the windows that it was learned in, and the incidents that it began
        ("surprise", np.float64),
        ("field", np.int32),
        ("sources", np.int32),  # members that feed it
    ],
    align=True,
)
