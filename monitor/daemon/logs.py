"""Structured logs on standard error, with a limit on how often each message may repeat."""

import json
import logging
import sys
import time
from datetime import UTC, datetime

from monitor.core.text import printable

_BURST = 10
_PERIOD_SECONDS = 60
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class RateLimit:
    """Lets a few of each message through a minute. The next to pass says how many did not."""

    def __init__(self) -> None:
        self._windows: dict[tuple, tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        kind = (record.pathname, record.lineno, str(getattr(record, "reason", "")))
        now = time.monotonic()
        opened, count = self._windows.get(kind, (now, 0))
        if now - opened >= _PERIOD_SECONDS:
            if count > _BURST:
                record.suppressed = count - _BURST
            opened, count = now, 0
        self._windows[kind] = opened, count + 1
        return count < _BURST


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": moment, "level": record.levelname.lower(), "message": record.getMessage()}
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(head | {"logger": record.name} | fields, default=str)
        pairs = (f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
        line = " ".join([moment[11:19], f"{record.levelname:7}", head["message"], *pairs])
        return printable(line)


def configure_logging(level: str = "info", style: str | None = None) -> None:
    """`style` is `json` or `text`; by default text on a terminal, and otherwise JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(style == "json" if style else not sys.stderr.isatty()))
    handler.addFilter(RateLimit())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("monitor").setLevel(level.upper())
    # The client logs every retry as an error. What lasts is reported by the daemon itself.
    logging.getLogger("kafka").propagate = level == "debug"
