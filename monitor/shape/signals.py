"""The step that derives each service's error ratio, traffic and latency, and rolls its pods up.

Each kind of signal is a `Combiner`, as a shaping rule is. Its members are chosen by convention.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, partial

import msgspec
import numpy as np

from monitor.config.settings import Settings
from monitor.config.shape import LEAST_EVENTS
from monitor.config.signals import SERVICE_LABELS, Feed, feeds, is_source, kin, ruled_as
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER
from monitor.core.conventions import AVERAGE, ERROR_RATIO, FAILURE_RATIO, MEAN, RATE, TAIL, by_name
from monitor.core.memo import Memo
from monitor.core.series import series_key, split_key
from monitor.shape import windows
from monitor.shape.combine import Combiner
from monitor.shape.members import Members
from monitor.shape.step import MEMO_BYTES, SWEEP, Mine, by_hour, splice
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
