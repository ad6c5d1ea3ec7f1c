"""When a series' plan is made, and how one plan hands over to the next.

The moments depend on the series alone, so they are the same in every run.
"""

import numpy as np

from monitor.core.clock import DAY, HOUR
from monitor.engine.series.codes import restored
from monitor.engine.series.forecast.arrays import quantile
from monitor.engine.series.forecast.cycles import fit_cycle
from monitor.engine.series.forecast.expect import SETTLING
from monitor.engine.series.forecast.fitting import Fit, Outlook, fit_day
from monitor.engine.series.forecast.following import RECENT_POINTS
from monitor.engine.series.forecast.history import MEAN, move_anchor
from monitor.engine.series.forecast.plan import LEAST_WEIGHT, PLAN_BINS
from monitor.engine.series.forecast.rings import bins_of
from monitor.engine.series.forecast.seasons import OUTLIER
from monitor.engine.series.signals import BRIEF, HEIGHT, HELD, LASTING, RESIDUAL, STUCK

LEAD = HOUR
"""Tomorrow's plans are made during this last stretch of today, so that a fleet's work is spread out."""
YOUNG, YOUNG_EVERY = 2 * DAY, 6 * HOUR
"""A series younger than the first has its plan made again as often as the second."""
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
        fit = fit_day(series, day, outlook)
    days_on = ((day + 1) * length - int(plan["end"])) / length if plan["end"] else 0
    new_season = fit.daily and age < 2 * YOUNG and before != (plan["cycle"]["trusted"], fit.daily)
    if new_season and series["windows"]["blocks"][0]:
        _forget_unseasoned(series)
    rise = float(series["level"]["offset"]) if new_season else fit.level - fit.slope * days_on - plan["level"]
    _hand_over(series, fit, rise)
    if new_season:  # it also serves for the rest of today
        plan["bins"].put(np.arange((day - 1) * bins, day * bins) % PLAN_BINS, fit.bins)
    plan["bins"].put(np.arange(day * bins, (day + 1) * bins) % PLAN_BINS, fit.bins)
    plan["level"], plan["slope"], plan["proportional"] = fit.level, fit.slope, fit.proportional
    plan["daily"], plan["weekly"] = fit.daily, fit.weekly
    plan["end"], plan["made"] = (day + 1) * length, plan["made"] + 1
    plan["restless"] = history["means"]["unit"] * restored(fit.bins["habit"].min(axis=0))
    due = plan["end"] - (1 + series["seed"] % LEAD if width < HOUR else 0)
    plan["due"] = min(due, young_due(series, moment)) if age < YOUNG else due
    return True


def _forget_unseasoned(series: np.void) -> None:
    """What departed from no season says little of the series' ways, unless it came suddenly."""
    series["spread"]["points"], windows = RECENT_POINTS // 2, series["windows"]
    peaks = windows["peaks"][..., : windows["blocks"][0]]
    gradual = [HEIGHT, RESIDUAL, HELD, BRIEF, LASTING, STUCK]
    low = np.sort(peaks[:, gradual])[..., peaks.shape[-1] // 2, None]
    peaks[:, gradual] = np.minimum(peaks[:, gradual], low)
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


def _hand_over(series: np.void, fit: Fit, rise: float) -> None:
    """Where the plan's level has risen the way that the offset points, it takes over that much of it.

    During an incident and after a new normal, it makes up for all of it, so the expected value stays put.
    """
    level, bins = series["level"], series["plan"]["bins"]
    taken = min(max(rise, min(level["offset"], 0)), max(level["offset"], 0))
    settling = series["intake"]["last_time"] - level["moved_at"] < SETTLING
    taken = rise if series["episode"]["firing"] or settling else taken
    level["offset"], level["former"] = level["offset"] - taken, level["former"] - taken
    if taken:  # the old plan has some bins still to run
        weight = (bins["curve"] + series["history"]["anchor"]) / fit.level if fit.proportional else 1.0
        bins["curve"] += taken * np.maximum(weight, LEAST_WEIGHT)
