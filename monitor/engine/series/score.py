"""One score from all the evidence. Above 1 is anomalous.

A departure must be both *loud*, against how the series has varied lately, and *rare*, against the
series' own tail and in the eyes of LOF and the forest. Loudness alone would page for every burst of a
bursty series, and rarity alone for every wiggle of a restless one. A departure that creeps in is never
loud, so a lasting one that is far beyond the usual counts too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.series.features import DOWN, FROZEN, JUMP, NOISE, RESIDUAL, SIGNED, SUSTAINED, UP

LOUD = np.array([4.7, 13.0])
"""How many spreads are loud, for the residual and for the jump."""
LOUD_DOWN = 1.15
"""A fall must be this much larger than a rise."""
DWARFED = 0.06
DWARFED_REACHES = 6.0
"""What is below this share of a recent incident is not loud, unless it is this many reaches."""
RARE = np.array([2.8, 1.65, 2.1, 1.7, 2.4])
"""For each signed feature, how many reaches are rare."""
LOF_POWER = 0.25
TYPICAL_LOF = 2.6
FOREST_POWER = 1.2
TYPICAL_ISOLATION = 0.72
"""The detectors raise or lower rarity by these powers of their score over its value at the threshold."""
LASTING = 3.0
NOISY = 2.2
FROZEN_FOR = 4.0
"""How many records are anomalous: of the residual's long average, of jitter, and of standing still."""
MISSED = 0.75
"""The share of a daily job that must be missing."""
VANISHED = 14.0
"""A count of 0 is anomalous where more than this is expected: for Poisson counts, one in a million."""
VANISHED_SPREADS = 4.0
"""Any other value of exactly 0 is, where more than this many spreads are expected."""

EVIDENCE = np.dtype(
    [
        ("ratios", np.float64, (SIGNED,)),  # each feature over its reach, with its sign
        ("leader", np.int64),  # the feature that is rarest
        # Verdicts, each of which is 1 at its threshold.
        ("loud", np.float64),
        ("rare", np.float64),
        ("lasting", np.float64),
        ("noisy", np.float64),
        ("frozen", np.float64),
        ("missed", np.float64),
        ("vanished", np.float64),
        ("plugin", np.float64),
    ],
    align=True,
)


@kernel
def weigh(evidence: Any, features: NDArray, spread: Any, tails: Any, all_features: bool) -> None:
    """Set the features against their yardsticks: all of them, or the residual alone."""
    loud = rare = rarest = 0.0
    for feature in range(SIGNED if all_features else RESIDUAL + 1):
        size, side = features[feature], int(features[feature] > 0)
        evidence.ratios[feature] = size / tails.reach[feature, side]
        rarity = (evidence.ratios[feature] / RARE[feature]) ** 4
        if rarity >= rarest:
            rarest, evidence.leader = rarity, feature
        rare += rarity
        if feature <= JUMP:
            loud += (size / loud_size(spread, tails, feature, side)) ** 4
    evidence.loud, evidence.rare = np.sqrt(np.sqrt(loud)), np.sqrt(np.sqrt(rare))
    if all_features:
        sustained = features[SUSTAINED]
        evidence.lasting = abs(sustained) / (LASTING * tails.record[SUSTAINED, int(sustained > 0)])
        evidence.noisy = features[NOISE] / (NOISY * tails.record[NOISE, UP])
        evidence.frozen = features[FROZEN] / (FROZEN_FOR * tails.record[FROZEN, UP])


@kernel
def loud_size(spread: Any, tails: Any, feature: int, side: int) -> float:
    dwarfed = min(DWARFED * tails.highest[side], DWARFED_REACHES * tails.reach[RESIDUAL, side])
    return max(LOUD[feature] * spread.size[feature] * (LOUD_DOWN if side == DOWN else 1.0), dwarfed)


@kernel
def rare_size(tails: Any, side: int) -> float:
    """How far a lone point must depart to be rare. It shows in both the residual and the jump."""
    residual, jump = RARE[RESIDUAL] * tails.reach[RESIDUAL, side], RARE[JUMP] * tails.reach[JUMP, side]
    return jump / np.sqrt(np.sqrt(1 + (jump / residual) ** 4))


@kernel
def consult(rare: float, lof: float, isolation: float) -> float:
    """Rarity in the light of what has been seen before. NaN stands for a detector that is off."""
    weight = 0.0
    if not np.isnan(lof):
        weight += LOF_POWER * np.log(lof / TYPICAL_LOF)
    if not np.isnan(isolation):
        weight += FOREST_POWER * np.log(isolation / TYPICAL_ISOLATION)
    return rare * np.exp(weight)


@kernel
def departure(evidence: Any) -> float:
    """The score for a value that is wrong."""
    return max(min(evidence.loud, evidence.rare), evidence.lasting)


@kernel
def manner(evidence: Any) -> float:
    """The score for behaviour that is wrong, although no one value need be."""
    return max(evidence.noisy, evidence.frozen, evidence.missed, evidence.vanished, evidence.plugin)
