"""The names of the combiners' inputs, in the order in which each `weigh` fills them in."""

from typing import NamedTuple

from monitor.engine.groups import signals as groups
from monitor.engine.scoring.combiner import COMPARED, PEAKS
from monitor.engine.scoring.window import EDGES
from monitor.engine.series import signals as series


class Inputs(NamedTuple):
    rising: tuple
    """The score rises with these."""
    context: tuple


def _rarities(signals):
    """What `show_rarity` fills in. A view is called after its first signal."""
    views = [signals[first] for first in EDGES[:-1]]
    return (
        *(f"lof_{reading}_{view}" for view in views for reading in ("distance", "beyond")),
        *(f"{signals[signal]}_over_{peak}" for signal in COMPARED for peak in PEAKS),
        "lof_far",
        *(f"lof_factor_{view}" for view in views),
        "iforest",
    )


_SIZES = """
    jump residual pair distance_over_spread jump_over_spread distance_over_jumps jump_held distance_over_swing
    distance_over_bulge excess_over_swing extent_over_swing jump_over_swing held_over_swing fold grains missed
    age points
"""
_CONTEXT = "side step daily changing smooth room pages rough lively leap_tail height_tail skew"

INPUTS = {
    "series": Inputs(
        (*_rarities(series.NAMES), *series.NAMES[series.HELD :], *_SIZES.split()), tuple(_CONTEXT.split())
    ),
    "groups": Inputs((*_rarities(groups.NAMES), *groups.NAMES, "frames", "unprecedented"), ("width",)),
}
"""Groups come second, since their channels are scored by the series' combiner."""
