"""Opening a series that an earlier release saved. Its history and incidents are kept, and it is replanned."""

import numpy as np

from monitor.core.clock import DAY
from monitor.engine.scoring.neighbours import NEIGHBOURS
from monitor.engine.scoring.rarity import GRID
from monitor.engine.series.codes import decoded
from monitor.engine.series.forecast.history import MEAN, MONTH_SLOTS, UP, Grid, store_grid
from monitor.engine.series.signals import FEW_POINTS, NAMES
from monitor.engine.series.state import WARM_UP


def history_from_version_1(series: np.void, old: np.void) -> None:
    history, trackers = series["history"], old["trackers"]
    series["trackers"]["last_time"], series["plan"]["level"] = (
        old["intake"]["last_time"],
        old["model"]["level"],
    )
    series["spread"]["least_change"] = trackers["grain"]
    for name in ("mean", "swing", "changing"):
        series["spread"][name] = trackers[name]
    if not old["history"]["coarse"]["width"]:
        series["level"]["offset"] = 0
        return
    minutes, means, jumps = (_grid(old["history"][name]) for name in ("fine", "coarse", "jumps"))
    # It knew no extremes. A bin's values lie within about its largest jump of its mean.
    jump, mean = jumps.between(jumps.first, means.end)[0], means.between(jumps.first, means.end)[0]
    reach, width = jump * (means.width > 1.5 * old["intake"]["step"]), DAY // MONTH_SLOTS
    store_grid(history["minutes"], minutes)
    store_grid(history["means"], means)
    store_grid(
        history["extremes"], Grid(jumps.first, means.width, np.array([mean - reach, mean + reach, jump]))
    )
    store_grid(
        history["months"], Grid((means.end - 1) * means.width // width, width, np.full((2, 1), np.nan))
    )
    if old["tails"]["points"] >= WARM_UP:  # its latest steps stand in for the first residuals
        steps = np.diff(minutes.bins[MEAN][np.isfinite(minutes.bins[MEAN])], prepend=np.nan)[-WARM_UP:]
        series["first_residuals"], series["warm_points"] = np.resize(np.nan_to_num(steps), WARM_UP), WARM_UP


def _grid(ring: np.void) -> Grid:
    end, values = int(ring["newest"]) + 1, ring["values"].astype(float)
    return Grid(end - len(values), int(ring["width"]), np.roll(values, -end)[None])


def noise_from_version_3(series: np.void, old: np.void) -> None:
    """It kept the mean squares of the residual and the jump, in units of the plan's noise."""
    series["spread"]["scale"] = np.sqrt(2 / np.pi * old["spread"]["square"]) * old["plan"]["noise"]


def windows_from_version_3(series: np.void, old: np.void) -> None:
    """It kept the peaks of like signals in like blocks, but in other units."""
    tails, spread, (noise, jump_noise) = old["tails"], series["spread"], old["plan"]["noise"]
    count = min(int(tails["blocks"]), tails["codes"].shape[2])
    if count <= NEIGHBOURS:
        return
    peaks = decoded(np.roll(tails["codes"][..., :count], -int(tails["blocks"]), axis=2).astype(float))
    _, jump, brief, lasting, run, zigzag, frozen, held, residual, _ = peaks.transpose(1, 0, 2)
    unit, jump_unit = np.maximum(spread["scale"], spread["grain"] * np.sqrt(spread["changing"]) + 1e-30)
    sizes = {
        "residual": residual / unit,
        "jump": jump * jump_noise / jump_unit,
        "height": residual / spread["height"],
        "brief": np.maximum(brief * noise, held) / unit,
        "held": held / unit,
        "lasting": lasting * noise / unit,
        "stuck": run / FEW_POINTS,
        "noisy": np.minimum(2 * zigzag[[UP, UP]] * jump_noise / jump_unit, FEW_POINTS) ** 3,
        "frozen": (frozen[[UP, UP]] / FEW_POINTS) ** 2,
    }
    windows = series["windows"]
    windows["peaks"], windows["blocks"], windows["points"] = 0, count, old["points"]
    windows["block_points"] = tails["block_points"]
    windows["fitted"] = windows["grown"] = 0
    for name, size in sizes.items():
        windows["peaks"][:, NAMES.index(name), :count] = np.minimum(GRID * np.log2(1 + size), 255)
