"""What a group and each of its channels remember."""

from typing import Annotated

from monitor.core.records import Bytes, Doubles, Singles, dtype_of
from monitor.engine.composite.members import FramedHead, FramedMember
from monitor.engine.scoring.window import SIGNALS, Window
from monitor.engine.series.forecast.precedents import TIMES

MEMORY = 1024
"""Frames remembered, to fit the relations on."""
DAY_BINS = 48
LASTING = 4
"""A departure from a relation must last this many frames."""


class Group(FramedHead):
    remembered: int  # frames so far; the memory is a ring
    remembered_at: int
    trusted: Annotated[Bytes, MEMORY]  # an anomaly's frames are not, unless it becomes the new normal
    remembered_before: int  # the latest incident
    learned: int  # trusted frames so far
    fitted_on: int  # `learned` at the last fit
    sample: int  # the frames in that fit
    window: Window
    recent: Annotated[Doubles, 2, LASTING]  # of two signals, the latest first
    unrest: float
    past_rarities: Annotated[Singles, (TIMES + 1) * DAY_BINS]  # a ring of each half hour's highest
    bin: int  # the latest of those
    rarities: Annotated[Bytes, SIGNALS]
    mahalanobis: float
    diverged: bool  # a broken relation is the plainest account of the latest frame
    covered: bool  # the open incident is one that a channel has paged for by itself


class Channel(FramedMember):
    levels: Annotated[Singles, MEMORY]  # less the anchor; NaN where it was missing
    anchor: float
    centre: float
    scale: float
    gap_limit: float  # of its distance from what the other channels suggest
    gaps: Annotated[Doubles, LASTING]  # the latest first
    predicted: float  # by the other channels
    strain: float  # its lasting gap, as a multiple of the limit
    stray: float  # its distance from its own forecast, where the band's edge is 1
    slope: float  # of that, from one frame to the next
    usual_move: float  # the change in that slope
    fitted: bool
    related: bool  # the others explain most of its level
    present: bool
    excused: bool
    accepted: bool  # its own incident goes on, but the group has taken it for the new normal
    may_cover: bool  # it is also judged alone, at no lower a severity


GROUP, CHANNEL = dtype_of(Group), dtype_of(Channel)
