"""Files of messages as people and tools save them."""

import json
import math

import pytest

from monitor.backtest.inputs import Reader
from monitor.backtest.operators import read_script
from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from tests.support.shaping import START, rows_of

POINTS = [{"name": "cpu", "timestamp": START + n * 1000, "value": n} for n in range(3)]
SPREAD = json.dumps(POINTS, indent=1)


def read(text, folder):
    (folder / "dump").write_text(text, newline="")
    return [row for row in rows_of(Reader(Settings()).read(folder / "dump").points) if not math.isnan(row[2])]


@pytest.mark.parametrize(
    "text",
    [
        SPREAD.replace("\n", "\r") + "\r",
        json.dumps([*POINTS, POINTS[0] | {"value": math.nan}], indent=1),
        "\n".join(json.dumps(point, indent=2) for point in POINTS),
        "\N{ZERO WIDTH NO-BREAK SPACE}" + "\r\n\r\n".join(map(json.dumps, POINTS)),
        "\n".join(json.dumps([point]) for point in POINTS),
        "".join(f"cpu {point['value']} {point['timestamp']}\r" for point in POINTS),
    ],
)
def test_other_layouts_give_the_same_points(text, tmp_path):
    assert read(text, tmp_path) == [("cpu", START + n * 1000, n) for n in range(3)]


def test_a_fault_in_json_on_many_lines_is_named_by_its_own_line(tmp_path):
    with pytest.raises(MonitorError, match="line 10: it is not JSON"):
        read(SPREAD.replace('"value": 1', '"value": one'), tmp_path)


def test_a_verdict_may_be_in_any_letter_case(tmp_path):
    (path := tmp_path / "verdicts").write_text('{"series": "cpu", "at": 1700000000, "verdict": " Wrong"}')
    assert read_script(path, None).lines[0].verdict == "wrong"
    path.write_text('{"series": "cpu", "at": 1700000000, "verdict": "bad"}')
    with pytest.raises(MonitorError, match=r"line 1: the verdict 'bad' is not one of .*useful"):
        read_script(path, None)
