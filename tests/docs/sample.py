"""The history that the docs' commands run on, as files and in a daemon."""

import json

from monitor.core.clock import DAY, HOUR, MINUTE
from tests.support.replay import write_csv
from tests.support.signals import day, wave
from tests.support.traffic import in_order, points

STEP = 5 * MINUTE
SPIKES = (day(4, 10), day(5, 15), day(6, 11))


def _spiky(seed):
    signal = wave(7 * DAY, STEP).noisy(2, seed)
    for at in SPIKES:
        signal = signal.changed(at, 3 * STEP, lambda value: value + 100)
    return signal


def messages():
    """The first week of 2024."""
    calm = wave(7 * DAY, STEP).noisy(2)
    series = [
        ("cpu", {"host": "a", "zone": "b"}, _spiky(1)),
        ("cpu", {"host": "b", "zone": "c"}, calm),
        ("http_errors", {"service": "checkout"}, calm.changed(day(6, 14), HOUR, lambda value: value + 200)),
        ("checkout_latency", {"service": "checkout"}, calm),
    ]
    return in_order(*(points(name, labels, signal.time, signal.value) for name, labels, signal in series))


def write_files(folder):
    """`cpu.csv` is one series with a `label` column. `history.csv` and `history.jsonl` hold `messages`."""
    signal = _spiky(1)
    write_csv(folder / "cpu.csv", signal, label=signal.during(SPIKES[2], 3 * STEP).astype(int))
    rows = [["timestamp", "name", "host", "zone", "service", "value"]]
    rows += [[(m | m["labels"]).get(column, "") for column in rows[0]] for m in messages()]
    (folder / "history.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    (folder / "history.jsonl").write_text("".join(json.dumps(message) + "\n" for message in messages()))
