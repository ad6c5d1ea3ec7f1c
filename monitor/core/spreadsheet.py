"""Writing users' text into CSV so that a spreadsheet shows it and does not run it."""

_FORMULA_STARTS = ("=", "+", "-", "@")


def safe_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky else text
