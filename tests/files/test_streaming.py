"""A long file is read in blocks, and gives what it would give if it were read whole."""

import gzip
import json
import random
import tracemalloc
from itertools import pairwise
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from monitor.backtest.inputs import Reader
from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, MINUTE
from monitor.core.errors import MonitorError
from monitor.files.columns import Reading
from monitor.files.times import TimeStyle
from tests.support.messages import message
from tests.support.registry import Registry
from tests.support.replay import command
from tests.support.shaping import START, rows_of

ROWS = [(START + n // 3 * MINUTE, "abc"[n % 3], n / 4) for n in range(900)]


def dates(start, step, pattern, zone="UTC"):
    times = pd.date_range(start, periods=900, freq=step, tz=zone).strftime(pattern)
    return ["time,value", *(f"{time},{n}" for n, time in enumerate(times))]


def table(rows, header="timestamp,host,value"):
    return [header, *(",".join(map(str, row)) for row in rows)]


def messages(rows):
    return [json.dumps({"name": host, "timestamp": time, "value": value}) for time, host, value in rows]


def jumbled(reach):
    chance = random.Random(reach)
    return sorted(ROWS, key=lambda row: row[0] + chance.random() * reach * MINUTE)


FILES = {
    "long": table(ROWS, "timestamp,name,value"),
    "labels": table(((*row, row[2] > 99) for row in ROWS), "timestamp,host,value,label"),
    "newest first": table(ROWS[::-1]),
    "nearly in order": table(jumbled(20)),
    "in no order": table(jumbled(9999)),
    "one host after another": table(sorted(ROWS, key=lambda row: row[1])),
    "a second host from the middle": table(row for n, row in enumerate(ROWS) if n > 450 or row[1] == "a"),
    "quoted line breaks": table(((*row, '"x\n""y"",\nz"') for row in ROWS), "timestamp,host,value,note"),
    "title, faults and totals": [
        "Report",
        *table((time, host, "#N/A!" if n % 99 == 9 else value) for n, (time, host, value) in enumerate(ROWS)),
        "Total,,1",
    ],
    "impossible dates": table((9 if n % 200 == 7 else row[0], *row[1:]) for n, row in enumerate(ROWS)),
    "month first, as only late rows show": dates("2024-02-01", "30min", "%m/%d/%Y %H:%M"),
    "the hour that autumn repeats": dates("2024-10-27 01:00", "15s", "%Y-%m-%d %H:%M:%S", "Europe/Berlin"),
    "messages": [*messages(ROWS[:500]), "", "{bad", *messages([(9, "a", 1), *ROWS[500:]])],
    "messages in no order": messages(jumbled(9999)),
    "messages, newest first": messages(ROWS[::-1]),
    "one document": json.dumps(list(map(json.loads, messages(ROWS))), indent=1).splitlines(),
}


@pytest.fixture
def blocks(monkeypatch):
    def set_size(size):
        monkeypatch.setattr("monitor.files.columns._LEAST_ROWS", 1)
        for module in ("columns", "messages"):
            monkeypatch.setattr(f"monitor.files.{module}.BLOCK", size)

    return set_size


@pytest.mark.parametrize("kind", FILES)
def test_blocks_give_what_the_whole_gives(kind, blocks, tmp_path):
    (path := tmp_path / "history").write_bytes(gzip.compress("\n".join(FILES[kind]).encode()))
    reader = Reader(parse_settings({}), reading=Reading(TimeStyle(ZoneInfo("Europe/Berlin"))))

    def outcome():
        recording = reader.read(path)
        batches = list(recording.batches(100))
        assert all(one.clock == one.time[-1] < two.time[0] for one, two in pairwise(batches))
        marks = [(line.keys, line.time.tolist(), line.label.tolist()) for line in recording.timelines]
        return rows_of(Batch.join(batches)), recording.refused, recording.notes, marks

    whole = outcome()
    blocks(1500)
    assert outcome() == whole and len(whole[0]) > 500


def test_an_error_far_into_a_file_names_its_own_line(blocks, tmp_path):
    blocks(1500)
    (path := tmp_path / "t.csv").write_text("\n".join(table([*ROWS[:700], (1, 2, 3, 4), *ROWS[700:]])))
    with pytest.raises(MonitorError, match="line 702: 4 cells, not 3"):
        Reader(parse_settings({})).read(path)


@pytest.mark.parametrize("write", [table, messages])
def test_memory_does_not_grow_with_the_file(write, blocks, tmp_path):
    blocks(40_000)
    peaks = []
    for count in (6000, 6000, 60_000):  # the first loads code
        (path := tmp_path / "t").write_text(
            "\n".join(write((START + n * MINUTE, "a", 1) for n in range(count)))
        )
        tracemalloc.start()
        assert sum(map(len, Reader(parse_settings({})).read(path).batches(1000))) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 54_000 < 8, "a point that is held takes 20 bytes"


def test_a_full_temporary_folder_is_named(blocks, monkeypatch, tmp_path):
    blocks(1500)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    (path := tmp_path / "t.jsonl").write_text("\n".join(messages(ROWS)))
    assert "set TMPDIR" in command("replay", path, status=1).output


def test_dumps_of_binary_topics(blocks, tmp_path):
    blocks(1500)
    orders = [{"at": START + n * MINUTE, "country": "DE", "amount": 2.0} for n in range(200)]
    with Registry() as registry:
        write = registry.order_writer("avro")
        dumps = {
            "orders.bin": [write(order)[0] for order in orders],
            "metrics.bin": [message("remote-write", "a_b", {}, START + n * DAY, 1.0) for n in range(200)],
        }
        for name, payloads in dumps.items():
            (tmp_path / name).write_bytes(b"".join(len(each).to_bytes(4, "big") + each for each in payloads))
        (tmp_path / "orders.jsonl").write_text("\n".join(map(json.dumps, orders)))
        format = {"type": "avro", "registry": registry.url, "events": {"name": "orders", "timestamp": "at"}}
        for name in ("orders.bin", "orders.jsonl"):
            points = Reader(parse_settings({"format": format})).read(tmp_path / name).points
            assert rows_of(points) == [("orders_count", order["at"], 1) for order in orders]
    assert len(Reader(parse_settings({})).read(tmp_path / "metrics.bin").points) == 200
