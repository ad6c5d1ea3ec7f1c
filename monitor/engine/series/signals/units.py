"""The yardsticks count in units of the plan's noise. This keeps them true when that unit changes."""

import numpy as np

from monitor.engine.series.codes import decoded, encoded
from monitor.engine.series.forecast.expect import LEAST_NOISE
from monitor.engine.series.forecast.history import UP
from monitor.engine.series.signals.measure import BRIEF, JUMP, LASTING, NOISE, POINT
from monitor.engine.series.signals.spread import FIRST_SPREAD

_NORMAL_PEAKS = ({POINT: 1.2, BRIEF: 0.3, LASTING: 0.3}, {JUMP: 1.2, NOISE: 0.25})
"""The signals that count in the noise, and those that count in the usual jump, with their normal peaks."""


def reset_yardsticks(series: np.void) -> None:
    spread, tails = series["spread"], series["tails"]
    for name in ("open_peaks", "blocks", "block_points", "open_points"):
        tails[name] = 0
    tails["edition"], tails["read"], series["trackers"]["signals"] = tails["edition"] + 1, -1, 0
    spread["size"] = spread["recent"] = FIRST_SPREAD
    spread["square"], spread["points"] = FIRST_SPREAD**2, 8


def follow_plan(series: np.void, bins: np.ndarray) -> None:
    """After a new plan. A yardstick moves with its unit, but not past what normal noise would give."""
    plan, tails, spread = series["plan"], series["tails"], series["spread"]
    least = LEAST_NOISE * spread["grain"]
    noise = np.exp(np.log(np.maximum([bins["noise"][:, UP], bins["jump"]], least)).sum(axis=1) / len(bins))
    for kind, growth in enumerate(noise / np.maximum(plan["noise"], least)):
        if 2 / 3 < growth < 3 / 2:
            continue
        tails["edition"], tails["read"] = tails["edition"] + 1, -1
        for signal, normal in _NORMAL_PEAKS[kind].items():
            peaks = decoded(tails["codes"][:, signal])
            tails["codes"][:, signal] = encoded(np.minimum(peaks / growth, np.maximum(peaks, normal)))
            tails["open_peaks"][:, signal] /= max(growth, 1)
        for name, power in (("size", 1), ("recent", 1), ("square", 2)):
            now = spread[name][kind]
            spread[name][kind] = sorted([FIRST_SPREAD**power, now, now / growth**power])[1]
    plan["noise"] = noise
