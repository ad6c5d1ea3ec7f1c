"""Carrying out verdicts and change markers on the series that an engine holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.core.clock import from_datetime
from monitor.core.feedback import ChangeMarker, NearMiss, Verdict
from monitor.engine.feedback import teaching
from monitor.engine.feedback.guidance import MOST_VERDICTS, Guidance, family_of
from monitor.engine.runtime.table import Table

_FIGURES = ("direction", "peak_score", "peak_deviation", "lasted_seconds")


class Tutor:
    def __init__(self, guidance: Guidance, tables: Callable[[], Iterable[Table]]) -> None:
        self._guidance, self._tables = guidance, tables

    def give(self, entry: Verdict | ChangeMarker, *others: Verdict) -> None:
        if isinstance(entry, Verdict):
            self._revise([entry, *others], self._guidance.add, teaching.teach)
            while len(self._guidance.verdicts) > MOST_VERDICTS:
                self.withdraw(next(iter(self._guidance.verdicts)))
        else:
            self._guidance.add(entry)
            self._review_incidents()

    def finish(self, verdict: Verdict) -> None:
        """Unless the verdict has been changed or withdrawn since."""
        old = self._guidance.verdicts.get(verdict.id)
        if old and old.is_open and old.verdict == verdict.verdict:
            final = {name: getattr(verdict, name) for name in _FIGURES}
            self._revise([replace(old, **final)], self._guidance.add, teaching.revise)

    def withdraw(self, entry_id: str) -> None:
        if verdicts := self._guidance.given_with(entry_id):
            self._revise(
                verdicts,
                lambda verdict: self._guidance.remove(verdict.id),
                lambda record, verdict: teaching.unteach(record, verdict.id),
            )
        else:
            self._guidance.remove(entry_id)
            self._review_incidents()

    def near_misses(self, verdict: Verdict) -> list[NearMiss]:
        """One for each series that a `missed` verdict is about. The score is 0 where nothing was seen."""
        found = []
        for key, record in self._records(verdict.is_about):
            miss = teaching.near_miss(record, from_datetime(verdict.at)) if _learns(record) else None
            figures = (0, 0, 0) if miss is None else miss[["score", "deviation", "last"]].item()
            found.append(NearMiss(key, *figures))
        return found

    def keys(self) -> list[str]:
        return [table.shown_key(slot) for table in self._tables() for slot in table.subjects()]

    def _revise(
        self,
        verdicts: list[Verdict],
        book: Callable[[Verdict], None],
        apply: Callable[[np.void, Verdict], None],
    ) -> None:
        """Change the guidance, the lessons of the verdicts' own series, and those of their siblings."""
        families = {family_of(verdict.series): verdict.series for verdict in verdicts}
        before = {family: self._shared(key) for family, key in families.items()}
        by_series = defaultdict(list)
        for verdict in verdicts:
            book(verdict)
            by_series[verdict.series].append(verdict)
        missed = verdicts[0].verdict == "missed"
        for key, record in self._records(verdicts[0].is_about if missed else by_series.__contains__):
            for verdict in verdicts if missed else by_series[key]:
                if _learns(record):
                    apply(record, verdict)
        after = {family: self._shared(key) for family, key in families.items()}
        if changed := {family for family in families if (after[family] != before[family]).any()}:
            names = tuple({families[family].partition("{")[0] for family in changed})
            for key, record in self._records(lambda key: key.startswith(names)):
                if _learns(record) and (family := family_of(key)) in changed:
                    record["feedback"]["shared"] = after[family]

    def _shared(self, key: str) -> NDArray[np.void]:
        return teaching.shared_lessons(self._guidance.on_family(key))

    def _records(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, np.void]]:
        for table in self._tables():
            for slot in table.subjects():
                if wanted(key := table.shown_key(slot)):
                    yield key, table.record(slot)

    def _review_incidents(self) -> None:
        """A deploy is often marked when it is done, and its alerts have fired."""
        for table in self._tables():
            for slot in table.firing_subjects():
                table.look_for_change(slot, table.record(slot)["incident"])


def _learns(record: np.void) -> bool:
    """A dormant series is taught when it wakes."""
    return "feedback" in (record.dtype.names or ())
