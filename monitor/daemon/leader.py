"""What exactly one replica does: move the clock and deliver the event log. A sole reader also shapes."""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from prometheus_client import CollectorRegistry

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, steady_clock
from monitor.core.commands import Command
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.loss import Loss
from monitor.daemon.feed import CHECKPOINT, CURSOR, Checkpoints, Feed
from monitor.daemon.meters import Meters, count
from monitor.daemon.outage import Outage
from monitor.daemon.shaping import GuardedShaper
from monitor.daemon.shards import Addressed, Router
from monitor.notify import Notifier
from monitor.store.contract import Journal, Store
from monitor.store.records import Entry

log = logging.getLogger(__name__)

OpenFeed = Callable[[bytes | None, bytes | None], Feed]
"""From the stored checkpoint and cursor."""

SHAPER = "shaper"
"""The note of the leader's shaper. It is empty once the shards have been given that."""
UNFINISHED = "unfinished"
"""The note that marks a store while state is being copied into it."""


def check_finished(journal: Journal) -> None:
    if journal.note(UNFINISHED):
        raise MonitorError("this state is a copy that `monitor state` did not finish; copy it again")


class Leader:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        open_feed: OpenFeed,
        outage: Outage,
        meters: Meters,
        registry: CollectorRegistry,
        on_no_data: Callable[[list[Event]], None] = lambda events: None,
    ) -> None:
        self._settings, self._meters, self._shards = settings, meters, store.shards
        with ExitStack() as stack:
            self._journal = journal = store.journal()
            stack.callback(journal.release)
            check_finished(journal)
            self.notifier = Notifier(settings, journal, registry, on_no_data)
            self.feed = open_feed(journal.note(CHECKPOINT), journal.note(CURSOR))
            stack.callback(self.feed.close)
            self._shaper, state = GuardedShaper(settings), journal.note(SHAPER)
            self._shaper.restore(state, log.warning)
            self._shared = state == b"" and self.feed.flow.watermark is not None
            self._router = Router(settings, self._shards)
            self.notifier.start()
            stack.callback(self.notifier.stop)
            self.close = stack.pop_all().close
        self.scored = self.limited_at = NEVER
        """The clock up to which every shard is scored, and when any last refused a series."""
        self.lost: list[Loss] = []
        self.failed: list[Loss] = []
        self._outage = outage
        self._clock = max(progress.clock for progress in journal.progresses())
        self._level_at: int | None = None
        self._caught_up_at: int | None = None
        """The clock when the feed last became so."""
        self._unscored: deque[tuple[int, int]] = deque()
        self._unscored_since: int | None = None
        self._read_at = steady_clock()
        self._checkpoints, self._trim_due = Checkpoints(), NEVER

    @property
    def lag(self) -> int:
        """How long the oldest input has waited, to be read or to be scored."""
        now, oldest = steady_clock(), self._unscored_since
        return max(self.feed.flow.lag + now - self._read_at, 0 if oldest is None else now - oldest)

    @property
    def level(self) -> bool:
        """Whether the backlog has been scored."""
        return self._has_scored(self._level_at)

    def read(self, wait: int) -> None:
        """Move the feed's next points into the log."""
        repeating = self.feed.repeating
        batch, self._read_at = self.feed.poll(wait), steady_clock()
        if batch is not None and self.feed.flow.watermark is not None and not repeating:
            self._log(Batch.tick(batch.clock), self._hand_over(batch))
        elif batch is not None:
            shaped, refused = self._shaper.shape(batch)
            if not repeating:
                count(self._meters.points_refused, refused)
                self._log(shaped, [])

    def report(self) -> None:
        """See how far the scorers are, and tell the notifier."""
        progresses = self._journal.progresses()
        self.scored = min(progress.clock for progress in progresses)
        self.limited_at = max(progress.limited_at for progress in progresses)
        self.lost = [self._shaper.lost, *(progress.lost for progress in progresses)]
        self.failed = [self._shaper.failed, *(progress.failed for progress in progresses)]
        while self._unscored and self._unscored[0][0] <= self.scored:
            self._unscored.popleft()
        self._unscored_since = self._unscored[0][1] if self._unscored else None
        self.notifier.progress(self.scored, self._has_scored(self._caught_up_at))
        if steady_clock() >= self._trim_due:
            self._trim_due = steady_clock() + MINUTE
            self._journal.trim_events(self.notifier.trimmable)

    def command(self, command: Command) -> None:
        """Log a command for every shard. Any thread may call this."""
        entry = Entry(command=command, caught_up=self.feed.flow.caught_up)
        self._journal.append([(shard, entry) for shard in range(self._shards)])

    def reconfigure(self, settings: Settings) -> None:
        self.notifier.reconfigure(settings)
        self.feed.reconfigure(settings)
        self._settings = settings
        self._shaper.reconfigure(settings)
        self._router = Router(settings, self._shards)
        self._checkpoints = Checkpoints()

    def save(self) -> None:
        self._append([], checkpoint=True)

    def _hand_over(self, unshaped: Batch) -> Addressed:
        """Where the shards read the input, they also shape it."""
        entries = self._router.divide(unshaped) if len(unshaped) else []
        if not self._shared:
            entry, self._shared = Entry(shaper=self._shaper.dump()), True
            entries += [(shard, entry) for shard in range(self._shards)]
            self._shaper = GuardedShaper(self._settings)
        return entries

    def _log(self, batch: Batch, handed_over: Addressed) -> None:
        caught_up, watermark = self.feed.flow.caught_up, self.feed.flow.watermark
        if resuming := self._outage.covers(batch, self._clock):
            batch = replace(batch, clock=self._clock)
        news = len(batch) or batch.clock > self._clock or caught_up != (self._caught_up_at is not None)
        if news or watermark is not None:
            flags = Entry(
                caught_up=caught_up, resuming=resuming, watermark=watermark, marks=self.feed.flow.marks
            )
            entries = self._router.entries(batch, self._clock, flags, self._caught_up_at is not None)
            checkpoint = self._checkpoints.due or self._shaper.unrepeatable or bool(handed_over)
            self._append(handed_over + entries, checkpoint)
            if batch.clock > self._clock:
                self._clock = batch.clock
                self._unscored.append((batch.clock, steady_clock()))
        self._level_at = self._since(self.feed.flow.level, self._level_at)
        self._caught_up_at = self._since(caught_up, self._caught_up_at)

    def _since(self, holds: bool, clock: int | None) -> int | None:
        return (self._clock if clock is None else clock) if holds else None

    def _has_scored(self, clock: int | None) -> bool:
        return clock is not None and self.scored >= clock

    def _append(self, entries: Addressed, checkpoint: bool) -> None:
        notes = self._checkpoints.notes(
            self.feed, checkpoint, shaper=bytes if self._shared else self._shaper.dump
        )
        self._journal.append(entries, notes)
