import numpy as np
import pytest

from monitor.core.clock import DAY, MINUTE
from monitor.sequence.dates import plausible_in_history

NOW = 1_800_000_000_000
YEAR = 365 * DAY


def run(start, step=MINUTE, count=50):
    return list(range(start, start + count * step, step))


@pytest.mark.parametrize(
    ("kept", "refused"),
    [
        pytest.param(run(NOW - YEAR), [0, NOW + 70 * YEAR], id="strays on both sides"),
        pytest.param(run(NOW - YEAR), [0] * 500, id="a stuck clock sends most rows"),
        pytest.param(run(NOW - YEAR), run(0, count=200), id="hosts without a clock send most rows"),
        pytest.param([NOW], [NOW + 70 * YEAR], id="one good row"),
        pytest.param(run(0), [NOW + 70 * YEAR], id="synthetic time from zero"),
        pytest.param(run(20 * YEAR, 91 * DAY, 100), [], id="quarters since 1990"),
        pytest.param(run(NOW - 9 * YEAR) + run(NOW - YEAR), [], id="a gap of years"),
    ],
)
def test_only_strays_are_refused(kept, refused):
    time = np.array(kept + refused)
    assert time[plausible_in_history(time, NOW)].tolist() == kept
