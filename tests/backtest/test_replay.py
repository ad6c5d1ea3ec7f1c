import contextlib
import csv
import gzip
import io
import json
import os
import pty
import struct
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from monitor.backtest.replay import Replay
from monitor.backtest.run import ScoresFile
from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, MINUTE
from tests.support.messages import otlp, otlp_metric, otlp_point
from tests.support.replay import command, recording_of, write_csv
from tests.support.signals import MONDAY, Signal, day, flat

STEP = 5 * MINUTE
SPIKE, SPIKE_AT = day(2, 12), "2024-01-02T12:00:00Z"
COLUMNS = ["timestamp", "series", "value", "expected", "lower", "upper", "lof", "iforest", "score", "state"]


def spiky(seed=0, duration=3 * DAY):
    return flat(duration, STEP).noisy(2, seed).changed(SPIKE, HOUR, lambda value: value + 500)


def scores(*arguments, **options):
    return list(csv.DictReader(io.StringIO(command("replay", *arguments, "--scores", "-", **options).stdout)))


def alerts(*arguments, **options):
    printed = command("replay", *arguments, "--alerts", "-", **options).stdout
    return [json.loads(line) for line in printed.splitlines()]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cpu(tmp_path):
    return write_csv(tmp_path / "cpu.csv", spiky())


def test_one_run_gives_a_summary_scores_alerts_and_a_report(cpu, tmp_path):
    summary = command("replay", cpu, "--scores", "s.csv", "--alerts", "a.jsonl", "--report", "r.html").stdout

    assert "Scored 864 points of 1 series, from 2024-01-01 00:00 to 2024-01-03 23:55 UTC" in summary
    assert "\n2024-01-02 12:00 " in summary
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert list(rows[0]) == COLUMNS
    assert [float(row["value"]) for row in rows] == spiky().value.tolist()
    paged = rows[SPIKE // STEP]
    assert (paged["timestamp"], paged["series"], paged["state"]) == (SPIKE_AT, "cpu", "anomalous")
    events = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    firing, resolved = (event for event in events if event["starts_at"] == SPIKE_AT)
    assert (firing["status"], resolved["status"], firing["id"]) == ("firing", "resolved", resolved["id"])
    assert firing["score"] == pytest.approx(float(paged["score"]))
    assert "Replay of cpu.csv" in (tmp_path / "r.html").read_text()


def written(signals, batch_points, tree):
    file, events = io.BytesIO(), []
    sink = ScoresFile(file)
    for _, result in Replay(parse_settings(tree), batch_points=batch_points).play(recording_of(signals)):
        sink.add(result)
        events += result.events
    return file.getvalue(), msgspec.json.Encoder().encode_lines(events)


def parts_and_wholes(tree):
    """The scores, then the alerts, of shorter histories and other batch sizes, each beside the whole's."""
    signals = {f'cpu{{host="{host}"}}': spiky(seed) for seed, host in enumerate("bac")}
    signals["mem"] = spiky(9, day(3, 3))
    wholes = written(signals, 10**6, tree)
    assert wholes[1].count(b"firing") >= 2
    for batch_points, end in ((7, 3 * DAY), (500, 3 * DAY), (100, SPIKE + 20 * MINUTE), (10**6, day(3, 7))):
        cut = {key: signal.only(signal.offset < end) for key, signal in signals.items()}
        for part, whole in zip(written(cut, batch_points, tree), wholes, strict=True):
            assert len(part) == len(whole) if end == 3 * DAY else part
            yield part, whole


@pytest.mark.parametrize(
    "tree",
    [
        {"rules": [{"no_data": "20m"}]},
        {"shape": [{"match": "cpu", "aggregate": "sum", "by": [], "every": "5m"}]},
    ],
    ids=["plain", "shaped"],
)
def test_a_prefix_gives_a_prefix_of_the_files_whatever_the_batch_size(tree):
    for part, whole in parts_and_wholes(tree):
        assert whole.startswith(part)


def test_a_group_that_waits_for_a_channel_gives_a_prefix_of_its_own_lines():
    for part, whole in parts_and_wholes({"groups": [{"name": "machine"}]}):
        for of_group in (True, False):
            some, every = (
                [line for line in text.splitlines() if (b"machine" in line) == of_group]
                for text in (part, whole)
            )
            assert some or not part.startswith(b"timestamp"), "nothing was scored"
            assert some == every[: len(some)]


LINES = {
    "json": lambda t, v: json.dumps({"name": "cpu", "timestamp": t, "value": v}),
    "influx": lambda t, v: f"cpu value={v} {t}000000000",
    "graphite": lambda t, v: f"cpu {v} {t}",
    "telegraf": lambda t, v: json.dumps({"name": "cpu", "tags": {}, "fields": {"value": v}, "timestamp": t}),
    "prometheus": lambda t, v: json.dumps(
        {
            "name": "cpu",
            "labels": {"__name__": "cpu"},
            "timestamp": f"{np.datetime64(t, 's')}Z",
            "value": str(v),
        }
    ),
}


def lines(format):
    return list(map(LINES[format], (spiky().time // 1000).tolist(), spiky().value.tolist()))


@pytest.mark.parametrize("format", LINES)
def test_messages_give_the_same_scores_as_a_table(format, cpu):
    packed = gzip.compress("\r\n".join(lines(format)[::-1]).encode())

    assert scores("-", input=packed) == scores("-", "--format", format, input=packed) == scores(cpu)


def test_one_json_document_is_read_however_it_is_laid_out(cpu):
    assert scores("-", input=json.dumps(list(map(json.loads, lines("json"))), indent=2)) == scores(cpu)


def test_a_bad_message_is_counted_and_named_by_its_line():
    good = lines("json")
    result = command(
        "replay", "-", input="\n".join([*good[:5], "{oops", "", '{"name": "a", "value": 1}', *good[5:]])
    )

    assert "Scored 864 points" in result.stdout
    assert "Refused 2: 1 malformed, 1 no timestamp." in result.stdout
    assert result.stderr.splitlines()[-1].startswith("standard input: line 6: ")


def test_the_wrong_format_is_refused_with_the_right_one():
    result = command("replay", "-", "--format", "json", input="\n".join(lines("influx")), status=1)
    assert "line 1: the message looks like influx" in result.stderr


def test_each_file_has_its_own_clock(cpu, tmp_path):
    signal = spiky()
    old = write_csv(tmp_path / "old.csv", Signal(signal.offset, signal.value, signal.start - 900 * DAY))
    (tmp_path / "c.yaml").write_text("rules: [{no_data: 1h}]")

    for first, second in ((cpu, old), (old, cpu)):
        assert alerts(first, second, "--config", "c.yaml") == alerts(first) + alerts(second)


@pytest.fixture
def halves(tmp_path):
    """One series in two files, parted in the middle of its incident."""
    signal, paths = spiky(), []
    early = signal.offset < SPIKE + 20 * MINUTE
    for folder, rows in (("early", early), ("late", ~early)):
        (tmp_path / folder).mkdir()
        paths.append(write_csv(tmp_path / folder / "cpu.csv", signal.only(rows)))
    return paths


def test_a_later_file_continues_its_series(halves, cpu):
    assert scores(*halves) == scores(cpu)
    assert alerts(*halves) == alerts(cpu)


@pytest.mark.parametrize("output", [scores, alerts])
def test_saved_state_continues_a_series_whatever_is_replayed_between(output, halves, cpu, tmp_path):
    signal = spiky()
    future = write_csv(tmp_path / "other.csv", Signal(signal.offset, signal.value, signal.start + 400 * DAY))

    early = output(halves[0], "--state", "state")
    output(future, "--state", "state")

    assert early + output(halves[1], "--state", "state") == output(cpu)
    assert output(cpu, "--state", "state") == []


def test_problems_that_begin_together_get_their_own_ids_whatever_the_order_of_the_files(tmp_path):
    signal = spiky()
    for folder, rows in (("early", signal.offset < DAY), ("late", signal.offset >= DAY)):
        (tmp_path / folder).mkdir()
        write_csv(tmp_path / folder / "cpu.csv", signal.only(rows))

    events = alerts("early/cpu.csv", write_csv(tmp_path / "mem.csv", signal), "late/cpu.csv")

    assert len({event["problem"] for event in events if event["at"] == SPIKE_AT}) == 2


def test_files_with_the_same_series_over_the_same_time_are_both_scored(halves, cpu):
    rows = scores("cpu.csv", "late/cpu.csv")

    assert {row["series"] for row in rows} == {"cpu", 'cpu{file="late/cpu.csv"}'}
    assert len(rows) == sum(len(path.read_text().splitlines()) - 1 for path in (cpu, halves[1]))


def test_joint_makes_one_series_of_a_file(tmp_path):
    host = write_csv(tmp_path / "host.csv", spiky(), other=spiky(1).value, label=np.zeros(864))

    assert {row["series"] for row in scores(host, "--joint")} == {"host"}
    assert ("host", SPIKE_AT) in [(event["series"], event["at"]) for event in alerts(host, "--joint")]


def test_names_stay_text_in_a_spreadsheet_and_on_a_terminal(tmp_path):
    names = ["=1+1", '@a,"b"\nc', "\x1b[2Jx"]
    signal = spiky()
    with (tmp_path / "wide.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["time", *names], *zip(signal.time + 250, *[signal.value] * 3, strict=True)]
        )

    rows = scores("wide.csv")

    assert [row["series"] for row in rows[:3]] == ["'=1+1", '\'@a,"b"\nc', "\x1b[2Jx"]
    assert rows[0]["timestamp"] == "2024-01-01T00:00:00.250Z"
    assert "\\x1b[2Jx" in command("replay", "wide.csv").stdout


def test_a_file_that_cannot_be_read_loses_nothing_else(cpu, tmp_path):
    result = command("replay", "missing.csv", cpu, "--scores", "s.csv", status=1)
    kept = (tmp_path / "s.csv").read_text()

    assert "Error: cannot read missing.csv: No such file or directory" in result.stderr
    assert kept.count("\n") == 865
    command("replay", "missing.csv", "--scores", "s.csv", status=1)
    assert (tmp_path / "s.csv").read_text() == kept


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--scores", "cpu.csv"], "cpu.csv is given twice"),
        (["--scores", "-", "--alerts", "-"], "- is given twice"),
        (["--alerts", "nowhere/a.jsonl"], "cannot write nowhere/a.jsonl: No such file or directory"),
        (["--timezone", "Mars/Olympus"], "unknown time zone 'Mars/Olympus'"),
        (["--label-column", "host"], "no column 'host' among 'timestamp', 'value'"),
        (["--sensitivity", "0"], "sensitivity"),
    ],
)
def test_a_wrong_option_gives_one_line(arguments, message, cpu):
    before = cpu.read_text()

    [line] = command("replay", cpu, *arguments, status=1).stderr.splitlines()

    assert message in line
    assert cpu.read_text() == before


def test_a_table_is_replayed_without_loading_what_talks_to_servers(cpu, request):
    code = "import sys, monitor.cli; monitor.cli.main(standalone_mode=False); print(*sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", code, "replay", cpu], cwd=request.config.rootpath)
    assert not {b"httpx", b"kafka", b"flask", b"rich"} & set(said.split())


def test_a_terminal_shows_progress(cpu, request):
    ours, theirs = pty.openpty()
    arguments = [sys.executable, "-m", "monitor", "replay", cpu]
    options = {"cwd": request.config.rootpath, "env": os.environ | {"TERM": "xterm", "COLUMNS": "300"}}
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=theirs, **options) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # the end of a terminal's output
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert process.stdout.read().startswith(b"Scored 864 points")
    os.close(ours)
    assert b"100%" in shown


def test_framed_otlp_is_told_by_its_look(cpu):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    frames = b""
    for time, value in zip(spiky().time.tolist(), spiky().value.tolist(), strict=True):
        point = struct.pack("<BQBd", 3 << 3 | 1, time * 10**6, 4 << 3 | 1, value)
        message = field(1, field(2, field(2, field(1, b"cpu") + field(5, field(1, point)))))
        frames += len(message).to_bytes(4, "big") + message

    assert scores("-", input=frames) == scores(cpu)


@pytest.mark.parametrize("batch_points", [7, 100_000])
def test_the_series_limit_alert_ends_once_refusals_stop(batch_points):
    visit = flat(DAY, MINUTE).noisy(2)
    signals = {"steady": flat(DAY, MINUTE).noisy(2), "extra": visit.only(visit.during(5 * HOUR, HOUR))}
    player = Replay(parse_settings({"limits": {"series": 1}}), batch_points=batch_points)

    events = [event for _, result in player.play(recording_of(signals)) for event in result.events]

    assert [(event.kind, event.status, f"{event.at:%H:%M}") for event in events] == [
        ("pipeline", "firing", "05:00"),
        ("pipeline", "resolved", "06:10"),
    ]
    assert events[0].id == events[1].id


def test_a_file_of_histograms_pages_for_a_slow_tail_and_resumes(tmp_path):
    random, total, lines = np.random.default_rng(0), np.zeros(3, int), []
    for offset in range(0, 3 * DAY, STEP):
        slow = SPIKE <= offset < SPIKE + HOUR
        total += random.multinomial(3000, [0.6, 0.1, 0.3] if slow else [0.6, 0.4, 0])
        fields = {"count": int(total.sum()), "sum": total @ [0.5, 1.5, 30], "explicitBounds": [1, 2, 60]}
        point = otlp_point(MONDAY + offset, start=MONDAY - DAY, bucketCounts=[*total.tolist(), 0], **fields)
        lines.append(otlp("otlp-json", otlp_metric("wait", "histogram", [point], aggregationTemporality=2)))
    for name, part in {"all": lines, "early": lines[:300], "late": lines[300:]}.items():
        (tmp_path / f"{name}.jsonl").write_bytes(b"\n".join(part))

    paged = {event["name"] for event in alerts("all.jsonl") if event["at"] == SPIKE_AT}

    assert {"wait_mean", "wait_p99"} <= paged and "wait_rate" not in paged
    resumed = scores("early.jsonl", "--state", "state") + scores("late.jsonl", "--state", "state")
    assert resumed == scores("all.jsonl") == scores("early.jsonl", "late.jsonl")
