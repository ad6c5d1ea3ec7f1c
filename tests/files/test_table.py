import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.limits import Limits
from monitor.core.errors import MonitorError
from monitor.files.opening import opened
from monitor.files.table import parse_tables

CLEAN = "host,load,hits\na,1234.5,1000\nb,0.25,7\nc,-3,25000\n"
COLUMNS = {"host": ["a", "b", "c"], "load": [1234.5, 0.25, -3], "hits": [1000, 7, 25000]}


def parse(content, text=()):
    return next(parse_tables([content.encode()], "t.csv", lambda names: text))


def read_table(path, **limits):
    with opened(path, Limits(**limits)) as file:
        return next(parse_tables([file.read()], str(path)))


def columns(table):
    return {name: table.frame[name].tolist() for name in table.frame}


SAVED_AS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "empty rows": CLEAN.replace("\nb", "\n\n,,\n  \nb") + ",,\n\n",
    "title": "Load by host, März\n\n" + CLEAN,
    "export details": "Exported,2024-03-04,\nBy,ops,\n,,\n" + CLEAN,
    "units row": CLEAN.replace("hits\n", "hits\n,%,count\n"),
    "group row": ",Figures,\n" + CLEAN,
    "totals": CLEAN + "Total,1231.75,26007\n",
    "thousands commas": 'host,load,hits\na,"1,234.5","1,000"\nb,0.25,7\nc,-3,"25,000"\n',
    "negatives in brackets": CLEAN.replace("-3", "(3)"),
    "trailing minus": CLEAN.replace("-3", "3-"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'host,load,hits\na,"1234,5",1000\nb,"0,25",7\nc,-3,25000\n',
    "thousands points": "host;load;hits\na;1.234,5;1.000\nb;0,25;7\nc;-3;25.000\n",
    "thousands spaces": "host;load;hits\na;1\u00a0234,5;1 000\nb;0,25;7\nc;\u22123;25 000\n",
    "Grafana's units": "host,load,hits\na,1234.5 s,1 K\nb,250 ms,7\nc,-3 s,25 K\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(form):
    assert columns(parse(SAVED_AS[form])) == COLUMNS


def test_gzip_is_told_by_its_content(tmp_path):
    (tmp_path / "t").write_bytes(gzip.compress(CLEAN.encode()))
    assert columns(read_table(tmp_path / "t")) == COLUMNS


def test_a_cell_that_is_no_number_is_reported_and_the_rest_are_kept():
    table = parse("n\n1\n#DIV/0!\nn/a\n4\n")
    np.testing.assert_array_equal(table.frame["n"], [1, np.nan, np.nan, 4])
    assert table.unreadable == {"n": 1}
    assert "'#DIV/0!'" in table.notes[0]


def test_infinities_are_read_as_java_writes_them():
    assert columns(parse("n\n1\n-Infinity\n2e3\nInf\n")) == {"n": [1, -np.inf, 2000, np.inf]}
    assert columns(parse("n\n1 s\n-Infinity\n")) == {"n": [1, -np.inf]}


def test_thousands_points_that_come_late_in_a_long_file_are_read():
    table = parse("a;b\n" + "1,125;7\n" * 300_000 + "1.234,5;1.000\n")
    assert table.frame.iloc[[0, -1]].to_numpy().tolist() == [[1.125, 7], [1234.5, 1000]]


def test_text_that_looks_like_numbers_only_late_in_a_long_file_keeps_its_spelling():
    table = parse("host,n\n" + "web,1\n" * 300 + "007,1\n" * 600_000, text=["host"])
    assert set(table.frame["host"]) == {"web", "007"}


def test_a_first_row_without_numbers_is_data_all_the_same():
    for cell in ("", "n/a", "#DIV/0!", "about 5"):
        assert parse(CLEAN.replace("1234.5,1000", f"{cell},{cell}")).frame["host"].tolist() == ["a", "b", "c"]


def test_text_columns_keep_their_spelling():
    table = parse("code,country,n\n007,NA,1.50\n200,DE,2\n", text=["code"])
    assert columns(table) == {"code": ["007", "200"], "country": ["NA", "DE"], "n": [1.5, 2]}
    assert table.written()["n"].tolist() == ["1.50", "2"]


def test_columns_without_a_name_or_with_the_same_one_are_all_kept():
    assert list(parse(",x,x\n0,1,2\n").frame) == ["column1", "x", "x 2"]
    assert columns(parse("5,6\n7,8\n")) == {"column1": [5, 7], "column2": [6, 8]}
    assert columns(parse("0,1\n7.5,8\n")) == {"0": [7.5], "1": [8]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "t.csv is empty"),
        (b"a,b\n", "t.csv has no rows of data"),
        (b"title\n\na,b\n1,2\n3,4\n5,6,7\n8,9\n", "t.csv, line 6: 3 cells, not 2"),
        (b'a,b\n1,2\n3,4\n"5,6\n', "line 4: a quote is never closed"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8 text"),
        (b"a\tb\n1\t1,234\n2\t5,678\n", "the comma in '1,234' may mark decimals or thousands"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut-off gzip"),
        (gzip.compress(b"1,2\n" * 10**4), "more than 1,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(MonitorError, match=message):
        read_table(tmp_path / "t.csv", file_bytes=1000)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.text(',;\t"|\n x', max_size=6).map("a{}z".format), st.floats(allow_nan=False)),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back_exactly(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("name", "number"), *rows])
    assert list(zip(*columns(parse(text.getvalue())).values(), strict=True)) == rows


@pytest.mark.parametrize("debit", ["(1.5)", "1.5-", "($1.5)", "$(1.5)"])
@pytest.mark.parametrize("position", [0, 500])
def test_negatives_as_accountants_write_them(debit, position):
    cells = [debit if row == position else "2.5" for row in range(501)]
    content = "n,value\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))

    values = parse(content).frame["value"].tolist()

    assert values == [-1.5 if cell == debit else 2.5 for cell in cells]
