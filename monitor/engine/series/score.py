"""One score from all the evidence. Above 1 is anomalous."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.series.features import FEATURES, FROZEN, NOISE, SIGNED

WEIGHTS = np.array([0.8, 1.0, 0.8, 0.8, 0.8])
LOF_POWER = 0.2
FOREST_POWER = 0.5
THRESHOLD = 1.6
NOISE_THRESHOLD = 2.5
FROZEN_THRESHOLD = 4.0
MISSED_THRESHOLD = 0.75

EVIDENCE = np.dtype(
    [
        ("ratios", np.float64, (FEATURES,)),  # each feature over its usual reach, with its sign
        ("missed", np.float64),  # the share of a daily job that did not happen
        ("plugin", np.float64),
    ],
    align=True,
)


@kernel
def departure(ratios: NDArray) -> tuple[float, int]:
    """How far the residual features stand out together, and the one that does most."""
    total, strongest, leader = 0.0, 0.0, 0
    for feature in range(SIGNED):
        size = WEIGHTS[feature] * abs(ratios[feature])
        total += size**4
        if size > strongest:
            strongest, leader = size, feature
    return total**0.25, leader


@kernel
def combine(size: float, lof: float, isolation: float) -> float:
    return size ** (1 - LOF_POWER) * lof**LOF_POWER * (isolation / 0.7) ** FOREST_POWER / THRESHOLD


@kernel
def manner(evidence: Any) -> float:
    """The score for behaviour that is wrong although no value is: noisy, frozen, or a job not run."""
    return max(
        evidence.ratios[NOISE] / NOISE_THRESHOLD,
        evidence.ratios[FROZEN] / FROZEN_THRESHOLD,
        evidence.missed / MISSED_THRESHOLD,
        evidence.plugin,
    )
