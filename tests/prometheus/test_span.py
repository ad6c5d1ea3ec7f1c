import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.clock import HOUR
from monitor.core.series import series_key
from monitor.prometheus.span import span

A = 'hits{host="a"}'


@pytest.fixture(params=["prometheus", "warm_start"])
def fetch(request, stored):
    def fetch(key, most=10_000, counter=False, hours=49, **settings):
        queries = {"queries": ["hits", "twice=2 * hits"]} if request.param == "prometheus" else {}
        settings = parse_settings({request.param: {"url": stored.url, **queries}, **settings})
        end = int(stored.hits.time[-1]) + 10_000
        return span(settings, key, end - hours * HOUR, end, most, counter)

    fetch.source = request.param
    return fetch


def test_a_span_has_the_samples_or_their_extremes(fetch, stored):
    whole = fetch(A)
    assert (whole.width, whole.high.tolist()) == (0, stored.hits.value.tolist())
    binned = fetch(A, most=50)
    assert len(binned.time) <= 50 and binned.width > 0
    assert (binned.low.min(), binned.high.max()) == (stored.hits.value.min(), 900)


def test_a_counter_comes_as_its_rate(fetch, stored):
    rates = fetch('sent_total{host="a"}', counter=True, hours=1)
    assert np.allclose(rates.low * 60, stored.hits.value[-60:])


def test_labels_stay_text_and_an_expression_gives_only_the_wanted_series(fetch):
    odd = {"host": '$1 "b"'}
    assert set(fetch(series_key("hits", odd)).low) == {7}
    if fetch.source == "prometheus":
        assert set(fetch(series_key("twice", odd)).low) == {14}


def test_no_other_series_stands_in_for_one_that_is_absent_or_combined(fetch):
    assert fetch('hits{host="z"}') is fetch("hits") is fetch("absent") is None
    assert fetch(A, shape=[{"match": "hits", "aggregate": "count", "by": ["host"]}]) is None
    assert span(parse_settings({}), A, 0, HOUR, 100) is None
