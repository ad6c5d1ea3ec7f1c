"""The stages between ordered points and alerts, wired once for every command and the Python API.

    source → decode → order → shape → [point log] → engine → sinks

A replay calls `process`. The daemon shapes before its log, and calls `apply` on what it reads there.
"""

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.feedback import Command, Finish, Judge, Mark, Relearn, Withdraw
from monitor.core.matcher import Matcher
from monitor.core.scores import Result
from monitor.engine.engine import Engine
from monitor.shape import Shaper


class Pipeline:
    """Has no clock and does no I/O. `owns` and `joint` are the engine's. `warn` hears of lost state."""

    def __init__(
        self,
        settings: Settings,
        owns: Callable[[str], bool] = lambda unit: True,
        joint: str | None = None,
        warn: Callable[[str], object] = lambda text: None,
    ) -> None:
        raw = replace(settings, signals=False) if joint else settings  # a channel is what the user gave
        self.shaper, self.engine = Shaper(raw), Engine(settings, owns, joint)
        self._warn = warn

    def process(self, batch: Batch) -> Result:
        shaped, refused = self.shape(batch)
        result = self.apply(shaped)
        result.refused += refused
        return result

    def shape(self, batch: Batch) -> tuple[Batch, Counter[str]]:
        """The points to score, and how many were refused for each reason."""
        self.shaper.refused.clear()
        return self.shaper.process(batch), self.shaper.refused

    def apply(self, step: Batch | Command) -> Result:
        """Score shaped points, or carry out a command."""
        match step:
            case Batch():
                return self.engine.process(step)
            case Relearn(matcher):
                return self.engine.relearn(Matcher(matcher))
            case Judge(verdict, others):
                self.engine.tutor.give(verdict, *others)
            case Mark(change):
                self.engine.tutor.give(change)
            case Finish(verdict):
                self.engine.tutor.finish(verdict)
            case Withdraw(entry_id):
                self.engine.tutor.withdraw(entry_id)
        return Result()

    def load_unit(self, unit: str, state: bytes) -> None:
        try:
            self.engine.load(unit, state)
        except Exception as error:  # whatever it is, it would recur at every start
            self._warn(f"the saved state of {unit} cannot be read, so it is learned afresh: {error}")
