"""How rare a point's signals are, by LOF and an isolation forest on a sliding window of the past.

The past is cut into blocks, and the window holds each signal's peak in the latest of them. A signal's
coordinate is how many doublings it lies above its usual peak. Most points are nowhere above that, so they
are the origin, whose scores are worked out once for each window.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import HOUR
from monitor.core.jit import kernel
from monitor.core.records import Bytes, Int32, Record, Single, Singles
from monitor.detectors.forest import forest_score, grow_forest
from monitor.engine.scoring.neighbours import BLOCKS, FURTHEST, View, beyond_nearest, outlier_factor

EDGES = (0, 2, 5, 7, 9, 12)
"""LOF takes the signals between two of these as one view, since one that does not matter blurs the rest."""
SIGNALS, VIEWS = EDGES[-1], len(EDGES) - 1
BLOCK_TIME, BLOCK_POINTS = 6 * HOUR, 12
"""A grown block spans both."""
YOUNG_BLOCKS = 24
"""Until then, so many blocks are merged in pairs."""
USUAL = 0.6
"""The usual peak is the one that this share of the blocks stay within."""
GRID = 16
"""Peaks are kept as codes, with this many to a doubling."""
NOTHING = -2048
"""The code of a signal that is 0."""
TAIL_GAIN = 4
TREES, HEIGHT, SAMPLE, TRIES = 7, 4, 32, 3
LATEST = 4
"""So many blocks are about a day. The forest is rebuilt as often."""

Codes = NDArray[np.int16]


class Window(Record):
    peaks: Annotated[Codes, SIGNALS, BLOCKS]  # a ring
    open_peaks: Annotated[Codes, SIGNALS]  # counted from `NOTHING`
    blocks: Int32  # closed so far
    open_points: Int32
    block_points: Int32
    points: int
    # What follows from the peaks.
    fitted: Int32  # `blocks` at the time
    usual: Annotated[Codes, SIGNALS]
    highest: Annotated[Codes, SIGNALS]
    latest: Annotated[Codes, SIGNALS]  # the highest of the latest blocks
    tails: Annotated[Bytes, SIGNALS]  # the mean coordinate of the blocks, times `TAIL_GAIN`
    views: Annotated[Sequence[View], VIEWS]
    grown: Int32
    at_origin: Single
    features: Annotated[NDArray[np.int8], TREES, 2**HEIGHT]
    splits: Annotated[Bytes, TREES, 2**HEIGHT, 3]
    sizes: Annotated[Bytes, TREES, 2 ** (HEIGHT + 1)]


class Query(Record):
    signals: Annotated[Singles, SIGNALS]
    floors: Annotated[Singles, SIGNALS]  # no usual peak counts as less
    codes: Annotated[Codes, SIGNALS]
    point: Annotated[Bytes, SIGNALS]
    # For each view. Distances are in doublings.
    factors: Annotated[Singles, VIEWS]
    distances: Annotated[Singles, VIEWS]
    beyond: Annotated[Singles, VIEWS]
    isolation: Single
    gaps: Annotated[Bytes, BLOCKS + 1, BLOCKS]
    columns: Annotated[Bytes, SIGNALS, BLOCKS]  # the blocks' coordinates
    forests: int  # grown since they were last counted


@kernel
def ask(window: Window, query: Query) -> None:
    """Fill in the query from its signals. The window has more blocks than LOF's least k."""
    if window.fitted != window.blocks:
        _refit(window, query)
    point, anywhere = query.point, 0
    for signal in range(SIGNALS):
        point[signal] = min(max(query.codes[signal] - window.usual[signal], 0), FURTHEST)
    for place in range(VIEWS):
        view, first, end, away = window.views[place], EDGES[place], EDGES[place + 1], 0
        for signal in range(first, end):
            away |= point[signal]
        if away or not view.at_origin:
            _ask_view(window, query, place, away > 0)
        else:
            query.factors[place], query.distances[place] = view.at_origin, view.origin_distance
            query.beyond[place] = 0
        anywhere |= away
    query.isolation = window.at_origin
    if anywhere:
        query.isolation = forest_score(window.features, window.splits, window.sizes, point, True)


@kernel
def _ask_view(window: Window, query: Query, place: int, away: bool) -> None:
    view, first, end, count = window.views[place], EDGES[place], EDGES[place + 1], min(window.blocks, BLOCKS)
    _place_blocks(window, query, first, end)
    blocks, point, gaps = query.columns[first:end], query.point[first:end], query.gaps[:]
    query.factors[place], distance = outlier_factor(view, blocks, point, count, gaps)
    query.distances[place] = distance / GRID
    query.beyond[place] = beyond_nearest(blocks, point, count, gaps) / GRID
    if not away:
        view.at_origin, view.origin_distance = query.factors[place], query.distances[place]


@kernel
def encode(query: Query) -> None:
    """Fill in the codes from the signals, which become their logarithms."""
    take_logarithms(query.signals[:])
    for signal in range(SIGNALS):
        query.codes[signal] = np.floor(np.float32(GRID) * query.signals[signal] + np.float32(0.5))


@kernel
def take_logarithms(sizes: Singles) -> None:
    """To base 2 and in place, right to 0.01. They are read off the numbers' bits, which vectorises."""
    bits = sizes.view(np.int32)
    for place in range(len(sizes)):
        part = np.float32(bits[place] & 0x7FFFFF) * np.float32(2.0**-23)
        whole = np.float32((bits[place] >> 23 & 0xFF) - 127)
        sizes[place] = whole + part * (np.float32(1.3466) - np.float32(0.3466) * part)


@kernel
def admit(window: Window, query: Query) -> None:
    for signal in range(SIGNALS):
        window.open_peaks[signal] = max(window.open_peaks[signal], query.codes[signal] - NOTHING)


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
        peaks[place], window.open_peaks[signal] = window.open_peaks[signal] + NOTHING, 0
        for block in range(YOUNG_BLOCKS // 2 * merge):
            peaks[block] = max(peaks[2 * block], peaks[2 * block + 1])
    if merge:
        window.blocks, window.block_points = YOUNG_BLOCKS // 2, 2 * length
        window.fitted = window.grown = 0
    window.open_points = 0


@kernel
def _place_blocks(window: Window, query: Query, first: int, end: int) -> None:
    for signal in range(first, end):
        peaks, usual, column = window.peaks[signal], window.usual[signal], query.columns[signal]
        for block in range(len(peaks)):
            column[block] = min(max(np.int16(peaks[block] - usual), np.int16(0)), np.int16(FURTHEST))


@kernel
def _refit(window: Window, query: Query) -> None:
    count, window.fitted = min(window.blocks, BLOCKS), window.blocks
    for signal in range(SIGNALS):
        peaks, usual, highest, latest = window.peaks[signal][:count], NOTHING, NOTHING, NOTHING
        for bit in range(11, -1, -1):  # the highest code that enough blocks reach, a bit at a time
            trial, reached = np.int16(usual + (1 << bit)), np.int16(0)
            for block in range(count):
                reached = np.int16(reached + (peaks[block] >= trial))
            usual = int(trial) if reached > (1 - USUAL) * count else usual
        for ago in range(count):
            highest = max(highest, peaks[(window.blocks - 1 - ago) % BLOCKS])
            latest = highest if ago < LATEST else latest
        floor = int(np.rint(GRID * np.log2(min(max(query.floors[signal], 1e-30), 1e30))))
        window.usual[signal], query.point[signal] = max(usual, floor), 0
        excess = 0
        for block in range(count):
            excess += max(peaks[block] - window.usual[signal], 0)
        window.tails[signal] = min(TAIL_GAIN * excess // count, FURTHEST)
        window.highest[signal], window.latest[signal] = max(highest, floor), max(latest, floor)
    for view in window.views:
        view.fitted, view.at_origin = False, 0.0
    if not window.grown or window.blocks >= window.grown + LATEST:
        window.grown, query.forests = window.blocks, query.forests + 1
        _place_blocks(window, query, 0, SIGNALS)
        grow_forest(
            window.features, window.splits, window.sizes, query.columns, count, SAMPLE, window.blocks, TRIES
        )
        window.at_origin = forest_score(window.features, window.splits, window.sizes, query.point, True)
