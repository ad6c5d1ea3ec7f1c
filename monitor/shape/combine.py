"""The step that combines series: aggregates, ratios, and series that lose a label."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from itertools import compress

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.config.shape import ShapeRule
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.counters import Kind, first_kind
from monitor.core.memo import Memo
from monitor.core.series import split_key
from monitor.shape import windows
from monitor.shape.step import MEMO_BYTES, SWEEP, Mine, by_hour, patience, splice, with_room
from monitor.shape.windows import MEMBER, POOL, REFUSALS, SIDES, TERMS, Outputs, Plan, Points, Tables

_OPERATIONS = {
    None: windows.AUTO,
    "sum": windows.SUM,
    "avg": windows.AVG,
    "min": windows.MIN,
    "max": windows.MAX,
    "count": windows.COUNT,
}
_NO_ROOM = -1
_NOTHING = Batch.tick(NEVER)


class _Stored(msgspec.Struct):
    now: int
    end: int
    member_keys: list[str]
    members: bytes
    output_keys: list[str]
    pools: bytes
    terms: bytes = b""
    """Empty up to format 3."""


class Combiner(ABC):
    """Keeps the members and the outputs of one plan. With `renames`, no output has a member's name."""

    def __init__(self, plan: Plan, settings: Settings, refused: Counter[str], renames: bool) -> None:
        self._plan, self._settings, self._refused = plan, settings, refused
        # A counter known only by its name stays open to doubt, unless the output has another name.
        kinds = [Kind.COUNTER, Kind.NAMED_COUNTER] if renames else [Kind.COUNTER]
        self._declared_kinds = kinds if plan.operation < windows.COUNT else []
        self._now = self._end = NEVER
        # Members and outputs are numbered in the order of their first points, which fixes the order of sums.
        self._member_slots: dict[str, int] = {}
        self._members = np.zeros(0, MEMBER)
        self._output_slots: dict[str, int] = {}
        self._output_keys: list[str] = []
        self._pools, self._terms = np.zeros((0, SIDES), POOL), np.zeros(0, TERMS)
        self._order = np.zeros(0, np.int64)
        self._shown_keys = Memo(self._shown, MEMO_BYTES)

    @abstractmethod
    def _place(self, key: str) -> tuple[int, str]:
        """The sides that a member feeds, as bits, and its output."""

    def _enrol(self, key: str, output: int) -> bool:
        """Fill in an output's terms for a new member. False if the member is not to count."""
        return True

    def _shown(self, output: str) -> str:
        return output

    def dump(self) -> bytes:
        members, pools = self._used()
        keys = list(self._member_slots)
        tables = pools.tobytes(), self._terms[: len(pools)].tobytes()
        stored = _Stored(self._now, self._end, keys, members.tobytes(), self._output_keys, *tables)
        return msgspec.msgpack.encode(stored)

    def load(self, state: bytes, mine: Mine) -> None:
        stored = msgspec.msgpack.decode(state, type=_Stored)
        members = np.frombuffer(stored.members, MEMBER).reshape(len(stored.member_keys)).copy()
        pools = np.frombuffer(stored.pools, POOL).reshape(len(stored.output_keys), SIDES).copy()
        if np.any((members["output"] < 0) | (members["output"] >= len(pools))):
            raise ValueError("a member belongs to no output")
        self._now, self._end = max(self._now, stored.now), max(self._end, stored.end)
        own_members, own_pools = self._used()
        new = np.array([mine(key) and key not in self._output_slots for key in stored.output_keys], np.bool_)
        kept = np.append(np.ones(len(own_members), np.bool_), new[members["output"]])
        members["output"] += len(own_pools)
        terms = np.frombuffer(stored.terms or bytes(TERMS.itemsize * len(pools)), TERMS).reshape(len(pools))
        self._members, self._pools = (
            np.concatenate([own_members, members]),
            np.concatenate([own_pools, pools]),
        )
        self._terms = np.concatenate([self._terms[: len(own_pools)], terms])
        self._output_keys += stored.output_keys
        self._hold([*self._member_slots, *stored.member_keys], kept)

    def advance(self, now: int) -> Batch:
        """Close the window that `now` is past, and forget silent members if a new hour has begun."""
        new_hour = now // SWEEP > self._now // SWEEP
        made = _NOTHING
        if NEVER < self._end < now:
            none = np.empty(0, np.int64)
            made = self._run(Points(none, none, none, np.empty(0)), now)
        self._now = now
        if new_hour and self._member_slots:
            self._sweep(now - now % SWEEP)
        return made

    def gather(self, batch: Batch, rows: NDArray[np.intp], now: NDArray[np.int64]) -> Batch:
        """Take in rows that lie within one hour."""
        used, first, inverse = np.unique(batch.index[rows], return_index=True, return_inverse=True)
        find = self._member_slots.get
        slots = np.array([find(batch.keys[index], _NO_ROOM) for index in used.tolist()], np.int64)
        unknown = np.flatnonzero(slots == _NO_ROOM)
        for position in unknown[np.argsort(first[unknown])].tolist():
            key = batch.keys[used[position]]
            slots[position] = self._admit(key, key in batch.counters)
        member = slots[inverse]
        if (outside := member == _NO_ROOM).any():
            self._refused["shape_limit"] += int(outside.sum())
            member, rows = member[~outside], rows[~outside]
        return self._run(Points(member, now[rows], batch.time[rows], batch.value[rows]), self._now)

    def _run(self, points: Points, now: int) -> Batch:
        members, pools = self._used()
        room = len(points.time) + len(pools)  # an output needs a new point, in this batch or an earlier one
        made = Outputs(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room))
        refused = np.zeros(len(REFUSALS), np.int64)
        terms = self._terms[: len(pools)]
        if self._plan.operation == windows.QUANTILE and len(self._order) != len(terms):
            self._order = np.lexsort((terms["bound"], terms["family"]))
        tables = Tables(members, pools, terms, self._order)
        self._end, rows = windows.combine(self._plan, tables, self._end, points, now, made, refused)
        self._refused.update({why: n for why, n in zip(REFUSALS, refused.tolist(), strict=True) if n})
        outputs, index = np.unique(made.output[:rows], return_inverse=True)
        keys = [self._shown_keys[self._output_keys[output]] for output in outputs.tolist()]
        counters = frozenset(compress(keys, np.isin(pools["kind"][outputs, 0], self._declared_kinds)))
        return Batch(keys, index.astype(np.int32), made.time[:rows], made.value[:rows], NEVER, counters)

    def _admit(self, key: str, declared: bool) -> int:
        slot = len(self._member_slots)
        if slot >= self._settings.limits.shaped_series:
            return _NO_ROOM
        name, labels = split_key(key)
        sides, output_key = self._place(key)
        output = self._output_slots.setdefault(output_key, len(self._output_keys))
        if output == len(self._output_keys):
            self._output_keys.append(output_key)
            self._pools, self._terms = with_room(self._pools, output), with_room(self._terms, output)
            self._pools[output], self._terms[output] = windows.NEW_POOL, np.zeros((), TERMS)
        self._member_slots[key] = slot
        self._members = with_room(self._members, slot)
        self._members[slot] = windows.NEW_MEMBER
        self._members["output"][slot] = output
        self._members["sides"][slot] = sides = sides * self._enrol(key, output)
        for side, pool in enumerate(self._pools[output]):
            if sides >> side & 1 and not pool["has_members"]:
                told = self._settings.policies.of(name, labels).type
                kind = Kind[told.upper()] if told else first_kind(name, declared)
                pool["has_members"], pool["kind"], pool["summed"] = True, kind, kind >= Kind.COUNTER
        return slot

    def _sweep(self, now: int) -> None:
        members, pools = self._used()
        step = np.where(members["step"], members["step"], pools["step"].max(axis=1)[members["output"]])
        self._keep(now - members["seen"] <= patience(step) + 2 * self._plan.every)

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        if not kept.all():
            self._hold(list(self._member_slots), kept)

    def _hold(self, member_keys: list[str], kept: NDArray[np.bool_]) -> None:
        """Go on with the members that are `kept`, and with their outputs."""
        members = self._members[: len(kept)][kept]
        outputs, members["output"] = np.unique(members["output"], return_inverse=True)
        self._members, self._pools, self._terms = members, self._pools[outputs], self._terms[outputs]
        self._output_keys, self._order = (
            [self._output_keys[each] for each in outputs.tolist()],
            self._order[:0],
        )
        self._member_slots = {key: slot for slot, key in enumerate(compress(member_keys, kept.tolist()))}
        self._output_slots = {key: slot for slot, key in enumerate(self._output_keys)}

    def _used(self) -> tuple[NDArray, NDArray]:
        return self._members[: len(self._member_slots)], self._pools[: len(self._output_keys)]


class Combine(Combiner):
    """The step for one rule."""

    def __init__(
        self, rule: ShapeRule, settings: Settings, refused: Counter[str], begins: Callable[[], int]
    ) -> None:
        least = rule.ratio.min_traffic if rule.ratio else None
        operation = windows.RATIO if rule.ratio else _OPERATIONS[rule.aggregate]
        share = bool(rule.ratio and rule.ratio.is_share)
        plan = Plan(operation, int(rule.every), math.nan if least is None else float(least), share)
        super().__init__(plan, settings, refused, renames=bool(rule.name))
        self._rule, self._begins = rule, begins
        self._sides: Memo[str, int] = Memo(lambda key: rule.sides(*split_key(key)), MEMO_BYTES)
        plain = (label for label in rule.match.needed_labels if "=" not in label and "\\" not in label)
        sides = [rule.ratio.numerator, rule.ratio.denominator] if rule.ratio else [rule.match]
        names = [re.split(r"[*\\]", each.name)[0] for side in sides for each in side.alternatives]
        self._needed = max([*plain, _shared_start(names)], key=len)
        """Text that each key that matches holds. It makes a rule that matches nothing nearly free."""

    def process(self, batch: Batch) -> Batch:
        if self._needed and not self._member_slots and self._needed not in "".join(batch.keys):
            self._now = max(self._now, batch.clock, int(batch.time.max(initial=NEVER)))
            return batch
        matched = np.array([self._sides[key] for key in batch.keys], np.bool_)[batch.index]
        now = np.maximum.accumulate(np.maximum(batch.time, self._now))
        made, whole = [], batch.time > self._begins()
        self._refused += {"partial_window": int((matched & ~whole).sum())}
        for rows in by_hour(np.flatnonzero(matched & whole), now):
            made += [self.advance(int(now[rows[0]])), self.gather(batch, rows, now)]
        made.append(self.advance(max(batch.clock, int(now.max(initial=self._now)))))
        outputs = Batch.join([each for each in made if len(each)])
        kept = np.ones_like(matched) if self._rule.keeps_source else ~matched
        return splice(batch, kept, outputs, np.searchsorted(now, outputs.time, "right"))

    def _place(self, key: str) -> tuple[int, str]:
        return self._sides[key], self._rule.output(*split_key(key))


def _shared_start(names: list[str]) -> str:
    first, last = min(names), max(names)
    return next(first[:end] for end in range(len(first), -1, -1) if last.startswith(first[:end]))
