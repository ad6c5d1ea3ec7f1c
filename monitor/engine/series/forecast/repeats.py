"""A precedent within the day: departures that come at even intervals, as those of a new job do."""

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.records import Record
from monitor.engine.runtime.intake import Intake
from monitor.engine.series.forecast.precedents import TIMES

SLACK = 1 / 8
"""The share of the interval by which one may come early or late."""


class Repeats(Record):
    times: int  # in a row
    interval: int
    began: int  # the latest
    seen: int  # its last point so far
    length: int  # of the longest
    peak: float  # of the latest; negative for a dip
    room: float  # the further of the last two peaks


@kernel
def _is_precedent(repeats: Repeats, intake: Intake) -> bool:
    """A series that is no older than the first two cannot have shown a third."""
    unknown = repeats.began - intake.first_time < TIMES * repeats.interval and repeats.interval < DAY
    return repeats.times >= TIMES - unknown and repeats.room * repeats.peak > 0


@kernel
def room_for_repeat(repeats: Repeats, intake: Intake, time: int) -> float:
    """How far the series may go now, if a repeat is due or under way."""
    if not _is_precedent(repeats, intake):
        return 0.0
    step = intake.step
    since, slack = time - repeats.began, SLACK * repeats.interval + step
    return repeats.room if since <= repeats.length + step or abs(since - repeats.interval) <= slack else 0.0


@kernel
def follow_repeats(repeats: Repeats, intake: Intake, time: int, residual: float, anomalous: bool) -> None:
    room, since, step = room_for_repeat(repeats, intake, time), time - repeats.began, intake.step
    if _is_precedent(repeats, intake) and since < 2 * repeats.interval:
        if anomalous or not room or residual / room < 1 / TIMES:  # only a repeat keeps it going
            return
    elif not anomalous:
        return
    if time - repeats.seen > max(TIMES * step, repeats.length):
        punctual = (
            abs(since - repeats.interval) <= SLACK * repeats.interval + step and since < DAY - DAY * SLACK
        )
        if punctual and residual * repeats.peak > 0:
            repeats.times, repeats.interval = repeats.times + 1, (since + repeats.interval) // 2
        else:
            repeats.times, repeats.interval, repeats.length = TIMES - 1, since, 0
        repeats.began, repeats.room, repeats.peak = time, repeats.peak, 0.0
    repeats.seen = time
    if repeats.times <= TIMES:
        repeats.length = min(max(repeats.length, time - repeats.began), repeats.interval // 2)
    repeats.peak = residual if abs(residual) > abs(repeats.peak) else repeats.peak
    repeats.room = repeats.peak if abs(repeats.peak) > abs(repeats.room) and not anomalous else repeats.room
