"""When to refit a series' model. It runs inline, at moments that depend on the series alone."""

import numpy as np

from monitor.core.clock import DAY, HOUR, NEVER, WEEK
from monitor.engine.series.cycles import finite_median
from monitor.engine.series.features import SUSTAINED, rebase
from monitor.engine.series.fitting import Seasons, fit, seasons_over
from monitor.engine.series.forecast import expected_at
from monitor.engine.series.history import grid_of

CHECK_EVERY = 12 * HOUR
CHECK_POINTS = 6
"""A series is checked for drift once in the longer of these; a young one more often."""
FIRST_CHECKS = 2 * HOUR
REFIT_EVERY = 3 * DAY
YOUNG_REFITS = 3
"""A fit is overdue after `REFIT_EVERY`, or when its age is the series' over this."""
_DRIFT_SAMPLE, _DRIFT_CLIP = 64, 2.0
"""The detector sees at most this many means of the residual, of at most this many reaches."""


def check(series: np.void, time: int, seasons: Seasons) -> str | None:
    """Refit if that is overdue or the residuals have drifted, and say which."""
    plan(series, time)
    age, since = time - int(series["intake"]["first_time"]), time - int(series["fitted_at"])
    ripened = any(age - since < wait <= age for wait in _ripe_ages(series))
    if (
        ripened
        or since >= min(REFIT_EVERY, age // YOUNG_REFITS)
        or series["normal_since"] > series["fitted_at"]
    ):
        cause = "overdue"
    elif _has_drifted(series, since):
        cause = "drift"
    else:
        return None
    series["fitted_at"] = time
    model, last = series["model"], int(series["intake"]["last_time"])
    moment = last + int(series["rule"]["offset"] - series["history"]["origin"])
    before = expected_at(model, last, moment)
    fit(series, last, seasons)
    rebase(series["trackers"], expected_at(model, last, moment) - before)
    return cause


def plan(series: np.void, time: int) -> None:
    """Set the next check. Slots are staggered by identity, so that a fleet's refits spread out."""
    age, step = time - int(series["intake"]["first_time"]), int(series["intake"]["step"])
    every = max(min(FIRST_CHECKS * (1 + age // (8 * HOUR)), CHECK_EVERY), CHECK_POINTS * step)
    slot = time + every - (time + int(series["seed"]) * 1009) % every
    series["check_at"] = min([slot, *(time + wait - age for wait in _ripe_ages(series) if wait > age)])


def start_over(series: np.void) -> None:
    """Forget the seasons but not the level, and fit again at the next point."""
    model = series["model"]
    for profile in ("short", "long", "weekly", "noise"):
        model[profile]["period"] = 0
    model["tentative"], model["burst_bins"] = False, 0
    series["fitted_at"] = series["check_at"] = NEVER


def _ripe_ages(series: np.void) -> list[int]:
    """When the history first holds two whole days, and two whole weeks."""
    margin = 2 * series["history"]["coarse"]["width"] + 8 * series["intake"]["step"] + series["seed"] % HOUR
    return [2 * period + int(margin) for period in (DAY, WEEK)]


def _has_drifted(series: np.void, since: int) -> bool:
    """Whether the residuals since the last fit differ from those before it."""
    from river.drift import ADWIN  # slow to import, and many commands never get here

    grid = grid_of(series["history"]["coarse"]).latest(2 * since)
    residuals = grid.values - seasons_over(series["model"], grid.moments)
    residuals = residuals[np.isfinite(residuals)]
    size = 1 + len(residuals) // _DRIFT_SAMPLE
    means = residuals[len(residuals) % size :].reshape(-1, size).mean(axis=1)
    means = (means - finite_median(means)) / series["tails"]["reach"][SUSTAINED].mean()
    detector = ADWIN(clock=4)
    for residual in np.clip(means, -_DRIFT_CLIP, _DRIFT_CLIP).tolist():
        detector.update(residual)
        if detector.drift_detected:
            return True
    return False
