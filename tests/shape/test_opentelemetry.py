"""Delta sums, scopes and restarts, as SDKs and the Collector send them."""

import random
import uuid

import numpy as np
import pytest

from monitor.config.limits import Limits
from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, MINUTE, SECOND
from monitor.decode import Decoder
from monitor.pipeline import Pipeline
from tests.support.messages import otlp, otlp_metric, otlp_point
from tests.support.replay import replay_file
from tests.support.shaping import START, rows_of, series_of, shaper

FORMAT = "otlp-json"


def delta(start, time, count, name="orders"):
    point = otlp_point(START + time, start=START + start, asInt=count)
    return otlp_metric(name, "sum", [point], aggregationTemporality=1, isMonotonic=True)


def total(time, count):
    point = otlp_point(START + time, asInt=count)
    return otlp_metric("requests", "sum", [point], aggregationTemporality=2, isMonotonic=True)


def alive(time):
    return otlp_metric("alive", "gauge", [otlp_point(START + time, asInt=1)])


def shaped(messages):
    """Checks that a restart after any few points changes nothing."""
    decoder = Decoder(FORMAT, Limits())
    assert not list(decoder.add_all((0, 0, message) for message in messages))
    batch = decoder.flush()
    batch = batch.take(np.argsort(batch.time, kind="stable"), int(batch.time.max()) + 5 * SECOND)
    whole, rows, state = shaper().process(batch), [], shaper().dump()
    for start in range(0, len(batch), 7):
        step, stop = shaper(), start + 7
        step.load(state)
        clock = batch.clock if stop >= len(batch) else int(batch.time[stop]) - 1
        rows += rows_of(step.process(batch.take(slice(start, stop), clock)))
        state = step.dump()
    assert rows == rows_of(whole)
    return series_of(whole)


def replayed(folder, messages):
    (folder / "metrics.jsonl").write_bytes(b"\n".join(messages))
    return replay_file(folder / "metrics.jsonl", START)


def test_an_idle_delta_sum_is_zero_only_while_its_own_resource_reports():
    messages = []
    for minute in range(1, 11):
        time, busy = minute * MINUTE, minute in (1, 2, 3, 7)
        orders = [delta(time - MINUTE, time, 120)] * busy
        messages.append(otlp(FORMAT, alive(time), *orders, resource={"host": "a"}))
        messages += [otlp(FORMAT, alive(time), *orders, resource={"host": "gone"})] * (minute < 4)
    series = shaped(messages)
    assert list(series['orders{host="a"}'].values()) == [2, 2, 2, 0, 0, 0, 2, 0, 0, 0]
    assert list(series['orders{host="gone"}'].values()) == [2, 2, 2]


def test_the_count_connector_gives_the_rate_since_its_last_point():
    counts = [3, 3, 3, 30, 3]
    messages = [otlp(FORMAT, delta(n * 10 * SECOND - 1, n * 10 * SECOND, c)) for n, c in enumerate(counts)]
    assert list(shaped(messages)["orders"].values()) == [0.3, 0.3, 3, 0.3]


def test_a_connector_s_uneven_dates_give_no_false_zeros_beside_other_metrics():
    chance, messages = random.Random(2), []
    for batch in range(1, 200):
        last = batch * 10 * SECOND - chance.randrange(3 * SECOND)
        messages += [
            otlp(FORMAT, delta(last - 50, last, 30)),
            otlp(FORMAT, alive(batch * 10 * SECOND - 3000)),
        ]
    rates = list(shaped(messages)["orders"].values())[20:]
    assert min(rates) > 2 and max(rates) < 4.5


def test_a_second_scope_gets_a_label_and_a_renamed_one_does_not():
    both = [otlp(FORMAT, total(n * MINUTE, n * k), scope=f"lib{k}") for n in range(9) for k in (1, 2)]
    assert {key: list(values.values()) for key, values in shaped(both).items()} == {
        "requests": list(range(9)),
        'requests{otel.scope.name="lib2"}': list(range(0, 18, 2)),
    }
    renamed = [otlp(FORMAT, total(n * MINUTE, n), scope="old" if n < 4 else "new") for n in range(9)]
    assert list(shaped(renamed)) == ["requests"]


def test_joining_shards_renames_no_series_for_another_instances_second_scope():
    def report(minute, host, *scopes):
        decoder = Decoder(FORMAT, Limits())
        sent = (otlp(FORMAT, total(minute * MINUTE, 1), scope=s, resource={"host": host}) for s in scopes)
        assert not list(decoder.add_all((0, 0, message) for message in sent))
        return decoder.flush()

    joined, names = shaper(), {}
    for host, scopes in (instances := {"a": ("lib1", "lib2"), "b": ("lib2",)}).items():
        names[host] = (shard := shaper()).process(report(0, host, *scopes)).keys
        joined.load(shard.dump())
    assert {
        host: joined.process(report(1, host, *scopes)).keys for host, scopes in instances.items()
    } == names


@pytest.mark.parametrize("fault", ["idle", "flood", "scope"])
def test_what_goes_wrong_pages(fault, tmp_path):
    counts, onset, messages = np.random.default_rng(0).poisson(600, 24 * 60).tolist(), 20 * HOUR, []
    for minute, count in enumerate(counts, 1):
        time = minute * MINUTE
        if fault == "idle":
            messages.append(otlp(FORMAT, alive(time), *[delta(time - MINUTE, time, count)] * (time < onset)))
        elif fault == "flood":
            scale = 1 if time < onset else 10
            messages.append(otlp(FORMAT, delta(time - scale, time, count * scale)))
        else:
            own = sum(counts[:minute]) + 60_000 * max(0, minute - onset // MINUTE)
            messages += [
                otlp(FORMAT, total(time, minute), scope="a"),
                otlp(FORMAT, total(time, own), scope="b"),
            ]
    outcome = replayed(tmp_path, messages)
    assert outcome.pages(onset, 15 * MINUTE) and not outcome.pages(0, onset) and not outcome.result.refused


def test_an_app_that_restarts_daily_with_a_new_instance_id_learns_its_season(tmp_path):
    chance, messages, step, dip = random.Random(0), [], 10 * MINUTE, 6 * DAY + 6 * HOUR
    for time in range(0, 7 * DAY, step):
        if time % DAY == 0:
            instance, count = str(uuid.UUID(int=chance.getrandbits(128), version=4)), 0
        rate = 50 if dip <= time < dip + HOUR else 100 + 60 * np.sin(2 * np.pi * time / DAY)
        count += int(600 * (rate + chance.gauss(0, 1)))
        resource = {"service.name": "shop", "service.instance.id": instance}
        messages.append(otlp(FORMAT, total(time, count), resource=resource))
    outcome, key = replayed(tmp_path, messages), 'requests{service.name="shop"}'
    assert (
        set(outcome.result.keys) == {key, key.replace("{", ":rate{")}
        and DAY in outcome.engine.describe(key).seasons
    )
    assert outcome.pages(dip, HOUR)


@pytest.mark.parametrize("format", ["otlp", "otlp-json"])
def test_a_declared_unit_gives_a_role(format):
    def report(minute):
        point = otlp_point(START + minute * MINUTE, asDouble=900 if minute > 200 else 50 + minute * 7 % 5)
        return otlp(format, otlp_metric("checkout.step", "gauge", [point]) | {"unit": "ms"})

    settings = parse_settings({"format": format})
    decoder, pipeline = Decoder(format, settings.limits), Pipeline(settings)
    assert not list(decoder.add_all((0, 0, report(minute)) for minute in range(210)))
    assert {event.role for event in pipeline.process(decoder.flush()).events} == {"latency"}
    assert pipeline.engine.describe("checkout.step").unit == "milliseconds"


def test_a_request_histogram_gives_its_services_error_ratio_and_rate():
    decoder = Decoder(FORMAT, Limits())
    for minute in range(1, 12):
        for pod, failing in (("a", 0), ("b", 60 * (minute > 8))):
            counts = {"200": 300 + 6 * (minute % 2) - failing, "500": failing}
            labels = {"200": {}, "500": {"error.type": "500"}}
            time = START + minute * MINUTE
            points = [
                otlp_point(
                    time, {"http.response.status_code": code} | labels[code], time - MINUTE, count=n, sum=n
                )
                for code, n in counts.items()
                if n
            ]
            metric = otlp_metric(
                "http.server.request.duration", "histogram", points, aggregationTemporality=1
            )
            decoder.add(otlp(FORMAT, metric, resource={"service.name": "shop", "k8s.pod.name": pod}), 0)
    made = series_of(shaper(signals=True).process(decoder.flush()))
    ratio, rate = (
        made[f'http.server.request.duration:{n}{{service.name="shop"}}'] for n in ("error_ratio", "rate")
    )
    assert (ratio[8], ratio[10], rate[10]) == pytest.approx((0, 0.1, 10))
