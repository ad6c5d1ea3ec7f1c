"""Writing users' text into CSV so that a spreadsheet shows it and does not run it."""

import re

_FORMULA_STARTS = ("=", "+", "-", "@")
_SPECIAL = '",\r\n'
_NEEDS_QUOTES = re.compile(f"[{_SPECIAL}]")


def safe_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky else text


def quoted(cells: list[str]) -> list[str]:
    together = "".join(cells)
    if not any(character in together for character in _SPECIAL):
        return cells
    return ['"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells]
