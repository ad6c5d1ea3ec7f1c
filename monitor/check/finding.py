"""One line of the check's verdict."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from monitor.core.text import printable


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str
    details: Sequence[str] = ()

    def lines(self) -> list[str]:
        lines = [f"{self.verdict:<4}  {self.subject}: {self.text}", *(f"      {d}" for d in self.details)]
        return [printable(line) for line in lines]
