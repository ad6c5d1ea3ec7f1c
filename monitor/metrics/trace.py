"""What is kept of each series for scrapes and charts, and the compiled loop that keeps it.

A series has a head (its latest row and recent peak) and a trace: three rings of samples, each
coarser and longer than the one before. A coarse cell keeps its first point unless an anomalous one
outscores it, so spikes outlive the detail around them.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.core.jit import kernel
from monitor.core.scores import SCORE

CELL_WIDTH = (1, 5 * MINUTE, 30 * MINUTE)
RING_LENGTH = (48, 24, 48)
RING_START = (0, RING_LENGTH[0], RING_LENGTH[0] + RING_LENGTH[1])
RINGS = len(RING_LENGTH)

FRESH = 5 * MINUTE
"""While catching up, a point older than this is history."""
PEAK_REACH = HOUR
"""A peak further than this behind its series' latest point is history, however recently it arrived."""

_SCORE_SCALE = 2048.0
_SCORE_TOP = 65535.0
_OFFSET_PRECISION = 1e-6

PEAK = np.dtype(
    [("time", np.int64), ("score", np.float32), ("lof", np.float32), ("iforest", np.float32)], align=True
)
HEAD = np.dtype(
    [
        ("last", SCORE),
        ("period", np.int64),  # the wall clock in units of the spike hold, when `peak` was begun
        ("peak", PEAK),
        ("earlier_peak", PEAK),  # of the period before
        ("cell_end", np.int64, RINGS),
        ("cell_score", np.float32, RINGS),
        ("cursor", np.uint8, RINGS),
        ("present", np.bool_),  # has points, and has not gone silent since
        ("history", np.bool_),  # `last` was already old when it was scored
        ("incidents", np.int32),  # how many are open
    ],
    align=True,
)
SAMPLE = np.dtype(
    [
        ("value", np.float64),
        ("second", np.uint32),  # 0 marks an empty cell
        ("expected", np.float32),  # this and the band are offsets from the value
        ("lower", np.float32),
        ("upper", np.float32),
        ("log_score", np.uint16),
        ("state", np.uint8),
    ]
)
TRACE_LENGTH = sum(RING_LENGTH)


@kernel
def record(
    heads: NDArray[np.void],
    traces: NDArray[np.void],
    slots: NDArray[np.int32],
    rows: NDArray[np.void],
    period: int,
    history_before: int,
) -> None:
    """Take in scored rows. `slots` maps a row's `series` to its place in `heads` and `traces`."""
    for i in range(len(rows)):
        row = rows[i]
        slot = slots[row["series"]]
        head = heads[slot]
        if row["time"] <= head["last"]["time"]:
            continue
        head["last"] = row
        head["present"] = True
        head["history"] = row["time"] < history_before
        if not head["history"]:
            _hold_peak(head, row, period)
        _extend_trace(head, traces[slot], row)


@kernel
def _hold_peak(head: np.void, row: np.void, period: int) -> None:
    peak = head["peak"]
    if head["period"] != period:
        head["earlier_peak"] = peak
        if head["period"] != period - 1:
            head["earlier_peak"]["score"] = 0
        head["period"] = period
        peak["score"] = 0
    if row["score"] >= peak["score"] or row["time"] - peak["time"] > PEAK_REACH:
        peak["time"] = row["time"]
        peak["score"] = row["score"] if row["score"] > 0 else 0
        peak["lof"] = row["lof"]
        peak["iforest"] = row["iforest"]


@kernel
def _extend_trace(head: np.void, trace: NDArray[np.void], row: np.void) -> None:
    score = row["score"] if row["score"] > 0 else 0.0
    for ring in range(RINGS):
        if row["time"] >= head["cell_end"][ring]:
            head["cell_end"][ring] = (row["time"] // CELL_WIDTH[ring] + 1) * CELL_WIDTH[ring]
            head["cursor"][ring] = (head["cursor"][ring] + 1) % RING_LENGTH[ring]
        elif score <= max(1.0, head["cell_score"][ring]):
            continue
        head["cell_score"][ring] = score
        sample = trace[RING_START[ring] + head["cursor"][ring]]
        sample["value"] = row["value"]
        sample["second"] = row["time"] // SECOND
        sample["expected"] = row["expected"] - row["value"]
        sample["lower"] = row["lower"] - row["value"]
        sample["upper"] = row["upper"] - row["value"]
        sample["log_score"] = min(np.log1p(score) * _SCORE_SCALE + 0.5, _SCORE_TOP)
        sample["state"] = row["state"]


def held_scores(heads: NDArray[np.void], period: int) -> dict[str, NDArray[np.float32]]:
    """Each series' highest score of this period and the one before, with that point's detector scores."""
    last, age = heads["last"], period - heads["period"]
    held = {name: last[name] for name in ("score", "lof", "iforest")}
    for peak, current in ((heads["peak"], age <= 1), (heads["earlier_peak"], age <= 0)):
        higher = current & (peak["score"] > held["score"]) & (last["time"] - peak["time"] <= PEAK_REACH)
        held = {name: np.where(higher, peak[name], column) for name, column in held.items()}
    return held


def unpack(trace: NDArray[np.void]) -> NDArray[np.void]:
    """One series' samples as scored rows in time order."""
    samples = trace[np.unique(trace["second"], return_index=True)[1]]
    samples = samples[samples["second"] > 0]
    rows = np.zeros(len(samples), SCORE)
    rows["time"] = samples["second"].astype(np.int64) * SECOND
    rows["value"] = samples["value"]
    rows["score"] = np.expm1(samples["log_score"] / _SCORE_SCALE)
    rows["state"] = samples["state"]
    for name in ("expected", "lower", "upper"):
        level = samples["value"] + samples[name]
        rows[name] = np.where(np.abs(level) < _OFFSET_PRECISION * np.abs(samples[name]), 0, level)
    return rows
