"""What the stores keep, the checksummed envelope of each record, and what the daemon needs from a store.

The work is split into shards. Whoever holds a `Shard` reads, shapes and scores its share; whoever holds
the `Journal` delivers the events. The embedded store has one shard and one holder. A hold lasts until the
stack that it was given is closed.
"""

import logging
import struct
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
import numpy as np
import zstandard
from crc32c import crc32c

from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.delivery import START, Ledger, Logged
from monitor.core.details import Detail, format_1_histogram
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.feedback import Command
from monitor.core.loss import Loss

log = logging.getLogger(__name__)

FORMAT = 4
"""Raise it with any change to a record or to a unit's state that an earlier release could misread."""

_CHECKSUM = struct.Struct("<I")
_WORTH_COMPRESSING = 4096
_FORMAT_1_HISTOGRAM = "{histogram}"
"""Format 1 held a histogram in its key, as JSON after this mark."""

Record = TypeVar("Record")
READING = -1
"""The stage before those of shaping."""


class Columns(msgspec.Struct, frozen=True, omit_defaults=True):
    """A `Batch` at rest."""

    keys: list[str]
    index: bytes
    time: bytes
    value: bytes
    clock: int
    counters: frozenset[str]
    detail: list[Detail | None] | None = None
    units: dict[str, str] = {}

    @classmethod
    def of(cls, batch: Batch) -> "Columns":
        index, time, value = batch.index.astype("<i4"), batch.time.astype("<i8"), batch.value.astype("<f8")
        detail = None if batch.detail is None else batch.detail.tolist()
        columns = index.tobytes(), time.tobytes(), value.tobytes()
        return cls(batch.keys, *columns, batch.clock, batch.counters, detail, dict(batch.units))

    def batch(self) -> Batch:
        index = np.frombuffer(self.index, "<i4").astype(np.int32)
        time = np.frombuffer(self.time, "<i8").astype(np.int64)
        value = np.frombuffer(self.value, "<f8").astype(np.float64)
        if _FORMAT_1_HISTOGRAM in "".join(self.keys):
            pairs = np.array([_format_1_key(key) for key in self.keys], object)[index]
            return Batch.of(pairs[:, 0].tolist(), time, value, self.clock, self.counters, pairs[:, 1])
        detail = None if self.detail is None else np.fromiter(self.detail, object)
        return Batch(self.keys, index, time, value, self.clock, self.counters, detail, self.units)


def _format_1_key(key: str) -> tuple[str, Detail | None]:
    text = key.removeprefix(_FORMAT_1_HISTOGRAM)
    return (key, None) if text == key else format_1_histogram(msgspec.json.decode(text))


class Mark(msgspec.Struct, frozen=True, array_like=True):
    """One stage of one shard has written all its points up to the watermark."""

    shard: int
    stage: int
    watermark: int = NEVER
    clock: int = NEVER
    """The latest event time that points have vouched for."""
    level: bool = False
    """Whether the input's backlog has been passed on."""
    caught_up: bool = False
    """Whether, besides, the allowance for its late points has run out."""
    stages: frozenset[int] = frozenset()
    """The stages of shaping that are in use."""
    newest: int = NEVER
    fronts: tuple[int, ...] = ()
    """For the other readers: the latest event time that this one has seen, and its busy partitions'."""
    resumes_until: int = NEVER
    """After an outage of the whole input, clocks stand still until it has reached this time."""


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One step of a log: points, a mark, a command or a reader's report."""

    points: Columns | None = None
    waits: bool = False
    """Whether the points wait for a mark, or are scored as they come."""
    past: bool = False
    """Whether they are from a query that catches up. With no points, all such queries have."""
    stage: int | None = None
    """The stage of shaping that the entry is for."""
    mark: Mark | None = None
    command: Command | None = None
    report: bytes | None = None

    # Only formats 1 and 3 wrote these.
    relearn: str | None = None
    resuming: bool = False
    watermark: int | None = None
    marks: dict[int, tuple[int, int]] = {}
    shaper: bytes | None = None


class Snapshot(msgspec.Struct, frozen=True):
    """A unit as it was after the log entry at `position`. No state means that it had been dropped."""

    unit: str
    position: int
    state: bytes | None


class Progress(msgspec.Struct, frozen=True):
    """How far one shard of the point log has been worked through."""

    covered: int = START
    """Snapshots cover the log up to here, so recovery reads on from here."""
    covered_clock: int = NEVER
    done: int = START
    """The events of all entries up to here are in the event log."""
    clock: int = NEVER
    reached: int = NEVER
    """The event time up to which the points are scored. After an outage the clock is held behind it."""
    limited_at: int = NEVER
    """The wall-clock time at which a series was last refused for want of room."""
    lost: Loss = Loss()
    failed: Loss = Loss()
    """The points that were lost to a fault in the monitor."""


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(1).compress
        self.compress_model = zstandard.ZstdCompressor(-1).compress
        """A model comes out a tenth larger, and is unpacked five times as fast."""
        self.decompress = zstandard.ZstdDecompressor().decompress


_CODECS = _Codecs()
_decoder: Callable[[Any], msgspec.msgpack.Decoder] = cache(msgspec.msgpack.Decoder)


def seal(record: object, name: str = "") -> bytes:
    """Checksum, format, whether it is compressed, and MessagePack. The checksum also covers the name."""
    packed = msgspec.msgpack.encode(record)
    large = len(packed) >= _WORTH_COMPRESSING
    compress = _CODECS.compress_model if isinstance(record, Snapshot) else _CODECS.compress
    body = bytes([FORMAT, large]) + (compress(packed) if large else packed)
    return _CHECKSUM.pack(crc32c(body, crc32c(name.encode()))) + body


def unseal(sealed: object, kind: type[Record], name: str = "") -> Record | None:
    """The record that `seal` was given, or None, with an error in the log, if it is damaged."""
    if isinstance(sealed, bytes) and len(sealed) > _CHECKSUM.size:
        body = memoryview(sealed)[_CHECKSUM.size :]
        if _CHECKSUM.unpack_from(sealed)[0] == crc32c(body, crc32c(name.encode())):
            check_format(body[0], "the state")
            with suppress(msgspec.DecodeError, zstandard.ZstdError):
                packed = _CODECS.decompress(body[2:]) if body[1] else body[2:]
                return _decoder(kind).decode(packed)
    loss = "its series is learned afresh" if kind is Snapshot else "it is skipped"
    name = name or f"of an {getattr(kind, '__name__', 'event').lower()}"
    log.error("the stored record %s is damaged; %s", name, loss)
    return None


def check_format(found: int, where: str) -> None:
    if found > FORMAT:
        raise MonitorError(
            f"{where} was written by a newer release (format {found}; this one reads up to {FORMAT}) "
            "and is left untouched; upgrade, or start on other state"
        )


KEPT_EVENTS = 10_000

Addressed = list[tuple[int, Entry]]
"""Entries, each with the shard that it is for. One with a stage goes to that shard's log of shaping."""


class Change(NamedTuple):
    """One transaction. Entries and events are appended to their logs, and the holder keeps the rest."""

    entries: Sequence[tuple[int, Entry]] = ()
    notes: Mapping[str, bytes] = {}
    events: Sequence[Logged] = ()
    incidents: Sequence[Event] = ()
    """Each firing event is kept until a resolved one follows it."""
    snapshots: Iterable[Snapshot] = ()
    forget: Collection[str] = ()
    """The units whose snapshots are deleted."""
    progress: Progress | None = None
    """The part of the point log that it covers is given up."""


class Holder(Protocol):
    def note(self, name: str) -> bytes | None: ...

    def write(self, change: Change) -> None:
        """All or nothing."""


class Log(Protocol):
    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        """A few entries with their positions, which rise and may have gaps, and whether they are the last."""

    def trim(self, through: int) -> None:
        """Give up the entries up to a position, now or at a later call."""


class Models(Holder, Log, Protocol):
    """One shard of the point log, with the snapshots and open incidents of its units."""

    def progress(self) -> Progress:
        """This and the next three say what was stored when the hold began."""

    def incidents(self) -> list[Event]: ...

    def catalogue(self) -> dict[str, tuple[int, bool]]:
        """For each unit with a snapshot: its position, and whether the unit was alive there."""

    def snapshots(self) -> Iterator[Snapshot]:
        """The readable snapshots, by position."""


class Shard(Holder, Protocol):
    number: int

    def unshaped(self, after: int) -> Log:
        """Its log of shaping."""

    def models(self, stack: ExitStack) -> Models:
        """This may take long, and any thread may call it while another uses the shard."""


class Journal(Holder, Ledger, Protocol):
    """The leader's side of the store."""

    def progresses(self) -> list[Progress]:
        """Every shard's last committed progress."""

    def trim_events(self, through: int) -> None:
        """Give up the events up to an offset, but for the last `KEPT_EVENTS`."""


class Store(Protocol):
    shards: int

    @property
    def trouble(self) -> str | None:
        """Why the store cannot be written just now."""

    def assigned(self) -> Collection[int] | None:
        """The shards that this process should hold, once that is settled. With shard 0 it also leads."""

    def confirmed_since(self, moment: int) -> bool:
        """Whether they are known to have been this process's lately, and after this steady time."""

    def shard(self, number: int, stack: ExitStack) -> Shard:
        """Take a shard over, and fence its previous holder."""

    def journal(self, stack: ExitStack) -> Journal:
        """Take the lead, and fence the previous leader."""

    def leaders_notes(self) -> dict[str, bytes]:
        """What the journal has kept. It fences nobody."""

    def history(self) -> list[Event]:
        """The latest events, oldest first, for people to look at."""
