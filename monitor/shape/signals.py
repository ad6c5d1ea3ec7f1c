"""The step that derives each service's error ratio, traffic and latency, and rolls its pods up.

Each kind of signal is a `Combiner`, as a shaping rule is. Its members are chosen by convention.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.config.shape import LEAST_EVENTS
from monitor.config.signals import SERVICE_LABELS, Feed, feeds, is_source, kin, ruled_as
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER
from monitor.core.conventions import AVERAGE, ERROR_RATIO, FAILURE_RATIO, MEAN, RATE, TAIL, by_name
from monitor.core.memo import Memo
from monitor.core.outcomes import status_labels
from monitor.core.series import series_key, split_key
from monitor.shape import windows
from monitor.shape.combine import Combiner, hash_of
from monitor.shape.step import LONGEST_IDLE, MEMO_BYTES, NONE, SWEEP, Mine, Slots, by_hour, splice
from monitor.shape.windows import Plan

_PLANS = {
    ERROR_RATIO: Plan(windows.AMOUNTS, MINUTE, LEAST_EVENTS, True),
    FAILURE_RATIO: Plan(windows.PAIRED, MINUTE, LEAST_EVENTS, True),
    RATE: Plan(windows.RATES, MINUTE, 0.0, False),
    MEAN: Plan(windows.PAIRED, MINUTE, LEAST_EVENTS / 2, False),
    TAIL: Plan(windows.QUANTILE, MINUTE, 5 * LEAST_EVENTS, False),
    AVERAGE: Plan(windows.AVG, MINUTE, 0.0, False),
}
_BITS = {signal: 1 << place for place, signal in enumerate(_PLANS)}
_WATCHED = 1 << len(_PLANS)
_LIFE = np.dtype([("first", "<i8"), ("last", "<i8"), ("points", "<i8"), ("kin", "<i8")])
_STEPS = 10
"""A series has stopped once it has kept and then missed so many. A sparse one never has."""
_MEANINGFUL = SERVICE_LABELS | {"le", "quantile"}
HANDOVER = 15 * MINUTE
"""A value replaces another if it first appears within this of the other's last point."""
_FEWEST = 2
Life = tuple[Mapping[str, str], int, int, bool]
"""A series' labels, its first and its last time, and whether it has stopped."""


class Members:
    """Watches series come and go, to learn which of their labels are short-lived."""

    def __init__(self, room: int) -> None:
        self._slots = Slots(np.zeros((), _LIFE), room)
        self.passing: dict[str, list[str]] = {}
        """By `kin`, the labels that have proved short-lived."""

    def see(self, keys: Sequence[str], index: NDArray, now: NDArray[np.int64]) -> None:
        """Points in time order. Keys may repeat."""

        def admit(key: str, slot: int, point: int) -> None:
            self._slots.rows[slot] = now[point], 0, 0, hash_of(kin(*split_key(key)))

        slots = self._slots.find(keys, index, admit)
        lives, held = self._slots.rows, slots != NONE
        lives["last"][slots[held]] = now[held]
        np.add.at(lives["points"], slots[held], 1)

    def first_seen(self, key: str) -> int:
        """0 if it is not watched."""
        slot = self._slots.numbers.get(key)
        return 0 if slot is None else int(self._slots.rows[slot]["first"])

    def sweep(self, before: int, now: int) -> bool:
        """Learn from the series that have stopped since `before`. True if a label has proved short-lived."""
        lives = self._slots.rows
        step = (lives["last"] - lives["first"]) // np.maximum(lives["points"] - 1, 1)
        end = lives["last"] + np.maximum(HANDOVER, _STEPS * step)
        stopped = (lives["points"] >= _STEPS) & (end < now)
        learned = self._learn(np.isin(lives["kin"], lives["kin"][stopped & (end >= before)]), stopped)
        if not (kept := now - lives["last"] <= LONGEST_IDLE).all():
            self._slots.keep(kept)
            left = set(self._slots.rows["kin"].tolist())
            self.passing = {each: labels for each, labels in self.passing.items() if hash_of(each) in left}
        return learned

    def dump(self) -> bytes:
        stored = self._slots.keys, self._slots.rows.tobytes(), self.passing
        return msgspec.msgpack.encode(stored, order="sorted")

    def load(self, state: bytes, mine: Mine) -> None:
        keys, lives, passing = msgspec.msgpack.decode(state, type=tuple[list[str], bytes, dict])
        self._slots.join(keys, self._slots.parse(keys, lives), (mine(kin(*split_key(key))) for key in keys))
        self.passing |= {each: labels for each, labels in passing.items() if mine(each)}

    def _learn(self, bereaved: NDArray[np.bool_], stopped: NDArray[np.bool_]) -> bool:
        families = defaultdict(list)
        for slot in np.flatnonzero(bereaved).tolist():
            name, labels = split_key(self._slots.keys[slot])
            first, last, *_ = self._slots.rows[slot].item()
            free = {label: labels[label] for label in labels.keys() - _MEANINGFUL - status_labels(labels)}
            families[kin(name, labels)].append((free, first, last, bool(stopped[slot])))
        learned = False
        for each, lives in families.items():
            known = set(self.passing.get(each, ()))
            if found := short_lived(lives, min(life[1] for life in lives)) - known:
                self.passing[each], learned = sorted(known | found), True
        return learned


class Signals:
    keeps_source = True

    def __init__(self, settings: Settings) -> None:
        self._settings, self._later = settings, settings.shaping[len(settings.shape) :]
        self._members = Members(settings.limits.shaped_series)
        self._signals = {
            name: Combiner(plan, partial(self._part, name), settings, Counter(), renames=True)
            for name, plan in _PLANS.items()
        }
        """Their sources go on to the engine, which counts the points that cannot be used."""
        self._uses: Memo[str, int] = Memo(self._uses_of, MEMO_BYTES)
        self._lasting: Memo[str, str] = Memo(self._lasting_key, MEMO_BYTES)
        self._admitted = cache(lambda key: self._feeds(*split_key(key)))
        self._now, self._idle = NEVER, True

    def outcome(self, name: str, labels: Mapping[str, str]) -> str | None:
        """A key that stands for all signals that the series feeds, or may come to."""
        return kin(name, labels) if self._uses[series_key(name, labels)] else None

    def _part(self, signal: str, key: str) -> tuple[Feed, int]:
        return self._admitted(key).get(signal) or Feed(0, ""), self._members.first_seen(key)

    def _feeds(self, name: str, labels: dict[str, str]) -> dict[str, Feed]:
        passing = self._passing(name, labels)
        made = feeds(name, labels, self._settings.policies.of(ruled_as(name), labels), passing)
        if AVERAGE in made and any(rule.sides(name, labels) for rule in self._later):
            del made[AVERAGE]  # a preset combines them
        return made

    def _passing(self, name: str, labels: dict[str, str]) -> Sequence[str]:
        return self._members.passing.get(kin(name, labels), ()) if self._members.passing else ()

    def _lasting_key(self, key: str) -> str:
        """Without the labels that are known to be short-lived, so that past pods take no room."""
        name, labels = split_key(key)
        policy = self._settings.policies.of(name, labels)
        known = {*self._passing(name, labels), *(policy.ephemeral_labels or ())}
        if known.isdisjoint(labels):
            return key
        return series_key(name, {label: labels[label] for label in labels.keys() - (known - SERVICE_LABELS)})

    def process(self, batch: Batch) -> Batch:
        used = np.flatnonzero(self._lookup(batch)[batch.index])
        if self._idle and not len(used):
            self._now = max(self._now, batch.clock, int(batch.time.max(initial=NEVER)))
            return batch
        self._idle = False
        now = np.maximum.accumulate(np.maximum(batch.time, self._now))
        made = []
        for rows in by_hour(used, now):
            part, moments = batch.take(rows), now[rows]
            made += self._advance(int(moments[0]))
            uses = self._lookup(part)[part.index]
            watched, present = (uses & _WATCHED) > 0, int(np.bitwise_or.reduce(uses))
            if present & _WATCHED:
                seen = part.take(watched)
                self._members.see([self._lasting[key] for key in seen.keys], seen.index, moments[watched])
            for name, signal in self._signals.items():
                if present & _BITS[name]:
                    made.append(signal.gather(part, np.flatnonzero(uses & _BITS[name]), moments))
        made += self._advance(max(batch.clock, int(now.max(initial=self._now))))
        self._admitted.cache_clear()
        outputs = Batch.join([each for each in made if len(each)])
        if not len(outputs):
            return batch
        rank = np.argsort(np.argsort(outputs.keys))  # so that the order does not depend on the batches
        outputs = outputs.rows(np.lexsort((rank[outputs.index], outputs.time)))
        return splice(batch, np.ones(len(batch), bool), outputs, now)

    def dump(self) -> bytes:
        states = {name: signal.dump() for name, signal in self._signals.items()}
        return msgspec.msgpack.encode((self._now, self._idle, self._members.dump(), states))

    def load(self, state: bytes, mine: Mine) -> None:
        now, idle, members, states = msgspec.msgpack.decode(state, type=tuple[int, bool, bytes, dict])
        self._now, self._idle = max(self._now, now), self._idle and idle
        self._members.load(members, mine)
        for name, signal in self._signals.items():
            signal.load(states[name], mine)
        self._regroup()  # the rules may have changed

    def _regroup(self) -> None:
        self._uses.clear()
        self._lasting.clear()
        self._admitted.cache_clear()
        for signal in self._signals.values():
            signal.regroup()

    def _lookup(self, batch: Batch) -> np.ndarray:
        return np.frombuffer(bytes(map(self._uses.__getitem__, batch.keys)), np.uint8)

    def _uses_of(self, key: str) -> int:
        """A bit for each signal that a series feeds, and one for whether its coming and going is watched."""
        name, labels = split_key(key)
        made, policy = self._feeds(name, labels), self._settings.policies.of(name, labels)
        uses = sum(map(_BITS.__getitem__, made))
        meant = (policy.role or by_name(name).role) not in ("other", "health") and is_source(name, policy)
        regular = "le" not in labels and policy.no_data != 0  # a pooled ratio has gaps
        return uses | _WATCHED * bool(labels and (meant or uses) and regular)

    def _advance(self, now: int) -> list[Batch]:
        """Labels are learned on the hour, so that the cuts between batches play no part."""
        made = [signal.advance(now) for signal in self._signals.values()]
        before, hour, self._now = self._now - self._now % SWEEP, now - now % SWEEP, now
        if hour > before and self._members.sweep(before, hour):
            self._regroup()
        return made


def short_lived(lives: Iterable[Life], began: int) -> set[str]:
    """The labels of which new values have replaced at least two, and half as many as are in use.

    The series are of one kind, and have been watched since `began`.
    """
    values: dict[str, dict[str, tuple[int, int, bool]]] = {}
    for labels, first, last, stopped in lives:
        for label, value in labels.items():
            known = values.setdefault(label, {}).get(value, (first, last, stopped))
            values[label][value] = min(known[0], first), max(known[1], last), known[2] and stopped
    return {
        label
        for label, spans in values.items()
        if _replaced(list(spans.values()), began) >= max(_FEWEST, sum(not s[2] for s in spans.values()) / 2)
    }


def _replaced(spans: list[tuple[int, int, bool]], began: int) -> int:
    births = sorted((first, number) for number, (first, _, _) in enumerate(spans) if first > began)
    replaced = place = 0
    for death, number in sorted((last, number) for number, (_, last, stopped) in enumerate(spans) if stopped):
        while place < len(births) and (births[place][0] < death - HANDOVER or births[place][1] == number):
            place += 1
        if place < len(births) and births[place][0] <= death + HANDOVER:
            replaced, place = replaced + 1, place + 1
    return replaced
