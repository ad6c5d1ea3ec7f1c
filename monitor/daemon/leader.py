"""What exactly one replica does: deliver the event log, and raise alarms about the monitor itself."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from monitor.config.settings import Settings
from monitor.core.clock import MINUTE, NEVER, steady_clock, wall_clock
from monitor.core.events import Event
from monitor.core.feedback import Command
from monitor.core.loss import Loss
from monitor.daemon.alarms import Alarms
from monitor.daemon.reader import HEARTBEAT
from monitor.daemon.shaping import Shaping
from monitor.daemon.sources.source import Flow, Report
from monitor.notify import Notifier
from monitor.sequence.watermarks import Now
from monitor.shape.shaper import FORMATS
from monitor.store.records import Change, Entry, Store

_BEHIND = MINUTE
"""A reader that has not reported for so long will have a backlog."""


class Leader:
    """`show` is given the alerts that it raises or inherits, and `announced` its new `pipeline` events."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        registry: CollectorRegistry,
        show: Callable[[list[Event]], None],
        announced: Callable[[Event], None],
        stack: ExitStack,
    ) -> None:
        self._shards, self._announced = store.shards, announced
        self._journal = store.journal(stack)
        self.notifier = Notifier(settings, self._journal, registry, show)
        self.notifier.start()
        stack.callback(self.notifier.stop)
        own = [event for event in self.notifier.open_incidents() if event.kind in ("pipeline", "no_data")]
        show(own)
        inherited = [event for event in own if event.kind == "pipeline"]
        self.alarms = Alarms(settings, Now.read(), inherited, self._announce)
        self.flow = Flow()
        """Of all the readers."""
        self.scored = self._reached = self._limited_at = NEVER
        """The clock up to which every shard is scored."""
        self._level_at: int | None = None
        self._caught_up_at: int | None = None
        """The readers' clock when they last became so."""
        self._unscored: deque[tuple[int, int]] = deque()
        """The readers' clocks that scoring has yet to reach, each with a steady time."""
        self._unscored_since: int | None = None
        self._began = self._followed_at = steady_clock()
        self._trim_due = NEVER
        self._lock, self._released = threading.Lock(), False
        stack.callback(self._release)

    @property
    def lag(self) -> int:
        """How long the oldest input has waited, to be read or to be scored."""
        now, oldest = steady_clock(), self._unscored_since
        return max(self.flow.lag + now - self._followed_at, 0 if oldest is None else now - oldest)

    @property
    def level(self) -> bool:
        """Whether the backlog has been scored."""
        return self._has_scored(self._level_at)

    def follow(self, own: Flow, shaping: Shaping) -> None:
        """See how far the readers and the scorers are, by shard 0's flow and log, and tell the notifier."""
        now, progresses = steady_clock(), self._journal.progresses()
        flows = [self._seen(shaping.reports.get(number)) for number in range(1, self._shards)]
        flow, read = Flow.of_all([own, *flows]), shaping.gate.bound(FORMATS)
        dropped = Loss.recent([flow.dropped, *(progress.lost for progress in progresses)], wall_clock())
        failed = Loss.recent([flow.failed, *(progress.failed for progress in progresses)], wall_clock())
        self.flow, self._followed_at = replace(flow, dropped=dropped, failed=failed), now
        self.scored = min(progress.clock for progress in progresses)
        self._reached = min(max(progress.clock, progress.reached) for progress in progresses)
        self._limited_at = max(progress.limited_at for progress in progresses)
        self._level_at = _since(flow.level and read.level, self._level_at, read.clock)
        self._caught_up_at = _since(flow.caught_up and read.caught_up, self._caught_up_at, read.clock)
        if read.clock > (self._unscored[-1][0] if self._unscored else self._reached):
            self._unscored.append((read.clock, now))
        while self._unscored and self._unscored[0][0] <= self._reached:
            self._unscored.popleft()
        self._unscored_since = self._unscored[0][1] if self._unscored else None
        self.notifier.progress(self.scored, self._has_scored(self._caught_up_at))
        if now >= self._trim_due:
            self._trim_due = now + MINUTE
            self._journal.trim_events(self.notifier.trimmable)

    def watch(self, trouble: str | None, stalled: str | None) -> None:
        """For the watch thread, since the loop may be waiting on a broker or a disk."""
        flow = replace(self.flow, lag=self.lag)
        if trouble:
            # The loop may still be held up when the store answers, so only its next turn ends the alert.
            self.flow = replace(self.flow, caught_up=False)
            cause = "broker" if self.alarms.settings.state.store == "kafka" else "store"
            flow = replace(flow, fault=flow.fault or (cause, trouble))
        with self._lock:
            if not self._released:
                self.alarms.check(Now.read(), flow, self.scored, self._limited_at, stalled)

    def command(self, command: Command) -> None:
        """Log a command for every shard. Any thread may call this."""
        self._journal.write(Change([(shard, Entry(command=command)) for shard in range(self._shards)]))

    def reconfigure(self, settings: Settings) -> None:
        self.notifier.reconfigure(settings)
        self.alarms.settings = settings

    def hand_over(self) -> None:
        """Before it is dropped, if the process goes on."""
        self._release()
        self.alarms.hand_over(Now.read())

    def _release(self) -> None:
        """The watch thread must raise no alarm after the lead is given up."""
        with self._lock:
            self._released = True

    def _announce(self, event: Event) -> None:
        """Not by way of the event log, which may be what is broken."""
        self.notifier.announce(event)
        self._announced(event)

    def _has_scored(self, clock: int | None) -> bool:
        return clock is not None and self._reached >= clock

    def _seen(self, report: Report | None) -> Flow:
        """Another reader's flow, with the age of its report added to its lag."""
        running = steady_clock() - self._began
        if report is None:
            return Flow(lag=running)
        flow, age = report.flow, wall_clock() - report.at
        flow = replace(flow, lag=flow.lag + max(0, min(age, running) - 2 * HEARTBEAT))
        current = age <= min(running, _BEHIND)
        return flow if current else replace(flow, level=False, caught_up=False, fault=None)


def _since(holds: bool, since: int | None, clock: int) -> int | None:
    return (clock if since is None else since) if holds else None
