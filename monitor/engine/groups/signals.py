"""A frame's signals, from what each channel's own model makes of it.

Some are means over all channels and some are the highest few, so that an incident shows whether it is slight
and wide or strong and narrow.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.core.scores import Row
from monitor.engine.groups.state import LASTING, Channel, Group
from monitor.engine.scoring.combiner import Scorer, bits, combine, rarity_inputs, show_rarity
from monitor.engine.scoring.rarity import ask

NAMES = ("moves", "breadth", "scores", "brief", "unrest", "relation", "first", "second", "fourth", "gap")
MOVES, BREADTH, SCORES, BRIEF, UNREST, RELATION, FIRST, SECOND, FOURTH, GAP = range(len(NAMES))
RISING, CONTEXT = (*rarity_inputs(NAMES), "frames"), ("width",)
"""The combiner's inputs: those that the score rises with, and the others."""

GAIN = 4.0
"""Means over channels vary little, so they are magnified."""
MOVE_FRAMES, UNREST_FRAMES = 500, 8
"""The lengths of two averages: a channel's usual move, and the group's unrest."""
LEAST_MOVE, MOST_MOVES = 0.05, 8.0
"""No usual move is less than this share of the band, and no move counts as more than so many usual ones."""


@kernel
def measure(head: Group, channels: NDArray, gap: float, scorer: Scorer) -> int:
    """Fill in the signals. `gap` is the largest of this frame alone. Gives the number of channels seen."""
    signals, highest, seen = scorer.signals, scorer.sums, 0
    moves = breadth = scores = relation = 0.0
    for rank in range(LASTING):
        highest[rank] = 0
    for channel in channels:
        if channel.present:
            seen, move = seen + 1, _move(head, channel)
            if channel.excused or channel.accepted:
                continue
            moves, breadth = moves + bits(move), breadth + bits(min(abs(channel.own_stray), MOST_MOVES))
            score, relation = channel.own_score, max(relation, channel.strain)
            scores += min(score, 2.0) ** 2
            for rank in range(LASTING):
                highest[rank], score = max(highest[rank], score), min(highest[rank], score)
    moves, breadth, least = moves / max(seen, 1), breadth / max(seen, 1), np.inf
    for age in range(LASTING - 1, -1, -1):
        head.breadths[age] = head.breadths[age - 1] if age else breadth
        least = min(least, head.breadths[age])
    head.unrest += (moves - head.unrest) / UNREST_FRAMES
    signals[MOVES], signals[BREADTH], signals[BRIEF] = GAIN * moves, GAIN * breadth, GAIN * least
    signals[SCORES], signals[UNREST] = (
        bits(GAIN * GAIN * scores / max(seen, 1)),
        GAIN * min(head.unrest, 2 * moves),
    )
    signals[RELATION], signals[GAP] = bits(GAIN * relation), bits(GAIN * gap)
    signals[FIRST], signals[SECOND] = bits(GAIN * highest[0]), bits(GAIN * highest[1])
    signals[FOURTH] = bits(GAIN * highest[3])
    return seen


@kernel
def _move(head: Group, channel: Channel) -> float:
    """How many usual moves it has made away from its forecast. A way back is none."""
    before, channel.stray = channel.stray, channel.own_stray
    usual, step = max(channel.usual_move, LEAST_MOVE), abs(channel.stray - before)
    if not head.incident.points:
        frames = min(channel.intake.received, MOVE_FRAMES)
        channel.usual_move += (min(step, MOST_MOVES * usual) - channel.usual_move) / frames
    return min(min(step, abs(channel.stray)) / usual, MOST_MOVES)


@kernel
def weigh(head: Group, seen: int, row: Row, scorer: Scorer) -> float:
    ask(head.window, scorer)
    at = show_rarity(head.window, scorer, row, head.rarities)
    scorer.inputs[at], scorer.inputs[at + 1] = bits(min(head.window.points, 2048) / 32), bits(min(seen, 32))
    head.diverged = head.rarities[RELATION] > max(head.rarities[SECOND], head.rarities[FIRST] / 2, 0.0)
    return combine(scorer)
