"""The store in Kafka topics, which replicas share.

The consumer group only suggests who holds what. Safety comes from transactions: each shard, and the
journal, has one transactional id, so taking it over fences whoever wrote before.
"""

import struct
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing

from kafka import TopicPartition

from monitor.config.kafka import Kafka
from monitor.core.clock import steady_clock
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.ledger import START, Logged
from monitor.kafka.end_offsets import Ends
from monitor.kafka.group import Membership
from monitor.kafka.mailbox import Mailbox
from monitor.kafka.partitions import Read, Tail, Write, Writer
from monitor.kafka.topics import Topics
from monitor.store.contract import KEPT_EVENTS, Journal, Shard
from monitor.store.records import Entry, Progress, Record, Snapshot, seal, unseal

_UNIT, _INCIDENT, _NOTE, _BLOB, _PROGRESS = "unit/", "incident/", "note/", "blob/", "progress/"
_CATALOGUED = struct.Struct("<q?")
_ENTRIES_A_READ = 16
_PROBE_SECONDS = 1.0


class ReplicatedStore:
    def __init__(self, kafka: Kafka, shards: int) -> None:
        self._kafka = kafka
        self._writers: list[weakref.ref[Writer]] = []
        self._assigned: list[int] | None = None
        with ExitStack() as stack:
            self._probe = stack.enter_context(closing(Ends(kafka, _PROBE_SECONDS)))
            self._topics = Topics(kafka, shards)
            self._group = stack.enter_context(closing(Membership(kafka, [self._topics.points])))
            self._stack = stack.pop_all()
        self.shards = self._topics.shards

    @property
    def trouble(self) -> str | None:
        waiting = (writer.busy_since for reference in self._writers if (writer := reference()))
        if any(since and steady_clock() - since > self._kafka.timeout for since in waiting):
            return self._probe.fault or "Kafka does not accept the monitor's state"
        return self._probe.fault

    @property
    def joined(self) -> bool:
        return self._group.assigned is not None

    def assigned(self) -> Collection[int]:
        """While the group cannot be reached, the shards stay: a leader must live to report that."""
        if self._group.forbidden and self._assigned is None:
            raise MonitorError(
                f"Kafka does not let this user join the group {self._kafka.group}; allow it Read"
            )
        if (partitions := self._group.assigned) is not None:
            self._assigned = [partition.partition for partition in partitions]
        return self._assigned or ()

    def shard(self, number: int) -> Shard:
        return _Shard(self._kafka, self._topics, number, self._writer(f"shard-{number}"))

    def journal(self) -> Journal:
        return _Journal(self._kafka, self._topics, self._writer("leader"))

    def history(self) -> list[Event]:
        with closing(Tail(self._kafka, self._topics.events)) as tail:
            records = _logged(list(tail.until(tail.end()))[-KEPT_EVENTS:])
        return [record for _, record in records if isinstance(record, Event)]

    def serve(self, answer: Callable[[bytes], bytes | None]) -> None:
        self._mailbox = self._stack.enter_context(
            closing(Mailbox(self._kafka, self._topics.requests, answer))
        )

    def ask(self, request: bytes) -> Iterator[bytes]:
        return self._mailbox.ask(request)

    def close(self) -> None:
        self._stack.close()

    def _writer(self, role: str) -> Writer:
        writer = Writer(self._kafka, role)
        self._writers = [reference for reference in self._writers if reference()] + [weakref.ref(writer)]
        return writer


class _Shard:
    def __init__(self, kafka: Kafka, topics: Topics, number: int, writer: Writer) -> None:
        self._topics, self._writer = topics, writer
        self._log, self._table = (
            TopicPartition(topics.points, number),
            TopicPartition(topics.snapshots, number),
        )
        self._name = f"{_PROGRESS}{number}"
        with ExitStack() as stack:
            stack.callback(writer.close)
            with closing(Tail(kafka, self._table)) as tail:
                self._stored = writer.open_table(tail, topics.end(self._table))
            self._tail = stack.enter_context(closing(Tail(kafka, self._log, _ENTRIES_A_READ)))
            self._first_end = self._tail.end()
            stored = self._stored.get(self._name)
            self._progress = (stored and unseal(stored.value, Progress, self._name)) or Progress()
            self._trimmed = self._progress.covered
            self._tail.seek(self._progress.covered + 1)
            self.release = stack.pop_all().close

    def progress(self) -> Progress:
        return self._progress

    def incidents(self) -> list[Event]:
        return list(_named(self._stored, _INCIDENT, Event).values())

    def catalogue(self) -> dict[str, tuple[int, bool]]:
        units = ((key, read.tag) for key, read in self._stored.items() if key.startswith(_UNIT))
        return {key.removeprefix(_UNIT): _CATALOGUED.unpack(tag) for key, tag in units}

    def snapshots(self) -> Iterator[Snapshot]:
        for unit, _ in sorted(self.catalogue().items(), key=lambda item: item[1]):
            if snapshot := unseal(self._stored.pop(_UNIT + unit).value, Snapshot, _UNIT + unit):
                yield snapshot

    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        reads = self._tail.poll()
        if self._first_end and self._tail.position() >= self._first_end:
            self._first_end = 0
        entries = _unsealed([read for read in reads if read.offset > after], Entry)
        return entries, not self._first_end and len(reads) < _ENTRIES_A_READ

    def commit(
        self,
        progress: Progress,
        events: Sequence[Logged] = (),
        snapshots: Sequence[Snapshot] = (),
        forget: Collection[str] = (),
    ) -> None:
        writes = [Write(self._topics.events, None, seal(event)) for event in events]
        alerts = [event for event in events if isinstance(event, Event)]
        writes += [_put(self._table, _INCIDENT + e.id, e if e.status == "firing" else None) for e in alerts]
        writes += [_put(self._table, _UNIT + unit, None) for unit in forget]
        for snapshot in snapshots:
            tag = _CATALOGUED.pack(snapshot.position, snapshot.state is not None)
            writes.append(_put(self._table, _UNIT + snapshot.unit, snapshot)._replace(tag=tag))
        writes += [_put(partition, self._name, progress) for partition in (self._table, self._topics.state)]
        self._writer.write(writes)
        self._progress = progress

    def trim(self, through: int) -> None:
        if through > self._trimmed:
            self._trimmed = through
            self._topics.trim(self._log, through + 1)


class _Journal:
    def __init__(self, kafka: Kafka, topics: Topics, writer: Writer) -> None:
        self._topics, self._writer = topics, writer
        self._progresses: dict[str, Progress] = {}
        self._events_lock = threading.Lock()
        self._events_after: int | None = None
        self._trimmed = START
        with ExitStack() as stack:
            stack.callback(writer.close)
            self._state = stack.enter_context(closing(Tail(kafka, topics.state)))
            self._events = stack.enter_context(closing(Tail(kafka, topics.events)))
            self._stored = writer.open_table(self._state, topics.end(topics.state))
            self._progresses = _named(self._stored, _PROGRESS, Progress)
            self.release = stack.pop_all().close

    def note(self, name: str) -> bytes | None:
        stored = self._stored.get(_NOTE + name)
        return unseal(stored.value, bytes, stored.key) if stored else None

    def append(self, entries: Sequence[tuple[int, Entry]], notes: Mapping[str, bytes] = {}) -> None:
        writes = [Write(TopicPartition(self._topics.points, shard), None, seal(e)) for shard, e in entries]
        self._writer.write(writes + [_put(self._topics.state, _NOTE + name, n) for name, n in notes.items()])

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


def _put(partition: TopicPartition, key: str, record: object | None) -> Write:
    return Write(partition, key, None if record is None else seal(record, key))


def _named(table: Mapping[str, Read], prefix: str, kind: type[Record]) -> dict[str, Record]:
    records = ((key, unseal(read.value, kind, key)) for key, read in table.items() if key.startswith(prefix))
    return {key.removeprefix(prefix): record for key, record in records if record is not None}


def _logged(reads: Sequence[Read]) -> list[tuple[int, Logged]]:
    return _unsealed(reads, Logged)  # type: ignore[arg-type]


def _unsealed(reads: Sequence[Read], kind: type[Record]) -> list[tuple[int, Record]]:
    records = ((read.offset, unseal(read.value, kind)) for read in reads)
    return [(offset, record) for offset, record in records if record is not None]
