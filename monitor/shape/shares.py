"""Ratios and quantiles of few events: windows are pooled until a point rests on enough of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.shape import LEAST_EVENTS
from monitor.core.jit import kernel

BACKLOG = [
    ("top", np.float64),
    ("bottom", np.float64),
    ("usual", np.float64),
    ("points", np.int32),
    ("hurried", np.int32),  # points that may still come early, to end an incident
]

_FEWEST_FAILURES = 5
_PLAIN = 10.0
"""A log-likelihood ratio. Chance passes it in about 4 windows of a million."""
_RAREST = 1e-3
_PATIENCE = 5
"""A share that is high, but may be chance, waits for up to this many times the events."""
_HURRIED = 20
"""After plain failures, so many points need only as few events as those did, if they are sound."""
_REMEMBERED, _REMEMBERED_IF_PLAIN = 200, 2000


@kernel
def settle(backlog: Any, top: float, bottom: float, least: float, share: bool) -> float:
    """Add a window to a `BACKLOG`, and give the ratio if it is due. Otherwise NaN.

    A `share` lies from 0 to 1. Unless the user has chosen `least`, it comes early if its failures are
    plain, and late if they may be chance.
    """
    weighed = share and least == LEAST_EVENTS and backlog.points > 0
    if not (weighed and _is_plain(backlog.usual, top, bottom)):  # then the calm before it would dilute it
        top, bottom = top + backlog.top, bottom + backlog.bottom
    plain = weighed and _is_plain(backlog.usual, top, bottom)
    excess = (top - backlog.usual * bottom) * (1 if backlog.usual <= 0.5 else -1)  # of the rarer outcome
    if weighed and backlog.hurried:
        least = least if excess > 0 else _FEWEST_FAILURES
    elif weighed and excess > np.sqrt(backlog.usual * (1 - backlog.usual) * bottom):
        least *= _PATIENCE
    if bottom <= 0 or (bottom < least * (1 - 1e-9) and not plain):
        backlog.top, backlog.bottom = top, bottom
        return np.nan
    ratio = min(max(top / bottom, 0.0), 1.0) if share else top / bottom
    backlog.top, backlog.bottom = 0.0, 0.0
    backlog.hurried = _HURRIED if plain else max(backlog.hurried - 1, 0)
    backlog.points = min(backlog.points + 1, _REMEMBERED)
    backlog.usual += (ratio - backlog.usual) / (_REMEMBERED_IF_PLAIN if plain else backlog.points)
    return ratio


@kernel
def settle_each(series: NDArray, rows: NDArray) -> NDArray:
    """`settle`, for the shares of events in these rows."""
    ratios = np.empty(len(rows))
    for place, row in enumerate(rows):
        each = series[row]
        ratios[place] = settle(each.backlog, each.sum, each.count, each.least, True)
    return ratios


@kernel
def settle_quantile(terms: NDArray, buckets: NDArray, level: float, least: float) -> float:
    """As PromQL's histogram_quantile. `buckets` are rows with a backlog and a bound, lowest first."""
    total = terms[buckets[-1]].backlog.bottom
    if total < least or np.isfinite(terms[buckets[-1]].bound) or len(buckets) < 2:
        return np.nan
    rank, lower, below, quantile = level * total, 0.0, 0.0, np.nan
    for bucket in buckets:
        within, upper = terms[bucket].backlog.bottom, terms[bucket].bound
        terms[bucket].backlog.bottom = 0.0
        if np.isnan(quantile) and within >= rank:
            inside = (upper - lower) * (rank - below) / (within - below)
            quantile = lower + inside if upper < np.inf else lower
        if within >= below:  # otherwise only some of the pods have this bucket
            lower, below = upper, within
    return quantile


@kernel
def _is_plain(usual: float, top: float, bottom: float) -> bool:
    rare, chance = (top, usual) if usual <= 0.5 else (bottom - top, 1 - usual)
    rare, chance = min(rare, bottom), max(chance, _RAREST)
    if rare < _FEWEST_FAILURES or rare <= chance * bottom:
        return False
    rest = bottom - rare
    evidence = rare * np.log(rare / (chance * bottom))
    return evidence + (rest * np.log(rest / ((1 - chance) * bottom)) if rest > 0 else 0.0) >= _PLAIN
