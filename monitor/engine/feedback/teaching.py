"""Carrying out verdicts and change markers on the series that an engine holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from statistics import median
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.core.clock import MINUTE, SECOND, from_datetime
from monitor.core.conventions import AVERAGE
from monitor.core.events import Event
from monitor.core.feedback import ChangeMarker, Judged, NearMiss, Verdict
from monitor.core.series import split_key
from monitor.core.sightings import JUDGED, Sighting
from monitor.engine.feedback.guidance import MOST_VERDICTS, Guidance, family_of
from monitor.engine.feedback.lessons import LARGER, LESSON, LONGER, SMALLER, Kind

if TYPE_CHECKING:
    from monitor.engine.runtime.table import Table

SEVERAL = 3
"""So many wrong alerts in one direction quieten the siblings."""
REACH, REACH_STEPS = 30 * MINUTE, 5
"""A `missed` verdict's time may be off by the longer of these."""
_FIGURES = ("direction", "peak_score", "peak_deviation", "lasted_seconds")


class Tutor:
    def __init__(self, guidance: Guidance, tables: Callable[[], Iterable["Table"]]) -> None:
        self._guidance, self._tables = guidance, tables

    def give(self, entry: Verdict | ChangeMarker, *others: Verdict) -> None:
        self._guidance.amend(entry, *others)
        if isinstance(entry, ChangeMarker):
            return self._review_incidents()
        self._apply(teach, [entry, *others])
        while len(self._guidance.verdicts) > MOST_VERDICTS:
            self.withdraw(next(iter(self._guidance.verdicts)))

    def finish(self, verdict: Verdict) -> None:
        """Unless the verdict has been changed or withdrawn since."""
        old = self._guidance.verdicts.get(verdict.id)
        if old and old.is_open and old.verdict == verdict.verdict:
            final = replace(old, **{name: getattr(verdict, name) for name in _FIGURES})
            self._guidance.amend(final)
            self._apply(revise, [final])

    def withdraw(self, entry_id: str) -> None:
        """A verdict goes with all that were given to its problem."""
        if verdict := (given := self._guidance.verdicts).get(entry_id):
            whole = [each for each in given.values() if verdict.problem and each.problem == verdict.problem]
            self._guidance.amend(without=[entry_id, *(each.id for each in whole)])
            self._apply(unteach, whole or [verdict])
        else:
            self._guidance.amend(without=[entry_id])
            self._review_incidents()

    def near_misses(self, verdict: Verdict) -> list[NearMiss]:
        """One for each series that a `missed` verdict is about. The score is 0 where nothing was seen."""
        found = []
        for key, record in self._records(verdict.is_about):
            miss = near_miss(record, from_datetime(verdict.at)) if _learns(record) else None
            figures = (0, 0, 0) if miss is None else miss[["score", "deviation", "last"]].item()
            found.append(NearMiss(key, *figures))
        return found

    def keys(self) -> list[str]:
        return [table.shown_key(slot) for table in self._tables() for slot in table.slot_of.values()]

    def _apply(self, change: Callable[[np.void, Verdict], None], verdicts: list[Verdict]) -> None:
        """Bring the lessons of the verdicts' series, and of their siblings, in line with the guidance."""
        by_series = defaultdict(list)
        for verdict in verdicts:
            by_series[verdict.series].append(verdict)
        families = {family_of(key): key for key in by_series}
        shared = {family: shared_lessons(self._guidance.on_family(key)) for family, key in families.items()}
        names = tuple({key.partition("{")[0] for key in by_series})
        missed = verdicts[0].verdict == "missed"  # its series is a matcher
        for key, record in self._records(verdicts[0].is_about if missed else lambda k: k.startswith(names)):
            if _learns(record):
                if (family := family_of(key)) in shared:
                    record["feedback"]["shared"] = shared[family]
                for verdict in verdicts if missed else by_series.get(key, ()):
                    change(record, verdict)

    def _records(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, np.void]]:
        for table in self._tables():
            for slot in table.slot_of.values():
                if wanted(key := table.shown_key(slot)):
                    yield key, table.records[slot]

    def _review_incidents(self) -> None:
        """A deploy is often marked when it is done, and its alerts have fired."""
        for table in self._tables():
            for slot in np.flatnonzero(table.records["incident"]["firing"]).tolist():
                table.look_for_change(slot, table.records[slot]["incident"])


def _learns(record: np.void) -> bool:
    """A dormant series is taught when it wakes."""
    return "feedback" in (record.dtype.names or ())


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
        return unteach(record, verdict)
    if verdict.verdict != "missed":
        figures = _figures(verdict)
    elif (miss := near_miss(record, from_datetime(verdict.at))) is not None:
        figures = miss["score"], _above_the_usual(record["feedback"]["near_misses"], miss), 0
    else:
        return
    unteach(record, verdict)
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
    lessons[["score", "deviation", "lasted"]][lessons["verdict"] == int(verdict.id, 16)] = _figures(verdict)


def _figures(verdict: Verdict) -> tuple[float, float, float]:
    return verdict.peak_score or 1, verdict.peak_deviation or 0, (verdict.lasted_seconds or 0) * SECOND


def unteach(record: np.void, verdict: Verdict) -> None:
    lessons = record["feedback"]["lessons"]
    kept = lessons[lessons["verdict"] != int(verdict.id, 16)]
    lessons[:] = 0
    lessons[: len(kept)] = kept


def finish_lessons(record: np.void, ends_at: int) -> None:
    """An incident has ended. Verdicts that were given while it fired get its final figures."""
    lessons, incident = record["feedback"]["lessons"], record["incident"]
    final = incident["peak"], incident["deviation"], ends_at - incident["starts_at"], False
    lessons[["score", "deviation", "lasted", "open"]][lessons["open"].copy()] = final


def near_miss(record: np.void, time: int) -> np.void | None:
    """The strongest that a series remembers around a time."""
    misses, reach = record["feedback"]["near_misses"], max(REACH, REACH_STEPS * record["intake"]["step"])
    apart = np.maximum(misses["first"] - time, time - misses["last"])
    near = misses[(apart <= reach) & (misses["score"] > 0)]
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


def recognised(events: Iterable[Event], guidance: Guidance) -> Iterator[Sighting]:
    """The alerts that have a symptom of a judged problem of several, in its scope.

    No series alone can tell whether such a problem has come again. The newest verdict decides.
    """

    @cache
    def pattern(problem: str) -> tuple[set[tuple[str, str]], int, bool, float]:
        parts = [each for each in guidance.verdicts.values() if each.problem == problem]
        symptoms = {(split_key(each.series)[0].removesuffix(AVERAGE), each.direction) for each in parts}
        scope = set.intersection(*(set(split_key(each.series)[1].items()) for each in parts))
        lasted = max(each.lasted_seconds or 0 for each in parts) * SECOND
        return scope, len(symptoms), any(each.part == "traffic" for each in parts), lasted

    for event in events:
        if event.status != "firing" or event.kind != "anomaly":
            continue
        direction = Verdict.on(event, "wrong", event.at).direction
        alike = [each for each in reversed(guidance.on_family(event.series)) if each.direction == direction]
        verdict = next((each for each in alike if each.series == event.series), alike[0] if alike else None)
        if verdict and verdict.part and verdict.problem:
            scope, symptoms, traffic, lasted = pattern(verdict.problem)
            if scope <= event.labels.items():
                largest = LARGER * abs(verdict.peak_deviation or 0)
                judged = Judged(verdict.problem, symptoms, traffic, largest, round(LONGER * lasted))
                yield from_datetime(event.at), JUDGED, event.series, msgspec.msgpack.encode(judged)
