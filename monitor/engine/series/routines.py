"""What a series does every day beyond its season: noisier hours, and jobs that must not be skipped."""

import numpy as np

from monitor.core.clock import DAY, WEEK
from monitor.engine.series.cycles import consensus, finite_median, running_median, smoothed
from monitor.engine.series.forecast import BURSTS, store_profile
from monitor.engine.series.history import Grid

NOISE_POWER = 0.6
NOISE_LEAST = 0.7
"""An hour's noise is estimated from few days, so it is believed only to this power, and not below this."""
BURSTING = 3.0
"""Jumps this many times the usual that come nearly every day are believed in full, at their worst."""
_NOISIEST = 1e9
JOB_HEIGHT = 8.0
"""A job stands this many of the history's usual steps above the hours around it."""
JOB_RELIABILITY = 0.6
"""It is expected only if each day of the past week had this share of its usual area."""


def fit_noise(profile: np.void, jumps: Grid, step: int, least: float) -> None:
    """How the size of jumps varies through the day. A job that wanders in time is noise around it."""
    bins = DAY // jumps.width
    days = min(len(jumps.values) // bins, 14) if bins >= 4 else 0
    profile["period"] = 0
    if days < 2:
        return
    sizes = jumps.values[-days * bins :]
    around = np.concatenate([sizes[-1:], sizes, sizes[:1]])
    nearby = np.fmax(sizes, np.fmax(around[2:], around[:-2])).reshape(days, bins)
    typical = consensus(nearby, -1)
    usual = max(finite_median(typical), least)
    if usual > 0:
        typical /= usual
        smooth = smoothed(np.minimum(typical, BURSTING), max(bins // 32, 1))
        noise = np.maximum(smooth, NOISE_LEAST) ** (NOISE_POWER * max(1 - step / jumps.width, 0))
        daily = (typical > BURSTING) & ((nearby < BURSTING * usual).sum(axis=0) <= days // 3)
        worst = np.fmin(np.fmax.reduce(nearby) / usual, np.minimum(BURSTING * typical, _NOISIEST))
        store_profile(profile, DAY, np.roll(np.where(daily, worst, noise), jumps.end % bins))


def find_bursts(model: np.void, coarse: Grid) -> None:
    """Short daily jobs that have run every day for a week, or since the series began."""
    model["burst_bins"] = 0
    long, bins = model["long"], DAY // coarse.width
    if long["period"] != DAY or long["bins"] != bins or bins < 48 or coarse.span < 3 * DAY:
        return
    profile, reach, past = long["values"][:bins], bins // 12, coarse.latest(WEEK)
    around = np.concatenate([profile[-reach:], profile, profile[:reach]], dtype=np.float64)
    height = profile - running_median(around, reach)[reach:-reach]
    raised = height > max(JOB_HEIGHT * finite_median(np.abs(np.diff(past.values))), height.max() / 10)
    if not raised.any():
        return
    raised |= np.roll(raised, -1)  # it may start early
    ends, found = np.flatnonzero(raised & ~np.roll(raised, -1)), 0
    for start in np.flatnonzero(raised & ~np.roll(raised, 1)).tolist():
        width = int(((ends - start) % bins).min()) + 1
        grounds = np.arange((start - 1 - past.first) % bins, len(past.values) - width, bins)
        days = past.values[grounds[:, None] + np.arange(width + 1)]
        areas = days[:, 1:].sum(axis=1) - width * days[:, 0]
        area = finite_median(areas)
        if found < BURSTS and area > 0 and not (areas < JOB_RELIABILITY * area).any():
            model["burst_last"][found], model["burst_bins"][found] = (start + width - 1) % bins, width
            model["burst_area"][found] = area
            found += 1
