"""Holidays and maintenance windows."""

from monitor.config.types import Section


class Window(Section, frozen=True, kw_only=True):
    """A holiday (`date`), or a span (`start` and `end`), in the series' time zone."""

    date: str | None = None
    start: str | None = None
    end: str | None = None
    name: str | None = None
