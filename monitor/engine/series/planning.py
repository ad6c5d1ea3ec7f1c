"""When a series' plan is made, and how one plan hands over to the next.

The moments depend on the series alone, so they are the same in every run.
"""

import numpy as np

from monitor.core.clock import DAY, HOUR
from monitor.engine.series.forecast.arrays import quantile
from monitor.engine.series.forecast.cycles import fit_cycle
from monitor.engine.series.forecast.fitting import Fit, Outlook, fit_day
from monitor.engine.series.forecast.history import MEAN, bins_of, move_anchor
from monitor.engine.series.forecast.plan import LEAST_WEIGHT, PLAN_BINS
from monitor.engine.series.forecast.seasons import OUTLIER
from monitor.engine.series.signals import BRIEF, HEIGHT, HELD, JUMP, LASTING, RESIDUAL, STUCK
from monitor.engine.series.state import WARM_UP

LEAD = HOUR
"""Tomorrow's plans are made during this last stretch of today, so that a fleet's work is spread out."""
YOUNG, YOUNG_EVERY = 2 * DAY, 6 * HOUR
"""A series younger than the first has its plan made again as often as the second."""
LEAST_REACH = 1.5
"""Noise ordinarily reaches at least this many times its mean size, which bounds what a wild past has left."""
CYCLE_EVERY = 4
"""A grown series is searched for a new cycle at one plan in this many."""


def make_plan(series: np.void, moment: int, outlook: Outlook) -> bool:
    """Plan the day of `moment`, or the next one if that is about to begin. False if nothing is known yet."""
    plan, history, intake = series["plan"], series["history"], series["intake"]
    width, age = int(history["means"]["width"]), int(intake["last_time"] - intake["first_time"])
    length = max(width, DAY)
    bins, day = length // width, moment // length + int(moment < plan["end"] <= moment + LEAD)
    if not _follow_with_anchor(series):
        plan["due"] = moment + width
        return False
    before = bool(plan["cycle"]["trusted"]), bool(plan["daily"])
    with np.errstate(all="ignore"):
        if age < YOUNG or plan["cycle"]["period"] or plan["made"] % CYCLE_EVERY == 0:
            fit_cycle(plan["cycle"], history, outlook.seasons)
        fit = fit_day(history, plan["cycle"], day, outlook, int(intake["step"]), series["spread"]["grain"])
    series["spread"]["scale"] = np.minimum(series["spread"]["scale"], np.divide(fit.reach, LEAST_REACH))
    new_season = age < 2 * YOUNG and before < (plan["cycle"]["trusted"], fit.daily)
    if new_season and series["windows"]["blocks"][0]:
        _forget_unseasoned(series)
    days_on = ((day + 1) * length - int(plan["end"])) / length if plan["made"] else 0
    steady = series["episode"]["points"] > 0 or (age < YOUNG and not fit.daily)
    _hand_over(series, fit, history["anchor"] + fit.level - fit.slope * days_on - plan["level"], steady)
    if new_season:  # it also serves for the rest of today
        plan["bins"].put(np.arange((day - 1) * bins, day * bins) % PLAN_BINS, fit.bins)
    plan["bins"].put(np.arange(day * bins, (day + 1) * bins) % PLAN_BINS, fit.bins)
    plan["level"], plan["extent"] = history["anchor"] + fit.level, fit.extent
    plan["daily"], plan["weekly"], plan["proportional"] = fit.daily, fit.weekly, fit.proportional
    plan["end"], plan["made"] = (day + 1) * length, plan["made"] + 1
    due = plan["end"] - (1 + series["seed"] % LEAD if width < HOUR else 0)
    plan["due"] = min(due, young_due(series, moment)) if age < YOUNG else due
    return True


def _forget_unseasoned(series: np.void) -> None:
    """What departed from no season says little of the series' ways, unless it came suddenly."""
    series["spread"]["points"], windows = WARM_UP, series["windows"]
    peaks = windows["peaks"][..., : windows["blocks"][0]]
    for signal in (RESIDUAL, HEIGHT, BRIEF, HELD, LASTING, STUCK):
        middle = np.median(peaks[:, signal], axis=1, keepdims=True).astype(np.uint8)
        sudden = peaks[:, JUMP] if signal == RESIDUAL else 0
        peaks[:, signal] = np.minimum(peaks[:, signal], np.maximum(middle, sudden))
    windows["fitted"] = windows["grown"] = 0


def young_due(series: np.void, moment: int) -> int:
    return moment + YOUNG_EVERY - int(series["seed"]) % LEAD


def _follow_with_anchor(series: np.void) -> bool:
    """Move the anchor if the series has gone far from it. False if the history is empty."""
    ring = series["history"]["means"]
    end = int(ring["newest"]) + 1
    means = bins_of(ring, end - 2 * PLAN_BINS, end)[MEAN]
    centre = quantile(means, 0.5)
    if abs(centre) > OUTLIER * quantile(np.abs(means - centre), 0.9):
        move_anchor(series["history"], centre)
        series["plan"]["bins"]["curve"] -= centre
    return bool(centre == centre)


def _hand_over(series: np.void, fit: Fit, rise: float, steady: bool) -> None:
    """Three accounts vote on the offset: the old one less the plan's `rise`, the last hours, and none.

    To keep the expected value `steady`, the first decides.
    """
    level, bins, anchor = series["level"], series["plan"]["bins"], series["history"]["anchor"]
    offset = sorted([level["offset"] - rise, fit.strayed if fit.strayed == fit.strayed else 0.0, 0.0])[1]
    offset = level["offset"] - rise if steady else offset
    taken, level["offset"] = level["offset"] - offset, offset
    if taken:  # the old plan has some bins still to run
        weight = (bins["curve"] + anchor) / (fit.level + anchor) if fit.proportional else 1.0
        bins["curve"] += taken * np.maximum(weight, LEAST_WEIGHT)
