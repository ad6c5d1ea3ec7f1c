"""Playing a case through the engine, and keeping the points that there is most to learn from.

An incident is one bag of points, and so is each calm stretch. A bag's score is that of its highest point.
"""

from dataclasses import dataclass

import numpy as np

from benchmarks.situations.case import Case
from benchmarks.situations.shapes import MONDAY
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import SECOND, from_datetime
from monitor.core.scores import State
from monitor.engine.groups.pool import GroupPool
from monitor.engine.scoring.combiner import ODDS_A_DOUBLING, Combiner
from monitor.engine.series.pool import SeriesPool

STRETCH, KEPT = 64, 10
"""The points in a calm stretch, and in a bag."""


@dataclass
class Example:
    inputs: np.ndarray
    """By bag, point and input."""
    wanted: np.ndarray
    early: np.ndarray
    stands_for: np.ndarray
    """Only a sample of the calmest bags is kept."""
    pages: list[float]


def play(case: Case, weights: dict) -> tuple[np.ndarray, np.ndarray, list[float]]:
    """The rows, the combiner's inputs for each, and the times of the pages."""
    table = case.value.reshape(len(case.t), -1)
    time = np.round((MONDAY + case.t) * SECOND).astype(np.int64).repeat(table.shape[1])
    index = np.tile(np.arange(table.shape[1], dtype=np.int32), len(table))
    joint = table.shape[1] > 1
    pool = GroupPool(Settings(), lambda unit: True, "group") if joint else SeriesPool(Settings())
    trace = np.zeros((len(table) + 1, len(weights["inputs"])), np.float32)
    pool.combiner = Combiner.of(weights)._replace(trace=trace)
    result = pool.process(Batch([f"s{n}" for n in range(table.shape[1])], index, time, table.ravel() * 1.0))
    assert not result.failed
    firing = (event for event in result.events if (event.status, event.kind) == ("firing", "anomaly"))
    places = np.arange(len(result.rows)) if joint else np.searchsorted(time, result.rows["time"])
    return result.rows, trace[places], [(from_datetime(e.at) - MONDAY * SECOND) / SECOND for e in firing]


def example_of(case: Case, weights: dict, aftermath: float, seed: int) -> Example:
    """For the `aftermath` past a missed incident's deadline, it is not known whether the incident goes on."""
    rows, inputs, pages = play(case, weights)
    t, judged = (rows["time"] - MONDAY * SECOND) / SECOND, rows["state"] != State.LEARNING
    calm = judged & ~(np.r_[False, rows["firing"][:-1]] & rows["firing"])
    bags = []
    for first, last in case.incidents:
        paged = any(first <= page <= last for page in pages)
        calm &= (t < first) | (t > last + aftermath * (not paged))
        if first >= case.learned and len(inside := np.flatnonzero(judged & (t >= first) & (t <= last))):
            bags.append(inside)
    wanted, stands_for, rng = len(bags), [1.0] * len(bags), np.random.default_rng(seed)

    names, odds = list(weights["inputs"]), ODDS_A_DOUBLING * np.log2(rows["score"] + 1e-9)
    rarity = inputs[:, [name.startswith("lof_distance") or name == "missed" for name in names]]
    interest, points = np.maximum(odds + 4, 3 * rarity.max(axis=1) - 5), np.flatnonzero(calm)
    for stretch in np.split(points, np.flatnonzero(np.diff(points // STRETCH)) + 1) if len(points) else ():
        chance = np.exp(np.clip(interest[stretch].max(), -4, 0))
        if rng.random() < chance:
            bags.append(stretch)
            stands_for.append(1 / chance)

    def chosen(bag: np.ndarray) -> np.ndarray:
        """The highest now, and those that other weights might put highest."""
        highest, rarest = (bag[np.argsort(-by)[:KEPT]] for by in (odds[bag], rarity[bag].sum(axis=1)))
        return np.resize(list(dict.fromkeys([*highest[:3], *bag[rarity[bag].argmax(0)], *rarest])), KEPT)

    is_wanted = np.arange(len(bags)) < wanted
    early = np.array([t[bag[0]] < case.learned for bag in bags], bool)
    kept = inputs[np.array([chosen(bag) for bag in bags], int).reshape(-1, KEPT)]
    return Example(kept, is_wanted, early, np.array(stands_for), pages)
