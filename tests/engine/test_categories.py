"""Categories: rare values, rare combinations and shifts in the mix."""

import json
import re

import numpy as np
import pytest

from monitor.core.clock import MINUTE, SECOND
from tests.support.composite import STATUSES, daily, play, rows_paged, statuses, wander
from tests.support.replay import command
from tests.support.signals import MONDAY, random

ROWS, START, END = 2000, 1800, 1830
UNIT = 'requests{status="*"}'
KEYS = statuses(200, 404, 500, 503)


def rates(rows=ROWS):
    return np.tile([900.0, 90, 10, 0], (rows, 1))


def counted(means):
    counts = random().poisson(means)
    return np.where(counts > 0, counts, np.nan)


def mix(table, keys=KEYS, rule=None, **settings):
    return play(keys, table, MINUTE, rules=[STATUSES | (rule or {})], **settings)


@pytest.mark.parametrize("form", ["absent until then", "zero until then", "counter"])
def test_a_new_status_pages_at_its_first_event(form):
    table = counted(rates())
    table[START, 3] = 1
    if form != "absent until then":
        table = np.nan_to_num(table)
    outcome = mix(table.cumsum(axis=0), rule={"type": "counter"}) if form == "counter" else mix(table)
    [page] = outcome.pages()
    assert (page.series, page.shape, rows_paged(outcome, MINUTE)) == (UNIT, "rare_value", [START])
    assert page.summary.startswith('New value: status="503"')
    assert outcome.end_of(page).resolution == "recovered"
    assert {outcome.result.keys[i] for i in np.unique(outcome.result.rows["series"])} == {UNIT}


def test_events_in_a_file_that_share_timestamps_each_count(tmp_path):
    chance, path = random(), tmp_path / "access.csv"
    seconds = MONDAY // SECOND + np.repeat(np.arange(200) * 60, 100)
    failing = chance.random(len(seconds)) < np.where(np.arange(len(seconds)) // 100 >= 180, 0.5, 0.05)
    lines = (
        f"{time},{'failed' if failed else 'ok'}\n" for time, failed in zip(seconds, failing, strict=True)
    )
    path.write_text("timestamp,outcome\n" + "".join(lines))
    (tmp_path / "rules.yaml").write_text("rules: [{categories: [outcome]}]")
    command("replay", path, "--config", tmp_path / "rules.yaml", "--alerts", tmp_path / "alerts.jsonl")
    [page] = map(json.loads, (tmp_path / "alerts.jsonl").read_text().splitlines())
    assert (page["shape"], next(iter(page["contributors"]))) == ("mix", 'outcome="failed"')


def test_errors_going_from_one_to_six_percent_page_and_a_surge_of_everything_does_not():
    means = rates()
    means[600:660] *= 10
    means[START:END, 2] = 60
    outcome = mix(counted(means))
    [page] = outcome.pages()
    assert START <= rows_paged(outcome, MINUTE)[0] < START + 5
    assert next(iter(page.contributors)) == 'status="500"'
    assert re.search(r'status="500" is [2-6]\.\d%, usually (0\.9|1\.[01])%', page.summary)


def test_a_new_combination_of_common_values_pages():
    keys = [f'requests{{country="{country}",status="{code}"}}' for country in "ab" for code in (200, 451)]
    means = np.tile([500.0, 50, 500, 0], (ROWS, 1))
    means[START:END, 3] = 5
    [page] = mix(counted(means), keys, {"categories": ["status", "country"]}).pages()
    assert (page.shape, page.contributors) == ("rare_combination", {'country="b",status="451"': 1.0})


def test_a_value_that_stays_pages_once_and_becomes_normal():
    means = rates()
    means[500:, 3] = 300
    outcome = mix(counted(means))
    [page] = outcome.pages()
    assert outcome.end_of(page).resolution == "new_normal"


def test_a_field_that_always_has_new_values_is_quiet_and_bounded_and_hides_nothing():
    table = np.where(np.eye(ROWS, dtype=bool), 1.0, np.nan)
    keys = [f'requests{{status="{503 if row == START else 200}",user="{row}"}}' for row in range(ROWS)]
    outcome = mix(table, keys, {"categories": ["status", "user"]}, limits={"category_values": 50})
    assert [page.contributors for page in outcome.pages()] == [{'status="503"': 1.0}]
    [unit] = outcome.engine.units()
    assert len(outcome.engine.dump(unit)) < 60_000


def test_a_series_without_the_field_is_judged_alone():
    outcome = mix(counted(rates(10))[:, :2], ["requests", KEYS[0]])
    assert set(outcome.engine.units()) == {"series:requests", f"category:{UNIT}"}


def test_rules_are_honoured():
    table = counted(rates())
    table[START:END, 3] = 1
    [page] = mix(table, rule={"severity": "critical", "for": "10m"}).pages()
    assert (page.severity, (page.at - page.starts_at).total_seconds()) == ("critical", 600)
    assert not mix(table, rule={"for": "1h"}).pages()
    assert not mix(table, rule={"sensitivity": 0.1}).pages()
    assert not mix(table, rule={"calendar": [{"at": "05:30", "lasts": "2h"}]}).pages()
    assert not play(KEYS, table, MINUTE, rules=[STATUSES, {"match": KEYS[3], "ignore": True}]).pages()


@pytest.mark.parametrize("events", [5, 50, 5000])
def test_clean_mixes_stay_quiet_for_three_weeks(events):
    rows, chance = 30_240, random()
    traffic = events * (1.5 + daily(rows, MINUTE)) * [0.8, 0.1, 0.05, 0.05]
    around_the_world = events * (
        1.2 + np.cos(2 * np.pi * (np.arange(rows)[:, None] / 1440 + np.arange(4) / 4))
    )
    for means in (traffic, traffic * np.exp(0.4 * wander(chance, rows, 4)), around_the_world):
        assert mix(chance.poisson(means)).pages() == []
