"""The combiner: a small network that turns rarity and size into the score.

Its weights for rarities and sizes are never negative, so more of either never lowers the score.
`make train` rebuilds them.
"""

import json
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel
from monitor.core.records import Single, Singles, dtype_of
from monitor.core.scores import Row
from monitor.engine.scoring.rarity import GRID, SIGNALS, VIEWS, Query, Window

INPUTS, UNITS = 64, 24
"""The most that there is room for, and the size of the one hidden layer."""
BENDS = np.resize(np.array([1, -1, 0, 0, 0, 0], np.float32), UNITS)
"""A unit adds evidence once its sum is high (1), holds back while it is low (-1), or levels off both ways."""
ODDS_A_DOUBLING = 5.0
"""The score is 1 at even odds, and doubles as their logarithm grows by this."""
LARGE = 10.0
"""Beyond this, the score grows only as the logarithm does."""
LARGEST = 6.0
"""No size counts for more bits than this, or a series with next to no noise would page for its habits."""
FAR = 4.0
"""The input `far` is how much more than this the point lies beyond its nearest blocks."""
_VIEWS = ("point", "stretch", "manner")
DETECTORS = {
    "lof": (*(f"{reading}_{view}" for view in _VIEWS for reading in ("lof", "reach")), "far"),
    "iforest": ("iforest",),
}
"""The first inputs, by the detector that gives them."""


class Scorer(Query):
    """The weights, and room to work in. One serves a whole pool."""

    inputs: Annotated[Singles, INPUTS]
    sums: Annotated[Singles, UNITS]
    weights: Annotated[Singles, UNITS, INPUTS]
    biases: Annotated[Singles, UNITS]
    outputs: Annotated[Singles, UNITS]
    bends: Annotated[Singles, UNITS]
    direct: Annotated[Singles, INPUTS]
    bias: Single
    rarest: Single  # the highest rarity of a signal, or 0
    width: int  # `INPUTS`; a loop of fixed length would be unrolled, and not vectorised


class Combiner(NamedTuple):
    """As a compiled loop takes it."""

    scorers: NDArray
    trace: NDArray
    """For training: it gets the inputs of each row."""

    @classmethod
    def of(cls, weights: dict[str, Any], used: Collection[str] = tuple(DETECTORS)) -> "Combiner":
        """The inputs of a detector that is not `used` are held at their typical values."""
        scorers = np.zeros(1, dtype_of(Scorer))
        scorer, scorers["width"], scorers["bends"] = scorers[0], INPUTS, BENDS
        for name in ("biases", "outputs", "bias"):
            scorer[name] = weights[name]
        unused = [name for detector, names in DETECTORS.items() if detector not in used for name in names]
        for place, (name, each) in enumerate(weights["inputs"].items()):
            if name in unused:
                scorer["biases"] += each["typical"] * np.float32(each["weights"])
                scorer["bias"] += each["typical"] * each["direct"]
            else:
                scorer["weights"][:, place], scorer["direct"][place] = each["weights"], each["direct"]
        return cls(scorers, np.empty((0, 0), np.float32))


@cache
def trained(name: str) -> dict[str, Any]:
    return json.loads(files(__package__).joinpath(f"{name}.json").read_bytes())


def rarity_inputs(signals: Sequence[str]) -> tuple[str, ...]:
    """The names of what `show_rarity` fills in."""
    return (*DETECTORS["lof"], *DETECTORS["iforest"], *signals, *(f"rare_{name}" for name in signals))


@kernel
def show_rarity(window: Window, scorer: Scorer, row: Row, rarities: NDArray) -> int:
    """Pass the answered query to the first inputs, the row and `rarities`. Gives the next input's place."""
    inputs, at = scorer.inputs, 2 * VIEWS + 2
    row.lof, row.iforest, inputs[at - 2] = 0.0, scorer.isolation, 0
    for view in range(VIEWS):
        row.lof = max(row.lof, scorer.factors[view])
        inputs[at - 2] = max(inputs[at - 2], scorer.distances[view] - FAR)
        inputs[2 * view], inputs[2 * view + 1] = bits(scorer.factors[view] - 1), scorer.distances[view]
    inputs[at - 1], scorer.rarest = scorer.isolation, 0.0
    for signal in range(SIGNALS):
        rarities[signal] = max(scorer.signals[signal] - window.usual[signal] / GRID, -1.0)
        inputs[at + signal] = min(scorer.signals[signal], LARGEST)
        inputs[at + SIGNALS + signal] = min(rarities[signal], LARGEST)
        scorer.rarest = max(scorer.rarest, rarities[signal])
    return at + 2 * SIGNALS


@vector_kernel
def combine(scorer: Scorer) -> float:
    """The score for `scorer.inputs`."""
    odds = np.float32(scorer.bias)
    for unit in range(UNITS):
        total = scorer.biases[unit]
        for place in range(scorer.width):
            total += scorer.inputs[place] * scorer.weights[unit, place]
        scorer.sums[unit] = total
    for place in range(scorer.width):
        odds += scorer.inputs[place] * scorer.direct[place]
    for unit in range(scorer.width * UNITS // INPUTS):
        total, bend = scorer.sums[unit], scorer.bends[unit]
        root = np.sqrt(np.float32(1) + total * total)
        odds += scorer.outputs[unit] * (total + bend * root if bend else (total + total) / root)
    doublings = float(odds) / ODDS_A_DOUBLING
    if doublings > 0:  # the network has made up its mind, but people want to know how large it is
        doublings *= 1 + scorer.rarest / ODDS_A_DOUBLING
    return np.exp2(doublings) if doublings < np.log2(LARGE) else LARGE * (1 + doublings - np.log2(LARGE))


@kernel
def leave_trace(scorer: Scorer, trace: NDArray, at: int) -> None:
    for place in range(trace.shape[1]):
        trace[at, place] = scorer.inputs[place]


@kernel
def bits(size: float) -> float:
    """The scale of every signal: 0 for nothing, and one more for each doubling of a large size."""
    return np.float64(np.log2(np.float32(1 + min(size, 1e30)))) if size > 0 else 0.0
