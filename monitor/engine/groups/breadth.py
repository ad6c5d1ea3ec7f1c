"""Do many channels depart from their own forecasts at once? Each has a single-series model for that."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.groups.state import BY_BREADTH

MANY = 1 / 3
"""Of the correlated channels, and at least two."""
LIMIT = 1.4
"""Of their own scores. Channels that move together also stray together, so that agreement proves little."""
SUDDEN = 4.0
"""In usual moves."""


@kernel
def judge_breadth(head: Any, channels: NDArray) -> tuple[float, bool]:
    """The score that many channels reach by themselves, and whether as many are in an incident."""
    scores, seen, firing = np.zeros(head.correlated), 0, 0
    for place in range(head.correlated):
        channel = channels[head.core[place]]
        if channel.present and channel.fitted:
            scores[place], seen = channel.own_score, seen + 1
            if head.incident.firing and channel.onset:
                left = (channel.value - channel.expected) / channel.onset
                scores[place] = max(scores[place], LIMIT * min(2 * left, 1.0))
            firing += channel.firing_alone and channel.own_score > 1
    many = max(np.ceil(MANY * seen), 2)
    reached = 0.0
    for score in scores:
        if score > reached:
            as_high = 0
            for other in scores:
                as_high += other >= score
            reached = score if as_high >= many else reached
    for channel in channels:
        if channel.present and channel.fitted and channel.own_score >= min(reached, 1.0):
            channel.blame[BY_BREADTH] = ((channel.value - channel.expected) / channel.usual_move) ** 2
    return reached / LIMIT, firing >= many


@kernel
def note_onset(channels: NDArray) -> None:
    """Channels that jump as an incident opens keep it open until they are most of the way back.

    Otherwise it could end while they are still away, and their return would page again.
    """
    for channel in channels:
        departure = channel.value - channel.expected
        jumped = min(abs(departure), channel.move * np.sign(departure)) > SUDDEN * channel.usual_move
        channel.onset = departure if channel.present and channel.fitted and jumped else 0.0
