"""Exceptions in a data cube: cells that depart from what their parents in the roll-up predict.

A cell such as `zone=b, plan=pro` has the parents `zone=b` and `plan=pro`, and is expected to be the sum
of one effect for each. Fine cells are judged first, and mended, so that one of them cannot make its
parents exceptions too.

A cell is tested by its studentised residual. Its surprise is log10(1 + 1/p), with p multiplied by the number
of tests. That is -log10(p) where it matters, and keeps ordinary cells in order above 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.sparse.linalg import lsqr

from monitor.core.errors import MonitorError
from monitor.detectors.cube import DEEPEST, lattice, roll_up
from monitor.tables.columns import SIGNIFICANCE, Columns, Options, Verdict
from monitor.tables.statistical import poisson_surprise

_MOST_LABELS = 8
_BACKFITS = 12
_CRITICAL = np.log10(1 + 1 / SIGNIFICANCE)
_ROUNDS = 12
_LOOK_AHEAD = 2
"""Cells set aside on trial, in case they are masking each other."""
_ROUNDING = 1e-6
_MOST_SURPRISE = 300.0

_Floats = NDArray[np.float64]
_Places = NDArray[np.intp]
_Surprises = list[_Floats]
"""For each cuboid, those of its cells."""


@dataclass(frozen=True, slots=True)
class _Cuboid:
    """One roll-up of the table."""

    labels: tuple[int, ...]
    cell: _Places
    """Each row's cell."""
    parents: list[_Places]
    """For each coarser roll-up, each cell's parent in it."""
    of_rows: bool = False


def cube(columns: Columns, options: Options) -> Verdict:
    """Judges the mean of each column of numbers or, if there is none, the number of rows in a cell."""
    if len(columns.codes) > _MOST_LABELS:
        raise MonitorError(f"cube takes at most {_MOST_LABELS} label columns, not {len(columns.codes)}")
    cuboids = list(_cuboids(columns.codes, measured=bool(columns.number_names)))
    tests = len(cuboids) * max(len(columns.number_names), 1)
    findings = (_judge_measure(columns.codes, cuboids, measure, tests) for measure in columns.numbers.T)
    rows = len(columns.numbers)
    score, source, cell = np.zeros(rows), np.full(rows, -1), np.full(rows, "", object)
    for finding in findings if columns.number_names else [_judge_sizes(cuboids, tests)]:
        for number, surprise in enumerate(finding):
            by_row = surprise[cuboids[number].cell]
            worse = by_row > score
            score[worse], source[worse] = by_row[worse], number
    for number, cuboid in enumerate(cuboids):
        own = np.flatnonzero(source == number)
        terms = [np.array(columns.terms[label], object)[columns.codes[label][own]] for label in cuboid.labels]
        prefix = "one row of " if cuboid.of_rows else ""
        cell[own] = [prefix + ", ".join(each) for each in zip(*terms, strict=True)]
    return Verdict(score, score > _CRITICAL, cell)


def _cuboids(codes: list[_Places], measured: bool) -> Iterator[_Cuboid]:
    """From fine to coarse, leaving out those in which every cell is alone in one of its parents."""
    rows, everything = len(codes[0]), tuple(range(len(codes)))
    finest, cells = roll_up(codes, rows)
    if measured and cells < rows:
        yield _Cuboid(everything, np.arange(rows), [finest], of_rows=True)
    for labels, cell, cells in lattice(codes, rows, range(DEEPEST if measured else 2, 0, -1)):
        member = np.empty(cells, np.intp)
        member[cell] = np.arange(rows)
        above = list(combinations(labels, len(labels) - 1))
        if len(labels) == 1:  # where each host is in one zone, the zone is the host's parent
            holding = [i for i in everything if (codes[i][member][cell] == codes[i]).all()]
            above = [tuple(i for i in holding if codes[i].max() + 1 < cells)]
        parents = [roll_up([codes[label][member] for label in fewer], cells) for fewer in above]
        if all(count < cells for _, count in parents):
            yield _Cuboid(labels, cell, [parent for parent, _ in parents])


def _judge_measure(codes: list[_Places], cuboids: list[_Cuboid], measure: _Floats, tests: int) -> _Surprises:
    """By effects that add or by effects that multiply, whichever fit better."""
    logs = (False, True) if measure.min() > 0 else (False,)
    findings = [_judge_means(codes, cuboids, measure, tests, log) for log in logs]
    return min(findings, key=lambda finding: finding[1])[0]


def _judge_means(
    codes: list[_Places], cuboids: list[_Cuboid], measure: _Floats, tests: int, log: bool
) -> tuple[_Surprises, float]:
    """With the median error of the finest cuboid's predictions, in the measure's own units."""
    values = np.log(measure) if log else measure.copy()
    surprises, misfit, effects = [], np.inf, None
    for cuboid in cuboids:
        if cuboid.of_rows and len(np.unique(measure)) == 2:  # of a yes or no, only rates can be odd
            surprises.append(np.zeros(len(values)))
            continue
        # Cells hold different mixes of the other labels, which must not count as their own doing.
        effects = effects or _main_effects(codes, values)
        own = values - sum(effect for label, effect in effects.items() if label not in cuboid.labels)
        size = np.bincount(cuboid.cell)
        mean = np.bincount(cuboid.cell, own) / size
        noise = ((own - mean[cuboid.cell]) ** 2).sum() / max(len(values) - len(size), 1) / size
        surprise, residual = _exceptions(mean, noise, cuboid.parents, tests * len(size))
        surprises.append(surprise)
        if misfit == np.inf and not cuboid.of_rows and surprise.any():
            misfit = np.median(abs(residual * np.exp(mean) if log else residual)[surprise > 0])
        if (surprise > _CRITICAL).any():
            values -= np.where(surprise > _CRITICAL, residual, 0)[cuboid.cell]
            effects = None
    return surprises, misfit


def _judge_sizes(cuboids: list[_Cuboid], tests: int) -> _Surprises:
    """Rare values, and pairs of values that meet too seldom or too often.

    The logarithms of small counts mislead, so a cell must also be too unlikely for a Poisson count.
    """
    surprises = []
    for cuboid in cuboids:
        size = np.bincount(cuboid.cell)
        noise = 1 / np.maximum(size, np.median(size))
        surprise, _ = _exceptions(np.log(size), noise, cuboid.parents, tests * len(size))
        totals = [np.bincount(parent, size)[parent] for parent in cuboid.parents]
        if len(totals) == 1:
            expected = np.maximum(totals[0] / np.bincount(cuboid.parents[0])[cuboid.parents[0]], size)
        else:
            expected = totals[0] * totals[1] / len(cuboid.cell)
        odds = poisson_surprise(size, expected) - np.log10(2 * tests * len(size))
        by_count = np.logaddexp(0, odds * np.log(10)) / np.log(10)
        surprises.append(np.minimum(surprise, by_count))
    return surprises


def _main_effects(codes: list[_Places], values: _Floats) -> dict[int, _Floats]:
    """What each label adds to each row. Coarse labels go first, and keep what they share with fine ones."""
    effects = {
        label: np.zeros(len(values)) for label in sorted(range(len(codes)), key=lambda i: codes[i].max())
    }
    sizes, left = [np.bincount(each) for each in codes], values - values.mean()
    for _ in range(_BACKFITS):
        for label, effect in effects.items():
            more = (np.bincount(codes[label], left) / sizes[label])[codes[label]]
            effect += more
            left -= more
    return effects


def _exceptions(mean: _Floats, noise: _Floats, parents: list[_Places], tests: int) -> tuple[_Floats, _Floats]:
    """Each cell's surprise and residual, by a fit that leaves the exceptions out.

    `noise` is the variance that each mean has from sampling alone.
    """
    mean = mean - np.median(mean)
    kept = np.ones(len(mean), np.bool_)
    on_trial = 0
    found = surprise, residual = _test(mean, noise, parents, kept, tests)
    for _ in range(_ROUNDS):
        # An exception spoils the fit of its siblings, so only the worst in each parent goes at a time.
        suspicion = np.where(kept, surprise, 0)
        going = suspicion > _CRITICAL
        for parent in parents:
            worst = np.zeros(len(mean))
            np.maximum.at(worst, parent, suspicion)
            going &= suspicion == worst[parent]
        on_trial = 0 if going.any() else on_trial + 1
        going[suspicion.argmax()] = True
        if on_trial > min(_LOOK_AHEAD, len(mean) // 10) or not suspicion.any():
            break
        kept &= ~going
        surprise, residual = _test(mean, noise, parents, kept, tests)
        if not on_trial:
            found = surprise, residual
    return found


def _test(
    mean: _Floats, noise: _Floats, parents: list[_Places], kept: NDArray[np.bool_], tests: int
) -> tuple[_Floats, _Floats]:
    """Each cell's surprise under a fit to the other kept cells, and its residual."""
    weight = np.ones(len(mean))
    residual, freedom = _fit(mean, weight, parents, kept)
    floor = (_ROUNDING * abs(mean[kept]).max() or _ROUNDING * abs(mean).max()) ** 2
    if np.ptp(noise) and freedom[kept].any():  # small cells count for less
        beyond_noise = (residual**2 - noise * freedom)[kept].sum() / freedom[kept].sum()
        weight = 1 / (max(beyond_noise, floor) + noise)
        residual, freedom = _fit(mean, weight, parents, kept)
    squares = weight * residual**2
    with np.errstate(divide="ignore", invalid="ignore"):
        own = np.where(kept, squares / freedom, squares * freedom)
        degrees = freedom[kept].sum() - kept
        variance = (squares[kept].sum() - np.where(kept, own, 0)) / degrees
        t_squared = own / np.maximum(variance, weight * (noise + floor))
        testable = (freedom > _ROUNDING) & (degrees > 1 - _ROUNDING) & (t_squared > 0)
        chance = 2 * special.stdtr(degrees, -np.sqrt(t_squared))
        surprise = np.log10(1 + 1 / (chance * tests))
        surprise = np.where(surprise < _MOST_SURPRISE, surprise, _MOST_SURPRISE + np.log1p(t_squared))
    return np.where(testable, surprise, 0), residual


def _fit(
    mean: _Floats, weight: _Floats, parents: list[_Places], kept: NDArray[np.bool_]
) -> tuple[_Floats, _Floats]:
    """Residuals from a weighted least-squares fit of the parents' effects, and one less each leverage.

    The leverages are exact for a complete cuboid of equal weights, and close otherwise.
    """
    weight = weight / weight.max()
    cells, freedom, blocks = np.arange(len(mean)), np.ones(len(mean)), []
    for parent in parents:
        total = np.bincount(parent, weight * kept)
        freedom *= 1 - weight / (total[parent] + weight * ~kept)
        scaled = 1 / np.sqrt(np.where(total > 0, total, 1))
        blocks.append(sparse.csr_array((scaled[parent], parent, np.append(cells, len(mean)))))
    design, root = sparse.hstack(blocks, "csr"), np.sqrt(weight * kept)
    unit = abs(root * mean).max() or 1.0
    effects = lsqr(sparse.diags_array(root) @ design, root * mean / unit, atol=1e-9, btol=1e-9, iter_lim=100)
    return mean - design @ effects[0] * unit, freedom
