"""Numbers as spreadsheets and Grafana display them: `1.234,5`, `1,234.5`, `35 ms`, `12%`."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

MISSING = frozenset(
    {"", "-", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "null", "NULL", "None", "undefined", "#N/A"}
)
"""The spellings of "no value" in a column of numbers."""

_WORDS = {"true": 1.0, "false": 0.0}
_WORDS |= {sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")}
_NUMBER = re.compile(r"([-+]?)[$€£]? ?([.,]?\d(?:[\d.,]|[ '](?=\d{3}))*)([eE][-+]?\d+)? ?(\D*)")
_DEBIT = re.compile(r"[$€£]? ?\((.+)\)|(.*\d)-")
"""A negative number as accountants write it."""
_WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?")
_WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?")

_PREFIXES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_PREFIXES |= {f"{letter}i": 1024.0 ** (power + 1) for power, letter in enumerate("KMGTP")}
_COUNTED = ("", "B", "b", "B/s", "b/s", "Bs", "bps", "Hz", "W", "V", "ops", "iops", "rps")
_RATES = ("req/s", "ops/s", "io/s", "p/s", "c/s", "rd/s", "wr/s")
_UNITS = {prefix + unit: size for prefix, size in _PREFIXES.items() for unit in _COUNTED + _RATES}
_UNITS |= {"Mil": 1e6, "Bil": 1e9, "Tri": 1e12, "%": 1.0, "°C": 1.0, "°F": 1.0, "€": 1.0, "$": 1.0}
_UNITS |= {"ns": 1e-9, "\N{GREEK SMALL LETTER MU}s": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_UNITS |= {"min": 60.0, "mins": 60.0, "hour": 3600.0, "hours": 3600.0, "day": 86400.0, "days": 86400.0}


def read_numbers(cells: Sequence[str], mark: str | None) -> NDArray[np.float64]:
    """The numbers in one column's cells, in base units; NaN for a cell that is not one.

    Raises ValueError if neither the cells nor the file's decimal `mark` tell what a comma means.
    """
    plain = [unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-") for cell in cells]
    plain = [f"-{debit[1] or debit[2]}" if (debit := _DEBIT.fullmatch(cell)) else cell for cell in plain]
    values = np.array([_WORDS.get(cell.lower(), np.nan) for cell in plain], np.float64)
    found = {
        i: (match[1], match[2].replace(" ", "").replace("'", ""), match[3] or "", _UNITS[unit])
        for i, match in enumerate(map(_NUMBER.fullmatch, plain))
        if match and (unit := match[4].replace(" ", "")) in _UNITS
    }
    comma = _has_decimal_comma([digits for _, digits, _, _ in found.values()], mark)
    for i, (sign, digits, exponent, size) in found.items():
        if (_WITH_COMMA if comma else _WITH_POINT).fullmatch(digits):
            digits = digits.replace(".", "").replace(",", ".") if comma else digits.replace(",", "")
            values[i] = float(sign + digits + exponent) * size
    return values


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """A file's decimal mark, judged by some of its cells. None if a comma in it could mean either."""
    unsigned = (cell.lstrip("-") for cell in cells if "," in cell)
    commas = list(filter(_WITH_COMMA.fullmatch, unsigned))
    if commas and (separator == ";" or not all(map(_WITH_POINT.fullmatch, commas))):
        return ","
    return "." if separator == "," else None


def _has_decimal_comma(numbers: list[str], mark: str | None) -> bool:
    example = next((digits for digits in numbers if "," in digits), None)
    if example is None and mark != ",":
        return False
    lead = sum(bool(_WITH_COMMA.fullmatch(n)) - bool(_WITH_POINT.fullmatch(n)) for n in numbers)
    if lead == 0 and mark is None:
        raise ValueError(f"the comma in {example!r} may mark decimals or thousands; export plain numbers")
    return lead > 0 if lead else mark == ","
