"""Staggered snapshots and the point log give back exactly the engine that was lost."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, MINUTE, to_datetime
from monitor.core.feedback import ChangeMarker, Mark
from monitor.core.matcher import Matcher
from monitor.daemon import scorer, snapshots
from monitor.engine.engine import Engine
from monitor.store.records import Entry
from tests.support.scoring import Life
from tests.support.signals import MONDAY
from tests.support.traffic import batch_of, in_order, pieces, points, steady

SETTINGS = parse_settings({"rules": [{"match": '{pod=~"[0-3]"}', "no_data": "3h"}]})


def comings_and_goings(random):
    """Pods that spike, fall silent for long enough to be forgotten, and come back."""
    lives = []
    for pod in range(10):
        start = MONDAY + int(random.integers(10 * DAY))
        for _ in range(2):
            values = random.normal(100, 1, int(random.integers(100, 400)))
            values[random.integers(60, len(values), 3)] = 900
            lives.append(points("cpu", {"pod": str(pod)}, start + HOUR * np.arange(len(values)), values))
            start += len(values) * HOUR + int(random.integers(40 * DAY))
    return in_order(*lives)


@pytest.mark.parametrize("seed", range(4))
def test_crashes_at_any_stage_of_a_snapshot_round_change_nothing(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(snapshots, "_LEAST_WORK", 900)
    monkeypatch.setattr(snapshots, "_WORK_A_UNIT", 1)
    monkeypatch.setattr(scorer, "_COMMIT_PERIOD", 0)
    random, undisturbed, events, dropped = np.random.default_rng(seed), Engine(SETTINGS), [], []
    batches = [batch_of(piece) for piece in pieces(comings_and_goings(random), 120)]

    for stretch in np.split(np.arange(len(batches)), np.sort(random.choice(len(batches), 12))):
        with Life(tmp_path, SETTINGS) as life:
            assert sorted(life.scorer.units()) == sorted(undisturbed.units())
            for number in stretch:
                results = [undisturbed.process(batches[number])]
                life.log(batches[number])
                if number % 25 == 24:
                    matcher = Matcher(f'{{pod=~"{random.integers(10)}|{random.integers(10)}"}}')
                    results.append(undisturbed.relearn(matcher))
                    life.append(Entry(relearn=matcher.text))
                events += [event for result in results for event in result.events]
                dropped += [unit for result in results for unit in result.dropped]
                if number != stretch[-1]:
                    life.work()

    with Life(tmp_path, SETTINGS) as life:
        assert life.store.history() == events
        assert life.store.read(-1)[0][0][1].points.clock > batches[60].clock, "the log is trimmed"
        life.save()
        saved = {snapshot.unit: snapshot.state for snapshot in life.store.snapshots()}
    assert saved == {unit: undisturbed.dump(unit) for unit in undisturbed.units()}
    assert len(events) > 30 and len(dropped) > 3


def two_firing(directory):
    with Life(directory) as life:
        life.score(batch_of(in_order(*(steady(name, 300, [298, 299]) for name in ("cpu", "disk")))))
        assert len(life.scorer.incidents) == 2
        life.save()


def test_a_damaged_snapshot_costs_only_its_series_and_its_alert_is_resolved(tmp_path, caplog):
    two_firing(tmp_path)
    with closing(sqlite3.connect(tmp_path / "state.db")) as db, db:
        db.execute("UPDATE snapshots SET record = CAST(record || 'x' AS BLOB) WHERE unit = 'series:cpu'")

    with Life(tmp_path) as life:
        assert life.scorer.units() == ["series:disk"]
        assert [(e.name, e.resolution) for e in life.store.history()[2:]] == [("cpu", "new_normal")]
    assert "series:cpu is damaged; its series is learned afresh" in caplog.text


def test_new_rules_at_a_restart_leave_no_alert_open(tmp_path):
    two_firing(tmp_path)
    with Life(tmp_path, parse_settings({"rules": [{"match": "cpu", "ignore": True}]})) as life:
        assert [(event.name, event.status) for event in life.store.history()[2:]] == [("cpu", "resolved")]


def test_a_log_read_again_under_new_rules_leaves_the_record_true(tmp_path):
    def only(name):
        return parse_settings({"rules": [{"direction": "down"}, {"match": name, "direction": "up"}]})

    with Life(tmp_path, only("cpu")) as life:
        life.score(batch_of(in_order(*(steady(name, 300, [298, 299]) for name in ("cpu", "disk")))))
    with Life(tmp_path, only("disk")) as life:
        told = [(event.name, event.status) for event in life.store.history()]
    assert told == [("cpu", "firing"), ("cpu", "resolved"), ("disk", "firing")]


def test_series_refused_before_a_crash_do_not_take_the_place_of_stored_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "_LEAST_WORK", 1000)
    monkeypatch.setattr(scorer, "_COMMIT_PERIOD", 0)
    settings = parse_settings({"limits": {"series": 4}})
    with Life(tmp_path, settings) as life:
        for minute in range(30):
            names = "abcd" if minute == 0 else "efghabcd"
            life.score(batch_of([steady(name, 1, start=MONDAY + minute * MINUTE)[0] for name in names]))
    with Life(tmp_path, settings) as life:
        assert sorted(life.scorer.units()) == [f"series:{name}" for name in "abcd"]


def test_a_restore_without_memory_for_every_model_keeps_the_feedback(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "_ALWAYS_LOADED", 0)
    change = ChangeMarker.of("cpu", to_datetime(MONDAY), "deploy", to_datetime(MONDAY))
    with Life(tmp_path) as life:
        life.append(Entry(command=Mark(change)))
        life.score(batch_of(steady("cpu", 3)))
        life.save()
    with Life(tmp_path, out_of_memory=lambda: True) as life:
        assert life.scorer.units() == []
        assert life.scorer.consult(lambda engine: engine.guidance.changes) == [change]
