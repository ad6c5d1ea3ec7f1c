import json
import math

import numpy as np
import pytest

from benchmarks.accuracy import table_lines
from monitor.backtest.accuracy import judge
from monitor.config.settings import Settings
from monitor.core.clock import DAY, HOUR, MINUTE
from tests.support.replay import command, write_csv
from tests.support.signals import day, flat

ROWS = 1000
"""So the first 150 are not judged."""


def tally(incidents, pages, unknown=()):
    label = np.zeros(ROWS, np.int8)
    for mark, spans in ((1, incidents), (-1, unknown)):
        for first, last in spans:
            label[first : last + 1] = mark
    return judge(np.arange(ROWS) * MINUTE, label, np.array(pages, np.int64) * MINUTE)


@pytest.mark.parametrize(
    ("incidents", "pages", "counts"),
    [
        pytest.param([(300, 309)], [295], (1, 1, 0), id="five rows early"),
        pytest.param([(300, 309)], [319], (1, 1, 0), id="ten rows late"),
        pytest.param([(300, 309)], [294, 320], (1, 0, 2), id="just outside"),
        pytest.param([(300, 309)], [301, 305], (1, 1, 1), id="a repeat is false"),
        pytest.param([(300, 309), (329, 330)], [330], (1, 1, 0), id="near incidents are one"),
        pytest.param([(300, 309), (330, 331)], [330], (2, 1, 0), id="far ones are two"),
        pytest.param([(140, 160)], [20, 155, 200], (0, 0, 1), id="the warm-up counts neither way"),
    ],
)
def test_incidents_hits_and_false_pages(incidents, pages, counts):
    result = tally(incidents, pages)
    assert (result.incidents, result.hits, result.false_pages) == counts


def test_pages_where_the_truth_is_unknown_are_not_judged():
    result = tally([(500, 501)], [200, 503, 700, 900], unknown=[(0, 400), (650, 750)])
    assert (result.hits, result.false_pages, result.delays, result.f1) == (1, 1, [3 * MINUTE], 2 / 3)


def test_the_nab_score_follows_its_published_definition():
    def sigmoid(position):
        return 2 / (1 + math.exp(5 * position)) - 1

    windows = [(300, 399), (700, 799)]
    assert tally(windows, []).nab == 0
    assert tally(windows, [300, 350, 700]).nab == pytest.approx(100)
    raw = -0.11 + sigmoid(-0.5) / sigmoid(-1) + 0.11 * sigmoid(33 / 99) - 1
    assert tally(windows, [200, 350, 432]).nab == pytest.approx(100 * (raw + 2) / 4)


@pytest.fixture
def labelled(tmp_path):
    """A spike that is labelled, one that is not, and a label on nothing."""
    signal = flat(4 * DAY, 5 * MINUTE, 100).changed(day(2, 6), MINUTE, 900).changed(day(4, 9), MINUTE, -9000)
    label = signal.during(day(2, 6) - 10 * MINUTE, HOUR) | signal.during(day(3), HOUR)
    return write_csv(tmp_path / "cpu.csv", signal, label=label.astype(int))


def test_evaluate_counts_hits_false_pages_and_delay(labelled):
    figures = json.loads(command("evaluate", labelled, "--json").stdout)

    wanted = {"incidents": 2, "hits": 1, "false_pages": 1, "f1": 0.5, "median_delay_seconds": 600, "pages": 2}
    assert figures.items() >= wanted.items()
    assert figures["pages_per_week"] == pytest.approx(3.5, rel=0.01)
    assert "2024-01-03 00:00    cpu" in command("evaluate", labelled).stdout


def test_a_sweep_has_a_row_for_each_sensitivity(tmp_path):
    signal = flat(10 * DAY, 5 * MINUTE).noisy(2)
    for number in range(3, 11):
        signal = signal.changed(day(number, number), MINUTE, 100 + 2.5 * number)
    path = write_csv(tmp_path / "cpu.csv", signal, label=(signal.value > 107).astype(int))

    rows = list(map(json.loads, command("evaluate", path, "--sweep", "--json").stdout.splitlines()))

    assert [row["sensitivity"] for row in rows] == [0.5, 0.7, 1, 1.4, 2]
    assert rows[0]["pages"] < rows[-1]["pages"]
    best = max(row["f1"] for row in rows)
    named = command("evaluate", path, "--sweep").stdout.partition("highest at --sensitivity ")[2].split()[0]
    assert {row["sensitivity"]: row["f1"] for row in rows}[float(named.rstrip("."))] == best


def test_each_series_of_a_long_file_is_judged_by_its_own_labels():
    rows = [
        f"{1_700_000_000 + 60 * i},{name},{900 if i == 500 else 1},{int(i == 500 and name == 'a')}"
        for i in range(600)
        for name in "ab"
    ]
    printed = command("evaluate", "-", "--json", input="\n".join(["time,name,value,label", *rows])).stdout

    assert json.loads(printed).items() >= {"incidents": 1, "hits": 1, "false_pages": 1}.items()


def test_without_labels_it_gives_pages_a_week_and_the_noisiest_series(tmp_path):
    signal = flat(7 * DAY + MINUTE, 15 * MINUTE).changed(day(3), MINUTE, 900)

    printed = command("evaluate", write_csv(tmp_path / "cpu.csv", signal)).stdout

    table = [line.split() for line in printed.splitlines()]
    assert "no `label` column" in printed
    assert ["1", "1", "1.0"] in table
    assert table[-2:] == [["Pages", "Noisiest", "series"], ["1", "cpu"]]


def test_the_benchmark_scores_each_ablation_and_peer(labelled):
    _, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in table_lines([labelled.parent], Settings())
    )

    f1 = {name: float(figure) for name, figure, _ in rows}
    assert len(f1) == 7
    assert f1["Monitor"] == f1["3-sigma rule"] == 0.5
