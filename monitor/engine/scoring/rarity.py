"""How rare a point's signals are, by LOF and an isolation forest on a sliding window of the past.

The past is cut into blocks, and the window holds each signal's peak in the latest of them. A signal's
coordinate is how far it lies above its usual peak. Most points are nowhere above that, so they are the
origin, whose scores are worked out once for each window.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import HOUR
from monitor.core.jit import kernel
from monitor.core.records import Bytes, Int32, Record, Single, Singles
from monitor.detectors.forest import forest_score, grow_forest
from monitor.engine.scoring.neighbours import BLOCKS, VIEW, Squares, View, fit_view, outlier_factor

SIGNALS, VIEWS = 10, 3
"""The first signals make LOF's views, since one that does not matter would blur the others."""
BLOCK_TIME, BLOCK_POINTS = 6 * HOUR, 6
"""A grown block spans both."""
YOUNG_BLOCKS = 24
"""Until then, so many blocks are merged in pairs."""
USUAL = 0.75
"""The usual peak is the one that this share of the blocks stay within."""
GRID = 16
"""A signal is a logarithm to base 2, and is kept as a byte in this many steps to a doubling."""
TREES, HEIGHT, SAMPLE, TRIES = 12, 4, 32, 3
FOREST_EVERY = 4
"""In blocks, which is about once a day."""


class Window(Record):
    peaks: Annotated[Bytes, SIGNALS, BLOCKS]  # a ring
    open_peaks: Annotated[Bytes, SIGNALS]
    blocks: Int32  # closed so far
    open_points: Int32
    block_points: Int32
    points: int
    # What follows from the peaks.
    fitted: Int32  # `blocks` at the time
    usual: Annotated[Bytes, SIGNALS]
    views: Annotated[Sequence[View], VIEWS]
    grown: Int32
    at_origin: Single
    features: Annotated[NDArray[np.int8], TREES, 2**HEIGHT]
    splits: Annotated[Bytes, TREES, 2**HEIGHT, 3]
    sizes: Annotated[Bytes, TREES, 2 ** (HEIGHT + 1)]


class Query(Record):
    signals: Annotated[Singles, SIGNALS]
    point: Annotated[Bytes, SIGNALS]
    factors: Annotated[Singles, VIEWS]
    distances: Annotated[Singles, VIEWS]
    isolation: Single
    squares: Squares
    columns: Annotated[Bytes, SIGNALS, BLOCKS]  # the blocks' coordinates
    forests: int  # grown since they were last counted


@kernel
def ask(window: Window, query: Query) -> None:
    """Fill in the query from its signals."""
    if window.fitted != window.blocks:
        _refit(window, query)
    point, away = query.point, 0
    for signal in range(SIGNALS):
        point[signal] = max(_code(query.signals[signal]) - int(window.usual[signal]), 0)
        away |= point[signal]
    query.isolation = window.at_origin
    if away:
        query.isolation = forest_score(window.features, window.splits, window.sizes, point, True)
    for place in range(VIEWS):
        view, first = window.views[place], VIEW * place
        factor, distance, x, y, z = view.at_origin, 0.0, point[first], point[first + 1], point[first + 2]
        if x | y | z:
            squares = query.squares[: window.blocks]
            _place_blocks(window, query, first, first + VIEW)
            factor, distance = outlier_factor(view, query.columns, first, x, y, z, squares)
        query.factors[place], query.distances[place] = factor, distance / GRID


@kernel
def admit(window: Window, query: Query) -> None:
    for signal in range(SIGNALS):
        window.open_peaks[signal] = max(window.open_peaks[signal], _code(query.signals[signal]))


@kernel
def slide(window: Window, step: int, now: bool) -> None:
    """Count a point, and close the block if it is full or is wanted `now`."""
    window.points, window.open_points = window.points + 1, window.open_points + 1
    full = max(BLOCK_TIME // max(step, 1), BLOCK_POINTS)
    length = full if window.blocks > YOUNG_BLOCKS else min(max(window.block_points, 2), full)
    if window.open_points < length and not now:
        return
    place = window.blocks % BLOCKS
    window.blocks += 1
    merge = window.blocks == YOUNG_BLOCKS and length < full
    for signal in range(SIGNALS):
        peaks = window.peaks[signal]
        peaks[place], window.open_peaks[signal] = window.open_peaks[signal], 0
        for block in range(YOUNG_BLOCKS // 2 * merge):
            peaks[block] = max(peaks[2 * block], peaks[2 * block + 1])
    if merge:
        window.blocks, window.block_points, window.grown = YOUNG_BLOCKS // 2, 2 * length, 0
    window.open_points = 0


@kernel
def rescale(window: Window, signal: int, factor: float) -> None:
    """For a signal whose unit has changed."""
    for block in range(BLOCKS):
        window.peaks[signal, block] = _rescaled(window.peaks[signal, block], factor)
    window.open_peaks[signal], window.fitted = _rescaled(window.open_peaks[signal], factor), 0


@kernel
def _rescaled(code: int, factor: float) -> int:
    return _code(np.log2(1 + factor * (np.exp2(code / GRID) - 1)))


@kernel
def _code(signal: float) -> int:
    return int(min(np.float32(GRID) * np.float32(signal) + np.float32(0.5), np.float32(255)))


@kernel
def _place_blocks(window: Window, query: Query, first: int, end: int) -> None:
    for signal in range(first, end):
        usual = window.usual[signal]
        for block in range(min(window.blocks, BLOCKS)):
            query.columns[signal, block] = max(window.peaks[signal, block], usual) - usual


@kernel
def _refit(window: Window, query: Query) -> None:
    count, window.fitted = min(window.blocks, BLOCKS), window.blocks
    for signal in range(SIGNALS):
        usual = 0
        for bit in range(7, -1, -1):  # the highest code that enough blocks reach, a bit at a time
            trial, reached = np.uint8(usual | 1 << bit), np.int32(0)
            for block in range(count):
                reached = np.int32(reached + (window.peaks[signal, block] >= trial))
            usual = int(trial) if reached > (1 - USUAL) * count else usual
        window.usual[signal], query.point[signal] = usual, 0
    _place_blocks(window, query, 0, SIGNALS)
    for place in range(VIEWS):
        fit_view(window.views[place], query.columns, VIEW * place, query.squares[:count])
    if not window.grown or window.blocks >= window.grown + FOREST_EVERY:
        window.grown, query.forests = window.blocks, query.forests + 1
        grow_forest(
            window.features, window.splits, window.sizes, query.columns, count, SAMPLE, window.blocks, TRIES
        )
        window.at_origin = forest_score(window.features, window.splits, window.sizes, query.point, True)
