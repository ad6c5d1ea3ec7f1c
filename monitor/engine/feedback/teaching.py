"""Turning verdicts into the lessons of one series' `Feedback` record."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.core.clock import MINUTE, SECOND, from_datetime
from monitor.core.feedback import Verdict
from monitor.engine.feedback.guidance import Guidance, family_of
from monitor.engine.feedback.lessons import LARGER, LESSON, SMALLER, Kind

SEVERAL = 3
"""So many wrong alerts in one direction quieten the siblings."""
REACH, REACH_STEPS = 30 * MINUTE, 5
"""A `missed` verdict's time may be off by the longer of these."""


def teach_newcomer(record: np.void, key: str, guidance: Guidance) -> None:
    record["feedback"]["taught"] = True
    if verdicts := guidance.on_family(key):
        record["feedback"]["shared"] = shared_lessons(verdicts)
        for verdict in verdicts:
            if verdict.series == key:
                teach(record, verdict)


def teach(record: np.void, verdict: Verdict) -> None:
    """Give a series the lesson of a verdict about it. Its oldest lesson makes room."""
    if verdict.part:
        return unteach(record, verdict.id)
    if verdict.verdict != "missed":
        figures = _figures(verdict)
    elif (miss := near_miss(record, from_datetime(verdict.at))) is not None:
        figures = miss["score"], _above_the_usual(record["feedback"]["near_misses"], miss), 0
    else:
        return
    unteach(record, verdict.id)
    lessons, incident = record["feedback"]["lessons"], record["incident"]
    is_open = verdict.is_open and incident["firing"] and incident["starts_at"] <= from_datetime(verdict.at)
    lessons[1:] = lessons[:-1].copy()
    lessons[0] = int(verdict.id, 16), *figures, Kind[verdict.verdict.upper()], is_open


def _above_the_usual(misses: NDArray[np.void], miss: np.void) -> float:
    """A missed incident's size, raised so that at most one of the other near misses would have paged."""
    side = np.sign(miss["deviation"])
    others = misses[(misses["first"] != miss["first"]) & (misses["score"] < 1)]
    second_largest = np.sort(side * others["deviation"])[-2:-1].tolist()
    return float(side * max([abs(miss["deviation"]), *(size / SMALLER for size in second_largest)]))


def revise(record: np.void, verdict: Verdict) -> None:
    """Give a lesson its verdict's final figures, in case the alert had ended when the verdict came."""
    lessons = record["feedback"]["lessons"]
    for place in np.flatnonzero(lessons["verdict"] == int(verdict.id, 16)):
        lessons[["score", "deviation", "lasted"]][place] = _figures(verdict)


def _figures(verdict: Verdict) -> tuple[float, float, float]:
    return verdict.peak_score or 1, verdict.peak_deviation or 0, (verdict.lasted_seconds or 0) * SECOND


def unteach(record: np.void, verdict_id: str) -> None:
    lessons = record["feedback"]["lessons"]
    kept = lessons[lessons["verdict"] != int(verdict_id, 16)]
    lessons[:] = 0
    lessons[: len(kept)] = kept


def finish_lessons(record: np.void, ends_at: int) -> None:
    """An incident has ended. Verdicts that were given while it fired get its final figures."""
    lessons, incident = record["feedback"]["lessons"], record["incident"]
    for place in np.flatnonzero(lessons["open"]):
        lesson = lessons[place]
        lesson["score"], lesson["deviation"] = incident["peak"], incident["deviation"]
        lesson["lasted"], lesson["open"] = ends_at - incident["starts_at"], False


def near_miss(record: np.void, time: int) -> np.void | None:
    """The strongest that a series remembers around a time."""
    misses, reach = record["feedback"]["near_misses"], max(REACH, REACH_STEPS * record["intake"]["step"])
    near = misses[
        (misses["first"] - reach <= time) & (time <= misses["last"] + reach) & (misses["score"] > 0)
    ]
    return near[near["score"].argmax()] if len(near) else None


def shared_lessons(verdicts: Sequence[Verdict]) -> NDArray[np.void]:
    """What the verdicts on a family's alerts teach all of its series, downward and upward."""
    lessons = np.zeros(2, LESSON)
    for side, direction in enumerate(("down", "up")):
        ended = [verdict for verdict in verdicts if verdict.direction == direction and not verdict.is_open]
        wrong = [verdict for verdict in ended if verdict.verdict == "wrong" and not verdict.part]
        if len(wrong) >= SEVERAL:
            useful = (SMALLER * (v.peak_score or 1) for v in ended if v.verdict == "useful")
            score = min([LARGER * median(verdict.peak_score or 1 for verdict in wrong), *useful])
            lasted = median(verdict.lasted_seconds or 0 for verdict in wrong) * SECOND
            lessons[side] = int(wrong[-1].id, 16), score, 0, lasted, Kind.WRONG, False
    return lessons


def families_quietened(given: Mapping[str, Verdict], new: Sequence[Verdict]) -> list[str]:
    """Those whose shared lessons the new verdicts would add to, once their alerts are over."""
    by_family = defaultdict(list)
    for verdict in {**given, **{verdict.id: verdict for verdict in new}}.values():
        if verdict.incident:
            by_family[family_of(verdict.series)].append(replace(verdict, lasted_seconds=0))
    lessons = {family: shared_lessons(by_family[family]) for family in {family_of(v.series) for v in new}}
    sides = {(family_of(v.series), int(v.direction == "up")) for v in new if v.verdict == "wrong"}
    return sorted({family for family, side in sides if lessons[family][side]["kind"] == Kind.WRONG})
