"""The methods that measure from a centre, and cosine dissimilarity, against scipy and naive twins."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from monitor import MonitorError, outliers


def flagged(data, method, **options):
    return np.flatnonzero(outliers(data, method, **options)["outlier"]).tolist()


def test_boxplot_flags_what_lies_beyond_the_whiskers():
    points = np.random.default_rng(0).standard_t(4, (300, 2))
    low, high = np.percentile(points, [25, 75], axis=0)
    beyond = (np.maximum(low - points, points - high) / stats.iqr(points, axis=0)).max(axis=1)
    assert outliers(points, "boxplot")["score"].to_numpy() == pytest.approx(beyond.clip(0))
    assert flagged(points, "boxplot") == np.flatnonzero(beyond > 1.5).tolist()
    assert flagged(points, "boxplot", threshold=3) == np.flatnonzero(beyond > 3).tolist()


def naive_esd(values, most):
    left, removed, rejected = list(range(len(values))), [], 0
    for _ in range(most):
        size, deviates = len(left), abs(stats.zscore(values[left], ddof=1))
        t = stats.t.ppf(1 - 0.025 / size, size - 2)
        removed.append(left.pop(deviates.argmax()))
        if deviates.max() > (size - 1) * t / np.sqrt((size - 2 + t**2) * size):
            rejected = len(removed)
    return sorted(removed[:rejected])


@pytest.mark.parametrize("seed", range(8))
def test_normal_is_the_generalised_esd_test(seed):
    values = np.random.default_rng(seed).standard_t(2, 80)
    expected = naive_esd(values, 16)
    rest = np.delete(values, expected)
    assert flagged(values, "normal") == expected
    assert outliers(values, "normal")["score"].to_numpy() == pytest.approx(
        abs(stats.zmap(values, rest, ddof=1))
    )


@pytest.mark.parametrize("method", ["normal", "poisson", "sequential", "boxplot"])
def test_outliers_do_not_mask_each_other(method):
    values = [1e15, 190, 190, 190, 190, *np.random.default_rng(1).poisson(100, 45).clip(85, 115)]
    assert flagged(values, method) == [0, 1, 2, 3, 4]


def test_poisson_scores_are_tail_probabilities():
    counts = np.array([0, 70, 100_000, 200_000, *np.random.default_rng(0).poisson(25, 300)])
    law = stats.poisson(counts[4:].mean())
    expected = -np.where(counts > law.mean(), law.logsf(counts - 1), law.logcdf(counts)) / np.log(10)
    expected[2:4] = [-np.logaddexp.reduce(law.logpmf(n + np.arange(50))) / np.log(10) for n in counts[2:4]]
    assert outliers(counts, "poisson")["score"].to_numpy() == pytest.approx(expected)
    assert flagged(counts, "poisson") == [0, 1, 2, 3]


def test_poisson_takes_counts_only():
    frame = pd.DataFrame({"errors": [0, 0, 1, 0, 30], "load": [0.5, 90.1, 0.2, 0.3, 0.1]})
    assert flagged(frame, "poisson") == [4]
    with pytest.raises(MonitorError, match=r"poisson needs counts, but column 'load' holds 0\.5"):
        outliers(frame, "poisson", columns=["load"])


def test_mahalanobis_finds_the_row_that_breaks_a_correlation():
    points = np.random.default_rng(0).multivariate_normal([5, 9], [[1, 0.98], [0.98, 1]], 300)
    points[7] = 6, 8
    expected = cdist(points, [points.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(points.T)))
    with_total = np.column_stack([points, points.sum(axis=1)])
    assert outliers(with_total, "mahalanobis")["score"].to_numpy() == pytest.approx(expected[:, 0])
    assert flagged(points, "mahalanobis") == [7]
    assert flagged(points, "normal") == []


def test_sequential_weighs_columns_alike():
    points = np.random.default_rng(0).normal(size=(200, 3))
    points[:20, 0] += 12
    assert flagged(points * [1e-3, 1, 1e6], "sequential") == list(range(20))


@pytest.mark.parametrize("method", ["normal", "poisson", "mahalanobis", "sequential"])
def test_few_clean_tables_have_any_outlier(method):
    tables = np.random.default_rng(0).poisson(400, (100, 150, 2))
    assert 1 <= sum(bool(flagged(table, method)) for table in tables) <= 12


def test_cosine_compares_one_hot_rows_with_the_frequencies():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"country": random.choice(["de", "fr", "uk"], 200), "status": 200})
    frame["latency"] = random.normal(size=200)
    frame.loc[5, "status"] = 503
    encoded = pd.get_dummies(frame[["country", "status"]].astype(str)).to_numpy(float)
    expected = cdist(encoded, [encoded.mean(axis=0)], "cosine")[:, 0]
    assert outliers(frame, "cosine")["score"].to_numpy() == pytest.approx(expected)
    assert flagged(frame, "cosine") == flagged(frame, "cosine", columns="status") == [5]


def test_cosine_compares_the_mix_of_numbers_and_not_their_size():
    random = np.random.default_rng(0)
    counts = random.poisson(np.outer(random.uniform(10, 1000, 100), [90, 8, 2]))
    counts[3] = 50, 5, 45
    directions = counts / np.linalg.norm(counts, axis=1, keepdims=True)
    expected = cdist(counts, [directions.mean(axis=0)], "cosine")[:, 0]
    assert outliers(counts, "cosine")["score"].to_numpy() == pytest.approx(expected)
    assert flagged(counts, "cosine") == [3]
