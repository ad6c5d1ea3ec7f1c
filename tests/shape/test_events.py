import json
import random

import numpy as np
import pandas as pd
import pytest
import yaml

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, SECOND
from monitor.core.errors import MonitorError
from monitor.decode import Decoder
from monitor.pipeline import Pipeline
from monitor.shape import Shaper
from tests.support.replay import replay_file
from tests.support.shaping import START, rows_of, series_of

ORDERS = {"name": "orders", "timestamp": "at", "by": ["country"], "sum": ["amount"]}


def settings_of(*streams, **others):
    return parse_settings({"format": {"events": list(streams)}, **others})


def decoded(settings, events, until=None):
    """An event's `at` is in minutes."""
    decoder = Decoder(settings.format, settings.limits)
    events = [event | {"at": START + round(event["at"] * MINUTE)} for event in events]
    faults = list(decoder.add_all((0, 0, json.dumps(event).encode()) for event in events))
    batch = decoder.flush()
    return batch.take(slice(None), START + until * MINUTE if until else None), [each[2] for each in faults]


def shaped(stream, events, until, **others):
    settings = settings_of(stream, **others)
    batch, faults = decoded(settings, events, until)
    assert not faults
    return series_of(Shaper(settings).process(batch))


def test_every_statistic_equals_pandas_through_any_batches_and_restarts():
    chance = random.Random(3)
    times = sorted(chance.choice((0, 1, 2, 5, 6)) + chance.randrange(8) / 8 for _ in range(900))
    events = [
        {
            "at": at,
            "country": chance.choice("AAAB"),
            "amount": chance.randrange(99),
            "ok": chance.random() < 0.8,
        }
        for at in times
    ]
    more = {
        "mean": ["amount"],
        "quantiles": ["amount"],
        "ratios": {"failed": {"ok": False}},
        "min_traffic": 45,
    }
    settings, rows = settings_of(ORDERS | more), []
    whole, _ = decoded(settings, events)
    state, cuts = None, sorted(chance.sample(range(len(whole)), 40))
    for part in [*map(whole.take, np.split(np.arange(len(whole)), cuts)), Batch.tick(START + 8 * MINUTE)]:
        step = Shaper(settings)
        if state:
            step.load(state)
        rows += rows_of(step.process(part))
        state = step.dump()

    expected = {}
    for country, own in pd.DataFrame(events).groupby("country"):
        windows = own.groupby(own["at"] // 1 + 1)
        amounts, count = windows["amount"], windows.size()
        ratios, pooled = {}, []
        for minute, ok in windows["ok"]:
            if len(pooled := [*pooled, *ok]) >= 45:
                ratios[minute], pooled = 1 - np.mean(pooled), []
        columns = {
            "count": count.reindex(range(1, 9), fill_value=0),
            "amount_sum": amounts.sum().reindex(range(1, 9), fill_value=0),
            "amount_mean": amounts.mean(),
            "amount_p50": amounts.median(),
            "amount_p99": amounts.quantile(0.99),
            "failed_ratio": ratios,
        }
        for name, column in columns.items():
            key = f'orders_{name}{{country="{country}"}}'
            expected |= {(key, START + minute * MINUTE): value for minute, value in column.items()}
    assert len(rows) == len(expected) and [row[1] for row in rows] == sorted(row[1] for row in rows)
    assert {row[:2]: row[2] for row in rows} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("wanted", "passing"),
    [
        (500, [500, "500", 500.0]),
        ([200, "paid"], [200, "paid"]),
        (None, [None]),
        (True, [True]),
        ({"not": [None, 500, True]}, [200, "paid"]),
        ({"min": 300, "max": 500}, [500, "500", 500.0]),
        ({"matches": "5..|p"}, [500, "500", 500.0]),
    ],
)
def test_filters(wanted, passing):
    values = [200, 500, "500", 500.0, "paid", None, True]
    events = [{"at": 0, "reply": {"status": value}, "amount": 2**n} for n, value in enumerate(values)]
    series = shaped(ORDERS | {"where": {"reply.status": wanted}}, events, 1)
    assert series["orders_amount_sum"] == {1: sum(2**n for n, value in enumerate(values) if value in passing)}


def test_streams_with_their_own_lists_and_windows_feed_the_shaping_rules():
    items = {"name": "items", "points": "lines", "timestamp": "at", "by": ["country"], "every": "2m"}
    settings = settings_of(ORDERS, items, shape=[{"match": "orders_count", "aggregate": "sum"}])
    events = [{"at": at, "country": c, "lines": [{}, {}]} for at in range(20) for c in ("DE", "FR", "FR")]
    series = series_of(Shaper(settings).process(decoded(settings, events, 21)[0]))
    assert series['items_count{country="FR"}'] == dict.fromkeys(range(2, 21, 2), 8)
    assert set(series["orders_count"].values()) == {3} and len(series["orders_count"]) > 15


def test_an_event_with_a_bad_value_is_still_counted_and_a_tombstone_is_no_fault():
    settings = settings_of(ORDERS)
    events = [{"at": 0, "amount": amount} for amount in (1, "2.5", None, "lots")]
    batch, [fault] = decoded(settings, events, 1)
    assert "it was counted" in fault.detail and "'lots'" in fault.detail
    assert series_of(Shaper(settings).process(batch)) == {
        "orders_count": {1: 4},
        "orders_amount_sum": {1: 3.5},
    }
    assert Decoder(settings.format, settings.limits).add(b"", 0) is None


def test_a_late_event_joins_the_open_window_unless_it_is_very_late():
    settings = settings_of(ORDERS | {"sum": []})
    step = Shaper(settings)
    batch, _ = decoded(settings, [{"at": at} for at in (10, 11, 9, 2)], 12)
    assert series_of(step.process(batch)) == {"orders_count": {11: 1, 12: 2}}
    assert step.refused == {"late": 1}


def test_zeros_go_on_for_eight_days_after_a_second_window_and_not_past_a_change_of_settings():
    hourly = ORDERS | {"sum": [], "every": "1h"}
    counts = shaped(hourly, [{"at": 0}, {"at": 7 * 24 * 60}], 30 * DAY // MINUTE)["orders_count"]
    assert list(counts.values()) == [1] + [0] * 10 + [1] + [0] * 8 * 24
    step = Shaper(settings_of(ORDERS))
    step.process(decoded(settings_of(ORDERS), [{"at": 0, "amount": 1}] * 2)[0])
    step.reconfigure(settings_of(ORDERS | {"sum": []}))
    assert series_of(step.process(Batch.tick(START + 2 * MINUTE))) == {"orders_count": {1: 2, 2: 0}}


def test_junk_that_came_once_soon_makes_room_for_a_real_series():
    settings = settings_of(ORDERS | {"sum": []}, limits={"series": 300})
    events = [{"at": minute, "country": "DE"} for minute in range(90)]
    events += [{"at": 5, "country": f"junk-{n}"} for n in range(400)]
    events += [{"at": minute, "country": "FR"} for minute in range(40, 90)]
    pipeline, (batch, _) = Pipeline(settings), decoded(settings, sorted(events, key=lambda e: e["at"]))
    for minute in range(START, START + 90 * MINUTE, MINUTE):
        result = pipeline.process(batch.take(batch.time == minute, minute))
    assert pipeline.engine.describe('orders_count{country="FR"}').points == 49
    assert not result.refused


def test_a_window_that_a_change_of_labels_cut_is_skipped_and_counted():
    before, after = (settings_of(ORDERS | {"sum": [], "by": by}) for by in (["country"], []))
    events = [{"at": n / 100, "country": "DE"} for n in range(300)]
    step, restarted = Shaper(before), Shaper(after)
    step.process(decoded(before, events[:140])[0])
    restarted.load(step.dump())
    step.reconfigure(after)
    for each in (step, restarted):
        assert series_of(each.process(decoded(after, events[140:], 3)[0])) == {"orders_count": {3: 100}}
        assert each.refused == {"partial_window": 60}


def test_a_ratio_that_never_has_enough_events_gives_up_its_room():
    stream = ORDERS | {"sum": [], "every": "1h", "ratios": {"failed": {"ok": False}}, "min_traffic": 2}
    day = DAY // MINUTE
    sent = [(0, "DE"), (7 * day, "FR"), (10 * day, "FR"), (10 * day, "FR")]
    events = [{"at": at, "country": country, "ok": False} for at, country in sent]
    series = shaped(stream, events, 10 * day + 60, limits={"shaped_series": 2})
    assert series['orders_failed_ratio{country="FR"}'] == {10 * day + 60: 1}


def test_a_crowded_window_s_quantiles_are_close_and_its_series_are_limited():
    amounts = np.random.default_rng(0).lognormal(3, 1, 15_000).tolist()
    stream = ORDERS | {"sum": [], "quantiles": ["amount"]}
    events = [{"at": 0, "amount": amount} for amount in amounts] + [{"at": 0, "country": "DE"}]
    series = shaped(stream, events, 1, limits={"shaped_series": 3})
    assert series["orders_amount_p99"][1] == pytest.approx(np.quantile(amounts, 0.99), rel=1e-3)
    assert len(series) == 3


@pytest.mark.parametrize("aggregate", ["count", "sum"])
def test_orders_mapped_as_metrics_are_refused_with_a_format_that_sees_their_collapse(aggregate, tmp_path):
    mapping = {"prefix": "orders", "value": "amount", "labels": ["country"], "timestamp": "at"}
    rule = {"match": "orders", "aggregate": aggregate, "by": ["country"], "every": "5m"}
    with pytest.raises(MonitorError, match="would not add up") as caught:
        parse_settings({"format": {"mapping": mapping}, "shape": [rule]})
    advice = yaml.safe_load(str(caught.value).partition("`mapping` with ")[2])

    chance, collapse = np.random.default_rng(1), 20 * HOUR
    times = np.sort(chance.integers(0, DAY // SECOND, 30_000)) * SECOND
    times = times[(times < collapse) | (chance.random(len(times)) < 0.1)]
    lines = (json.dumps({"at": START + at, "country": "DE", "amount": 20}) for at in times.tolist())
    (tmp_path / "orders.jsonl").write_text("\n".join(lines))
    outcome = replay_file(tmp_path / "orders.jsonl", START, format=advice)
    assert outcome.pages(collapse, 30 * MINUTE, key='orders_count{country="DE"}')
    assert not outcome.pages(0, collapse) and not outcome.result.refused


@pytest.mark.parametrize(
    "rule", [{"by": ["service"]}, {"drop_labels": ["pod"]}, {}, {"by": ["tags"], "match": "other"}]
)
def test_a_sum_over_mapped_metrics_is_not_taken_for_events(rule):
    mapping = {"prefix": "app", "fields": ["load"], "labels": ["tags"]}
    assert parse_settings({"format": {"mapping": mapping}, "shape": [{"aggregate": "sum"} | rule]}).shape


@pytest.mark.parametrize(
    ("ratio", "usual", "then", "alerts"),
    [
        ("errors", 0.04, 0, False),
        ("errors", 0.04, 0.5, True),
        ("success", 0.96, 0.5, True),
        ("gift", 0.04, 0, True),
    ],
)
def test_fewer_failures_are_no_anomaly(ratio, usual, then, alerts):
    rng = random.Random(0)
    settings = settings_of({"name": "orders", "timestamp": "at", "ratios": {ratio: {"flag": True}}})
    events = [{"at": n / 100, "flag": rng.random() < (usual if n < 24_000 else then)} for n in range(30_000)]
    result = Pipeline(settings).process(decoded(settings, events, 300)[0])
    assert {event.name for event in result.events} == ({f"orders_{ratio}_ratio"} if alerts else set())
