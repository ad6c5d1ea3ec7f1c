"""Verdicts and change markers, as `replay` and `evaluate` give them."""

import json

import numpy as np
import pytest

from monitor.backtest.operators import Line, Script, ScriptedOperator
from monitor.backtest.replay import Replay
from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, MINUTE, to_datetime
from monitor.core.feedback import ChangeMarker, Verdict
from monitor.core.scores import Result, State
from monitor.engine.feedback import teaching
from monitor.engine.feedback.lessons import NEAR
from tests.support.replay import KEY, Outcome, command, recording_of, write_csv
from tests.support.signals import MONDAY, Signal, day, wave

STEP = 5 * MINUTE
CALM = wave(16 * DAY, STEP, level=1000).noisy(2)
FIRST, SECOND, THIRD, FOURTH = day(9, 10), day(11, 15), day(13, 5), day(15, 20)


def spiked(*spikes, base=CALM):
    """Each is a time, a size, and perhaps a duration."""
    for at, size, *lasts in spikes:
        base = base.changed(at, *lasts or [3 * STEP], lambda value, size=size: value + size)
    return base


def told(signals, *verdicts, changes=(), batch=1 << 18, joint=False, **settings):
    """Each verdict is a time, a judgement, and perhaps a series."""
    lines = [Line(MONDAY + at, *key or [KEY], verdict, "", str(at)) for at, verdict, *key in verdicts]
    marks = [
        ChangeMarker.of(key, when := to_datetime(MONDAY + at), "release 1.42", when) for at, key in changes
    ]
    player, total = Replay(parse_settings(settings), joint, batch), Result()
    recording = recording_of({KEY: signals} if isinstance(signals, Signal) else signals)
    for _, result in player.play(recording, ScriptedOperator(Script(lines, marks))):
        total.extend(result)
    return Outcome(total, player.engine, MONDAY)


def paged(outcome, at, **choice):
    return bool(outcome.pages(at, 4 * HOUR, **choice))


@pytest.mark.parametrize(
    ("spike", "pages"),
    [
        ((100,), False),
        ((120,), False),
        ((60, STEP), False),
        ((300,), True),
        ((-100,), True),
        ((100, 3 * HOUR), True),
    ],
    ids=["the same", "a little larger", "smaller", "much larger", "the other way", "much longer"],
)
def test_wrong_quietens_only_anomalies_like_it(spike, pages):
    signal = spiked((FIRST, 100), (SECOND, *spike))
    assert paged(told(signal), SECOND)
    outcome = told(signal, (FIRST + STEP, "wrong"))
    assert paged(outcome, FIRST) and paged(outcome, SECOND) == pages


def test_a_held_point_names_its_verdict_and_sends_no_event():
    outcome = told(spiked((FIRST, 100), (SECOND, 100)), (FIRST, "wrong"))
    [verdict], row = outcome.engine.guidance.verdicts.values(), outcome.rows(SECOND)[0]
    assert verdict.is_about(KEY)
    assert (row["state"], row["score"], row["firing"]) == (State.FEEDBACK, 1, False)
    assert f"{row['verdict']:08x}" == verdict.id and verdict.incident == outcome.pages(FIRST)[0].id
    assert (verdict.direction, round(verdict.peak_deviation, -2), verdict.is_open) == ("up", 100, False)
    assert all(outcome.offset(event.at) < SECOND for event in outcome.result.events)


def test_a_verdict_waits_for_its_incident_to_end_and_changes_no_forecast():
    signal = spiked((FIRST, 50, HOUR), (FIRST + HOUR, 200, HOUR), (SECOND, 200))
    plain, early, late = (
        told(signal),
        told(signal, (FIRST, "wrong")),
        told(signal, (FIRST + 2 * HOUR, "wrong")),
    )
    assert early.result.events == late.result.events == plain.result.events[:-2]
    assert np.array_equal(early.rows()["expected"], plain.rows()["expected"], equal_nan=True)


def test_useful_keeps_its_like_paging():
    signal = spiked((FIRST, 200), (SECOND, 300), (THIRD, 260), (FOURTH, 120))
    assert not paged(told(signal, (FIRST, "wrong")), THIRD)
    outcome = told(signal, (FIRST, "wrong"), (SECOND, "useful"))
    assert paged(outcome, THIRD) and not paged(outcome, FOURTH)


def hosts():
    """Three wrong alerts, and then anomalies on a sibling of another scale and on a stranger."""
    signals = {f'cpu{{host="{n}"}}': spiked((FIRST + n * DAY, 100)) for n in range(3)}
    late = spiked((THIRD, 100), (FOURTH, 1500))
    return signals | {'cpu{host="big"}': late.mapped(lambda value: 1000 * value), 'mem{host="0"}': late}


WRONG_HOSTS = [(FIRST + n * DAY, "wrong", f'cpu{{host="{n}"}}') for n in range(3)]


def test_several_wrong_alerts_quieten_the_siblings():
    assert paged(told(hosts(), *WRONG_HOSTS[:2]), THIRD, key='cpu{host="big"}')
    outcome = told(hosts(), *WRONG_HOSTS)
    assert [page.series for page in outcome.pages(THIRD, HOUR)] == ['mem{host="0"}']
    assert paged(outcome, FOURTH, key='cpu{host="big"}')
    assert told(hosts(), *WRONG_HOSTS, batch=333).result.events == outcome.result.events


@pytest.mark.parametrize("constant_since", [day(12), day(8)], ids=["begins", "wakes"])
def test_a_sibling_that_begins_or_wakes_later_is_quietened_too(constant_since):
    newcomer = wave(20 * DAY, STEP, level=1000).noisy(2, seed=5)
    newcomer = newcomer.changed(0, day(12), 1000)
    newcomer = spiked((day(19, 3), 50), base=newcomer.only(newcomer.offset > constant_since))
    signals = hosts() | {'cpu{host="new"}': newcomer}
    assert paged(told(signals), day(19, 3)) and not paged(told(signals, *WRONG_HOSTS), day(19, 3))


def test_a_group_takes_verdicts():
    signals = {
        f"c{n}": spiked((FIRST, 60 * (n == 0)), (SECOND, 60 * (n == 1)), base=CALM.noisy(2, n + 1))
        for n in range(4)
    }
    assert paged(told(signals, joint=True), SECOND)
    assert not paged(told(signals, (FIRST + STEP, "wrong"), joint=True), SECOND)


def faint(signal):
    """The sensitivity at which the first spike scores 0.8."""
    return 0.8 / float(told(signal).rows(FIRST, HOUR)["score"].max())


def test_missed_makes_its_like_page():
    signal = spiked((FIRST, 30), (SECOND, -27), (THIRD, 31), (FOURTH, 15))
    sensitivity = 0.8 * faint(signal)  # a fall scores more than a rise of its size
    assert not told(signal, sensitivity=sensitivity).pages(FIRST)
    [page] = told(signal, (FIRST - 20 * MINUTE, "missed"), sensitivity=sensitivity).pages(FIRST)
    assert THIRD <= page.at.timestamp() * 1000 - MONDAY < THIRD + 3 * STEP
    assert page.summary.endswith("It is like an incident that was marked as missed.") and page.score > 1


def test_missed_does_not_page_for_what_the_series_often_does():
    often = [(day(n, 5 * n % 24), 34 if n < 9 else 30) for n in (3, 4, 5, 6, 7, 8, 13)]
    signal = spiked((FIRST, 30), *often)
    sensitivity = 0.9 / float(told(signal).rows(day(6))["score"].max())
    untold = told(signal, sensitivity=sensitivity)
    assert not untold.pages(day(6)) and untold.rows(FIRST, HOUR)["score"].max() > NEAR

    assert not told(signal, (FIRST, "missed"), sensitivity=sensitivity).pages(FIRST)


def test_missed_overrules_the_verdict_that_held_it_back():
    signal = spiked((FIRST, 100), (SECOND, 100), (THIRD, 100))
    outcome = told(signal, (FIRST, "wrong"), (SECOND, "missed"))
    assert not paged(outcome, SECOND) and paged(outcome, THIRD)


def test_the_oldest_verdict_makes_room_and_its_lesson_goes_with_it(monkeypatch):
    monkeypatch.setattr(teaching, "MOST_VERDICTS", 1)
    signals = {"a": spiked((FIRST, 100), (THIRD, 100)), "b": spiked((SECOND, 100), (THIRD, 100))}
    outcome = told(signals, (FIRST, "wrong", "a"), (SECOND, "wrong", "b"))
    assert [page.series for page in outcome.pages(THIRD)] == ["a"]


def test_a_key_that_is_no_matcher_selects_itself():
    assert Verdict.missed("a=b", to_datetime(0), to_datetime(0)).is_about("a=b")


SHIFTED = spiked((FIRST, 300, 30 * DAY))


def test_a_new_level_after_a_marked_change_pages_once_and_is_accepted_sooner():
    outcome = told(SHIFTED, changes=[(FIRST - 4 * MINUTE, "traffic")])
    [page] = outcome.pages(FIRST, 3 * DAY)
    end = outcome.end_of(page)
    assert page.summary.endswith(" It began 4 minutes after: release 1.42.")
    assert (page.change, end.change, end.resolution) == ("release 1.42", "release 1.42", "new_normal")
    assert HOUR <= outcome.offset(end.at) - FIRST <= 2 * HOUR


@pytest.mark.parametrize("change", [(FIRST - HOUR, "traffic"), (FIRST + HOUR, "traffic"), (FIRST, "other")])
def test_a_change_at_another_time_or_place_explains_nothing(change):
    assert told(SHIFTED, changes=[change]).result.events == told(SHIFTED).result.events


def test_a_change_inside_a_calendar_window_explains_the_page_at_its_end():
    window = {"start": "2024-01-09T09:30", "end": "2024-01-09T12:00"}
    outcome = told(SHIFTED, changes=[(FIRST, "traffic")], rules=[{"calendar": [window]}])
    [page] = outcome.pages(FIRST, 3 * DAY)
    assert page.summary.endswith("It began 2 hours after: release 1.42.")
    assert outcome.offset(outcome.end_of(page).at) <= day(9, 14)


def test_a_change_that_is_marked_after_the_page_still_shortens_the_wait():
    engine = told(SHIFTED.only(SHIFTED.offset < FIRST + 20 * MINUTE)).engine
    engine.tutor.give(ChangeMarker.of(KEY, at := to_datetime(MONDAY + FIRST), "late", at))
    rest = recording_of({KEY: SHIFTED.only(SHIFTED.during(FIRST + 20 * MINUTE, 2 * HOUR))}).points
    assert [(end.resolution, end.change) for end in engine.process(rest).events] == [("new_normal", "late")]


def write_lines(path, *lines):
    path.write_text("".join(json.dumps(line) + "\r\n" for line in lines))
    return path


def test_replay_saves_verdicts_with_its_state_and_names_idle_lines(tmp_path):
    signal, file = spiked((FIRST, 100), (THIRD, 100)), tmp_path / "cpu.csv"
    verdicts = write_lines(
        tmp_path / "verdicts.jsonl",
        {"series": "cpu", "at": "2024-01-09T11:05:00+01:00", "verdict": "wrong"},
        {"series": "cpus", "at": "2024-01-09T10:05:00Z", "verdict": "wrong"},
    )
    changes = write_lines(tmp_path / "changes.jsonl", {"matcher": "mem", "at": 1704794400, "note": "v2"})
    write_csv(file, signal.only(signal.offset < SECOND))
    notes = command(
        "replay", file, "--feedback", verdicts, "--changes", changes, "--state", tmp_path / "s"
    ).stderr
    assert "line 2 changes nothing: no alert fired for cpus near 2024-01-09 10:05" in notes
    assert "line 1" not in notes and "no series matches mem" in notes
    write_csv(file, signal.only(signal.offset >= SECOND))
    assert "No pages.\nVerdicts held back" in command("replay", file, "--state", tmp_path / "s").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"series": "a", "at": "noon", "verdict": "wrong"}, "'noon' is not a time"),
        ({"series": "a", "at": 0, "verdict": "bad"}, "'bad'"),
        ({"at": 0, "verdict": "wrong"}, "`series`"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    file = write_lines(tmp_path / "verdicts.jsonl", line)
    error = command("replay", tmp_path / "cpu.csv", "--feedback", file, status=1).stderr
    assert "verdicts.jsonl, line 1" in error and cause in error


def test_evaluate_plays_the_labels_back(tmp_path):
    signal = spiked((FIRST, 100), (SECOND, 100), (THIRD, 100), (FOURTH, -200))
    file = write_csv(tmp_path / "cpu.csv", signal, label=signal.during(FOURTH, 3 * STEP).astype(int))
    plain, taught = (
        json.loads(command("evaluate", file, "--json", *flag).stdout) for flag in ([], ["--feedback"])
    )
    assert plain["hits"] == taught["hits"] == 1 and taught["false_pages"] == plain["false_pages"] - 2
