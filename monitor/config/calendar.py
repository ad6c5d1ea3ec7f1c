"""Holidays and maintenance windows."""

import datetime as dt
from typing import Literal, get_args

from monitor.config.types import Duration, Section
from monitor.core.clock import DAY, WEEK, from_datetime, to_datetime

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DayName = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class Window(Section, frozen=True, kw_only=True):
    """A holiday (`date`), a span (`start` and `end`) or a routine (`at`, `lasts` and maybe `days`).

    Times without an offset are in the series' time zone.
    """

    date: dt.date | None = None
    start: str | None = None
    end: str | None = None
    at: str | None = None
    lasts: Duration | None = None
    days: tuple[Weekday, ...] = get_args(Weekday)
    name: str | None = None
    like: DayName | None = None
    """With it, a `date` is judged as that kind of day, and not left out."""

    def __post_init__(self) -> None:
        given = {field for field in ("date", "start", "end", "at", "lasts") if getattr(self, field)}
        if given not in ({"date"}, {"start", "end"}, {"at", "lasts"}):
            raise ValueError("a calendar entry has `date`, or `start` and `end`, or `at` and `lasts`")
        if self.like and not self.date:
            raise ValueError("`like` needs a `date`")
        if self.lasts and self.lasts >= WEEK:
            raise ValueError("a routine lasts less than 1w")
        if any(end <= start for start, end in self.spans_near(0, dt.UTC)):
            raise ValueError("a calendar entry must end after it starts")

    def like_day(self) -> tuple[int, int]:
        """The date in days since 1970, and the number of the weekday that it is like."""
        assert self.date
        return (self.date - dt.date(1970, 1, 1)).days, get_args(DayName).index(self.like)

    def spans_near(self, time: int, zone: dt.tzinfo) -> list[tuple[int, int]]:
        """Starts and ends in event time, including all that touch the day after `time`."""

        def instant(moment: dt.datetime) -> int:
            return from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=zone))

        if self.date:
            midnight = dt.datetime.combine(self.date, dt.time())
            return [(instant(midnight), instant(midnight + dt.timedelta(days=1)))]
        if self.start and self.end:
            start, end = map(dt.datetime.fromisoformat, (self.start, self.end))
            return [(instant(start), instant(end))]
        assert self.at and self.lasts
        clock = dt.time.fromisoformat(self.at)
        dates = (to_datetime(day).date() for day in range(time - self.lasts - DAY, time + 3 * DAY, DAY))
        wanted = (date for date in dates if get_args(Weekday)[date.weekday()] in self.days)
        starts = (instant(dt.datetime.combine(date, clock)) for date in wanted)
        return [(start, start + self.lasts) for start in starts]
