"""The compiled part of combining: gathers members' points in windows, and closes the windows.

A member is a source series. A pool is the set of members behind one output series, or behind one
side of a ratio; each output has two pools, and an aggregate uses only the first.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.shape import LEAST_EVENTS
from monitor.core.clock import NEVER, SECOND
from monitor.core.counters import LATER_RESET, SLOWLY_RISING, Kind, is_counter, reconsider_kind
from monitor.core.jit import kernel
from monitor.shape.handover import MEMORY, start_afresh, steady_sum
from monitor.shape.shares import BACKLOG, settle, settle_quantile
from monitor.shape.step import LATEST

AUTO, SUM, AVG, MIN, MAX, COUNT, RATIO, RATES, AMOUNTS, PAIRED, QUANTILE = range(11)
"""The last four make signals. `RATES` is a sum that is given as a rate. The others add up what each point
counted: for a ratio, for one that waits until both of its sides exist, and for a histogram's buckets."""
AGGREGATES = (None, "sum", "avg", "min", "max", "count")
"""What the settings call the first six."""
TAIL_LEVEL = 0.95
REFUSALS = ("not_finite", "duplicate", "late")
_NOT_FINITE, _DUPLICATE, _LATE = range(3)
SIDES = 2

HANDOVER = LATEST
"""How long a member that stopped may be waiting for its replacement; also how late a point may be."""
_JITTERS = 3
"""A member is overdue when it is so many times its usual jitter late."""
_JITTER_POINTS = 8

MEMBER = [
    ("output", np.int32),
    ("sides", np.uint8),
    ("kind", np.uint8),
    ("rises", np.int32),
    ("falls", np.int32),
    ("received", np.int64),
    ("born", np.int64),
    ("seen", np.int64),  # the stream's time at its last point, whatever its own clock says
    ("time", np.int64),
    ("step", np.int64),
    ("jitter", np.float64),  # how far its intervals differ from one to the next
    ("last_raw", np.float64),
    # Of its last window with points:
    ("points", np.int64),
    ("level", np.float64),
    ("rate", np.float64),
    ("elapsed", np.int64),
]
POOL = [
    ("kind", np.uint8),
    ("has_members", np.bool_),
    ("summed", np.bool_),  # by default; a change of mind about its kind must not move its level
    ("rose", np.bool_),
    ("fresh", np.bool_),
    ("memory", MEMORY),
    ("born", np.int64),
    ("step", np.int64),
    ("time", np.int64),  # of the last output
    ("output", np.float64),
    # Of the output as a whole, in its first pool. Format 3 lacks them:
    ("backlog", BACKLOG),
    ("bound", np.float64),  # of a bucket
    ("family", np.int64),  # a hash: of a bucket's histogram, or of the total that a signal follows
    ("gauges", np.bool_),  # these three are the `Feed`'s
    ("per_second", np.bool_),
    ("successes", np.bool_),
]
_TALLIED = (
    *("present", "sum", "least", "most", "events", "unrated", "largest"),
    *("certain", "doubtful", "doubts", "overdue", "newcomers", "arrived", "gone", "gone_sum"),
)
_TALLY = np.dtype([(field, np.float64) for field in _TALLIED])
MADE = np.dtype([("output", np.int64), ("time", np.int64), ("value", np.float64)])

NEW_MEMBER = np.zeros((), MEMBER)
NEW_MEMBER["seen"] = NEW_MEMBER["time"] = NEVER
NEW_MEMBER["rate"] = np.nan
NEW_PAIR = np.zeros(SIDES, POOL)
NEW_PAIR["born"] = NEW_PAIR["time"] = NEVER
NEW_PAIR["memory"]["anchor"] = np.nan

Record = Any


class Plan(NamedTuple):
    operation: int
    every: int
    min_traffic: float
    """NaN for the default."""
    share: bool


class Tables(NamedTuple):
    members: NDArray
    pools: NDArray
    order: NDArray[np.int64]
    """For a quantile: the outputs, by histogram and then by bound."""


class Points(NamedTuple):
    member: NDArray[np.int64]
    now: NDArray[np.int64]
    time: NDArray[np.int64]
    value: NDArray[np.float64]


@kernel
def combine(
    plan: Plan, tables: Tables, end: int, points: Points, now: int, made: NDArray, refused: NDArray
) -> tuple[int, int]:
    """Take in the points, then move on to `now`. Returns the open window's end, or NEVER, and rows made.

    A window holds the times after its start up to its end, and closes once the stream is past that.
    """
    rows, members, pools = 0, tables.members, tables.pools
    for i in range(len(points.time)):
        if end != NEVER and points.now[i] > end:
            rows = _close(plan, tables, end, made, rows)
        end = -(-points.now[i] // plan.every) * plan.every
        member = members[points.member[i]]
        if not np.isfinite(points.value[i]):
            refused[_NOT_FINITE] += 1
        elif points.time[i] == member.time:
            refused[_DUPLICATE] += 1
        elif points.time[i] <= max(member.time, end - plan.every - HANDOVER):
            refused[_LATE] += 1
        else:
            if member.seen <= end - plan.every:
                member.points = member.elapsed = 0
            if plan.operation >= AMOUNTS:
                _add_amount(member, pools[member.output], points.time[i], points.value[i])
            _observe(plan, member, pools, points.now[i], points.time[i], points.value[i])
    if end != NEVER and now > end:
        return NEVER, _close(plan, tables, end, made, rows)
    return end, rows


@kernel
def _add_amount(member: Record, pair: NDArray, time: int, value: float) -> None:
    """A counter that is new among older ones, as that of a first error is, has counted from 0.

    So has one that is reset. A slight fall is no reset: it comes from a second scraper.
    """
    terms, whole = pair[0], pair[1]
    if is_counter(whole):
        new = NEVER < whole.born < time - HANDOVER - whole.step and not 0 < member.born < time - HANDOVER
        since = 0.0 if value < LATER_RESET * member.last_raw else member.last_raw
        amount = value - since if member.received or new else 0.0
    elif whole.kind == Kind.GAUGE and terms.gauges:
        gap = time - member.time if member.received else whole.step
        terms.per_second |= value != np.floor(value)
        amount = value * (min(gap, member.step or gap) / SECOND if terms.per_second else 1.0)
    else:
        return
    for side in range(SIDES):
        pair[side].output += max(amount, 0.0) * (member.sides >> side & 1)


@kernel
def _observe(plan: Plan, member: Record, pools: NDArray, now: int, time: int, value: float) -> None:
    member.points += 1
    if member.points == 1:
        member.level = value
    elif plan.operation == MIN:
        member.level = min(member.level, value)
    elif plan.operation == MAX:
        member.level = max(member.level, value)
    else:
        member.level += (value - member.level) / member.points

    if member.received == 0:
        member.born = now
        member.kind = pools[member.output, 0 if member.sides & 1 else 1].kind
    else:
        gap = time - member.time
        if member.step and 2 * abs(gap - member.step) < min(gap, member.step):
            member.jitter += (abs(gap - member.step) - member.jitter) / _JITTER_POINTS
        member.step = min(gap, 2 * member.step) if member.step else gap
        if value >= member.last_raw:  # as in the engine, a reset gives no rate
            earlier = member.rate * member.elapsed if member.elapsed else 0.0
            member.elapsed += gap
            member.rate = (earlier + (value - member.last_raw) * SECOND) / member.elapsed
    kind = member.kind
    reconsider_kind(member, value, SLOWLY_RISING)  # soon, since a sum of raw counters falls at each reset
    member.received += 1
    member.seen, member.time, member.last_raw = now, time, value

    for side in range(SIDES):
        if member.sides >> side & 1:
            pool = pools[member.output, side]
            pool.fresh = True
            pool.rose |= member.rises > 0
            pool.born = now if pool.born == NEVER else pool.born
            pool.step = member.step or pool.step
            if member.kind != kind and pool.kind not in (Kind.GAUGE, Kind.COUNTER):
                was_counter, pool.kind = is_counter(pool), member.kind
                if is_counter(pool) != was_counter:
                    start_afresh(pool.memory)


@kernel
def _rated(plan: Plan, pair: NDArray, side: int) -> bool:
    """Whether a pool's members count by their rates."""
    pool = pair[side]
    if plan.operation == RATIO:
        # Where one side is in doubt the other decides: errors are rare, disks fill, mem_total is constant.
        told = pair[0].kind in (Kind.COUNTER, Kind.NAMED_COUNTER)
        if side == 0 and told:
            return True
        if pair[1].kind == Kind.RISING_COUNTER and pair[0].kind == Kind.GAUGE:
            return False
        if pair[1].kind == Kind.NAMED_COUNTER and not (pair[1].rose or told) and pair[0].born != NEVER:
            return False
        return is_counter(pair[1]) and pool.kind != Kind.GAUGE
    if plan.operation in (MIN, MAX) and pool.kind == Kind.RISING_COUNTER:
        return False  # if the guess were wrong, these would not add up to the gauge again
    return is_counter(pool) and plan.operation != COUNT


@kernel
def _close(plan: Plan, tables: Tables, end: int, made: NDArray, rows: int) -> int:
    members, pools, order = tables
    tallies = np.zeros(pools.shape if plan.operation < AMOUNTS else (0, SIDES), _TALLY)
    for newcomers in (False, True):  # newcomers are measured against the others
        for member in members[: len(members) * (plan.operation < AMOUNTS)]:
            for side in range(SIDES):
                if member.sides >> side & 1 and member.time != NEVER:
                    pool = pools[member.output, side]
                    if _is_new(plan, member, pool, end) == newcomers:
                        rated = _rated(plan, pools[member.output], side)
                        _tally(plan, member, rated, pool, tallies[member.output, side], end)
    first = 0
    for place in range(len(pools)):
        output = order[place] if plan.operation == QUANTILE else place
        pair, own = pools[output], pools[output, 0]
        fresh, pair[0].fresh, pair[1].fresh = pair[0].fresh or pair[1].fresh, False, False
        if plan.operation == QUANTILE:
            own.backlog.bottom, pair[1].output = own.backlog.bottom + pair[1].output, 0.0
            if place + 1 < len(pools) and pools[order[place + 1], 0].family == own.family:
                continue
            buckets, first = order[first : place + 1], place + 1
            value = settle_quantile(pools[:, 0], buckets, TAIL_LEVEL, plan.min_traffic)
        elif not fresh:
            continue
        elif plan.operation >= AMOUNTS:
            value = _of_amounts(plan, pair)
        elif plan.operation == RATIO:
            value = _ratio(plan, pair, tallies[output], end)
        elif plan.operation == RATES and not (own.gauges or is_counter(own)):
            continue
        else:
            value = _aggregate(plan, own, tallies[output, 0], end, _rated(plan, pair, 0))
        if np.isfinite(value):
            made[rows].output, made[rows].time, made[rows].value = output, end, value
            rows += 1
    return rows


@kernel
def _step(plan: Plan, member: Record, pool: Record) -> int:
    return member.step or pool.step or plan.every


@kernel
def _is_new(plan: Plan, member: Record, pool: Record, end: int) -> bool:
    """Whether it joined so lately that the others' values may still include its share."""
    step = _step(plan, member, pool)
    return member.born > end - plan.every - step and member.born >= pool.born + step


@kernel
def _tally(plan: Plan, member: Record, rated: bool, pool: Record, tally: Record, end: int) -> None:
    step, silence = _step(plan, member, pool), end - member.seen
    wait = max(HANDOVER, 3 * step) + plan.every
    if silence > wait:
        return
    new = _is_new(plan, member, pool, end)
    value = 1.0 if plan.operation == COUNT else member.rate if rated else member.level
    present = silence < step + plan.every
    if np.isnan(value):  # a counter with only one point
        if present:
            tally.unrated += 1
        return
    if present:
        tally.least = min(tally.least, value) if tally.present else value
        tally.most = max(tally.most, value) if tally.present else value
        tally.present += 1
        tally.sum += value
        tally.events += value * max(step, plan.every) / SECOND

    doubtful = 0.0
    if silence >= 2 * step + plan.every:
        tally.gone += 1
        tally.gone_sum += value
    elif silence >= step + min(_JITTERS * member.jitter, step / 2):
        doubtful = value
        tally.overdue += present
    elif rated and not member.elapsed:  # just reset
        doubtful = value
    else:
        doubtful = min(max(value, -tally.largest), tally.largest) if new else 0.0
        tally.certain += value - doubtful
        tally.newcomers += new
        tally.arrived += end - 2 * wait < member.born and member.born >= pool.born + step
    tally.doubtful += doubtful
    tally.doubts += doubtful != 0
    if not new:
        tally.largest = max(tally.largest, abs(value))


@kernel
def _aggregate(plan: Plan, pool: Record, tally: Record, end: int, counts: bool) -> float:
    """The output's next point, or NaN. Combined counters make a counter: their rate is added up again."""
    if not tally.present:
        return np.nan
    if plan.operation in (SUM, COUNT, RATES) or (plan.operation == AUTO and pool.summed):
        result = steady_sum(tally, pool.memory, end >= pool.born + 2 * (pool.step + plan.every))
    elif plan.operation in (MIN, MAX):
        result = tally.least if plan.operation == MIN else tally.most
    else:
        result = tally.sum / tally.present
    if not np.isfinite(result):
        return np.nan
    span = plan.every if pool.time == NEVER else end - pool.time
    pool.output = pool.output + result * span / SECOND if counts and plan.operation != RATES else result
    pool.time = end
    return pool.output


@kernel
def _ratio(plan: Plan, pair: NDArray, tallies: NDArray, end: int) -> float:
    """A numerator with no series is 0: many programs export no error count before their first error."""
    top, bottom, least = tallies[0].sum, tallies[1].sum, plan.min_traffic
    if not _rated(plan, pair, 1):
        return np.nan if abs(bottom) < least else top / bottom
    seconds = tallies[1].events / bottom if bottom > 0 else 0.0
    if pair[1].time != NEVER:  # members that report in turn must not be counted in every window
        seconds = min(seconds, (end - pair[1].time) / SECOND)
    pair[1].time = end
    least = LEAST_EVENTS if np.isnan(least) else least
    return settle(pair[0].backlog, top * seconds, bottom * seconds, least, plan.share)


@kernel
def _of_amounts(plan: Plan, pair: NDArray) -> float:
    top, bottom = pair[0].output, pair[1].output
    pair[0].output = pair[1].output = 0.0
    if plan.operation == PAIRED and not (pair[0].has_members and pair[1].has_members):
        return np.nan
    bottom = bottom + top if pair[0].successes else max(bottom, top * plan.share)
    return settle(pair[0].backlog, top, bottom, plan.min_traffic, plan.share)
