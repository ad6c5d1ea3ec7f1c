"""More cases made of a few real ones."""

from dataclasses import replace

import numpy as np

from benchmarks.situations.case import Case
from benchmarks.situations.shapes import HOUR, MINUTE, Random

COARSE_STEPS = (5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, HOUR, HOUR)
LEAST_POINTS, MOST_POINTS = 150, 25_000


def reshaped(rng: Random, values: np.ndarray, step: int, coarse: bool) -> tuple[np.ndarray, np.ndarray]:
    """Times and values of a series that is cut or coarsened, and may be reversed or upside down."""
    values = values[np.isfinite(values)][:: rng.choice([1, -1])]
    factors = [wide // step for wide in COARSE_STEPS if step < wide < len(values) * step / LEAST_POINTS]
    factor = rng.choice(factors) if coarse and factors else 1
    values = values[rng.integers(factor if coarse else len(values) // 3) :][: factor * MOST_POINTS]
    bins = values[: len(values) // factor * factor].reshape(-1, factor)
    values = bins.mean(axis=1) if rng.random() < 0.7 else bins[:, 0]
    return np.arange(
        len(values)
    ) * step * factor, 1.2 * values.max() - values if rng.random() < 0.1 else values


def regrouped(rng: Random, case: Case, other: Case) -> Case:
    """Most of a group's channels, from a later start. The other's channels and incidents may join them."""
    first, end = rng.integers(len(case.t) // 4), min(len(case.t), len(other.t)) if rng.random() < 0.5 else 0
    table = case.value[:, rng.random(case.value.shape[1]) < 0.85]
    incidents = case.incidents
    if end > 2 * first:
        table, lag = np.c_[table[:end], other.value[:end]], case.t[0] - other.t[0]
        incidents = sorted(incidents + [(start + lag, last + lag) for start, last in other.incidents])
    t = case.t[first : len(table)]
    return replace(case, t=t, value=table[first:], incidents=incidents, learned=max(case.learned, t[300]))
