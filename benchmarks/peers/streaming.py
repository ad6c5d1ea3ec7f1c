"""The Python peers. Each returns points per CPU-second, with its warm-up left out."""

from collections import deque
from functools import partial

import numpy as np
from river import anomaly
from sklearn.ensemble import IsolationForest
from statsmodels.tsa.seasonal import STL

from benchmarks.harness import cpu_time

TREES_WARM_UP = 250
_LAGS = 4
_LOF_WINDOW = 256
_CYCLES = 4


def half_space_trees(rows):
    """river's HalfSpaceTrees at its defaults, on the last four values scaled to 0..1.

    It takes one series at a time, which is its fastest way, since the trees stay in the processor's cache.
    """
    scaled = (rows - rows.min(axis=0)) / np.ptp(rows, axis=0)
    spent = 0.0
    for values in scaled.T.tolist():
        model, recent = anomaly.HalfSpaceTrees(seed=0), deque([0.0] * _LAGS, _LAGS)
        _feed(model, recent, values[:TREES_WARM_UP])
        spent += cpu_time(partial(_feed, model, recent, values[TREES_WARM_UP:]))
    return scaled[TREES_WARM_UP:].size / spent


def _feed(model, recent, values):
    for value in values:
        recent.append(value)
        features = dict(enumerate(recent))
        model.score_one(features)
        model.learn_one(features)


def obvious_stack(series, period, points):
    """statsmodels STL and a scikit-learn forest, refitted once a period, and river's LOF, point by point.

    STL gets the jumps that make it a thousand times quicker than at its defaults.
    """
    history, later = series[: _CYCLES * period], series[_CYCLES * period :][:points]
    fitted = {}

    def refit():
        jump = period // 7
        stl = STL(history, period, robust=True, trend_jump=jump, low_pass_jump=jump)
        fitted["parts"] = parts = stl.fit(inner_iter=1, outer_iter=3)
        fitted["forest"] = IsolationForest(random_state=0).fit(parts.resid[-period:, None])

    fitting = cpu_time(refit, repeats=2)
    parts, forest = fitted["parts"], fitted["forest"]
    lof = anomaly.LocalOutlierFactor(
        engine=anomaly.LocalOutlierFactor().engine.clone({"window_size": _LOF_WINDOW})
    )
    for residual in parts.resid[-_LOF_WINDOW:].tolist():
        lof.learn_one({"residual": residual})

    def score():
        for value, season in zip(later, parts.seasonal[-period:], strict=False):
            residual = float(value - season - parts.trend[-1])
            lof.score_one({"residual": residual})
            lof.learn_one({"residual": residual})
            forest.score_samples([[residual]])

    return 1 / (cpu_time(score) / len(later) + fitting / period)
