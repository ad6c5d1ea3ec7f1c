"""Carrying out verdicts and change markers on the series that an engine holds."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from monitor.core.clock import from_datetime
from monitor.core.feedback import ChangeMarker, NearMiss, Verdict, selector
from monitor.engine.feedback import teaching
from monitor.engine.feedback.guidance import MOST_VERDICTS, Guidance, family_of
from monitor.engine.runtime.table import Table


class Tutor:
    def __init__(self, guidance: Guidance, tables: Callable[[], Iterable[Table]]) -> None:
        self._guidance, self._tables = guidance, tables

    def give(self, entry: Verdict | ChangeMarker) -> None:
        if isinstance(entry, Verdict):
            self._revise(entry, lambda: self._guidance.add(entry), lambda r: teaching.teach(r, entry))
            if len(self._guidance.verdicts) > MOST_VERDICTS:
                self.withdraw(next(iter(self._guidance.verdicts)))
        else:
            self._guidance.add(entry)
            self._review_incidents()

    def finish(self, verdict: Verdict) -> None:
        """Unless the verdict has been changed or withdrawn since."""
        old = self._guidance.verdicts.get(verdict.id)
        if old and old.is_open and old.verdict == verdict.verdict:
            self._revise(verdict, lambda: self._guidance.add(verdict), lambda r: teaching.revise(r, verdict))

    def withdraw(self, entry_id: str) -> None:
        if verdict := self._guidance.verdicts.get(entry_id):
            self._revise(
                verdict, lambda: self._guidance.remove(entry_id), lambda r: teaching.unteach(r, entry_id)
            )
        else:
            self._guidance.remove(entry_id)
            self._review_incidents()

    def near_misses(self, verdict: Verdict) -> list[NearMiss]:
        """One for each series that a `missed` verdict is about. The score is 0 where nothing was seen."""
        found = []
        for key, record in self._subjects(verdict):
            miss = teaching.near_miss(record, from_datetime(verdict.at)) if _learns(record) else None
            score, deviation, last = (
                (0, 0, 0) if miss is None else miss[["score", "deviation", "last"]].item()
            )
            found.append(NearMiss(key, score, deviation, last))
        return found

    def keys(self) -> list[str]:
        return [table.shown_key(slot) for table in self._tables() for slot in table.subjects()]

    def selects_any(self, matcher: str) -> bool:
        return any(self._records(selector(matcher)))

    def _revise(self, verdict: Verdict, book: Callable[[], None], apply: Callable[[np.void], None]) -> None:
        """Change the guidance, the lessons of the verdict's own series, and those of its siblings."""
        before = teaching.shared_lessons(self._guidance.on_family(verdict.series))
        book()
        for _, record in self._subjects(verdict):
            if _learns(record):
                apply(record)
        shared = teaching.shared_lessons(self._guidance.on_family(verdict.series))
        if (shared != before).any():
            family, start = family_of(verdict.series), verdict.series.partition("{")[0]
            for _, record in self._records(lambda key: key.startswith(start) and family_of(key) == family):
                if _learns(record):
                    record["feedback"]["shared"] = shared

    def _subjects(self, verdict: Verdict) -> Iterator[tuple[str, np.void]]:
        return self._records(
            selector(verdict.series) if verdict.verdict == "missed" else verdict.series.__eq__
        )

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
