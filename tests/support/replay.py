"""Replaying series in this process, and asking what came of it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from click.testing import CliRunner

from monitor.backtest.inputs import Reader
from monitor.backtest.replay import Replay
from monitor.cli import main
from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import from_datetime
from monitor.core.scores import Result, State
from monitor.engine.engine import Engine
from monitor.files.recording import Recording
from tests.support.signals import Signal

KEY = "traffic"
FOREVER = 2**60


@dataclass
class Outcome:
    """Offsets count from `start`, as a signal's do."""

    result: Result
    engine: Engine
    start: int

    def offset(self, moment):
        return from_datetime(moment) - self.start

    def events(self, status, begin=0, duration=FOREVER, kind="anomaly", key=None):
        return [
            event
            for event in self.result.events
            if (event.status, event.kind) == (status, kind)
            and key in (None, event.series)
            and begin <= self.offset(event.at) < begin + duration
        ]

    def pages(self, begin=0, duration=FOREVER, **choice):
        return self.events("firing", begin, duration, **choice)

    def paged_at(self, begin=0, duration=FOREVER, **choice):
        return [self.offset(event.at) for event in self.pages(begin, duration, **choice)]

    def end_of(self, page):
        [end] = [e for e in self.result.events if e.id == page.id and e.status == "resolved"]
        return end

    def rows(self, begin=0, duration=FOREVER, key=KEY):
        rows = self.result.rows
        own = np.array([name == key for name in self.result.keys], bool)[rows["series"]]
        offset = rows["time"] - self.start
        return rows[own & (offset >= begin) & (offset < begin + duration)]

    def states(self, begin=0, duration=FOREVER, key=KEY):
        return [State(state).label for state in self.rows(begin, duration, key)["state"]]


def recording_of(signals):
    lengths = [len(signal.value) for signal in signals.values()]
    batch = Batch(
        list(signals),
        np.repeat(np.arange(len(signals), dtype=np.int32), lengths),
        np.concatenate([signal.time for signal in signals.values()]),
        np.concatenate([signal.value for signal in signals.values()]),
    )
    return Recording("test", KEY, batch).finish()


def replay(signals, /, **settings):
    """Replay one signal, or several by key. `settings` are as in the configuration file."""
    signals = {KEY: signals} if isinstance(signals, Signal) else signals
    return _play(recording_of(signals), parse_settings(settings), next(iter(signals.values())).start)


def replay_file(path, start, **settings):
    parsed = parse_settings(settings)
    return _play(Reader(parsed).read(path), parsed, start)


def _play(recording, settings, start):
    player, total = Replay(settings), Result(refused=Counter(recording.refused))
    for _, result in player.play(recording):
        total.extend(result)
    return Outcome(total, player.engine, start)


def write_csv(path, signal, **columns):
    """`timestamp,value` and any further columns, with times in seconds."""
    seconds = [f"{time / 1000:.3f}".removesuffix(".000") for time in signal.time.tolist()]
    cells = zip(
        seconds, signal.value.tolist(), *(np.asarray(c).tolist() for c in columns.values()), strict=True
    )
    lines = [",".join(["timestamp", "value", *columns]), *(",".join(map(str, row)) for row in cells)]
    path.write_text("\n".join(lines) + "\n")
    return path


def command(*arguments, input=None, status=0):
    """Run `monitor` in this process. The result has `.stdout` and `.stderr`."""
    result = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
