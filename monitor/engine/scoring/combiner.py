"""The combiner: a small network that turns rarity and size into the score.

Its weights for rarities and sizes are never negative, so more of either never lowers the score.
`make train` rebuilds them.
"""

import json
from collections.abc import Collection
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel
from monitor.core.records import Single, Singles, dtype_of
from monitor.core.scores import Row
from monitor.engine.scoring.window import GRID, NOTHING, SIGNALS, VIEWS, Query, Window, take_logarithms

INPUTS, UNITS = 64, 48
"""The most that there is room for, and the size of the one hidden layer."""
BENDS = np.resize(np.array([1, -1, 0, 0, 0, 0], np.float32), UNITS)
"""A unit adds evidence once its sum is high (1), holds back while it is low (-1), or levels off both ways."""
ODDS_A_DOUBLING = 4.0
"""The score is 1 at even odds, and doubles as their logarithm grows by this."""
LARGE = 10.0
"""Beyond this, the score grows only as the logarithm does."""
LARGEST = 6.0
"""No input counts for more doublings, or a series with next to no noise would page for its habits."""
FAR = 3.0
"""The input `lof_far` is by how much more than this the point exceeds its nearest blocks."""

COMPARED, PEAKS = (0, 2, 4), ("highest", "latest", "open")
"""These signals are also compared with these peaks: of the window, its latest blocks and the open one."""
_PLAIN = 2 * VIEWS + len(PEAKS) * len(COMPARED) + 1
"""So many inputs are in doublings already. The others are given as sizes, and their logarithms count."""
RARITIES = _PLAIN + VIEWS + 1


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
    rarest: Single  # the highest coordinate, in doublings
    width: int  # `INPUTS`; a loop of fixed length would be unrolled, and not vectorised


class Combiner(NamedTuple):
    """As a compiled loop takes it."""

    scorers: NDArray
    trace: NDArray
    """For training: it gets the inputs of each row."""

    @classmethod
    def of(cls, weights: dict[str, Any], used: Collection[str] = ("lof", "iforest")) -> "Combiner":
        """The inputs of a detector that is not `used` are held at their typical values."""
        scorers = np.zeros(1, dtype_of(Scorer))
        scorer, scorers["width"], scorers["bends"], scorers["floors"] = scorers[0], INPUTS, BENDS, 1
        for name in ("biases", "outputs", "bias"):
            scorer[name] = weights[name]
        for place, (name, each) in enumerate(weights["inputs"].items()):
            if detector_of(name) in (None, *used):
                scorer["weights"][:, place], scorer["direct"][place] = each["weights"], each["direct"]
            else:
                scorer["biases"] += each["typical"] * np.float32(each["weights"])
                scorer["bias"] += each["typical"] * each["direct"]
        return cls(scorers, np.empty((0, 0), np.float32))


@cache
def trained(name: str) -> dict[str, Any]:
    return json.loads(files(__package__).joinpath(f"{name}.json").read_bytes())


def detector_of(name: str) -> str | None:
    """Which one gives the input with this name."""
    return next((detector for detector in ("lof", "iforest") if name.startswith(detector)), None)


@kernel
def show_rarity(window: Window, scorer: Scorer, row: Row, rarities: NDArray) -> None:
    """Pass the answered query to the first inputs, the row and `rarities`."""
    inputs, furthest, factor = scorer.inputs, 0.0, 0.0
    for view in range(VIEWS):
        furthest, factor = max(furthest, scorer.beyond[view]), max(factor, scorer.factors[view])
        inputs[2 * view], inputs[2 * view + 1] = scorer.distances[view], scorer.beyond[view]
        inputs[_PLAIN + view] = max(scorer.factors[view], 1.0)
    for place, signal in enumerate(COMPARED):
        code, at = scorer.codes[signal], 2 * VIEWS + len(PEAKS) * place
        inputs[at] = (code - window.highest[signal]) / GRID
        inputs[at + 1] = (code - window.latest[signal]) / GRID
        inputs[at + 2] = (code - max(window.open_peaks[signal] + NOTHING, window.usual[signal])) / GRID
    inputs[_PLAIN - 1], inputs[_PLAIN + VIEWS] = max(furthest - FAR, 0.0), scorer.isolation
    row.lof, row.iforest, scorer.rarest = factor, scorer.isolation, 0.0
    for signal in range(SIGNALS):
        rarities[signal] = scorer.point[signal]
        scorer.rarest = max(scorer.rarest, scorer.signals[signal] - window.usual[signal] / GRID)


@vector_kernel
def combine(scorer: Scorer) -> float:
    """The score for `scorer.inputs`, which are left as the network saw them."""
    inputs, odds = scorer.inputs, np.float32(scorer.bias)
    take_logarithms(inputs[_PLAIN:])
    for place in range(scorer.width):
        inputs[place] = min(max(inputs[place], np.float32(-LARGEST)), np.float32(LARGEST))
        odds += inputs[place] * scorer.direct[place]
    weights, sums = scorer.weights, scorer.sums
    for unit in range(0, UNITS, 4):  # four sums at once do not wait for each other
        a = b = c = d = np.float32(0)
        for place in range(scorer.width):
            size = inputs[place]
            a, b = a + size * weights[unit, place], b + size * weights[unit + 1, place]
            c, d = c + size * weights[unit + 2, place], d + size * weights[unit + 3, place]
        sums[unit], sums[unit + 1], sums[unit + 2], sums[unit + 3] = a, b, c, d
    for unit in range(scorer.width * UNITS // INPUTS):
        total, bend = sums[unit] + scorer.biases[unit], scorer.bends[unit]
        root = np.sqrt(np.float32(1) + total * total)
        odds += scorer.outputs[unit] * (total + bend * root if bend else (total + total) / root)
    doublings = float(odds) / ODDS_A_DOUBLING
    if doublings > 0:  # the network has made up its mind, but people want to know how large it is
        doublings = min(doublings * (1 + scorer.rarest / FAR), max(scorer.rarest - 1, 0.5))
    return np.exp2(doublings) if doublings < np.log2(LARGE) else LARGE * (1 + doublings - np.log2(LARGE))


@kernel
def leave_trace(scorer: Scorer, trace: NDArray, at: int) -> None:
    for place in range(trace.shape[1]):
        trace[at, place] = scorer.inputs[place]
