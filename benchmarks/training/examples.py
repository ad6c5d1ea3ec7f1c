"""Playing a case through the engine, and keeping the points that there is most to learn from.

An incident is one bag of points, and so is each calm stretch. A bag's score is that of its highest point.
"""

import numpy as np

from benchmarks.situations.case import Case, Verdict
from benchmarks.situations.shapes import MONDAY
from benchmarks.training.network import Bags, Trust
from benchmarks.training.sources import Source
from monitor.backtest.accuracy import Tally, judge
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import SECOND, from_datetime
from monitor.core.scores import State
from monitor.engine.groups.pool import GroupPool
from monitor.engine.scoring.combiner import ODDS_A_DOUBLING, Combiner
from monitor.engine.series.pool import SeriesPool

STRETCH, KEPT = 64, 10
"""The points in a calm stretch, and in a bag."""
EARLY_WEIGHT, TOLERANT_WEIGHT, WANTED_WEIGHT = 0.3, 0.3, 1.4
"""Of calm bags while a series is learned, of those of a kind that tolerates pages, and of incidents."""
RESTS, REST_WEIGHT, REST_LIFT = 2, 0.3, 7.0
"""Bags of points that are in no way rare must score far below 1, to leave room for `sensitivity`."""
CALM, EARLY, WANTED, REST = range(4)
TEACHER_POWER = 6
"""The odds that a bag should page are the teacher's score to this power."""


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


def example_of(source: Source, weights: dict) -> tuple[Bags, Tally | Verdict]:
    """What there is to learn from a case, and how these weights did on it."""
    case = source.make()
    rows, inputs, pages = play(case, weights)
    t, judged = (rows["time"] - MONDAY * SECOND) / SECOND, rows["state"] != State.LEARNING
    taught = np.zeros(len(t)) if source.scores is None else source.scores[np.searchsorted(case.t, t)]
    calm = judged & ~(np.r_[False, rows["firing"][:-1]] & rows["firing"]) & ~np.isnan(taught)
    bags = []
    for first, last in case.incidents:
        paged = any(first <= page <= last for page in pages)
        calm &= (t < first) | (t > last + source.aftermath * (not paged))
        if first >= case.learned and len(inside := np.flatnonzero(judged & (t >= first) & (t <= last))):
            bags.append(inside)
    incidents, stands_for, rng = len(bags), [1.0] * len(bags), np.random.default_rng(source.number)

    names, odds = list(weights["inputs"]), ODDS_A_DOUBLING * np.log2(rows["score"] + 1e-9)
    rarity = inputs[:, [name.startswith("lof_distance") or name == "missed" for name in names]]
    taught, points = np.nan_to_num(taught), np.flatnonzero(calm)
    interest = np.max([odds + 4, 3 * rarity.max(axis=1) - 5, 10 * taught - 7], axis=0)
    for stretch in np.split(points, np.flatnonzero(np.diff(points // STRETCH)) + 1) if len(points) else ():
        chance = np.exp(np.clip(interest[stretch].max(), -4.5, 0))  # a sample stands for the calmest
        if rng.random() < chance:
            bags.append(stretch)
            stands_for.append(1 / chance)

    rests = rng.choice(rest, (RESTS, KEPT)) if len(rest := np.flatnonzero(calm & ~rarity.any(axis=1))) else []
    bags, stands_for = [*bags, *rests], stands_for + [1.0] * len(rests)

    def chosen(bag: np.ndarray) -> np.ndarray:
        """The highest now, and those that other weights might put highest."""
        highest, rarest = (bag[np.argsort(-by)[:KEPT]] for by in (odds[bag], rarity[bag].sum(axis=1)))
        others = *bag[rarity[bag].argmax(0)], *bag[taught[bag] > 1], *rarest
        return np.resize(list(dict.fromkeys([*highest[:3], *others])), KEPT)

    role = np.where(t[[bag[0] for bag in bags]] < case.learned, EARLY, CALM)
    role[:incidents], role[len(bags) - len(rests) :] = WANTED, REST
    calm_weight, wanted = TOLERANT_WEIGHT if case.spare else source.calm, role == WANTED
    weight = np.r_[source.weight * np.array([calm_weight, EARLY_WEIGHT, WANTED_WEIGHT]), REST_WEIGHT][role]
    taught_odds = np.array([taught[bag].max() for bag in bags]) ** TEACHER_POWER
    found = Bags(
        inputs=inputs[np.array([chosen(bag) for bag in bags], int).reshape(-1, KEPT)],
        wanted=wanted,
        weight=weight * stands_for,
        trust=np.where(role == REST, Trust.LIKELY, source.trust),
        group=role,
        forgiven=np.array([case.spare, max(case.early - 1, 0), 0, 0])[role],
        target=1.0 * wanted if source.scores is None else taught_odds / (1 + taught_odds),
        lift=REST_LIFT * (role == REST),
    )
    if source.timeline is None:
        return found, case.judge(pages)
    times = np.round((MONDAY + np.array(pages)) * SECOND).astype(np.int64)
    return found, judge(source.timeline.time, source.timeline.label, times)
