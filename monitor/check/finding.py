"""One line of the check's verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from monitor.core.text import printable


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str
    details: Sequence[str] = ()

    def lines(self) -> list[str]:
        lines = [f"{self.verdict:<4}  {self.subject}: {self.text}", *(f"      {d}" for d in self.details)]
        return [printable(line) for line in lines]
