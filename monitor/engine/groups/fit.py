"""Rebuilding a group's models from the frames that it remembers."""

import numpy as np
from numpy.typing import NDArray

from monitor.detectors.forest import MAX_SAMPLE, grow_forest
from monitor.detectors.lof import UNKNOWN
from monitor.detectors.mahalanobis import precision_of
from monitor.engine.groups.loop import UNREST_RATE
from monitor.engine.groups.state import CORE, LEVEL, UNREST
from monitor.engine.groups.unrest import CLIP, GRID

LEAST_FRAMES = 24
SCALE_QUANTILE = 0.96
LEAST_UNREST = 0.7
"""The least scale of unrest, as a share of its usual size. Else noise that all channels share would page."""
CONSTANT_SCALE = 0.01
"""A channel that has never changed is taken to move by this share of its level."""
LEAST_VARIANCE = 0.05
"""In scales squared. A channel that seldom moves, a rare count say, keeps a spread of its own."""
RIDGE = 1e-4
FILLS = 4
"""Rounds of filling in missing readings from the other channels, and measuring the covariance again."""
GAP_QUANTILE, GAP_HEADROOM = 0.995, 2.5
"""A gap's limit is so many times what the remembered gaps seldom exceed."""
LEAST_GAP = 0.4
"""In scales. Tight relations drift by many deviations that mean nothing."""
BLIP_FADE = 0.97
"""At each fit, so that a blip is half forgotten in two weeks."""
EXPLAINED = 0.8
"""A channel is related if the others explain this share of its variance."""
CORRELATED = 0.3
"""A channel counts towards breadth if its level or unrest correlates so well with another's."""


def fit(head: np.void, channels: NDArray, seed: int) -> tuple[NDArray, NDArray]:
    """Set scales and limits, and grow the forest. Gives the precision matrix and LOF's window."""
    frames = np.flatnonzero(head["trusted"])
    count = head["sample"] = len(frames)
    head["fitted_on"] = head["learned"]
    memory = channels["memory"].take(frames, axis=2)
    present = np.isfinite(memory[:, LEVEL])
    known = (channels["intake"]["received"] > 0) & ~channels["restarted"]
    channels["fitted"] = known & (present.sum(axis=1) >= LEAST_FRAMES)
    slots = np.flatnonzero(channels["fitted"])
    memory, present = memory[slots].astype(np.float64), present[slots]

    centre = _quantile(memory, 0.5)
    memory -= centre[..., None]
    grain = _grain(memory[:, LEVEL], channels["anchor"][slots] + centre[:, LEVEL])
    least = np.c_[grain, np.maximum(2 * UNREST_RATE * grain, LEAST_UNREST * centre[:, UNREST])]
    scale = np.maximum(_quantile(np.abs(memory), SCALE_QUANTILE), least)
    channels["centre"][slots], channels["scale"][slots] = centre, scale
    channels["usual_move"][slots] = centre[:, UNREST] + scale[:, UNREST]
    channels["bursty"][slots] = scale[:, UNREST] > centre[:, UNREST]
    unclipped = np.where(present[:, None], memory / scale[..., None], 0.0)
    sizes = unclipped.clip(-CLIP, CLIP)

    precision = np.zeros((len(channels), len(channels)))
    precision[np.ix_(slots, slots)], limits, related = _relate(unclipped[:, LEVEL], present)
    channels["gap_limit"][slots], channels["related"][slots] = limits * scale[:, LEVEL], related
    channels["blip"] *= BLIP_FADE

    chosen, head["correlated"] = _core(sizes)
    head["core_size"], head["core"][: len(chosen)] = len(chosen), slots[chosen]
    columns = np.ascontiguousarray(np.rint(GRID * sizes[chosen, UNREST]), np.int8)
    head["k_distances"] = UNKNOWN
    if len(chosen):
        grow_forest(head["features"], head["splits"], head["sizes"], columns, count, MAX_SAMPLE, seed)
    return precision, columns


def _quantile(values: NDArray, share: float) -> NDArray:
    """Along the last axis, leaving out NaN. Many times quicker than numpy's `nanquantile`."""
    ranks = (share * (np.isfinite(values).sum(axis=-1, keepdims=True) - 1)).round().astype(np.int64)
    return np.take_along_axis(np.sort(values, axis=-1), ranks, axis=-1)[..., 0]


def _grain(levels: NDArray, level: NDArray) -> NDArray:
    """The smallest change that each channel has made. No scale may be finer."""
    changes = np.abs(np.diff(levels, axis=-1))
    smallest = np.where(changes > 0, changes, np.inf).min(axis=-1, initial=np.inf)
    constant = np.where(level == 0, 1.0, CONSTANT_SCALE * np.abs(level))
    return np.where(np.isfinite(smallest), smallest, constant)


def _relate(levels: NDArray, present: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The precision matrix, the limit of each channel's gap, and whether it is related."""
    sizes = levels.clip(-CLIP, CLIP)
    for _ in range(1 if present.all() else FILLS):
        precision, errors = _regress(sizes)
        sizes = np.where(present, sizes, sizes - errors)
    gaps = precision @ np.where(present, levels, sizes) / precision.diagonal()[:, None]
    seen = present.sum(axis=1)
    overfit = seen / np.maximum(seen - len(sizes), 1)
    usual = _quantile(np.where(present, np.abs(gaps), np.nan), GAP_QUANTILE)
    unexplained = overfit**2 * (errors**2 * present).sum(axis=1)
    related = unexplained < (1 - EXPLAINED) * (sizes**2 * present).sum(axis=1)
    return precision, np.maximum(GAP_HEADROOM * usual * overfit, LEAST_GAP), related


def _regress(sizes: NDArray) -> tuple[NDArray, NDArray]:
    """The precision matrix, and each channel's error in each frame when predicted from the others."""
    covariance = sizes @ sizes.T / sizes.shape[1]
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), LEAST_VARIANCE))
    precision = precision_of(covariance, RIDGE)
    return precision, precision @ sizes / precision.diagonal()[:, None]


def _core(sizes: NDArray) -> tuple[NDArray[np.int64], int]:
    """The channels most correlated with another, in that order; and how many of them plainly are."""
    width = len(sizes)
    strongest = np.zeros(width)
    for feature in (LEVEL, UNREST):
        centred = sizes[:, feature] - sizes[:, feature].mean(axis=1, keepdims=True)
        unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), RIDGE)
        strongest = np.maximum(strongest, np.abs(unit @ unit.T - np.eye(width)).max(axis=1, initial=0.0))
    ranked = np.argsort(-strongest, kind="stable")[:CORE]
    return ranked, int((strongest[ranked] >= CORRELATED).sum()) or len(ranked)
