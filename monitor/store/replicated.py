"""The store in Kafka topics, which replicas share.

The consumer group gives out the shards, and with each goes a share of the input. Safety comes from
transactions: each shard, and the journal, has one transactional id, so taking it over fences whoever
wrote before.
"""

import struct
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing

import numpy as np
from kafka import TopicPartition
from msgspec.structs import replace

from monitor.config.kafka import Kafka
from monitor.core.clock import MINUTE, NEVER, steady_clock
from monitor.core.delivery import START, Logged
from monitor.core.errors import Lost, MonitorError
from monitor.core.events import Event
from monitor.kafka.broadcast import Mailbox
from monitor.kafka.end_offsets import Ends
from monitor.kafka.group import Membership
from monitor.kafka.partitions import PART_BYTES, Read, Tail, Write, Writer
from monitor.kafka.topics import layouts, make_store, trim
from monitor.store.records import (
    KEPT_EVENTS,
    Change,
    Columns,
    Entry,
    Journal,
    Log,
    Models,
    Progress,
    Record,
    Shard,
    Snapshot,
    seal,
    unseal,
)

_UNIT, _INCIDENT, _NOTE, _BLOB, _PROGRESS = "unit/", "incident/", "note/", "blob/", "progress/"
_CATALOGUED = struct.Struct("<q?")
_ENTRIES_A_READ = 32
_BRIEF_FETCH = 100
"""For a tail that seeks, or asks for its end."""
_SNAPSHOTS_FETCH = {"max_partition_fetch_bytes": 4 << 20, "fetch_max_wait_ms": _BRIEF_FETCH}
_TRIM_PERIOD = MINUTE


class ReplicatedStore:
    def __init__(self, kafka: Kafka, shards: int, join: bool = True, lateness: int = MINUTE) -> None:
        self._kafka = kafka
        self._writers: dict[str, Writer] = {}
        self._assigned: list[int] | None = None
        with ExitStack() as stack:
            self.ends = stack.enter_context(closing(Ends(kafka, lateness)))
            """Of the input. Asking for them also shows whether the broker answers."""
            self.shards = make_store(kafka, shards)
            if join:
                self.group = stack.enter_context(closing(Membership(kafka, [_topic(kafka, "points").topic])))
            self._stack = stack.pop_all()

    @property
    def trouble(self) -> str | None:
        waiting = [writer.busy_since for writer in self._writers.copy().values()]
        if any(since and steady_clock() - since > self._kafka.timeout for since in waiting):
            return self.ends.fault or "Kafka does not accept the monitor's state"
        return self.ends.fault

    def assigned(self) -> Collection[int] | None:
        """While the group cannot be reached, the shards stay: a leader must live to report that."""
        if self.group.forbidden and self._assigned is None:
            raise MonitorError(
                f"Kafka does not let this user join the group {self._kafka.group}; allow it Read"
            )
        if (partitions := self.group.assigned) is not None:
            self._assigned = [partition.partition for partition in partitions]
        return self._assigned

    def confirmed_since(self, moment: int) -> bool:
        return self.group.confirmed_at > max(moment, steady_clock() - self._kafka.timeout)

    def shard(self, number: int, stack: ExitStack) -> Shard:
        return _Shard(self._kafka, self._writer(f"shard-{number}", stack), number, stack)

    def journal(self, stack: ExitStack) -> Journal:
        return _Journal(self._kafka, self._writer("leader", stack), self.shards, stack)

    def leaders_notes(self) -> dict[str, bytes]:
        with ExitStack() as stack:
            return _named(Tail(self._kafka, _topic(self._kafka, "state"), stack).table(), _NOTE, bytes)

    def history(self) -> list[Event]:
        with ExitStack() as stack:
            tail = Tail(self._kafka, _topic(self._kafka, "events"), stack)
            tail.seek(max(0, (end := tail.end()) - KEPT_EVENTS))
            return [record for _, record in _logged(tail.until(end)) if isinstance(record, Event)]

    def mailbox(self, answer: Callable[[bytes], bytes | None]) -> Mailbox:
        topic = _topic(self._kafka, "requests").topic
        return self._stack.enter_context(closing(Mailbox(self._kafka, topic, answer)))

    def close(self) -> None:
        self._stack.close()

    def _writer(self, role: str, stack: ExitStack) -> Writer:
        writer = self._writers[role] = Writer(self._kafka, role, layouts(self._kafka.group, 1), stack)
        return writer


class _Holder:
    """It keeps its records in the compacted partition that `table` reads."""

    def __init__(
        self, kafka: Kafka, writer: Writer, table: Tail, keep: Callable[[Read], bool] = bool
    ) -> None:
        self._kafka, self._writer, self._table = kafka, writer, table
        self._stored = writer.open_table(table, keep)
        self._notes = _named(self._stored, _NOTE, bytes)

    def note(self, name: str) -> bytes | None:
        return self._notes.get(name)

    def write(self, change: Change) -> None:
        kafka, table = self._kafka, self._table.partition
        writes = [Write(_topic(kafka, "events"), None, seal(event)) for event in change.events]
        for shard, entry in change.entries:
            log = _topic(kafka, "points" if entry.stage is None else "shaping", shard)
            writes += [Write(log, None, sealed) for sealed in _sealed_whole(entry)]
        writes += [_put(table, _NOTE + name, note) for name, note in change.notes.items()]
        writes += [
            _put(table, _INCIDENT + e.id, e if e.status == "firing" else None) for e in change.incidents
        ]
        writes += [_put(table, _UNIT + unit, None) for unit in change.forget]
        for snapshot in change.snapshots:
            tag = _CATALOGUED.pack(snapshot.position, snapshot.state is not None)
            writes.append(_put(table, _UNIT + snapshot.unit, snapshot)._replace(tag=tag))
        for copy in (table, _topic(kafka, "state")) if change.progress else ():
            writes.append(_put(copy, f"{_PROGRESS}{table.partition}", change.progress))
        self._writer.write(writes)
        self._notes |= change.notes


class _Shard(_Holder):
    def __init__(self, kafka: Kafka, writer: Writer, number: int, stack: ExitStack) -> None:
        self.number, self._stack = number, stack
        super().__init__(kafka, writer, Tail(kafka, _topic(kafka, "places", number), stack))
        self._table.close()

    def unshaped(self, after: int) -> Log:
        return _Log(self._kafka, _topic(self._kafka, "shaping", self.number), after, self._stack)

    def models(self, stack: ExitStack) -> Models:
        return _Models(self._kafka, self._writer, self.number, stack)


class _Log:
    def __init__(self, kafka: Kafka, partition: TopicPartition, after: int, stack: ExitStack) -> None:
        self._kafka, self._trimmed, self._trimmed_at = kafka, after, NEVER
        self._tail = Tail(kafka, partition, stack, max_poll_records=_ENTRIES_A_READ)
        self._tail.seek(after + 1)

    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        reads = self._tail.poll()
        entries = _unsealed([read for read in reads if read.offset > after], Entry)
        return entries, self._tail.position() >= self._tail.first_end and len(reads) < _ENTRIES_A_READ

    def trim(self, through: int) -> None:
        if through > self._trimmed and steady_clock() - self._trimmed_at >= _TRIM_PERIOD:
            self._trimmed, self._trimmed_at = through, steady_clock()
            trim(self._kafka, self._tail.partition, through + 1)


class _Models(_Holder, _Log):
    def __init__(self, kafka: Kafka, writer: Writer, number: int, stack: ExitStack) -> None:
        self._latest = START
        table = Tail(kafka, _topic(kafka, "snapshots", number), stack, **_SNAPSHOTS_FETCH)
        _Holder.__init__(self, kafka, writer, table, self._worth_keeping)
        _Log.__init__(self, kafka, _topic(kafka, "points", number), self.progress().covered, stack)

    def write(self, change: Change) -> None:
        super().write(change)
        if change.progress:
            self.trim(change.progress.covered)

    def progress(self) -> Progress:
        return next(iter(_named(self._stored, _PROGRESS, Progress).values()), Progress())

    def incidents(self) -> list[Event]:
        return list(_named(self._stored, _INCIDENT, Event).values())

    def catalogue(self) -> dict[str, tuple[int, bool]]:
        units = ((key, read.tag) for key, read in self._stored.items() if key.startswith(_UNIT))
        return {key.removeprefix(_UNIT): _CATALOGUED.unpack(tag) for key, tag in units}

    def snapshots(self) -> Iterator[Snapshot]:
        """They are read a second time, so that they are never all in memory."""
        wanted = [self._stored.pop(key) for key in list(self._stored) if key.startswith(_UNIT)]
        wanted.sort(key=lambda read: (_CATALOGUED.unpack(read.tag)[0], read.offset))
        with closing(self._table) as tail:
            if not wanted:
                return
            first = min(wanted, key=lambda read: read.offset)
            # Its parts, if it has any, come before it.
            tail.seek(0 if first.key in tail.parts else first.offset)
            again = tail.until(max(read.offset for read in wanted) + 1)
            for read in wanted:
                found = read if read.value else next((r for r in again if r.offset == read.offset), None)
                if found is None:
                    raise Lost("the snapshots changed while they were read")
                if snapshot := unseal(found.value, Snapshot, read.key):
                    yield snapshot

    def _worth_keeping(self, read: Read) -> bool:
        """All but the snapshots that a second reading will meet in the order of their positions."""
        if not read.key.startswith(_UNIT) or (position := _CATALOGUED.unpack(read.tag)[0]) < self._latest:
            return True
        self._latest = position
        return False


class _Journal(_Holder):
    def __init__(self, kafka: Kafka, writer: Writer, shards: int, stack: ExitStack) -> None:
        super().__init__(kafka, writer, Tail(kafka, _topic(kafka, "state"), stack))
        self._shards, self._progresses = shards, _named(self._stored, _PROGRESS, Progress)
        self._events = Tail(kafka, _topic(kafka, "events"), stack, fetch_max_wait_ms=_BRIEF_FETCH)
        self._events_lock = threading.Lock()
        self._events_after: int | None = None
        self._read_at = steady_clock()

    def progresses(self) -> list[Progress]:
        self._writer.check()
        self._progresses |= _named({read.key: read for read in self._table.poll()}, _PROGRESS, Progress)
        return [self._progresses.get(str(shard), Progress()) for shard in range(self._shards)]

    def trim_events(self, through: int) -> None:
        if through >= KEPT_EVENTS:
            trim(self._kafka, self._events.partition, through - KEPT_EVENTS + 1)

    def events_after(self, offset: int, limit: int) -> list[tuple[int, Logged]]:
        """After a pause a successor may have sent them. Only a write shows that, by being refused."""
        with self._events_lock:
            events, now = self._next_events(offset, limit), steady_clock()
            if now - self._read_at > self._kafka.timeout // 2:
                self.put_blobs({"": None})
            self._read_at = now
            return events

    def blobs(self) -> dict[str, bytes]:
        return _named(self._stored, _BLOB, bytes)

    def put_blobs(self, changes: Mapping[str, bytes | None]) -> None:
        table = self._table.partition
        self._writer.write([_put(table, _BLOB + name, blob) for name, blob in changes.items()])

    def _next_events(self, offset: int, limit: int) -> list[tuple[int, Logged]]:
        if offset != self._events_after:
            self._events.seek(offset + 1)
        self._events_after = None  # until this call has succeeded
        events: list[tuple[int, Logged]] = []
        for read in self._events.until(self._events.end()):
            if len(events) == limit:
                return events
            events += _logged([read])
        self._events_after = events[-1][0] if events else offset
        return events


def _topic(kafka: Kafka, name: str, number: int = 0) -> TopicPartition:
    return TopicPartition(f"{kafka.group}-{name}", number)


def _sealed_whole(entry: Entry) -> list[bytes]:
    """Readers write to a log at once. If one's entry went in parts, a shard could resume between them."""
    sealed = seal(entry)
    if len(sealed) <= PART_BYTES or not entry.points:
        return [sealed]
    points = entry.points.batch()
    if len(points) == 1:
        return [sealed]
    pieces = np.array_split(np.arange(len(points)), min(len(points), len(sealed) // PART_BYTES + 1))
    smaller = (replace(entry, points=Columns.of(points.take(rows))) for rows in pieces)
    return [each for piece in smaller for each in _sealed_whole(piece)]


def _put(partition: TopicPartition, key: str, record: object | None) -> Write:
    return Write(partition, key, None if record is None else seal(record, key))


def _named(table: Mapping[str, Read], prefix: str, kind: type[Record]) -> dict[str, Record]:
    records = ((key, unseal(read.value, kind, key)) for key, read in table.items() if key.startswith(prefix))
    return {key.removeprefix(prefix): record for key, record in records if record is not None}


def _logged(reads: Iterable[Read]) -> list[tuple[int, Logged]]:
    return _unsealed(reads, Logged)  # type: ignore[arg-type]


def _unsealed(reads: Iterable[Read], kind: type[Record]) -> list[tuple[int, Record]]:
    records = ((read.offset, unseal(read.value, kind)) for read in reads)
    return [(offset, record) for offset, record in records if record is not None]
