"""Opening a series that an earlier release saved. Its history and incidents are kept."""

import numpy as np

from monitor.core.clock import DAY
from monitor.engine.scoring.neighbours import NEAREST
from monitor.engine.scoring.window import GRID, NOTHING
from monitor.engine.series.forecast.expect import DEVIATIONS
from monitor.engine.series.forecast.history import MEAN, MONTH_SLOTS, UP
from monitor.engine.series.forecast.rings import Grid, decoded, grid_of, halved, store_grid
from monitor.engine.series.signals import BRIEF_POINTS, FEW_POINTS, NAMES, SUDDEN
from monitor.engine.series.state import WARM_UP


def history_from_version_1(series: np.void, old: np.void) -> None:
    history, trackers = series["history"], old["trackers"]
    series["trackers"]["last_time"] = old["intake"]["last_time"]
    series["plan"]["level"] = old["model"]["level"]
    series["spread"]["least_change"] = trackers["grain"]
    series["spread"]["grain"] = old["spread"]["least"] / 0.3
    for name in ("mean", "swing", "changing"):
        series["spread"][name] = trackers[name]
    if not old["history"]["coarse"]["width"]:
        series["level"]["offset"] = 0
        return
    minutes, means, jumps = (_grid(old["history"][name]) for name in ("fine", "coarse", "jumps"))
    # It knew no extremes. A bin's values lie within about its largest jump of its mean.
    jump = jumps.between(jumps.first, means.end)[0]
    reach, width = jump * (means.width > 1.5 * old["intake"]["step"]), DAY // MONTH_SLOTS
    store_grid(history["minutes"], minutes)
    store_grid(history["means"], means)
    store_grid(history["extremes"], Grid(jumps.first, means.width, np.array([reach, reach, jump])))
    unknown = Grid((means.end - 1) * means.width // width, width, np.full((2, 1), np.nan))
    store_grid(history["months"], unknown)
    if old["tails"]["points"] >= WARM_UP:  # its latest steps stand in for the first residuals
        steps = np.diff(minutes.bins[MEAN][np.isfinite(minutes.bins[MEAN])], prepend=np.nan)[-WARM_UP:]
        series["first_residuals"], series["warm_points"] = np.resize(np.nan_to_num(steps), WARM_UP), WARM_UP


def _grid(ring: np.void) -> Grid:
    end, values = int(ring["newest"]) + 1, ring["values"].astype(float)
    return Grid(end - len(values), int(ring["width"]), np.roll(values, -end)[None])


def model_from_version_3(series: np.void, old: np.void) -> None:
    """It kept the plan as singles, and extremes as 16-bit codes of values."""
    history, plan = series["history"], series["plan"]
    if not (unit := history["means"]["unit"]):
        return
    plan["cycle"]["values"] = halved(old["plan"]["cycle"]["values"] / unit)
    for name in ("slope", "leeway", "habit", "noise", "jump", "owed"):
        plan["bins"][name] = halved(old["plan"]["bins"][name] / unit)
    for name in ("extremes", "months"):
        ring = old["history"][name]
        end, codes = int(ring["newest"]) + 1, ring["codes"].astype(float)
        bins = np.roll(np.where(codes > -(2**15), decoded(codes) * ring["unit"], np.nan), -end, axis=1)
        first, bins[:, -1] = end - bins.shape[1], ring["filling"] if ring["count"] else np.nan
        if name == "extremes":
            bins[:2] = np.abs(bins[:2] - grid_of(history["means"]).between(first, end))
        store_grid(history[name], Grid(first, int(ring["width"]), bins))


def windows_from_version_3(series: np.void, old: np.void) -> None:
    """It kept the peaks of like signals in like blocks, but in other units."""
    tails, (noise, jump_noise) = old["tails"], np.maximum(old["plan"]["noise"], 1e-30)
    count = min(int(tails["blocks"]), tails["codes"].shape[2])
    unit = series["history"]["means"]["unit"] or 1.0
    if count <= NEAREST:
        return
    peaks = decoded(np.roll(tails["codes"][..., :count], -int(tails["blocks"]), axis=2).astype(float))
    point, jump, brief, lasting, run, zigzag, frozen, held, residual, value = peaks.transpose(1, 0, 2)
    sizes = {
        "leap": jump * jump_noise / unit,
        "jump": 1 + DEVIATIONS * jump,
        "height": residual / unit,
        "residual": 1 + DEVIATIONS * point,
        "extent": value / unit,
        "held": 1 + DEVIATIONS * held / noise,
        "brief": 1 + DEVIATIONS * brief,
        "lasting": 1 + BRIEF_POINTS * DEVIATIONS * lasting,
        "stuck": 1 + run / FEW_POINTS,
        "noisy": 1 + np.minimum(2 * DEVIATIONS * zigzag[[UP, UP]], SUDDEN) ** 3,
        "frozen": 1 + 2 * frozen[[UP, UP]] / FEW_POINTS,
    }
    windows = series["windows"]
    windows["peaks"], windows["blocks"], windows["points"] = 0, count, old["points"]
    windows["block_points"], windows["fitted"], windows["grown"] = tails["block_points"], 0, 0
    for name, size in sizes.items():
        codes = GRID * np.log2(np.maximum(size, 2.0 ** (NOTHING / GRID)))
        windows["peaks"][:, NAMES.index(name), :count] = np.minimum(codes, -NOTHING - 1)
