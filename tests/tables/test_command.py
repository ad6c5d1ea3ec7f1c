"""`monitor outliers`."""

import csv
import io
import subprocess
import sys

import pytest
from click.testing import CliRunner

from monitor.cli import main
from monitor.tables import METHODS
from tests.detectors.naive import WORKED_EXAMPLE

EXAMPLE = "point,x,y\n" + "".join(f"{name},{x},{y}\n" for name, (x, y, _) in WORKED_EXAMPLE.items())


def run(text, *arguments):
    return CliRunner().invoke(main, ["outliers", "-", *arguments], input=text, catch_exceptions=False)


def rows_of(output):
    return list(csv.DictReader(io.StringIO(output, newline="")))


def test_the_worked_example(tmp_path):
    (tmp_path / "points.csv").write_text(EXAMPLE)
    command = [sys.executable, "-m", "monitor", "outliers", tmp_path / "points.csv"]
    done = subprocess.run([*command, "--method", "lof", "--neighbors", "4"], capture_output=True, text=True)
    rows = rows_of(done.stdout)
    assert list(rows[0]) == ["point", "x", "y", "score", "outlier"]
    scores = {row["point"]: float(row["score"]) for row in rows}
    assert scores == pytest.approx({name: known[2] for name, known in WORKED_EXAMPLE.items()}, abs=5e-7)
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    assert [row["outlier"] for row in rows] == ["1"] + ["0"] * 16
    assert done.stderr.endswith("1 of 17 rows flagged by lof\n")


@pytest.mark.parametrize("method", [name for name in METHODS if name != "cube"])
def test_each_method_ranks_the_far_point_first(method):
    first = rows_of(run(EXAMPLE, "--method", method).stdout)[0]
    assert (first["point"], first["outlier"]) == ("l", "1")


def test_the_cube_names_its_cell_as_the_labels_were_written():
    lines = [f"0{code},{day},{code + day + 50 * (code == day == 2)}" for code in range(4) for day in range(5)]
    output = run("\n".join(["=code,Day,sales", *lines]), "--method", "cube", "--labels", "=code,day").stdout
    assert rows_of(output)[0]["cell"] == "'=code=02, Day=2"


def test_cells_are_kept_as_written_and_formulas_are_defused():
    result = run(
        "zip,+size,note,score\n"
        '007,-1.50,"a, ""b""\rc",1\n'
        "010,2e0,=HYPERLINK(1),2\n"
        "011,n/a,@x,3\n"
        "012,=1+1,é,4\n"
        "013,3,-,5\n"
        "014,900,,6\n",
        *("--method", "boxplot", "--columns", "+size"),
    )
    rows = rows_of(result.stdout_bytes.decode())
    assert list(rows[0]) == ["zip", "'+size", "note", "input_score", "score", "outlier"]
    assert [list(row.values())[:3] for row in rows] == [
        ["014", "900", ""],
        ["007", "-1.50", 'a, "b"\rc'],
        ["010", "2e0", "'=HYPERLINK(1)"],
        ["013", "3", "-"],
        ["011", "n/a", "'@x"],
        ["012", "'=1+1", "é"],
    ]
    assert (rows[-1]["score"], rows[-1]["outlier"]) == ("", "")
    assert "2 of 6 rows have missing cells" in result.stderr
    assert "such as '=1+1'" in result.stderr


def test_a_spreadsheets_export_and_an_index_from_pandas_give_the_same_scores():
    def scores(text):
        return [row["score"] for row in rows_of(run(text).stdout)]

    exported = "Survey\n\nPoint;X;Y\r\n" + "".join(
        f"{n};{x},0;{y}\r\n" for n, (x, y, _) in WORKED_EXAMPLE.items()
    )
    indexed = "".join(f"{i or ''},{line}\n" for i, line in enumerate(EXAMPLE.splitlines()))
    assert scores(exported) == scores(indexed) == scores(EXAMPLE) != []


def test_an_option_of_another_method_is_pointed_out():
    assert (
        "boxplot makes no use of `neighbors`"
        in run(EXAMPLE, "--method", "boxplot", "--neighbors", "4").stderr
    )


def test_a_fault_is_one_line_and_prints_no_table():
    result = run(EXAMPLE, "--columns", "x,z")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr == "Error: standard input: there is no column 'z'; there are 'point', 'x', 'y'\n"
