"""Rebuilding a group's models from the frames that it remembers."""

import numpy as np
from numpy.typing import NDArray

from monitor.detectors.forest import MAX_SAMPLE, grow_forest
from monitor.detectors.lof import UNKNOWN
from monitor.detectors.mahalanobis import precision_of
from monitor.engine.groups.neighbours import CLIP, GRID
from monitor.engine.groups.state import LEVEL, RESIDUAL, SUBSPACE, VIEWS

LEAST_FRAMES = 24
SCALE_QUANTILE = 0.98
CONSTANT_SCALE = 0.01
"""A channel that has never changed is taken to move by this share of its level."""
LEAST_VARIANCE = 0.05
"""In scales squared. A channel that seldom moves, a rare count say, keeps a spread of its own."""
RIDGE = 1e-4
STRAY = 6.0
"""In standard deviations."""
FILLS = 4
"""Rounds of filling gaps from the other channels, and measuring the covariance again."""
RELATED = 0.3
"""The correlation with another channel that earns a place in the subspace."""
EXPLAINED = 0.8
"""A level is judged only if the others explain this share of its variance; else its season would page."""
PARTLY_EXPLAINED = 0.5
"""Below this a residual has no relation to break, and pages only if the channel's own model agrees."""


def fit(head: np.void, channels: NDArray, seed: int) -> tuple[NDArray, NDArray]:
    """Set the channels' scales and grow the forest. Gives the precision matrices and LOF's window."""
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
    level = channels["anchor"][slots] + centre[:, LEVEL]
    scale = np.maximum(_quantile(np.abs(memory), SCALE_QUANTILE), _grain(memory[:, LEVEL], level)[:, None])
    channels["centre"][slots], channels["scale"][slots] = centre, scale
    sizes = np.where(present[:, None], np.clip(memory / scale[..., None], -CLIP, CLIP), 0.0)

    precisions = np.zeros((VIEWS, len(channels), len(channels)))
    for view in range(VIEWS):
        precision, inflation, explained = _relate(sizes[:, view], present)
        precisions[view][np.ix_(slots, slots)] = precision
        judged = explained >= EXPLAINED if view == LEVEL else True
        channels["inflation"][slots, view] = inflation * judged
        if view == RESIDUAL:
            channels["related"][slots] = explained >= PARTLY_EXPLAINED

    chosen = _subspace(sizes)
    head["subspace_size"], head["subspace"][: len(chosen)] = len(chosen), slots[chosen]
    columns = np.rint(GRID * sizes[chosen, RESIDUAL:]).astype(np.int8).reshape(-1, count)
    head["k_distances"] = UNKNOWN
    if len(chosen):
        grow_forest(head["features"], head["splits"], head["sizes"], columns, count, MAX_SAMPLE, seed)
    return precisions, columns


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


def _relate(sizes: NDArray, present: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The precision matrix; how much it understates each channel's error; and the share it explains."""
    for _ in range(1 if present.all() else FILLS):
        precision, errors = _regress(sizes)
        sizes = np.where(present, sizes, sizes - errors)
    # One or two frames that break a relation would loosen it for days.
    kept = (errors**2 * present * precision.diagonal()[:, None] < STRAY**2).all(axis=0)
    if not kept.all() and kept.mean() > 0.5:
        sizes, present = sizes[:, kept], present[:, kept]
        precision, errors = _regress(sizes)
    seen = np.maximum(present.sum(axis=1), 1)
    overfit = seen / np.maximum(seen - len(sizes), 1)
    error, variance = (errors**2 * present).sum(axis=1) / seen, (sizes**2 * present).sum(axis=1) / seen
    inflation = np.sqrt(np.maximum(error * precision.diagonal(), 1.0)) * overfit
    return precision, inflation, 1 - (error * overfit**2 + RIDGE) / (variance + RIDGE)


def _regress(sizes: NDArray) -> tuple[NDArray, NDArray]:
    """The precision matrix, and each channel's error in each frame when predicted from the others."""
    covariance = sizes @ sizes.T / sizes.shape[1]
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), LEAST_VARIANCE))
    precision = precision_of(covariance, RIDGE)
    return precision, precision @ sizes / precision.diagonal()[:, None]


def _subspace(sizes: NDArray) -> NDArray[np.int64]:
    """The channels most related to another. The rest would only dilute what these show together."""
    width = len(sizes)
    relation = np.zeros(width)
    for feature in range(RESIDUAL, sizes.shape[1]):
        centred = sizes[:, feature] - sizes[:, feature].mean(axis=1, keepdims=True)
        unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), RIDGE)
        relation = np.maximum(relation, np.abs(unit @ unit.T - np.eye(width)).max(axis=1, initial=0.0))
    ranked = np.argsort(-relation, kind="stable")[:SUBSPACE]
    related = ranked[relation[ranked] >= RELATED]
    return related if len(related) else ranked
