"""Combinations: channels that are judged together."""

import json
from dataclasses import replace

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import HOUR, SECOND
from monitor.engine.engine import Engine
from monitor.engine.groups.relations import _leave_out
from tests.support.composite import GROUP, IGNORE, STEP, channels, daily, play, rows_paged, signals, wander
from tests.support.replay import command, replay
from tests.support.signals import MONDAY, random

ROWS, START, END = 1500, 1300, 1330
BOX = 'box{host="a"}'


def pair(noise_channels=0, diverge=True, seed=0):
    """Two channels follow one load. As they diverge, each moves by one deviation towards its middle."""
    chance = random(seed)
    load = 10 * wander(chance, ROWS) + 5 * daily(ROWS)
    load[START - 20 : END] = np.linspace(load[START - 20], -6, END - START + 20).clip(-6, 6)
    table = 100 + np.c_[load + chance.normal(0, 0.7, (ROWS, 2)), chance.normal(size=(ROWS, noise_channels))]
    if diverge:
        table[START:END, 0] += np.minimum(np.arange(END - START) * 3 + 3, 12)
    for column in table.T[:2]:
        assert column[:START].min() < column[START:END].min() < column[START:END].max() < column[:START].max()
    return table


def together(table, *rules, **settings):
    return play(channels(table.shape[1]), table, **GROUP, rules=[IGNORE, *rules], **settings)


@pytest.mark.parametrize("noise_channels", [0, 50])
def test_a_divergence_inside_the_usual_ranges_pages_once_and_names_the_channels(noise_channels):
    table = pair(noise_channels)
    outcome = play(channels(table.shape[1]), table, **GROUP)
    [page] = outcome.pages(START * STEP)
    assert outcome.pages(key=BOX) == [page]
    assert outcome.offset(page.at) < (START + 10) * STEP
    assert set(page.contributors) == set(channels(2))
    assert "c0 is" in page.summary and "c1 is" in page.summary
    assert set(page.detectors) == {"lof", "iforest", "mahalanobis"}
    assert outcome.end_of(page).resolution == "recovered"


def test_joint_replay_gives_one_series_named_after_the_file(tmp_path):
    path, alerts, scores = tmp_path / "web-1.csv", tmp_path / "alerts.jsonl", tmp_path / "scores.csv"
    seconds = (MONDAY + np.arange(ROWS) * STEP) // SECOND
    np.savetxt(path, np.c_[seconds, pair(1)], "%.13g", ",", header="timestamp,rx,tx,fan", comments="")
    command("replay", path, "--joint", "--alerts", alerts, "--scores", scores)
    page, end = map(json.loads, alerts.read_text().splitlines())
    assert (page["series"], set(page["contributors"]), end["id"]) == ("web-1", {"rx", "tx"}, page["id"])
    assert [line.split(",")[1] for line in scores.read_text().splitlines()[1:]] == ["web-1"] * ROWS

    (tmp_path / "rules.yaml").write_text("rules: [{match: tx, ignore: true}]")
    command("replay", path, "--joint", "--alerts", alerts, "--config", tmp_path / "rules.yaml")
    assert alerts.read_text() == ""


def test_the_one_channel_that_leaves_several_is_ranked_first():
    chance = random()
    table = 100 + 10 * wander(chance, ROWS) + chance.normal(size=(ROWS, 6))
    table[START:END, 4] += 12
    [page] = together(table).pages()
    assert next(iter(page.contributors)) == channels(6)[4]


def test_a_dip_of_all_channels_that_keeps_their_relations_is_an_unusual_combination():
    chance = random()
    table = 100 + 40 * daily(ROWS) + 2 * wander(chance, ROWS) + chance.normal(size=(ROWS, 6))
    table[START:END] -= 30
    outcome = together(table)
    assert [(page.shape, len(page.contributors)) for page in outcome.pages()] == [("combination", 6)]
    assert rows_paged(outcome) == [START]


@pytest.mark.parametrize(("severity", "paged"), [("warning", channels(1)), ("critical", [BOX, *channels(1)])])
def test_a_group_does_not_repeat_a_channels_own_page_unless_it_is_more_severe(severity, paged):
    table = pair(diverge=False)
    table[START:END, 0] += 500
    outcome = play(channels(2), table, **GROUP, rules=[{"match": "box", "severity": severity}])
    assert [page.series for page in outcome.pages(START * STEP)] == paged
    assert [end.series for end in outcome.events("resolved", START * STEP)].count(BOX) == paged.count(BOX)


def test_missing_slow_and_offset_channels_neither_stall_nor_page():
    table = pair(3)
    table[random(1).random(ROWS) < 0.05, 1] = np.nan
    table[np.arange(ROWS) % 6 > 0, 2] = np.nan
    table[900:, 3] = np.nan
    series = signals(channels(5), table)
    series[channels(5)[4]] = replace(series[channels(5)[4]], start=MONDAY + 40 * SECOND)
    outcome = replay(series, **GROUP, rules=[IGNORE])
    [row] = rows_paged(outcome)
    assert START <= row < END
    assert len(outcome.rows(key=BOX)) >= ROWS - 1
    assert not outcome.result.refused


def test_the_same_divergence_pages_each_time():
    table = pair(diverge=False)
    starts = [700, 1000, 1400]
    for start in starts:
        table[start : start + 30, 0] += 20
    assert np.allclose(rows_paged(together(table)), starts, atol=5)


def test_an_outage_of_all_channels_is_one_incident_and_pages_again_another_day():
    chance = random()
    table = 100 + 40 * daily(ROWS) + 2 * wander(chance, ROWS) + chance.normal(size=(ROWS, 6))
    starts = [900, 1400]
    for start in starts:
        table[start : start + 36] *= 0.2
    outcome = together(table)
    assert rows_paged(outcome) == starts
    ends = [outcome.offset(outcome.end_of(page).ends_at) // STEP for page in outcome.pages()]
    assert all(end >= start + 36 for start, end in zip(starts, ends, strict=True))


def test_a_relation_that_changes_for_good_becomes_the_new_normal():
    table = pair(diverge=False)
    table[1000:, 0] += 20
    outcome = together(table)
    [page] = outcome.pages()
    assert outcome.end_of(page).resolution == "new_normal"


def test_rules_on_the_group_and_on_its_channels_are_honoured():
    table = pair()
    [prompt] = together(table).pages()
    rule = {"match": "box", "for": "1h", "severity": "critical", "runbook": "https://example.org/box"}
    [held] = together(table, rule).pages()
    assert (held.at - prompt.at).total_seconds() == HOUR / SECOND
    assert (held.severity, held.runbook) == ("critical", rule["runbook"])
    assert not together(table, {"match": "box", "sensitivity": 0.1}).pages()
    assert not together(table, {"match": "c*", "min_deviation": {"absolute": 100}}).pages()
    for match in ("box", "c0"):
        outcome = together(table, {"match": match, "calendar": [{"date": "2024-01-05"}]})
        assert not outcome.pages()
        assert ("calendar" in outcome.states(key=BOX)) == (match == "box")


@pytest.mark.parametrize("change", [lambda v: v * 1e-6, lambda v: v * 1e9, lambda v: v + 1e9])
def test_units_do_not_matter(change):
    assert rows_paged(together(change(pair()))) == rows_paged(together(pair())) != []


def test_clean_groups_stay_quiet_for_three_weeks():
    rows, chance = 6048, random()
    noise = chance.normal(size=(rows, 4))
    tables = {
        "noise": noise,
        "shared": 100 + 40 * daily(rows) + 5 * wander(chance, rows) + noise,
        "shared noise": 100 + 3 * noise[:, :1] + 0.3 * noise,
        "counts": chance.poisson((1.2 + daily(rows)) * [0.1, 1, 10, 100]),
        "counters": chance.poisson((1.2 + daily(rows)) * [10, 20, 50, 100]).cumsum(axis=0),
        "constant": np.ones((rows, 4)),
    }
    keys = [key for host in tables for key in channels(4, host)]
    assert play(keys, np.hstack(list(tables.values())), **GROUP, rules=[IGNORE]).pages() == []


@pytest.mark.parametrize(("width", "struck", "rows"), [(4, 2, 5), (4, 1, 1), (6, 6, 1), (19, 19, 3)])
@pytest.mark.parametrize("shared", [0, 3])
def test_a_spike_recovers_within_twenty_points(width, struck, rows, shared):
    chance = random()
    table = 50 + shared * wander(chance, ROWS) + chance.normal(size=(ROWS, width))
    table[START : START + rows, :struck] += 60
    outcome = together(table)
    [page] = outcome.pages()
    end = outcome.end_of(page)
    assert (outcome.offset(page.at), end.resolution) == (START * STEP, "recovered")
    assert outcome.offset(end.ends_at) <= (START + rows + 20) * STEP
    scores, values, limits = (outcome.rows(key=BOX)[field] for field in ("score", "value", "upper"))
    assert np.array_equal(scores > 1, values > limits)


def test_of_many_channels_that_rise_the_one_that_rises_most_is_blamed_first():
    chance = random()
    table = 100 + 3 * wander(chance, ROWS) + chance.normal(size=(ROWS, 19))
    table[START : START + 6] += [60] * 18 + [75]
    [page] = together(table).pages()
    assert next(iter(page.contributors)) == channels(19)[18]
    assert f": c18 is {table[START, 18]:.3g}," in page.summary


def shaken(starts, rows=ROWS):
    """Ten channels swing in step for an hour from each start, by too little to page alone."""
    chance = random()
    table = 100 + 2 * wander(chance, rows) + chance.normal(size=(rows, 10))
    for start in starts:
        table[start : start + 12] += 2.0 * (-1) ** np.arange(12)[:, None]
    return table


def test_unrest_in_many_channels_pages_and_names_them():
    outcome = together(shaken([START]))
    [page] = outcome.pages(key=BOX)
    assert START <= outcome.offset(page.at) // STEP < START + 12
    assert page.shape == "combination" and len(page.contributors) >= 3


def test_what_recurs_pages_three_times_and_then_becomes_a_habit():
    starts = range(2000, 2000 + 7 * 288, 288)
    paged = np.searchsorted(starts, rows_paged(together(shaken(starts, 4200))), "right").tolist()
    assert paged[:3] == [1, 2, 3] and not {6, 7} & set(paged)


def test_an_incident_in_a_few_of_many_channels_pages_and_names_them():
    table = 100 + random().standard_t(5, (ROWS, 38))
    table[:, :8] += 5 * wander(random(1), ROWS)
    table[START : START + 6, [5, 20, 21]] += 40
    outcome = together(table)
    assert rows_paged(outcome) == [START]
    blamed = {channels(38).index(key) for key in outcome.pages()[0].contributors}
    assert {20, 21} <= blamed <= {5, 20, 21}


def test_channels_past_the_limit_take_no_memory():
    engine, sizes = Engine(parse_settings(GROUP | {"rules": [IGNORE], "limits": {"group_channels": 4}})), []
    for turn in range(8):  # each turn's channels replace those of the last, which have fallen silent
        keys = [f'c{turn}_{number}{{host="a"}}' for number in range(20)]
        times = MONDAY + turn * 3 * HOUR + STEP * np.arange(20).repeat(20)
        engine.process(Batch.tick(int(times[0])))
        result = engine.process(Batch.of(keys * 20, times, random(turn).normal(size=400)))
        assert result.refused == {"group_channels": 16 * 20}
        sizes.append(len(engine._pools["group"].forecasts["box"].units()))
    assert sizes == [4] * 8


def test_leaving_a_channel_out_gives_the_precision_of_the_others():
    covariance = np.cov(random().normal(size=(5, 20)))
    precision, others = np.linalg.inv(covariance), np.ix_([0, 2, 4], [0, 2, 4])
    _leave_out(precision, 1)
    _leave_out(precision, 3)
    assert np.allclose(precision[others], np.linalg.inv(covariance[others]))
    assert not precision[[1, 3]].any()


def test_a_reload_applies_the_detectors_to_groups():
    settings = parse_settings(GROUP | {"rules": [IGNORE], "detectors": ["season", "features"]})
    times = MONDAY + STEP * np.arange(ROWS).repeat(2)
    batch = Batch.of(channels(2) * ROWS, times, pair().ravel())
    reloaded = Engine(parse_settings(GROUP | {"rules": [IGNORE]}))
    reloaded.reconfigure(settings)
    scores = reloaded.process(batch).rows["score"]
    assert scores.any() and np.array_equal(scores, Engine(settings).process(batch).rows["score"])
