"""The store in Kafka topics, which replicas share.

The consumer group gives out the shards, and with each goes a share of the input. Safety comes from
transactions: each shard, and the journal, has one transactional id, so taking it over fences whoever
wrote before.
"""

import struct
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing

import numpy as np
from kafka import TopicPartition
from msgspec.structs import replace

from monitor.config.kafka import Kafka
from monitor.core.clock import MINUTE, NEVER, steady_clock
from monitor.core.errors import Lost, MonitorError
from monitor.core.events import Event
from monitor.core.ledger import START, Logged
from monitor.kafka.broadcast import Mailbox
from monitor.kafka.end_offsets import Ends
from monitor.kafka.group import Membership
from monitor.kafka.partitions import PART_BYTES, Read, Tail, Write, Writer
from monitor.kafka.topics import Topics
from monitor.store.contract import KEPT_EVENTS, Addressed, Journal, Log, Models, Shard
from monitor.store.records import Columns, Entry, Progress, Record, Snapshot, seal, unseal

_UNIT, _INCIDENT, _NOTE, _BLOB, _PROGRESS = "unit/", "incident/", "note/", "blob/", "progress/"
_CATALOGUED = struct.Struct("<q?")
_ENTRIES_A_READ = 32
_EVENTS_IDLE = 100
_TABLE_FETCH = 4 << 20
_TRIM_PERIOD = MINUTE


class ReplicatedStore:
    def __init__(self, kafka: Kafka, shards: int, join: bool = True, probe_seconds: float = 1.0) -> None:
        self._kafka = kafka
        self._writers: dict[str, Writer] = {}
        self._assigned: list[int] | None = None
        with ExitStack() as stack:
            self.ends = stack.enter_context(closing(Ends(kafka, probe_seconds)))
            """Of the input. Asking for them also shows whether the broker answers."""
            self._topics = Topics(kafka, shards)
            if join:
                self.group = stack.enter_context(closing(Membership(kafka, [self._topics.points])))
            self._stack = stack.pop_all()
        self.shards = self._topics.shards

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

    def shard(self, number: int) -> Shard:
        return _Shard(self._kafka, self._topics, number, self._writer(f"shard-{number}"))

    def journal(self) -> Journal:
        return _Journal(self._kafka, self._topics, self._writer("leader"))

    def leaders_notes(self) -> dict[str, bytes]:
        with closing(Tail(self._kafka, self._topics.state)) as tail:
            return _named(tail.table(self._topics.end(tail.partition), bool), _NOTE, bytes)

    def history(self) -> list[Event]:
        with closing(Tail(self._kafka, self._topics.events)) as tail:
            tail.seek(max(0, (end := tail.end()) - KEPT_EVENTS))
            return [record for _, record in _logged(tail.until(end)) if isinstance(record, Event)]

    def mailbox(self, answer: Callable[[bytes], bytes | None]) -> Mailbox:
        return self._stack.enter_context(closing(Mailbox(self._kafka, self._topics.requests, answer)))

    def close(self) -> None:
        self._stack.close()

    def _writer(self, role: str) -> Writer:
        writer = self._writers[role] = Writer(self._kafka, role, self._topics.names)
        return writer


class _Shard:
    def __init__(self, kafka: Kafka, topics: Topics, number: int, writer: Writer) -> None:
        self.number, self._kafka, self._topics, self._writer = number, kafka, topics, writer
        self._places = TopicPartition(topics.places, number)
        with ExitStack() as stack:
            stack.callback(writer.close)
            with closing(Tail(kafka, self._places)) as tail:
                self._notes = _named(writer.open_table(tail, topics.end(self._places)), _NOTE, bytes)
            self._stack = stack.pop_all()

    def note(self, name: str) -> bytes | None:
        return self._notes.get(name)

    def forward(self, entries: Addressed, notes: Mapping[str, bytes]) -> None:
        self._writer.write(_appended(self._topics, entries) + _noted(self._places, notes))
        self._notes |= notes

    def unshaped(self, after: int) -> Log:
        log = _Log(self._kafka, self._topics, TopicPartition(self._topics.shaping, self.number), after)
        self._stack.callback(log.release)
        return log

    def models(self) -> Models:
        return _Models(self._kafka, self._topics, self.number, self._writer)

    def release(self) -> None:
        self._stack.close()


class _Log:
    def __init__(self, kafka: Kafka, topics: Topics, partition: TopicPartition, after: int) -> None:
        self._topics, self._trimmed, self._trimmed_at = topics, after, NEVER
        self._first_end = topics.end(partition)
        self._tail = Tail(kafka, partition, max_poll_records=_ENTRIES_A_READ)
        self._tail.seek(after + 1)

    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        reads = self._tail.poll()
        entries = _unsealed([read for read in reads if read.offset > after], Entry)
        return entries, self._tail.position() >= self._first_end and len(reads) < _ENTRIES_A_READ

    def trim(self, through: int) -> None:
        if through > self._trimmed and steady_clock() - self._trimmed_at >= _TRIM_PERIOD:
            self._trimmed, self._trimmed_at = through, steady_clock()
            self._topics.trim(self._tail.partition, through + 1)

    def release(self) -> None:
        self._tail.close()


class _Models(_Log):
    def __init__(self, kafka: Kafka, topics: Topics, number: int, writer: Writer) -> None:
        self._kafka, self._writer, self._latest = kafka, writer, START
        self._table, self._name = TopicPartition(topics.snapshots, number), f"{_PROGRESS}{number}"
        with closing(Tail(kafka, self._table, max_partition_fetch_bytes=_TABLE_FETCH)) as tail:
            self._stored = writer.open_table(tail, topics.end(self._table), self._worth_keeping)
        stored = self._stored.get(self._name)
        self._progress = (stored and unseal(stored.value, Progress, self._name)) or Progress()
        super().__init__(kafka, topics, TopicPartition(topics.points, number), self._progress.covered)

    def progress(self) -> Progress:
        return self._progress

    def incidents(self) -> list[Event]:
        return list(_named(self._stored, _INCIDENT, Event).values())

    def catalogue(self) -> dict[str, tuple[int, bool]]:
        units = ((key, read.tag) for key, read in self._stored.items() if key.startswith(_UNIT))
        return {key.removeprefix(_UNIT): _CATALOGUED.unpack(tag) for key, tag in units}

    def snapshots(self) -> Iterator[Snapshot]:
        """They are read a second time, so that they are never all in memory."""
        wanted = [self._stored.pop(key) for key in list(self._stored) if key.startswith(_UNIT)]
        wanted.sort(key=lambda read: (_CATALOGUED.unpack(read.tag)[0], read.offset))
        if not wanted:
            return
        with closing(Tail(self._kafka, self._table, max_partition_fetch_bytes=_TABLE_FETCH)) as tail:
            first = min(wanted, key=lambda read: read.offset)
            if (self._table, first.key) not in self._writer.parts:  # or its parts come before it
                tail.seek(first.offset)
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

    def note(self, name: str) -> bytes | None:
        stored = self._stored.get(_NOTE + name)
        return unseal(stored.value, bytes, stored.key) if stored else None

    def put_incidents(self, firing: Sequence[Event]) -> None:
        self._writer.write([_put(self._table, _INCIDENT + event.id, event) for event in firing])

    def commit(
        self,
        progress: Progress,
        events: Sequence[Logged] = (),
        snapshots: Sequence[Snapshot] = (),
        forget: Collection[str] = (),
        notes: Mapping[str, bytes] = {},
    ) -> None:
        writes = [Write(self._topics.events, None, seal(event)) for event in events]
        alerts = [event for event in events if isinstance(event, Event)]
        writes += [_put(self._table, _INCIDENT + e.id, e if e.status == "firing" else None) for e in alerts]
        writes += [_put(self._table, _UNIT + unit, None) for unit in forget]
        for snapshot in snapshots:
            tag = _CATALOGUED.pack(snapshot.position, snapshot.state is not None)
            writes.append(_put(self._table, _UNIT + snapshot.unit, snapshot)._replace(tag=tag))
        writes += [_put(partition, self._name, progress) for partition in (self._table, self._topics.state)]
        self._writer.write(writes + _noted(self._table, notes))
        self._progress = progress


class _Journal:
    def __init__(self, kafka: Kafka, topics: Topics, writer: Writer) -> None:
        self._topics, self._writer = topics, writer
        self._events_lock = threading.Lock()
        self._events_after: int | None = None
        self._trimmed = START
        with ExitStack() as stack:
            stack.callback(writer.close)
            self._state = stack.enter_context(closing(Tail(kafka, topics.state)))
            self._events = stack.enter_context(closing(Tail(kafka, topics.events, idle=_EVENTS_IDLE)))
            self._stored = writer.open_table(self._state, topics.end(topics.state))
            self._progresses = _named(self._stored, _PROGRESS, Progress)
            self.release = stack.pop_all().close

    def forward(self, entries: Addressed, notes: Mapping[str, bytes]) -> None:
        self._writer.write(_appended(self._topics, entries) + _noted(self._topics.state, notes))

    def put_events(self, records: Sequence[Logged]) -> int:
        self._writer.write([Write(self._topics.events, None, seal(record)) for record in records])
        return self._topics.end(self._topics.events) - 1

    def progresses(self) -> list[Progress]:
        self._writer.check()
        self._progresses |= _named({read.key: read for read in self._state.poll()}, _PROGRESS, Progress)
        return [self._progresses.get(str(shard), Progress()) for shard in range(self._topics.shards)]

    def trim_events(self, through: int) -> None:
        if through - KEPT_EVENTS > self._trimmed:
            self._trimmed = through - KEPT_EVENTS
            self._topics.trim(self._topics.events, self._trimmed + 1)

    def events_after(self, offset: int, limit: int) -> list[tuple[int, Logged]]:
        with self._events_lock:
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

    def blobs(self) -> dict[str, bytes]:
        return _named(self._stored, _BLOB, bytes)

    def put_blobs(self, changes: Mapping[str, bytes | None]) -> None:
        self._writer.write([_put(self._topics.state, _BLOB + name, blob) for name, blob in changes.items()])


def _appended(topics: Topics, entries: Addressed) -> list[Write]:
    return [
        Write(TopicPartition(topics.points if entry.stage is None else topics.shaping, shard), None, sealed)
        for shard, entry in entries
        for sealed in _sealed_whole(entry)
    ]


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


def _noted(table: TopicPartition, notes: Mapping[str, bytes]) -> list[Write]:
    return [_put(table, _NOTE + name, note) for name, note in notes.items()]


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
