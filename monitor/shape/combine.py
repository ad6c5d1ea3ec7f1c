"""The steps for shaping rules: aggregates, ratios, and series that lose a label or have one renamed."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from os.path import commonprefix

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.config.shape import ShapeRule
from monitor.config.signals import Feed
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.counters import Kind, first_kind
from monitor.core.memo import Memo
from monitor.core.series import series_key, split_key, stable_hash
from monitor.shape import windows
from monitor.shape.step import MEMO_BYTES, NONE, SWEEP, Mine, Slots, by_hour, patience, splice
from monitor.shape.windows import MADE, NEW_MEMBER, NEW_PAIR, REFUSALS, Plan, Points, Tables

_NOTHING = Batch.tick(NEVER)
Feeder = Callable[[str], tuple[Feed, int]]
"""Gives a member's part in its output, and when it was first seen if that is known, or else 0."""


class _Stored(msgspec.Struct):
    now: int
    end: int
    member_keys: list[str]
    members: bytes
    output_keys: list[str]
    pools: bytes


class Combiner:
    """Keeps the members and the outputs of one plan. With `renames`, no output has a member's name."""

    def __init__(
        self, plan: Plan, feed: Feeder, settings: Settings, refused: Counter[str], renames: bool
    ) -> None:
        self._plan, self._feed, self._settings, self._refused = plan, feed, settings, refused
        # A counter known only by its name stays open to doubt, unless the output has another name.
        kinds = [Kind.COUNTER, Kind.NAMED_COUNTER] if renames else [Kind.COUNTER]
        self._declared_kinds = kinds if plan.operation < windows.COUNT else []
        self._now = self._end = NEVER
        self._members, self._outputs = Slots(NEW_MEMBER, settings.limits.shaped_series), Slots(NEW_PAIR)
        self._order = np.zeros(0, np.int64)
        self._shown = Memo(_histogram_of if plan.operation == windows.QUANTILE else str, MEMO_BYTES)

    def dump(self) -> bytes:
        members, outputs = ((slots.keys, slots.rows.tobytes()) for slots in (self._members, self._outputs))
        return msgspec.msgpack.encode(_Stored(self._now, self._end, *members, *outputs))

    def load(self, state: bytes, mine: Mine) -> None:
        stored = msgspec.msgpack.decode(state, type=_Stored)
        members = self._members.parse(stored.member_keys, stored.members)
        pools = self._outputs.parse(stored.output_keys, stored.pools)
        if np.any((members["output"] < 0) | (members["output"] >= len(pools))):
            raise ValueError("a member belongs to no output")
        self._now, self._end = max(self._now, stored.now), max(self._end, stored.end)
        outputs = self._outputs.join(stored.output_keys, pools, map(mine, stored.output_keys))
        members["output"] = outputs[members["output"]]
        self._members.join(stored.member_keys, members, members["output"] != NONE)

    def advance(self, now: int) -> Batch:
        """Close the window that `now` is past, and forget silent members if a new hour has begun."""
        made = _NOTHING
        if NEVER < self._end < now:
            none = np.empty(0, np.int64)
            made = self._run(Points(none, none, none, np.empty(0)), now)
        if now // SWEEP > self._now // SWEEP and self._members.keys:
            members, steps = self._members.rows, self._outputs.rows["step"].max(axis=1)
            step = np.where(members["step"], members["step"], steps[members["output"]])
            self._keep(now - now % SWEEP - members["seen"] <= patience(step) + 2 * self._plan.every)
        self._now = now
        return made

    def gather(self, batch: Batch, rows: NDArray[np.intp], now: NDArray[np.int64]) -> Batch:
        """Take in rows that lie within one hour."""
        member = self._members.find(batch.keys, batch.index[rows], partial(self._admit, batch.counters))
        if (outside := member == NONE).any():
            self._refused["shape_limit"] += int(outside.sum())
            member, rows = member[~outside], rows[~outside]
        return self._run(Points(member, now[rows], batch.time[rows], batch.value[rows]), self._now)

    def regroup(self) -> None:
        """Let go of the members that now feed another series, or none."""
        pairs = zip(self._members.keys, self._members.rows["output"].tolist(), strict=True)
        self._keep(np.array([self._feed(key)[0].output == self._outputs.keys[n] for key, n in pairs], bool))

    def _run(self, points: Points, now: int) -> Batch:
        pools, refused = self._outputs.rows, np.zeros(len(REFUSALS), np.int64)
        made = np.empty(len(points.time) + len(pools), MADE)  # each needs a new point, now or from before
        if self._plan.operation == windows.QUANTILE and len(self._order) != len(pools):
            self._order = np.lexsort((pools["bound"][:, 0], pools["family"][:, 0]))
        tables = Tables(self._members.rows, pools, self._order)
        self._end, rows = windows.combine(self._plan, tables, self._end, points, now, made, refused)
        self._refused.update({why: n for why, n in zip(REFUSALS, refused.tolist(), strict=True) if n})
        outputs, index = np.unique(made["output"][:rows], return_inverse=True)
        keys = [self._shown[self._outputs.keys[output]] for output in outputs.tolist()]
        counters = frozenset(compress(keys, np.isin(pools["kind"][outputs, 0], self._declared_kinds)))
        time, value = made["time"][:rows].copy(), made["value"][:rows].copy()
        return Batch(keys, index.astype(np.int32), time, value, NEVER, counters)

    def _admit(self, counters: frozenset[str], key: str, slot: int, _: int) -> None:
        feed, born = self._feed(key)
        output = self._outputs.add(feed.output)
        member, pair = self._members.rows[slot], self._outputs.rows[output]
        member["output"], terms = output, pair[0]
        if self._plan.operation == windows.QUANTILE:
            terms["family"] = hash_of(self._shown[feed.output])
            terms["bound"] = float(split_key(key)[1]["le"])
        elif feed.total:
            if terms["family"] not in (0, hash_of(feed.total)):
                return
            terms["family"], terms["successes"] = hash_of(feed.total), feed.successes
        member["sides"] = feed.sides
        if self._plan.operation >= windows.RATES:
            member["born"] = born
            terms["gauges"] |= feed.gauges
            terms["per_second"] |= feed.per_second
        for side, pool in enumerate(pair):
            if feed.sides >> side & 1 and not pool["has_members"]:
                name, labels = split_key(key)
                told = self._settings.policies.of(name, labels).type
                kind = Kind[told.upper()] if told else first_kind(name, key in counters)
                pool["has_members"], pool["kind"], pool["summed"] = True, kind, kind >= Kind.COUNTER

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        """Go on with the members that are `kept`, and with their outputs."""
        if not kept.all():
            self._members.keep(kept)
            used, self._members.rows["output"] = np.unique(self._members.rows["output"], return_inverse=True)
            self._outputs.keep(np.isin(np.arange(len(self._outputs.keys)), used))
            self._order = self._order[:0]


class Combine(Combiner):
    """The step for one rule."""

    def __init__(
        self, rule: ShapeRule, settings: Settings, refused: Counter[str], begins: Callable[[], int]
    ) -> None:
        least = rule.ratio.min_traffic if rule.ratio else None
        operation = windows.RATIO if rule.ratio else windows.AGGREGATES.index(rule.aggregate)
        share = bool(rule.ratio and rule.ratio.is_share)
        plan = Plan(operation, int(rule.every), math.nan if least is None else float(least), share)
        super().__init__(plan, self._part, settings, refused, renames=bool(rule.name))
        self._rule, self._begins, self.keeps_source = rule, begins, rule.keeps_source
        self._sides: Memo[str, int] = Memo(lambda key: rule.sides(*split_key(key)), MEMO_BYTES)
        plain = (label for label in rule.match.needed_labels if "=" not in label and "\\" not in label)
        sides = [rule.ratio.numerator, rule.ratio.denominator] if rule.ratio else [rule.match]
        names = [re.split(r"[*\\]", each.name)[0] for side in sides for each in side.alternatives]
        self._needed = max([*plain, commonprefix(names)], key=len)  # noqa: RUF071, as they are no paths
        """Text that each key that matches holds. It makes a rule that matches nothing nearly free."""

    def outcome(self, name: str, labels: Mapping[str, str]) -> str | None:
        return self._rule.output(name, labels) if self._rule.sides(name, labels) else None

    def process(self, batch: Batch) -> Batch:
        if self._needed and not self._members.keys and self._needed not in "".join(batch.keys):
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
        kept = np.ones_like(matched) if self.keeps_source else ~matched
        return splice(batch, kept, outputs, now)

    def _part(self, key: str) -> tuple[Feed, int]:
        return Feed(self._sides[key], self._rule.output(*split_key(key))), 0


class Rename:
    """The step for a rule that only renames labels. Points keep their times and values."""

    keeps_source = False

    def __init__(self, rule: ShapeRule) -> None:
        self._rule = rule
        self._renamed: Memo[str, str] = Memo(lambda key: self.outcome(*split_key(key)) or key, MEMO_BYTES)

    def process(self, batch: Batch) -> Batch:
        table: dict[str, int] = {}
        index = np.array([table.setdefault(self._renamed[key], len(table)) for key in batch.keys], np.int32)
        counters = frozenset(self._renamed[key] for key in batch.counters)
        return replace(batch, keys=list(table), index=index[batch.index], counters=counters)

    def outcome(self, name: str, labels: Mapping[str, str]) -> str | None:
        return self._rule.output(name, labels) if self._rule.sides(name, labels) else None


def hash_of(text: str) -> int:
    return int.from_bytes(stable_hash(text, 7))


def _histogram_of(bucket: str) -> str:
    name, labels = split_key(bucket)
    return series_key(name, labels | {"le": ""})
