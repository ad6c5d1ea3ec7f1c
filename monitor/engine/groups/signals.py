"""What a group and its channels remember, and the signals that a frame gives.

Some are means over all channels and some are of the highest few, so that an incident shows whether it is
slight and wide or strong and narrow. Each is 1 for nothing.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.records import Bytes, Doubles, Singles, dtype_of
from monitor.core.scores import Row
from monitor.engine.composite.members import FramedHead, FramedMember
from monitor.engine.scoring.combiner import RARITIES, Scorer, combine, show_rarity
from monitor.engine.scoring.window import SIGNALS, Window, ask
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
    blame: float  # for the latest incident, when it fired
    fitted: bool
    related: bool  # the others explain most of its level
    present: bool
    excused: bool
    accepted: bool  # its own incident goes on, but the group has taken it for the new normal
    may_cover: bool  # it is also judged alone, at no lower a severity


GROUP, CHANNEL = dtype_of(Group), dtype_of(Channel)


NAMES = (
    *("moves", "top_moves"),
    *("scores", "first", "second"),
    *("breadth", "top_strays"),
    *("unrest", "brief"),
    *("relation", "gap", "held"),
)
"""Each line is one of LOF's views."""
MOVES, TOP_MOVES, SCORES, FIRST, SECOND, BREADTH, TOP_STRAYS, UNREST, BRIEF, RELATION, GAP, HELD = range(12)

GAIN = 4.0
"""Means over channels vary little, so they are magnified."""
TOP = 3
MOVE_FRAMES, UNREST_FRAMES = 500, 4
"""The lengths of two averages: a channel's usual move, and the group's unrest."""
LEAST_MOVE, MOST_MOVES = 0.02, 8.0
"""No usual move is less than this share of the band, and no move counts as more than so many usual ones."""
MOST_FRAMES, MOST_CHANNELS = 2048, 32
"""Beyond these, a group's age and width tell no more."""


@kernel
def measure(head: Group, channels: NDArray, gap: float, scorer: Scorer) -> int:
    """Fill in the signals. `gap` is the largest of this frame alone. Gives the number of channels seen."""
    signals, tops, seen = scorer.signals, scorer.sums, 0
    moves = breadth = scores = relation = 0.0
    for rank in range(3 * TOP):
        tops[rank] = 0
    for channel in channels:
        if channel.present:
            seen, move, stray = seen + 1, _move(head, channel), abs(channel.own_stray)
            if channel.excused or channel.accepted:
                continue
            moves += np.log2(1 + min(move, MOST_MOVES))
            breadth += np.log2(1 + min(stray, MOST_MOVES))
            scores, relation = scores + min(channel.own_score, 2.0) ** 2, max(relation, channel.strain)
            _rank(tops, 0, channel.own_score)
            _rank(tops, TOP, move)
            _rank(tops, 2 * TOP, stray)
    moves, breadth, third = moves / max(seen, 1), breadth / max(seen, 1), min(TOP, max(seen, 1)) - 1
    head.unrest += (moves - head.unrest) / UNREST_FRAMES
    signals[MOVES], signals[TOP_MOVES] = np.exp2(GAIN * moves), 1 + tops[TOP + third]
    signals[SCORES] = 1 + GAIN * GAIN * scores / max(seen, 1)
    signals[FIRST], signals[SECOND] = 1 + GAIN * tops[0], 1 + GAIN * tops[1]
    signals[BREADTH], signals[TOP_STRAYS] = np.exp2(GAIN * breadth), 1 + GAIN * tops[2 * TOP + third]
    signals[UNREST] = np.exp2(GAIN * min(head.unrest, 2 * moves))
    signals[BRIEF] = np.exp2(GAIN * _least_lately(head.recent[0], breadth))
    signals[RELATION], signals[GAP] = 1 + GAIN * relation, 1 + GAIN * gap
    signals[HELD] = 1 + GAIN * _least_lately(head.recent[1], tops[2 * TOP + min(third, 1)])
    return seen


@kernel
def _rank(tops: NDArray, first: int, size: float) -> None:
    """Enter it among the highest few, which are kept from `first` on."""
    for rank in range(first, first + TOP):
        tops[rank], size = max(tops[rank], size), min(tops[rank], size)


@kernel
def _least_lately(recent: NDArray, size: float) -> float:
    least = size
    for age in range(LASTING - 1, 0, -1):
        recent[age] = recent[age - 1]
        least = min(least, recent[age])
    recent[0] = size
    return least


@kernel
def _move(head: Group, channel: Channel) -> float:
    """How sharply it has turned against its forecast, as a multiple of its usual turn."""
    before, channel.slope, channel.stray = channel.slope, channel.own_stray - channel.stray, channel.own_stray
    usual, step = max(channel.usual_move, LEAST_MOVE), abs(channel.slope - before)
    if not head.incident.points:
        frames = min(channel.intake.received, MOVE_FRAMES)
        channel.usual_move += (min(step, MOST_MOVES * usual) - channel.usual_move) / frames
    return min(step, 4 * abs(channel.stray)) / usual  # a return to the forecast is none


@kernel
def _precedent(head: Group, rarity: float) -> float:
    """How rare a frame has been at about this time on each of the last days. This one's is noted."""
    past, now = head.past_rarities, (head.frame.time + head.rule.offset) // (DAY // DAY_BINS)
    for passed in range(max(head.bin, now - len(past)) + 1, now + 1):
        past[passed % len(past)] = 0
    head.bin, past[now % len(past)], least = now, max(past[now % len(past)], rarity), np.inf
    for day in range(1, TIMES + 1):
        then = (now - day * DAY_BINS) % len(past)
        least = min(least, max(past[then - 1], past[then], past[then + 1 - len(past)]))
    return least


@kernel
def weigh(head: Group, seen: int, row: Row, scorer: Scorer) -> float:
    """The signals have been encoded."""
    ask(head.window, scorer)
    at, rarities = RARITIES, head.rarities
    show_rarity(head.window, scorer, row, rarities)
    for signal in range(SIGNALS):
        scorer.inputs[at + signal] = np.exp2(scorer.signals[signal] / 2)  # the root, as some are very large
    scorer.inputs[at + SIGNALS] = 1 + min(head.window.points, MOST_FRAMES) / MOST_CHANNELS
    scorer.inputs[at + SIGNALS + 1] = np.exp2(-_precedent(head, scorer.rarest))
    scorer.inputs[at + SIGNALS + 2] = 1 + min(seen, MOST_CHANNELS)
    head.diverged = rarities[RELATION] > max(rarities[SECOND], rarities[FIRST] // 2)
    return combine(scorer)
