"""What every method does with awkward tables."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from monitor import MonitorError, outliers
from monitor.tables import METHODS

NUMERIC = [name for name in METHODS if name not in ("cosine", "cube")]
CELLS = [0, 1, 1, 2, 7, -0.0, 1e308, np.inf, 1e-300, np.nan, 1e9, 1e9 + 1, -3.5]


@pytest.fixture
def frame():
    counts = np.random.default_rng(0).poisson(50, (60, 2)).astype(float)
    counts[9] = 400, 45
    return pd.DataFrame(counts, columns=["Errors", "retries"], index=range(100, 160))


def test_every_name_has_a_method():
    for name, method in METHODS.items():
        assert callable(getattr(import_module(f"monitor.tables.{method.module}"), name))


@pytest.mark.parametrize("method", NUMERIC)
def test_bookkeeping_text_and_constants_change_nothing(frame, method):
    dressed = frame.assign(order_id=np.arange(60) ** 3, host="a", version=3, spare=np.nan, label=[0, 1] * 30)
    expected = outliers(frame, method)
    pd.testing.assert_frame_equal(outliers(dressed, method), expected)
    pd.testing.assert_frame_equal(outliers(dressed.convert_dtypes(), method), expected)
    assert expected["score"].idxmax() == 109
    assert expected["outlier"][109]


@pytest.mark.parametrize("method", NUMERIC)
def test_a_missing_cell_costs_no_more_than_its_row(frame, method):
    frame.loc[103, "retries"] = frame.loc[104] = np.nan
    unscored = outliers(frame, method).query("score != score")
    assert unscored.index.tolist() == ([104] if method in ("boxplot", "normal", "poisson") else [103, 104])
    assert not unscored["outlier"].any()


@pytest.mark.parametrize("method", NUMERIC)
def test_infinity_is_the_worst_outlier(frame, method):
    frame.loc[109, "Errors"] = np.inf
    found = outliers(frame, method)
    assert np.isfinite(found["score"]).all()
    assert found["score"].idxmax() == 109


@pytest.mark.parametrize("method", METHODS)
def test_equal_rows_are_no_outliers(method):
    assert not outliers(pd.DataFrame({"zone": ["a"] * 9, "load": 2}), method)["outlier"].any()


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("method", METHODS)
def test_any_small_table_gets_finite_scores_or_a_reason(method):
    random = np.random.default_rng(0)
    scored = 0
    for _ in range(60):
        rows, width = random.integers(1, 14), random.integers(1, 4)
        frame = pd.DataFrame(random.choice(random.choice(CELLS, 3), (rows, width)))
        complete = frame.notna().all(axis=1)
        for label in range(random.integers(3)):
            frame[f"tag{label}"] = random.choice(["a", "b", "c", None], rows)
        try:
            found = outliers(frame, method)
        except MonitorError:
            continue
        scored += 1
        assert np.isfinite(found["score"][complete]).all(), frame
    assert scored >= 10


def test_columns_are_chosen_in_any_letter_case(frame):
    expected = outliers(frame["Errors"])
    pd.testing.assert_frame_equal(outliers(frame, columns="errors"), expected)
    pd.testing.assert_frame_equal(outliers(frame, labels=["retries"]), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["retry"]}, "there is no column 'retry'; did you mean 'retries'"),
        ({"columns": ["host"]}, "column 'host' does not hold numbers"),
        ({"labels": ["Errors", "retries"]}, "no column of numbers"),
        ({"method": "knn"}, "unknown method 'knn'"),
        ({"neighbors": 0}, "`neighbors` must be at least 1"),
        ({"neighbors": 3, "share": 0.5}, "not both"),
        ({"share": 95}, "at most 1"),
        ({"trees": 10**9}, "`trees` must be"),
    ],
)
def test_mistakes_are_named(frame, options, message):
    with pytest.raises(MonitorError, match=message):
        outliers(frame.assign(host="a"), **options)
