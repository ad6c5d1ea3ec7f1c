"""What a group and each of its channels remember."""

import numpy as np

from monitor.detectors.forest import forest_fields
from monitor.engine.composite.frames import FRAMED_HEAD, FRAMED_MEMBER
from monitor.engine.runtime.lifecycle import layout

MEMORY = 1024
"""Frames remembered."""

FEATURES = 4
LEVEL, RESIDUAL, JUMP, JITTER = range(FEATURES)
"""A channel's value; that less its forecast; that less its own recent average; and its recent unrest."""
VIEWS = 2
"""Relations are sought among the levels, and among the residuals."""
SPANS = 2
"""A departure from a relation is measured at once, and averaged over the last few frames."""
RUN_UP = 8
"""Frames that an averaged departure waits before it calibrates, in case it is leading up to an incident."""
SUBSPACE = 32
"""The most channels that LOF and the forest look at. They see all features but the level."""
TREES, TREE_HEIGHT = 32, 6

GROUP = layout(
    *FRAMED_HEAD,
    ("remembered", np.int64),  # frames so far; the memory is a ring
    ("remembered_at", np.int64),
    ("trusted", np.uint8, (MEMORY,)),  # an anomaly's frames are not, unless it becomes the new normal
    ("remembered_before", np.int64),  # the latest incident
    ("learned", np.int64),  # trusted frames so far
    ("fitted_on", np.int64),  # `learned` at the last fit
    ("sample", np.int64),  # the frames in that fit
    ("subspace", np.int64, (SUBSPACE,)),  # slots
    ("subspace_size", np.int64),
    ("k_distances", np.float32, (MEMORY,)),
    *forest_fields(TREES, TREE_HEIGHT, np.int8, np.int16),
    ("by_relations", np.float64),
    ("by_neighbours", np.float64),
    ("mahalanobis", np.float64),
    ("covered", np.bool_),  # the open incident is one that a channel has paged for by itself
    transient=["k_distances", "by_relations", "by_neighbours", "mahalanobis"],
)

CHANNEL = layout(
    *FRAMED_MEMBER,
    ("memory", np.float32, (FEATURES, MEMORY)),  # NaN where it was missing
    ("anchor", np.float64),  # levels are offsets from it
    ("features", np.float64, (FEATURES,)),
    ("age", np.int64),  # in frames
    ("bias", np.float64),  # of its forecast
    ("forecast_used", np.bool_),
    ("last_residual", np.float64),
    ("recent_residual", np.float64),
    ("recent_level", np.float64),
    ("centre", np.float64, (FEATURES,)),
    ("scale", np.float64, (FEATURES,)),
    ("inflation", np.float64, (VIEWS,)),  # of a departure's usual size; 0 where it is not judged
    ("departure", np.float64, (VIEWS, SPANS)),  # in standard deviations
    ("run_up", np.float64, (VIEWS, RUN_UP)),  # a ring; 0 is empty
    ("level_gap", np.float64),  # its distance from what the other levels suggest
    ("strain", np.float64),  # its largest departure over the limit
    ("predicted", np.float64),  # by the other channels
    ("oddness", np.float64),  # its part in what LOF and the forest saw
    ("fitted", np.bool_),
    ("related", np.bool_),  # the others explain much of its residual
    ("present", np.bool_),
    ("excused", np.bool_),
    ("may_cover", np.bool_),  # it is also judged alone, at no lower a severity
    transient=["strain", "predicted", "oddness", "may_cover"],
    scored=False,
)
