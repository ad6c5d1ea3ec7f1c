"""A sum that members coming and going do not move by themselves.

While one pod hands over to another, it is not known which of them count: the old one may only be
late, and the others' values may still include the new one's share. If some choice among the doubtful
members explains a change, no point is made. If none does, the change is real and is reported.
"""

from typing import Any

import numpy as np

from monitor.core.jit import kernel

MEMORY = [
    ("anchor", np.float64),  # about the last sum that was reported
    ("usual_change", np.float64),  # the mean, from one window to the next
    ("changes", np.uint8),
    ("withheld", np.uint8),
    ("has_turnover", np.bool_),
    ("waited", np.bool_),
]

_UNUSUAL = 3.0
"""In usual changes."""
_CHANGES_REMEMBERED = 30
_ROUNDING = 1e-9
_SLIGHT_DOUBT = 0.1
_PULL = 0.45
"""Under a half, so that a guess that is wrong by one member changes nothing."""
_MOST_WITHHELD = 10
_CREEP = 0.25
_LARGEST_HANDOVER = 0.6
"""The share of a sum that a handover can seem to move: a little more than when one member becomes two."""


@kernel
def start_afresh(memory: Any) -> None:
    memory.anchor, memory.usual_change, memory.changes = np.nan, 0.0, 0


@kernel
def steady_sum(tally: Any, memory: Any, complete: bool) -> float:
    """A window's sum, or NaN when it cannot be told. `complete` is false while a new pool fills."""
    anchor = memory.anchor
    if np.isnan(anchor):
        if complete or not tally.unrated:
            memory.anchor = tally.sum * (1 + tally.unrated / tally.present)
        return memory.anchor
    total, doubtful, explained = _nearest_choice(tally, anchor)
    change = abs(total - anchor)
    unusual = change > _UNUSUAL * memory.usual_change + _ROUNDING * abs(anchor)
    # Load moves before the member that took it is first seen. Where that has happened before, look twice.
    memory.has_turnover |= tally.arrived > 0 and tally.gone > 0
    suspect = unusual and memory.has_turnover and change < _LARGEST_HANDOVER * abs(anchor)
    memory.waited = suspect and not memory.waited
    if complete and abs(doubtful) <= _SLIGHT_DOUBT * abs(tally.certain):
        _learn(memory, change)
    if unusual and explained:
        memory.withheld = min(memory.withheld + 1, _MOST_WITHHELD)
        if memory.withheld == _MOST_WITHHELD:  # lasting doubt must not silence the sum
            memory.anchor += _CREEP * (total - anchor)
        return np.nan
    if memory.waited:
        return np.nan
    memory.anchor, memory.withheld = total, 0
    return total


@kernel
def _nearest_choice(tally: Any, anchor: float) -> tuple[float, float, bool]:
    """The possible sum nearest to the anchor, how much is in doubt, and whether that covers the anchor."""
    vacancies = max(tally.gone - tally.arrived, 0.0)
    doubts = tally.doubts + tally.unrated + vacancies
    doubtful = tally.doubtful + tally.unrated * tally.largest
    doubtful += tally.gone_sum * vacancies / tally.gone if vacancies else 0.0
    if doubtful == 0:
        return tally.certain, 0.0, False
    share = (anchor - tally.certain) / doubtful
    # Where members are always in doubt, the anchor alone would make the sum stick and then jump.
    replaced = min(tally.overdue, tally.newcomers + tally.unrated)
    guess = tally.sum * (1 + (tally.unrated - replaced) / tally.present)
    aim = share + _PULL * (guess - anchor) / doubtful
    counted = np.rint(min(max(aim, 0.0), 1.0) * doubts)
    # Members are sampled at different moments, so load that moves between them is miscounted a little.
    margin = 1 / doubts if tally.arrived or tally.unrated else 0.0
    return tally.certain + doubtful * counted / doubts, doubtful, -margin < share < 1 + margin


@kernel
def _learn(memory: Any, change: float) -> None:
    if memory.changes == _CHANGES_REMEMBERED and memory.usual_change:
        change = min(change, _UNUSUAL * memory.usual_change)  # an incident is not the usual
    memory.changes = min(memory.changes + 1, _CHANGES_REMEMBERED)
    memory.usual_change += (change - memory.usual_change) / memory.changes
