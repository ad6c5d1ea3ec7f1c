"""How surprising it is that a value, or a combination of values, turns up at all."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import WEEK
from monitor.core.jit import kernel
from monitor.engine.categories.state import Mix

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
