"""The recent mix of each field against its usual mix at that time of day.

Cosine dissimilarity is taken between the roots of the shares. Sampling then moves a small share as
much as a large one, so that errors going from 1% to 5% are not lost beside the 99%.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, HOUR
from monitor.core.jit import kernel
from monitor.detectors.cosine import cosine_dissimilarity
from monitor.engine.categories.rarity import RARE_WINDOWS
from monitor.engine.categories.state import HOURS, Mix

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
