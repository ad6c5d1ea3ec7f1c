"""Testing the cells of one roll-up against their parents, by studentised residuals.

A cell's surprise is log10(1 + 1/p), with p multiplied by the number of tests. That is -log10(p) where it
matters, and keeps ordinary cells in order above 0.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.sparse.linalg import lsqr

from monitor.tables.method import SIGNIFICANCE

CRITICAL = np.log10(1 + 1 / SIGNIFICANCE)
_ROUNDS = 12
_LOOK_AHEAD = 2
"""Cells set aside on trial, in case they are masking each other."""
_ROUNDING = 1e-6
_MOST_SURPRISE = 300.0

_Floats = NDArray[np.float64]
_Places = NDArray[np.intp]


def exceptions(mean: _Floats, noise: _Floats, parents: list[_Places], tests: int) -> tuple[_Floats, _Floats]:
    """Each cell's surprise and residual, by a fit that leaves the exceptions out.

    `noise` is the variance that each mean has from sampling alone.
    """
    mean = mean - np.median(mean)
    kept = np.ones(len(mean), np.bool_)
    on_trial = 0
    found = surprise, residual = _test(mean, noise, parents, kept, tests)
    for _ in range(_ROUNDS):
        # An exception spoils the fit of its siblings, so only the worst in each parent goes at a time.
        suspicion = np.where(kept, surprise, 0)
        going = suspicion > CRITICAL
        for parent in parents:
            worst = np.zeros(len(mean))
            np.maximum.at(worst, parent, suspicion)
            going &= suspicion == worst[parent]
        on_trial = 0 if going.any() else on_trial + 1
        going[suspicion.argmax()] = True
        if on_trial > min(_LOOK_AHEAD, len(mean) // 10) or not suspicion.any():
            break
        kept &= ~going
        surprise, residual = _test(mean, noise, parents, kept, tests)
        if not on_trial:
            found = surprise, residual
    return found


def _test(
    mean: _Floats, noise: _Floats, parents: list[_Places], kept: NDArray[np.bool_], tests: int
) -> tuple[_Floats, _Floats]:
    """Each cell's surprise under a fit to the other kept cells, and its residual."""
    weight = np.ones(len(mean))
    residual, freedom = _fit(mean, weight, parents, kept)
    floor = (_ROUNDING * abs(mean[kept]).max() or _ROUNDING * abs(mean).max()) ** 2
    if np.ptp(noise) and freedom[kept].any():  # small cells count for less
        beyond_noise = (residual**2 - noise * freedom)[kept].sum() / freedom[kept].sum()
        weight = 1 / (max(beyond_noise, floor) + noise)
        residual, freedom = _fit(mean, weight, parents, kept)
    squares = weight * residual**2
    with np.errstate(divide="ignore", invalid="ignore"):
        own = np.where(kept, squares / freedom, squares * freedom)
        degrees = freedom[kept].sum() - kept
        variance = (squares[kept].sum() - np.where(kept, own, 0)) / degrees
        t_squared = own / np.maximum(variance, weight * (noise + floor))
        testable = (freedom > _ROUNDING) & (degrees > 1 - _ROUNDING) & (t_squared > 0)
        chance = 2 * special.stdtr(degrees, -np.sqrt(t_squared))
        surprise = np.log10(1 + 1 / (chance * tests))
        surprise = np.where(surprise < _MOST_SURPRISE, surprise, _MOST_SURPRISE + np.log1p(t_squared))
    return np.where(testable, surprise, 0), residual


def _fit(
    mean: _Floats, weight: _Floats, parents: list[_Places], kept: NDArray[np.bool_]
) -> tuple[_Floats, _Floats]:
    """Residuals from a weighted least-squares fit of the parents' effects, and one less each leverage.

    The leverages are exact for a complete cuboid of equal weights, and close otherwise.
    """
    weight = weight / weight.max()
    cells, freedom, blocks = np.arange(len(mean)), np.ones(len(mean)), []
    for parent in parents:
        total = np.bincount(parent, weight * kept)
        freedom *= 1 - weight / (total[parent] + weight * ~kept)
        scaled = 1 / np.sqrt(np.where(total > 0, total, 1))
        blocks.append(sparse.csr_array((scaled[parent], parent, np.append(cells, len(mean)))))
    design, root = sparse.hstack(blocks, "csr"), np.sqrt(weight * kept)
    unit = abs(root * mean).max() or 1.0
    effects = lsqr(sparse.diags_array(root) @ design, root * mean / unit, atol=1e-9, btol=1e-9, iter_lim=100)
    return mean - design @ effects[0] * unit, freedom
