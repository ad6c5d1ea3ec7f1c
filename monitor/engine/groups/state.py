"""What a group and each of its channels remember."""

import numpy as np

from monitor.detectors.forest import forest_fields
from monitor.engine.composite.frames import FramedHead, FramedMember
from monitor.engine.groups.habits import HABITS
from monitor.engine.runtime.lifecycle import layout_of

MEMORY = 1024
"""Frames remembered."""
FEATURES = 2
LEVEL, UNREST = range(FEATURES)
"""A channel's value, and the recent average size of its changes."""
FINDINGS = 3
BY_BREADTH, BY_RELATIONS, BY_UNREST = range(FINDINGS)
LASTING = 4
"""A departure from a relation must last this many frames."""
CORE = 32
"""The most channels that breadth and unrest are measured over."""
TREES, TREE_HEIGHT = 32, 6

GROUP = layout_of(
    FramedHead,
    ("remembered", np.int64),  # frames so far; the memory is a ring
    ("remembered_at", np.int64),
    ("trusted", np.uint8, (MEMORY,)),  # an anomaly's frames are not, unless it becomes the new normal
    ("remembered_before", np.int64),  # the latest incident
    ("learned", np.int64),  # trusted frames so far
    ("fitted_on", np.int64),  # `learned` at the last fit
    ("sample", np.int64),  # the frames in that fit
    ("core", np.int64, (CORE,)),  # slots
    ("core_size", np.int64),
    ("correlated", np.int64),  # the first so many count towards breadth; the rest would only dilute it
    ("k_distances", np.float32, (MEMORY,)),
    *forest_fields(TREES, TREE_HEIGHT, np.int8, np.int16),
    ("relation_habits", HABITS),
    ("unrest_habits", HABITS),
    ("findings", np.float64, (FINDINGS,)),
    ("mahalanobis", np.float64),
    ("covered", np.bool_),  # the open incident is one that a channel has paged for by itself
    transient=["k_distances", "findings", "mahalanobis"],
)

CHANNEL = layout_of(
    FramedMember,
    ("memory", np.float32, (FEATURES, MEMORY)),  # NaN where it was missing
    ("anchor", np.float64),  # levels are offsets from it
    ("features", np.float64, (FEATURES,)),
    ("centre", np.float64, (FEATURES,)),
    ("scale", np.float64, (FEATURES,)),
    ("usual_move", np.float64),  # from one frame to the next
    ("move", np.float64),
    ("departed", np.bool_),  # from its own forecast, and has not come back yet
    ("onset", np.float64),  # how far it jumped from its forecast as the incident opened
    ("gap_limit", np.float64),  # of its distance from what the other channels suggest
    ("blip", np.float64),  # the largest gap of late that did not last
    ("gaps", np.float64, (LASTING,)),  # the latest first
    ("predicted", np.float64),  # by the other channels
    ("blame", np.float64, (FINDINGS,)),
    ("fitted", np.bool_),
    ("related", np.bool_),  # the others explain most of its level
    ("bursty", np.bool_),  # its unrest varies by more than its own size
    ("present", np.bool_),
    ("excused", np.bool_),
    ("may_cover", np.bool_),  # it is also judged alone, at no lower a severity
    transient=["move", "predicted", "blame", "may_cover"],
)
