"""What a category unit remembers, how surprising a value is, and how far a field's mix has shifted.

Its members are the series, one for each combination of values. Weights are tallied in cells: one for
each value of each field and, where there are several fields, one for each combination, as if of one more.

The recent mix is compared with the usual one at that time of day. Cosine dissimilarity is taken between
the roots of the shares. Sampling then moves a small share as much as a large one, so that errors going
from 1% to 5% are not lost beside the 99%.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import MAX_CATEGORIES
from monitor.core.clock import DAY, HOUR, WEEK
from monitor.core.jit import kernel
from monitor.core.records import Doubles, Int32, Record, dtype_of
from monitor.engine.composite.members import Head, Member
from monitor.engine.runtime.tail import Tail

HOURS = 24


class Mix(Head):
    first: int  # the open window's first point
    time: int  # and its latest
    points: int
    evidence: float  # how many events it stands for
    window_muted: bool
    rewound: bool  # points are being read again, so a repeated time is no new event
    windows: int  # learned so far
    day: int
    shown_at: int
    recent_evidence: float
    effective: float  # the sample size that the recent mix is worth
    stranger: int  # the cell behind the latest verdict, or -1 for a shift
    shifted: int  # the field whose mix has moved most


class Field(Record):
    tail: Tail
    dissimilarity: float


class Source(Member):
    cells: Annotated[NDArray[np.int32], MAX_CATEGORIES + 1]


class Cell(Record):
    weight: float  # in the open window
    recent: float  # its share of the last few windows, times their evidence
    usual: float  # its share at this time of day
    profile: Annotated[Doubles, HOURS]
    mass: float  # the profile's sum
    last_seen: int
    familiar: int  # the windows that it was learned in, and the incidents that it began
    surprise: float
    field: Int32
    sources: Int32  # members that feed it


MIX, SOURCE, FIELD, CELL = dtype_of(Mix), dtype_of(Source), dtype_of(Field), dtype_of(Cell)


WARM_UP_WINDOWS, WARM_UP_EVENTS = 60, 150
LONGEST_PAST = 20_000
"""Windows. With this, nothing pages for being rare at its third visit."""
FORGET = 2 * WEEK
"""What has not been seen for this long is new again."""
RARE_WINDOWS = 3
OVERDUE = 20.0
"""A combination is surprising if its values, paired at random, would have made it this often."""


@kernel
def surprise_of(head: Mix, cells: NDArray, fed: NDArray, field: int) -> float:
    """Above 1 pages. `fed` is a member's cells, by field.

    As Good and Turing showed, new values are to be expected in step with the number that are still
    rare. So a field of user ids never pages for a new one, while a field of statuses does.
    """
    cell = cells[fed[field]]
    if cell.familiar > RARE_WINDOWS:
        return 0.0
    rare, total = 0, 0.0
    for other in cells:
        if other.field == field:
            total += other.mass
            rare += 0 < other.familiar <= RARE_WINDOWS and head.time - other.last_seen < FORGET
    past = min(min(head.windows, LONGEST_PAST) / WARM_UP_WINDOWS, total / WARM_UP_EVENTS)
    maturity = np.cbrt(past) / (1 + cell.familiar) ** 2
    if field == 0 or field < len(fed) - 1:
        return maturity / (1 + max(rare - (cell.familiar > 0), 0))
    expected = total
    for part in fed[:-1]:
        expected *= cells[part].mass / max(total, 1.0)
    return min(maturity, expected / OVERDUE / (1 + cell.familiar) ** 2)


EVENTS = 50.0
"""The recent mix spans at least so many events. No window teaches more than so many."""
LEAST_KEPT = 0.5
ALL_DAY = 300.0
"""The whole day's mix counts as so many events in each hour's, which may have seen few."""
DAILY_FADE = 0.9
LEAST_LIMIT = 0.03
"""As the root of the dissimilarity: about a share of 1% going to 2%, or 50% to 54%."""
FIRST_DAY_LIMIT = 0.15
"""The same while it is not yet known how the mix moves through the day."""


@kernel
def is_first_day(head: Mix) -> bool:
    return head.intake.received == 0 or head.time - head.intake.first_time < DAY + HOUR


@kernel
def judge_mix(head: Mix, cells: NDArray, fields: NDArray, total: float) -> float:
    """Add the window to the recent mix. Gives the largest shift as a multiple of its limit."""
    kept = max(np.exp(-head.evidence / EVENTS), LEAST_KEPT)
    squares = head.recent_evidence**2 / head.effective if head.effective else 0.0
    head.recent_evidence = kept * head.recent_evidence + head.evidence
    head.effective = head.recent_evidence**2 / (kept * kept * squares + head.evidence)
    hour, onward = _hour(head)
    mass = 1.0
    for cell in cells:
        mass += cell.mass * (cell.field == 0)
    for cell in cells:
        cell.recent = kept * cell.recent + head.evidence * cell.weight / total
        here = (1 - onward) * cell.profile[hour] + onward * cell.profile[(hour + 1) % HOURS]
        cell.usual = here + ALL_DAY * cell.mass / mass

    least = FIRST_DAY_LIMIT if is_first_day(head) else LEAST_LIMIT
    recent, usual, largest = np.empty(len(cells)), np.empty(len(cells)), 0.0
    for number, field in enumerate(fields):
        size, learned = 0, 0.0
        for cell in cells:
            if cell.field == number:
                recent[size], usual[size] = np.sqrt(cell.recent), np.sqrt(cell.usual)
                size, learned = size + 1, learned + cell.usual
        for cell in cells:
            if cell.field == number:
                cell.usual /= max(learned, 1e-30)
        field.dissimilarity = cosine_dissimilarity(recent[:size], usual[:size]) if learned else 0.0
        # Eight times the sample size times the dissimilarity is chi-squared; this is far in its tail.
        sampling = np.sqrt((size + 8 * np.sqrt(size) + 30) / (8 * head.effective))
        strain = np.sqrt(field.dissimilarity) / max(field.tail.limit, sampling, least)
        if strain > largest:
            largest, head.shifted = strain, number
    return largest


@kernel
def cosine_dissimilarity(first: NDArray, second: NDArray) -> float:
    """0 for the same mix, 1 for nothing in common, as an empty one has with any but another."""
    product = first_square = second_square = 0.0
    for i in range(len(first)):
        product += float(first[i]) * second[i]
        first_square += float(first[i]) * first[i]
        second_square += float(second[i]) * second[i]
    if first_square == 0 or second_square == 0:
        return 0.0 if first_square == second_square else 1.0
    return max(1.0 - product / (np.sqrt(first_square) * np.sqrt(second_square)), 0.0)


@kernel
def learn_mix(head: Mix, cells: NDArray, total: float, usual: bool) -> None:
    """The window's values grow familiar, and if it is `usual` their shares are learned."""
    hour, onward = _hour(head)
    new_day, head.day = head.time // DAY > head.day, head.time // DAY
    for cell in cells:
        if new_day:
            cell.profile[:] *= DAILY_FADE
            cell.mass *= DAILY_FADE
        cell.familiar += cell.weight > 0
        if cell.weight and usual:
            taught = min(head.evidence, EVENTS) * cell.weight / total
            cell.profile[hour] += (1 - onward) * taught
            cell.profile[(hour + 1) % HOURS] += onward * taught
            cell.mass += taught
    head.windows += 1


@kernel
def accept_mix(head: Mix, cells: NDArray) -> None:
    """Make the recent mix the usual one, and keep each value's daily pattern."""
    hourly = np.zeros(HOURS)
    for cell in cells:
        for hour in range(HOURS):
            hourly[hour] += cell.profile[hour] * (cell.field == 0)
    for cell in cells:
        share = cell.recent / head.recent_evidence
        factor = min(share / cell.usual, 2.0) if cell.usual else 0.0  # more would magnify its noise
        rest = max(share - factor * cell.usual, 0.0)
        for hour in range(HOURS):
            cell.profile[hour] = factor * cell.profile[hour] + rest * hourly[hour]
        cell.mass = cell.profile.sum()
        if cell.surprise:
            cell.familiar, cell.surprise = RARE_WINDOWS + 1, 0.0


@kernel
def _hour(head: Mix) -> tuple[int, float]:
    local = head.time + head.rule.offset
    return local % DAY // HOUR, local % HOUR / HOUR
