"""What is kept of each series for scrapes and charts, and the compiled loop that keeps it.

A series has a head (its latest row and recent peak) and a trace, which is a ring of its latest points. The
ring is made of small pages, taken from a shared pool as they fill, and `links` gives each page's next. The
spare pages form the ring of page 0, which itself stays empty. A run of equal points is kept as its two ends,
so a constant series fills few. While the run lasts, its end is the head's latest row.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.core.jit import kernel
from monitor.core.scores import SCORE

PAGE = 4
RECENT = 64

FRESH = 5 * MINUTE
"""While catching up, a point older than this is history."""
PEAK_WINDOW = HOUR
"""A peak further than this behind its series' latest point is history, however recently it arrived."""

_SCORE_SCALE, _LOF_SCALE, _FOREST_SCALE = 2048.0, 28.0, 250.0
_SCORE_TOP = 65535.0
_OFFSET_PRECISION = 1e-6
_STATES_ROOM = 64
_ENDS_RUN = 32
"""A flag beside a sample's state: every point since the sample before had this value."""
_RUN_SCORE = 0.5
"""A point that scores higher is kept whole."""
_BAND_SLACK = 0.05
"""How far the band may move within a run, as a share of its width."""

PEAK = np.dtype([("second", np.uint32), ("score", np.float32), ("lof", np.float32), ("iforest", np.float32)])
HEAD = np.dtype(
    [
        ("last", SCORE),
        ("period", np.uint32),  # the wall clock in units of the spike hold, when `peak` was begun
        ("peak", PEAK),
        ("earlier_peak", PEAK),  # of the period before
        ("incident_peak", np.float32),  # the highest score since the series began to fire
        ("gap", np.float32),  # between the last two points
        ("page", np.int32),  # that of the latest sample
        ("written", np.uint32),  # how many samples it has ever had
        ("in_run", np.bool_),  # `last` ends a run, and is not yet in the ring
        ("present", np.bool_),  # has points, and has not gone silent since
        ("history", np.bool_),  # `last` was already old when it was scored
        ("absence", np.uint8),  # while it is not present, why
    ],
    align=True,
)
SAMPLE = np.dtype(
    [
        ("value", "<f8"),
        ("second", "<u4"),
        ("expected", "<f4"),  # this and the band are offsets from the value
        ("lower", "<f4"),
        ("upper", "<f4"),
        ("log_score", "<u2"),
        ("millisecond_and_state", "<u2"),
        ("seasonal", "<f4"),
        ("log_lof", "u1"),  # both are 0 if unknown
        ("iforest", "u1"),
    ]
)
"""A scored point in 34 bytes. Incident charts are stored in this form, so only append to it."""
_FIRST_SIZE = 28
POINT = np.dtype(
    [("time", np.int64), ("state", np.uint8), ("stretch", np.int32)]
    + [(name, np.float64) for name in ("value", "expected", "lower", "upper")]
    + [(name, np.float32) for name in ("seasonal", "score", "lof", "iforest")]
)
"""A point of a chart. No data is missing between the points of one `stretch`."""


@kernel
def record(
    heads: NDArray[np.void],
    pages: NDArray[np.void],
    links: NDArray[np.int32],
    slots: NDArray[np.int32],
    rows: NDArray[np.void],
    period: int,
    history_before: int,
) -> int:
    """Take in scored rows until the spare pages run out, and say how many.

    `slots` maps a row's `series` to its place in `heads`.
    """
    for i in range(len(rows)):
        row = rows[i]
        head = heads[slots[row["series"]]]
        if row["time"] <= head["last"]["time"]:
            continue
        if not links[0]:
            return i
        if not head["last"]["firing"] or row["score"] > head["incident_peak"]:
            head["incident_peak"] = row["score"] if row["firing"] else 0.0
        gap = row["time"] - head["last"]["time"]
        repeats = row["value"] == head["last"]["value"] and gap <= 2 * head["gap"]
        repeats = repeats and _is_like(pages[head["page"], (head["written"] - 1) % PAGE], row)
        if not repeats:
            if head["in_run"]:
                _append(head, pages, links, head["last"], True)
            _append(head, pages, links, row, False)
        head["gap"], head["in_run"] = gap if head["present"] else 0, repeats
        head["last"] = row
        head["present"] = True
        head["history"] = row["time"] < history_before
        if not head["history"]:
            _hold_peak(head, row, period)
    return len(rows)


@kernel
def _append(
    head: np.void, pages: NDArray[np.void], links: NDArray[np.int32], row: np.void, ends_run: bool
) -> None:
    written, page = head["written"], head["page"]
    if written % PAGE == 0:
        if written < RECENT:
            new = links[0]
            links[0] = links[new]
            page = page if written else new
            links[new] = links[page]
            links[page] = new
        head["page"] = links[page]
    _pack(pages[head["page"], written % PAGE], row, ends_run)
    head["written"] = written + 1


@kernel
def _is_like(sample: np.void, row: np.void) -> bool:
    """Whether a row that has the sample's value also has its state and, nearly, its band."""
    if row["score"] > _RUN_SCORE or sample["millisecond_and_state"] % _ENDS_RUN != row["state"]:
        return False
    lower, upper = np.float32(row["lower"] - row["value"]), np.float32(row["upper"] - row["value"])
    return not abs(lower - sample["lower"]) + abs(upper - sample["upper"]) > _BAND_SLACK * (upper - lower)


@kernel
def _hold_peak(head: np.void, row: np.void, period: int) -> None:
    peak = head["peak"]
    if head["period"] != period:
        head["earlier_peak"] = peak
        if head["period"] != period - 1:
            head["earlier_peak"]["score"] = 0
        head["period"] = period
        peak["score"] = 0
    if row["score"] >= peak["score"] or row["time"] - np.int64(peak["second"]) * SECOND > PEAK_WINDOW:
        peak["second"] = row["time"] // SECOND
        peak["score"] = row["score"] if row["score"] > 0 else 0
        peak["lof"] = row["lof"]
        peak["iforest"] = row["iforest"]


@kernel
def _pack(sample: np.void, row: np.void, ends_run: bool) -> None:
    score = row["score"] if row["score"] > 0 else 0.0
    sample["value"] = row["value"]
    sample["second"] = row["time"] // SECOND
    sample["expected"] = row["expected"] - row["value"]
    sample["lower"] = row["lower"] - row["value"]
    sample["upper"] = row["upper"] - row["value"]
    sample["seasonal"] = row["expected"] - row["trend"]
    lof, iforest = _LOF_SCALE * (np.log2(row["lof"]) + 1), _FOREST_SCALE * row["iforest"]
    sample["log_lof"] = min(max(lof + 0.5, 1), 255) if lof == lof else 0
    sample["iforest"] = min(max(iforest + 0.5, 1), 255) if iforest == iforest else 0
    # Rounded away from 1, so that a point stays on its side of the threshold.
    exact = (np.log1p(score) - np.log(2.0)) * _SCORE_SCALE
    sample["log_score"] = min((np.ceil(exact) if score > 1 else np.floor(exact)) + _SCORE_SCALE, _SCORE_TOP)
    state = _ENDS_RUN * ends_run + row["state"]
    sample["millisecond_and_state"] = row["time"] % SECOND * _STATES_ROOM + state


@kernel
def pack(samples: NDArray[np.void], rows: NDArray[np.void]) -> None:
    for i in range(len(rows)):
        _pack(samples[i], rows[i], False)


def held_scores(heads: NDArray[np.void], period: int) -> dict[str, NDArray[np.float32]]:
    """Each series' highest score of this period and the one before, with that point's detector scores."""
    last, age = heads["last"], period - heads["period"].astype(np.int64)
    held = {name: last[name] for name in ("score", "lof", "iforest")}
    for peak, current in ((heads["peak"], age <= 1), (heads["earlier_peak"], age <= 0)):
        is_near = last["time"] // SECOND - peak["second"] <= PEAK_WINDOW // SECOND
        higher = current & is_near & (peak["score"] > held["score"])
        held = {name: np.where(higher, peak[name], column) for name, column in held.items()}
    return held


def times(samples: NDArray[np.void]) -> NDArray[np.int64]:
    return samples["second"].astype(np.int64) * SECOND + samples["millisecond_and_state"] // _STATES_ROOM


def ends_run(samples: NDArray[np.void]) -> NDArray[np.bool_]:
    return samples["millisecond_and_state"] & _ENDS_RUN > 0


def recent(heads: NDArray[np.void], pages: NDArray[np.void], links: NDArray[np.int32]) -> NDArray[np.void]:
    """The samples of the one series in `heads`, oldest first. The first ends no run: its start is gone."""
    numbers, written = heads["page"].tolist(), int(heads["written"][0])
    for _ in range(0, min(written, RECENT), PAGE):  # around, and so through the latest page twice
        numbers.append(links[numbers[-1]])
    ring, end = pages.view(np.uint8)[numbers].ravel().view(SAMPLE), len(numbers) * PAGE - -written % PAGE
    samples = np.append(ring[end - min(written, RECENT) : end], np.zeros(int(heads["in_run"][0]), SAMPLE))
    if heads["in_run"][0]:
        pack(samples[-1:], heads["last"].copy())
        samples["millisecond_and_state"][-1] |= _ENDS_RUN
    samples = samples[-RECENT:]
    samples["millisecond_and_state"][:1] &= ~np.uint16(_ENDS_RUN)
    return samples


def add_pages(pages: NDArray[np.void], links: NDArray[np.int32], count: int) -> None:
    """In place, when no spare one is left."""
    first = links[0] = len(links)
    pages.resize((first + count, PAGE), refcheck=False)
    links.resize(first + count, refcheck=False)
    links[first:-1] = np.arange(first + 1, first + count)


def free_pages(head: np.void, links: NDArray[np.int32]) -> None:
    """Two rings become one when two of their pages swap links."""
    links[[0, head["page"]]] = links[[head["page"], 0]]


def unpack(samples: NDArray[np.void]) -> NDArray[np.void]:
    """One series' samples as points in time order, without repeats."""
    moments, first = np.unique(times(samples), return_index=True)
    samples, rows = samples[first], np.zeros(len(first), POINT)
    rows["time"], rows["value"] = moments, samples["value"]
    rows["score"] = (2 * np.exp(samples["log_score"] / _SCORE_SCALE - 1) - 1).clip(0)
    rows["state"] = samples["millisecond_and_state"] % _ENDS_RUN
    rows["seasonal"] = samples["seasonal"]
    rows["lof"] = np.where(samples["log_lof"], 2 ** (samples["log_lof"] / _LOF_SCALE - 1), np.nan).round(2)
    rows["iforest"] = np.where(samples["iforest"], samples["iforest"] / _FOREST_SCALE, np.nan).round(2)
    for name in ("expected", "lower", "upper"):
        level = samples["value"] + samples[name]
        rows[name] = np.where(np.abs(level) < _OFFSET_PRECISION * np.abs(samples[name]), 0, level)
    return rows


def encode(samples: NDArray[np.void]) -> bytes:
    """They follow a byte that gives their size, which makes the length odd."""
    return bytes([SAMPLE.itemsize]) + samples.tobytes()


def decode(stored: bytes) -> NDArray[np.void]:
    """Bytes of even length are samples of the first size. Damaged ones give none."""
    size, body = (stored[0], stored[1:]) if len(stored) % 2 else (_FIRST_SIZE, stored)
    if not _FIRST_SIZE <= size <= SAMPLE.itemsize or len(body) % size:
        return np.empty(0, SAMPLE)
    samples = np.zeros(len(body) // size, SAMPLE)
    samples["seasonal"] = np.nan
    raw = samples.view(np.uint8).reshape(-1, SAMPLE.itemsize)
    raw[:, :size] = np.frombuffer(body, np.uint8).reshape(-1, size)
    return samples
