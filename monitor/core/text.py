"""Users' text in messages, and in CSV that a spreadsheet must show and not run."""

import re
from collections.abc import Sequence
from functools import lru_cache

_LONGEST_NAME = 60
_PREFIXES = {"M": 1e6, "G": 1e9, "T": 1e12}
_FORMULA_STARTS = ("=", "+", "-", "@")
_SPECIAL = '",\r\n'
_NEEDS_QUOTES = re.compile(f"[{_SPECIAL}]")


def printable(text: str) -> str:
    """Control characters are spelled out, so that text can neither drive a terminal nor pose as a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def clip(text: str, length: int) -> str:
    """One line of at most `length` characters, so that a label cannot pose as a line of ours."""
    text = text if len(text) <= length else text[: length - 1] + "…"
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def listed(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:_LONGEST_NAME]) for name in names[:most]) + more


def figures(*numbers: float) -> list[str]:
    """With three digits, or as many more as it takes to tell the numbers apart."""
    for digits in range(3, 17):
        texts = [_figure(f"{number:.{digits}g}", digits) for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts


@lru_cache(maxsize=8192)
def _figure(rounded: str, digits: int) -> str:
    number, digits = float(rounded), max(digits, 12)
    for prefix, size in _PREFIXES.items():
        if size <= abs(number) < 1000 * size:
            return f"{number / size:.{digits}g}{prefix}"
    return f"{number:,.{digits}g}"


def safe_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky else text


def quoted(cells: list[str]) -> list[str]:
    together = "".join(cells)
    if not any(character in together for character in _SPECIAL):
        return cells
    return ['"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells]
