"""What the page and the commands ask about alerts and models, whichever replica they reach."""

from collections.abc import Callable
from operator import attrgetter

from monitor.core.commands import Relearn
from monitor.core.matcher import Matcher
from monitor.daemon.calls import Calls, Scorers
from monitor.daemon.leader import Leader
from monitor.daemon.replica import Replica
from monitor.notify import Notifier


class Control:
    answer: Callable[[bytes], bytes]
    """This replica's own answer to a question of the page. It is set before any shard is taken."""

    def __init__(self, replica: Replica, calls: Calls) -> None:
        self._replica, notifier = replica, attrgetter("notifier")
        self.silence = calls.of_leader(Notifier.silence, notifier)
        self.unsilence = calls.of_leader(Notifier.unsilence, notifier)
        self.alerts_of = calls.of_leader(Notifier.alerts_of, notifier)
        self.silences = calls.of_leader(Notifier.silences, notifier, [])
        self.notices = calls.of_leader(Notifier.notices, notifier, [])
        self.problems = calls.of_leader(Notifier.problems, notifier, [])
        self.standings = calls.of_leader(Notifier.standings, notifier, {})
        self.failing = calls.of_leader(Notifier.failing, notifier, {})
        self.gather = calls.of_shards(self._answer)
        self._count, self._command = calls.of_shards(_count), calls.of_leader(Leader.command)

    @property
    def trial(self) -> bool:
        return not self._replica.settings.alerts.all_receivers()

    def relearn(self, matcher: Matcher) -> int:
        counts, _ = self._count(matcher)
        self._command(Relearn(matcher.text))
        return sum(counts)

    def _answer(self, scorers: Scorers, question: bytes) -> bytes:
        return self.answer(question)


def _count(scorers: Scorers, matcher: Matcher) -> int:
    units = (unit.partition(":") for scorer in scorers.values() for unit in scorer.units())
    return sum(kind != "limit" and matcher.matches_key(key) for kind, _, key in units)
