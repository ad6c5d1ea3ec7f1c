import itertools

import numpy as np
import pandas as pd
import pytest

from monitor.detectors.cube import Census, find_slice, roll_up


def slice_of(firing, live):
    census = Census()
    rows = {key: census.add(labels) for key, labels in {str(each): each for each in live + firing}.items()}
    return find_slice(census, *(np.array([rows[str(each)] for each in part], int) for part in (firing, live)))


def fleet(zones="abcd", hosts=40, names=("latency",)):
    return [
        {"name": name, "zone": zone, "host": f"{zone}{host}", "rack": f"{zone}{host % 4}", "env": "prod"}
        for name, zone, host in itertools.product(names, zones, range(hosts))
    ]


def having(series, **wanted):
    return [labels for labels in series if all(labels[key] in wanted[key].split("|") for key in wanted)]


@pytest.mark.parametrize("size", [3, 100_000])
def test_roll_up_groups_rows_as_pandas_does(size):
    codes = np.random.default_rng(0).integers(0, 6, (3, 200)) * size
    cell, cells = roll_up(list(codes), 200)
    groups = pd.DataFrame(codes.T).groupby([0, 1, 2])
    assert cells == groups.ngroups
    assert cell.tolist() == groups.ngroup().tolist()


def test_a_zone_failure_names_the_zone():
    live = fleet()
    found = slice_of(having(live, zone="b")[:38], live)
    assert str(found) == "38 of 40 series with zone=b; 0 of 120 elsewhere"


def test_stray_alerts_elsewhere_are_counted():
    live = fleet()
    found = slice_of(having(live, zone="b") + live[:3], live)
    assert str(found) == "40 of 40 series with zone=b; 3 of 120 elsewhere"


@pytest.mark.parametrize(
    "wanted",
    [{"rack": "c1"}, {"host": "a7"}, {"zone": "a|d"}, {"zone": "b", "name": "errors"}, {"name": "cpu"}],
)
def test_the_slice_is_as_narrow_as_the_failure(wanted):
    live = fleet("abcdef", names=("latency", "errors", "cpu", "disk"))
    found = slice_of(having(live, **wanted), live)
    assert found.terms == {label: tuple(values.split("|")) for label, values in wanted.items()}
    assert (found.firing, found.firing_elsewhere) == (found.total, 0)


def test_scattered_storms_have_no_slice():
    live = fleet(names=("latency", "errors"))
    random = np.random.default_rng(1)
    storms = [random.choice(len(live), size, replace=False) for size in (2, 3, 5, 10, 50, 300) * 30]
    assert [found for storm in storms if (found := slice_of([live[i] for i in storm], live))] == []


def test_nothing_is_named_when_everything_or_nothing_fires():
    live = fleet()
    assert slice_of(live, live) is None
    assert slice_of([], live) is None
    assert slice_of(live, []) is None


def test_firing_series_that_are_no_longer_live_still_count():
    live = fleet()
    found = slice_of(having(live, zone="b"), having(live, zone="a|c|d"))
    assert (found.terms, found.firing, found.total) == ({"zone": ("b",)}, 40, 40)
