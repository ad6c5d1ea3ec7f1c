"""The compiled reader of CSV against the standard library's."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.files.cells import Cells

EVERY = slice(None)


@settings(max_examples=1000, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*',,,""\n\r aé', "12345678", "\r\n"]), max_size=30).map("".join))
def test_any_text_is_cut_as_the_csv_module_cuts_it(text):
    *rows, end = filter(None, csv.reader(io.StringIO(text + "\n|", newline=""), skipinitialspace=True))
    if end != ["|"]:
        with pytest.raises(ValueError, match="a quote is never closed"):
            Cells(text.encode(), 0, ",", 31)
        return
    cells = Cells(text.encode(), 0, ",", 31)
    for column in range(4):
        expected = [row[column] if column < len(row) else "" for row in rows]
        codes, words = cells.coded(column)
        assert cells.written(column, EVERY) == [words[code] for code in codes] == expected
        assert words == list(dict.fromkeys(expected))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-1e300, 1e300) | st.floats(-1e6, 1e6), min_size=1, max_size=20),
    st.sampled_from(["", ".0f", ".3f", ".9f", ".4E"]),
    st.sampled_from(".,"),
)
def test_numbers_are_those_that_python_reads(numbers, style, mark):
    written = ["NaN", *(format(number, style) for number in numbers)]
    values = Cells("\n".join(written).replace(".", mark).encode(), 0, ";", 1).numbers(0, mark)
    np.testing.assert_array_equal(values, list(map(float, written)))


@pytest.mark.parametrize("cell", ["1,5", "1.2.3", "1 000", "1-2", "--1", "5 ms", "x", "[1],2", "1e999"])
def test_a_column_with_anything_else_is_not_plain(cell):
    assert Cells(f"1\nNA\n{cell}\n".encode(), 0, ";", 1).numbers(0, ".") is None


def test_many_distinct_cells_keep_their_own_numbers():
    words = [f"host-{n * 7919 % 50_000}.example.com" for n in range(100_000)]
    codes, distinct = Cells("\n".join(words).encode(), 0, ",", 1).coded(0)
    assert distinct == words[:50_000] and codes.tolist() == 2 * list(range(50_000))


def test_tabs_and_empty_lines_take_no_room_in_a_wide_table():
    row = "\t".join(["1.5"] * 200_000)
    cells = Cells((row + "\r\n" * 10**6 + row).encode(), 0, "\t", 200_000)
    assert cells.numbers(199_999, ".").tolist() == [1.5, 1.5]
