"""What each receiver would get in a week, from a replay of as much recent history as `check` may read."""

from collections import deque
from collections.abc import Callable

from monitor.backtest.paging import receiver_lines
from monitor.backtest.replay import Replay
from monitor.backtest.text import counted, rough_duration
from monitor.check.finding import Finding
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import HOUR
from monitor.core.errors import MonitorError
from monitor.files.recording import Recording

_SUBJECT = "a week's alerts"
_LEAST_HISTORY = HOUR


def weekly_load(settings: Settings, read_history: Callable[[], Batch]) -> Finding:
    try:
        history = read_history()
    except MonitorError as error:
        return Finding("note", _SUBJECT, f"not estimated: {error}")
    span = int(history.time[-1] - history.time[0]) if len(history) else 0
    if span < _LEAST_HISTORY:
        advice = "raise --sample, or use `monitor replay` on a longer history"
        return Finding("note", _SUBJECT, f"not estimated from only {rough_duration(span)} of data; {advice}")
    replay = Replay(settings)
    replay.silences = []
    deque(replay.play(Recording("history", "history", history)), 0)
    text = f"the last {rough_duration(span)} would have had {counted(len(replay.problems()), 'problem')}"
    return Finding("ok", _SUBJECT, text, receiver_lines(settings, replay.pagings.values(), span))
