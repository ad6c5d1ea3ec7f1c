"""A generated series with the pages that it should give, and the judgement of those that it gave."""

from dataclasses import dataclass, field

import numpy as np

from benchmarks.situations.shapes import DAY


@dataclass(frozen=True)
class Verdict:
    missed: list[float]
    """The starts of the incidents that did not page in time."""
    early: int
    spare: int
    """Pages that no incident accounts for, while learning and afterwards."""
    right: bool

    def __str__(self) -> str:
        faults = [f"missed day {start / DAY:.1f}" for start in self.missed]
        faults += [f"{self.early} early"] * bool(self.early) + [f"{self.spare} spare"] * bool(self.spare)
        return ", ".join(faults) or "right"


@dataclass(frozen=True)
class Case:
    """All times are seconds since MONDAY."""

    t: np.ndarray
    value: np.ndarray
    learned: float
    """By now a person would know the series' habits."""
    incidents: list[tuple[float, float]] = field(default_factory=list)
    """The first and the last moment at which each may page."""
    early: int = 2
    spare: int = 0
    """How many other pages are tolerated before `learned`, and from then on."""

    def judge(self, pages: list[float]) -> Verdict:
        """An incident accounts for one page, so a second page for it is a spare one."""
        others, missed = sorted(pages), []
        for first, last in self.incidents:
            if timely := [page for page in others if first <= page <= last]:
                others.remove(timely[0])
            else:
                missed.append(first)
        early = sum(page < self.learned for page in others)
        spare = len(others) - early
        return Verdict(missed, early, spare, not missed and early <= self.early and spare <= self.spare)
