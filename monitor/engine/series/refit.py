"""When to refit a series' model, and how. Runs inline, at moments that depend on the series alone."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, HOUR, MINUTE, WEEK
from monitor.core.jit import kernel
from monitor.engine.series.cycles import consensus, row_medians, running_median, smoothed
from monitor.engine.series.features import SUSTAINED, rebase
from monitor.engine.series.forecast import BURSTS, expected_at, profile_at, season_at
from monitor.engine.series.history import unrolled
from monitor.engine.series.learn import forget_errors
from monitor.engine.series.seasons import Folded, Grid, Values, likely_period

CHECK_EVERY = 8 * HOUR
REFIT_EVERY = DAY
REFIT_POINTS = 6
"""A fit is overdue after both; a young series' sooner."""
LONGEST_SHORT = 4 * HOUR
WORTH_IT = 0.9
"""A season must bring the error on unseen cycles down to this share."""
NOISE_POWER = 0.6
NOISE_LEAST = 0.7
NOISE_SMOOTH = 3
Seasons = tuple[int, ...] | None


def check(series: np.void, time: int, seasons: Seasons) -> str | None:
    """Refit if that is overdue or the residuals have drifted, and say which. Plans the next check."""
    intake, model = series["intake"], series["model"]
    age, step = time - int(intake["first_time"]), int(intake["step"])
    every = max(
        HOUR if age < 12 * HOUR else CHECK_EVERY // 2 if age < 3 * DAY else CHECK_EVERY, REFIT_POINTS * step
    )
    series["check_at"] = time + every - (time + int(series["seed"]) * 1009) % every
    since = time - int(series["fitted_at"])
    # The moments from which a day and a week can be learned are not left waiting.
    ripe = [2 * period + 2 * int(series["history"]["coarse"]["width"]) + 8 * step for period in (DAY, WEEK)]
    series["check_at"] = min([series["check_at"], *(time + wait - age for wait in ripe if wait > age)])
    overdue = since >= min(REFIT_EVERY, age // 4) - MINUTE or any(age - since < wait <= age for wait in ripe)
    if overdue or series["normal_since"] > series["fitted_at"]:
        cause = "overdue"
    elif _has_drifted(series, since):
        cause = "drift"
    else:
        return None
    series["fitted_at"] = time
    last = int(intake["last_time"])
    moment = last + int(series["rule"]["offset"] - series["history"]["origin"])
    before = expected_at(model, last, moment)
    _refit(series, last, seasons)
    rebase(series["trackers"], expected_at(model, last, moment) - before)
    return cause


def start_over(model: np.void) -> None:
    """Forget the seasons, but not the level."""
    for profile in ("short", "long", "weekly", "noise"):
        model[profile]["period"] = 0
    model["tentative"], model["burst_bins"] = False, 0


def periods(model: np.void) -> tuple[int, ...]:
    names = ("short", "long") if model["tentative"] else ("short", "long", "weekly")
    return tuple(int(model[name]["period"]) for name in names if model[name]["period"])


def _grid(series: np.void, ring: str) -> Grid:
    first, values = unrolled(series["history"][ring])
    return Grid(first, int(series["history"][ring]["width"]), values)


def _has_drifted(series: np.void, since: int) -> bool:
    """Whether the residuals since the last fit differ from those before it."""
    from river.drift import ADWIN  # slow to import

    grid = _grid(series, "coarse").latest(2 * since)
    residuals = grid.values - _season_over(series["model"], grid.moments)
    residuals = residuals[np.isfinite(residuals)] / series["tails"]["reach"][SUSTAINED].mean()
    detector = ADWIN(clock=4)
    for residual in np.clip(residuals - _median(residuals), -2, 2).tolist():
        detector.update(residual)
        if detector.drift_detected:
            return True
    return False


def _refit(series: np.void, time: int, seasons: Seasons) -> None:
    model, history = series["model"], series["history"]
    fine, coarse = _grid(series, "fine"), _grid(series, "coarse")
    recent = coarse.latest(DAY)
    if not np.isfinite(recent.values).any():
        return
    before, old_season = periods(model), _season_over(model, recent.moments)

    _fit(model["short"], fine, _candidates(seasons, fine, 0, LONGEST_SHORT), seasons is not None)
    rest = coarse.less(_binned(model["short"], coarse.moments, coarse.width, fine.width))
    _fit(model["long"], rest, _candidates(seasons, rest, LONGEST_SHORT, WEEK - 1), seasons is not None)
    rest = rest.less(_binned(model["long"], coarse.moments, coarse.width, coarse.width))
    _fit(model["weekly"], rest, [WEEK] if seasons is None or WEEK in seasons else [], seasons is not None)
    model["tentative"] = False
    if not model["weekly"]["period"] and (seasons is None or WEEK in seasons):
        _tolerate_last_week(model, rest)
    else:
        rest = rest.less(_binned(model["weekly"], coarse.moments, coarse.width, coarse.width))

    model["level"] += model["slope"] * min(time - model["level_at"], WEEK)
    model["level_at"], model["slope"] = time, _slope(rest) if seasons != () else 0.0
    shift = float(np.mean(old_season - _season_over(model, recent.moments)))
    if periods(model) != before:
        now = rest.latest(max(min(DAY, time - int(series["normal_since"])), 2 * rest.width))
        level = history["anchor"] + _median(now.values + model["slope"] * (now.moments[-1] - now.moments))
        shift = level - model["level"] if np.isfinite(level) else shift
        errors = rest.latest(WEEK)
        errors = errors.values - model["slope"] * (errors.moments - errors.moments[-1])
        if set(periods(model)) - set(before):
            forget_errors(series, float(np.nanmean(np.abs(errors - _median(errors)))))
    model["level"] += shift
    _fit_noise(model["noise"], _grid(series, "jumps"), int(series["intake"]["step"]))
    _find_bursts(model, coarse)
    _move_anchor(history, _median(recent.values))


def _candidates(seasons: Seasons, grid: Grid, above: int, up_to: int) -> list[int]:
    if seasons is not None:
        return sorted((season for season in seasons if above < season <= up_to), reverse=True)[:1]
    found = likely_period(grid.latest(3 * WEEK), above + 1, min(up_to, WEEK // 2))
    usual = [DAY] if above < DAY <= up_to else []
    return usual + ([found] if found and above < found <= up_to and found % DAY else [])


def _fit(profile: np.void, grid: Grid, candidates: list[int], fixed: bool) -> None:
    """Store the candidate that forecasts best, if any is worth having."""
    usable = [period for period in candidates if 2 * grid.width <= period <= grid.span // 2]
    trials = [Folded(grid, period, len(profile["values"])) for period in usable]
    best = min(trials, key=lambda trial: trial.cost * (1.0 if trial.period == DAY else 0.9 if DAY % trial.period == 0 else 1.2), default=None)
    if best is None or (not fixed and best.error > min(WORTH_IT, 1 - 2 / np.sqrt(best.matrix.size))):
        profile["period"] = 0
    else:
        _store(profile, best.period, best.fit())


def _store(profile: np.void, period: int, values: Values) -> None:
    profile["period"], profile["bins"] = period, len(values)
    profile["values"][: len(values)] = values


def _tolerate_last_week(model: np.void, rest: Grid) -> None:
    """Until two weeks can be compared, what lasted for hours a week ago may happen again."""
    if not WEEK - 2 * DAY <= rest.span < 2 * WEEK or rest.width > DAY:
        return
    week = rest.latest(WEEK)
    lasting = running_median(week.values - _median(week.values), max(2 * HOUR // rest.width, 1))
    lasting[~(np.abs(lasting) > 6 * _median(np.abs(lasting)))] = 0
    bins = WEEK // rest.width
    _store(model["weekly"], WEEK, np.roll(np.pad(lasting, (0, bins - len(lasting))), week.first % bins))
    model["tentative"] = True


def _slope(rest: Grid) -> float:
    """The least of the slopes between four stretches of the recent past, if they all point one way."""
    values = rest.latest(max(8 * DAY, 32 * rest.width)).values
    stretch = len(values) // 4
    if stretch < 4 or rest.span < 2 * DAY:
        return 0.0
    slopes = np.diff(row_medians(values[-4 * stretch :].reshape(4, stretch))) / (stretch * rest.width)
    if not ((slopes > 0).all() or (slopes < 0).all()):
        return 0.0
    return float(slopes[np.abs(slopes).argmin()])


def _fit_noise(profile: np.void, jumps: Grid, step: int) -> None:
    """How the size of jumps varies through the day. A job that wanders in time is noise around it."""
    bins = DAY // jumps.width
    days = min(len(jumps.values) // bins, 14) if bins >= 4 else 0
    profile["period"] = 0
    if days < 2:
        return
    sizes = jumps.values[-days * bins :]
    nearby = np.fmax(sizes, np.fmax(np.roll(sizes, 1), np.roll(sizes, -1)))
    typical = consensus(nearby.reshape(days, bins), -1)
    usual = max(_median(typical), typical.mean() / 4)
    if usual > 0:
        smooth = smoothed(np.minimum(typical, 3 * usual), max(NOISE_SMOOTH * bins // 96, 1))
        noise = np.maximum(smooth / usual, NOISE_LEAST) ** (NOISE_POWER * max(1 - step / jumps.width, 0))
        daily = (nearby.reshape(days, bins) < 3 * usual).sum(axis=0) <= days // 5
        noise = np.where(daily & (typical > 3 * usual), typical / usual, noise)
        _store(profile, DAY, np.roll(noise, (jumps.first + len(jumps.values)) % bins))


def _find_bursts(model: np.void, coarse: Grid) -> None:
    """Short daily jobs that have run every day for a week, or since the series began."""
    model["burst_bins"] = 0
    long = model["long"]
    bins = DAY // coarse.width
    if long["period"] != DAY or long["bins"] != bins or bins < 48 or coarse.span < 3 * DAY:
        return
    profile = long["values"][:bins].astype(np.float64)
    height = profile - running_median(np.tile(profile, 3), 8)[bins:-bins]
    past = coarse.latest(WEEK)
    wobble = _median(np.abs(np.diff(past.values)))
    raised = height > max(8 * wobble, height.max() / 20)
    raised |= np.roll(raised, 1) | np.roll(raised, -1)
    starts, ends = np.flatnonzero(raised & ~np.roll(raised, 1)), np.flatnonzero(raised & ~np.roll(raised, -1))
    found = 0
    for start in starts.tolist():
        width = int(((ends - start) % bins).min()) + 1
        firsts = np.arange((start - 1 - past.first) % bins, len(past.values) - width - 1, bins)
        days = past.values[firsts[:, None] + np.arange(width + 2)]
        areas = days[:, 1:-1].sum(axis=1) - width * (days[:, 0] + days[:, -1]) / 2
        area = _median(areas)
        if found < BURSTS and area > 0 and not (areas < 0.6 * area).any():
            model["burst_last"][found], model["burst_bins"][found] = (start + width - 1) % bins, width
            model["burst_area"][found] = area
            found += 1


def _move_anchor(history: np.void, offset: float) -> None:
    """Keep the stored offsets small, and so precise, wherever the series goes."""
    history["anchor"] += np.float32(offset)
    for ring in ("fine", "coarse"):
        history[ring]["values"] -= np.float32(offset)


def _median(values: Values) -> float:
    return float(row_medians(values.reshape(1, -1))[0])


@kernel
def _season_over(model: np.void, moments: NDArray) -> NDArray:
    values = np.empty(len(moments))
    for i in range(len(moments)):
        values[i] = season_at(model, moments[i])
    return values


@kernel
def _binned(profile: np.void, moments: NDArray, width: int, part: int) -> NDArray:
    """A profile's mean over each bin of `width`, sampled every `part`."""
    means, parts = np.zeros(len(moments)), width // part
    for i in range(len(moments) if profile["period"] else 0):
        for j in range(parts):
            means[i] += profile_at(profile, moments[i] + (2 * j + 1 - parts) * part // 2) / parts
    return means
