"""Series that need no model yet: the newborn, the muted, and those that have only ever had one value.

A dormant series is a small record that notes its points. When it has enough varied ones, they are
replayed into a model, which takes over. A constant's points are replayed now and then, and its model is
kept compressed in between. So the first change is judged by a model that has seen the whole past, and
it never has far to catch up. A muted series notes nothing: it has a running band for its chart, and its
model begins if it is ever unmuted.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.clock import DAY
from monitor.core.counters import reconsider_kind
from monitor.core.jit import kernel
from monitor.core.records import Doubles, Int32, dtype_of
from monitor.core.scores import SCORE, Description, Result, Row, State
from monitor.engine.feedback.teaching import teach_newcomer
from monitor.engine.runtime.intake import Fate, reading, refusal, take_in
from monitor.engine.runtime.lifecycle import SILENCE_STEPS, Need, Run, Watched, hear, need_before
from monitor.engine.runtime.policy import FOREVER
from monitor.engine.runtime.single import SinglePool
from monitor.engine.runtime.table import seed_of
from monitor.engine.traces import Pulse, follow_pulse

NOTED, NEWBORN_FOR = 12, DAY
"""A series is newborn within both this many points and this time. No model may page so early."""
LONGEST_LAG = 512
"""The most points that a constant's model falls behind."""
LEVEL_POINTS, SPREAD_POINTS, SPREADS = 8, 512, 8
"""A muted series' band lies so many mean deviations around the mean of its last few points."""
WAKE, CATCH_UP = range(Need.OWN, Need.OWN + 2)


class Dormant(Watched):
    behind: Int32  # points that the model has not seen; past `NOTED`, they count as evenly spaced
    allowed_lag: Int32
    varied: bool
    times: Annotated[NDArray[np.int64], NOTED]
    values: Annotated[Doubles, NOTED]
    shown: Row  # the model's latest row, which a constant repeats
    glanced: Int32  # points since it was muted, up to `SPREAD_POINTS`
    level: float
    spread: float
    pulse: Pulse  # the rest of its trace comes with its model


_HANDED_OVER = ("heard", "due", "live", "silence")
"""What happens to a series apart from its points, so that a replay cannot bring it back."""


@kernel
def run(records: NDArray, work: Run, start: int, clock: int) -> tuple[int, int]:
    """See `SinglePool.run`."""
    slots, rows, fates, traced, order = work
    for position in range(start, len(order)):
        at = order[position]
        row = rows[at]
        series = records[slots[row.series]]
        fates[at] = refusal(series, row)
        if fates[at] != Fate.SCORED:
            continue
        varied = series.varied or (series.intake.received > 0 and row.value != series.intake.last_raw)
        need = need_before(series, row.time) or _own_need(series, row, varied)
        if need:
            return position, need
        if series.behind < NOTED:
            series.times[series.behind], series.values[series.behind] = row.time, row.value
        series.behind, series.varied = (0, True) if series.rule.never_pages else (series.behind + 1, varied)
        raw, shown = row.value, series.shown
        row.value = reading(series.intake, row.time, raw)
        take_in(series.intake, row.time, raw)
        hear(series, series.intake, max(row.time, clock))
        if np.isnan(row.value):
            fates[at] = Fate.UNRATED
            continue
        follow_pulse(series.pulse, row, traced[at])
        if series.rule.never_pages and not series.rule.muted:
            _glance(series, row)
        elif shown.state == State.LEARNING or series.rule.muted:
            row.state = State.CALENDAR if series.rule.muted else State.LEARNING
            row.expected = row.value
            row.lower = row.upper = row.lof = row.iforest = np.nan
        else:
            row.state, row.expected = shown.state, shown.expected
            row.trend, row.score = shown.trend, shown.score
            row.lower, row.upper, row.lof, row.iforest = shown.lower, shown.upper, shown.lof, shown.iforest
    return len(order), Need.NOTHING.value


@kernel
def _glance(series: Dormant, row: Row) -> None:
    """Score a muted series' point against its running band."""
    row.expected = series.level if series.glanced else row.value
    departure, width = row.value - row.expected, SPREADS * series.spread / series.rule.sensitivity
    row.state = State.LEARNING
    row.lower = row.upper = row.lof = row.iforest = np.nan
    if series.glanced >= 2 * NOTED:
        row.state = State.MUTED if abs(departure) > width else State.NORMAL
        row.score = 1.0 if abs(departure) > width else abs(departure) / width if width else 0.0
        row.lower, row.upper = row.expected - width, row.expected + width
    series.glanced = min(series.glanced + 1, SPREAD_POINTS)
    series.level = row.expected + departure / min(series.glanced, LEVEL_POINTS)
    series.spread += (abs(departure) - series.spread) / series.glanced


@kernel
def _own_need(series: Dormant, row: Row, varied: bool) -> int:
    intake, time = series.intake, row.time
    if series.rule.never_pages:
        return Need.NEW_KIND.value if reconsider_kind(intake, row.value) else Need.NOTHING.value
    if varied and (intake.received >= NOTED or time - intake.first_time >= NEWBORN_FOR):
        return WAKE
    after_gap = series.behind >= NOTED and time - intake.last_time > SILENCE_STEPS * intake.step
    return CATCH_UP if after_gap or series.behind >= series.allowed_lag else Need.NOTHING.value


class DormantPool(SinglePool):
    """Stands in front of a pool of `models`, and holds its series for as long as they are dormant."""

    layout, mark = dtype_of(Dormant), b"dormant"
    run = staticmethod(run)

    def __init__(self, models: SinglePool, owns: Callable[[str], bool] = lambda unit: True) -> None:
        super().__init__(models.settings, owns)
        self.kind, self._models = models.kind, models
        self._stored: dict[int, bytes] = {}
        """By slot: what the model's `dump` gave, compressed."""
        self._codec: tuple[zstandard.ZstdCompressor, zstandard.ZstdDecompressor] | None = None

    def tiers(self) -> list[SinglePool]:
        return [self, self._models]

    def reconfigure(self, settings: Settings) -> Result:
        result = self._models.reconfigure(settings)
        result.extend(super().reconfigure(settings))
        return result

    def selects(self, policy: Policy, labels: dict[str, str]) -> bool:
        return self._models.selects(policy, labels)

    def begin(self, slot: int) -> None:
        """The lag is up to half less than its age, so that series born together do not catch up together."""
        series = self.records[slot]
        half = min(max(int(series["intake"]["received"]), 4 * NOTED), LONGEST_LAG) // 2
        series["behind"], series["allowed_lag"] = 0, 2 * half - seed_of(self.keys[slot]) % half

    def clear(self, slot: int) -> None:
        super().clear(slot)
        self._stored.pop(slot, None)

    def extra(self, slot: int) -> bytes | None:
        return self._codec[1].decompress(self._stored[slot]) if self._codec and slot in self._stored else None

    def restore(self, slot: int, extra: Any) -> None:
        if not extra:
            return
        if not self._codec:  # constants' models differ little, so each is stored as against the first
            first = zstandard.ZstdCompressionDict(extra, zstandard.DICT_TYPE_RAWCONTENT)
            self._codec = zstandard.ZstdCompressor(dict_data=first), zstandard.ZstdDecompressor(first)
        # Copied, since the compressor leaves its whole buffer allocated.
        self._stored[slot] = bytes(memoryview(self._codec[0].compress(extra)))

    def attend(self, need: int, slot: int, row: np.void, result: Result) -> None:
        series = self.records[slot]
        model, rows = self._replay(slot, result)
        if need == WAKE or self._models.extra(model) or self._models.records[model]["incident"]["points"]:
            self.free(slot)
            return
        self.restore(slot, self._models.dump(self.keys[slot]))
        self._models.free(model)
        if len(judged := rows[rows["state"] == State.NORMAL]):
            series["shown"] = judged[-1]
        self.begin(slot)

    def description(self, slot: int) -> Description:
        if self.records[slot]["glanced"]:
            return super().description(slot)
        model, _ = self._replay(slot, Result())
        try:
            return self._models.description(model)
        finally:
            self._models.free(model)

    def _replay(self, slot: int, result: Result) -> tuple[int, NDArray]:
        """Give a series its model, brought up to date. Gives the model's slot, and the rows that it made."""
        series, key, models = self.records[slot], self.keys[slot], self._models
        if state := self.extra(slot):
            models.load(key, state)
        else:
            models.start(models.add(key), series["intake"]["kind"])
        model, rows = models.slot_of[key], _points_behind(series)
        models.records[model]["live"], models.records[model]["due"] = True, FOREVER
        run, position = Run.of(np.array([model]), rows, np.arange(len(rows))), 0
        while position < len(rows):  # with the clock at the last point, no gap counts as a silence again
            position = models.advance(run, position, int(series["intake"]["last_time"]), result)
        for field in _HANDED_OVER:
            models.records[field][model] = series[field]
        record = models.records[model]
        record["feedback"] = np.zeros((), record.dtype["feedback"])
        teach_newcomer(record, key, self.guidance)
        return model, rows[run.fates == Fate.SCORED]


def _points_behind(series: np.void) -> NDArray:
    rows, intake = np.zeros(series["behind"], SCORE), series["intake"]
    rows["time"][:NOTED], rows["value"][:NOTED] = series["times"][: len(rows)], series["values"][: len(rows)]
    if (more := len(rows) - NOTED) > 0:
        noted = series["times"][-1]
        rows["time"][NOTED:] = noted + (intake["last_time"] - noted) * np.arange(1, more + 1) // more
        rows["value"][NOTED:] = intake["last_raw"]
    return rows
