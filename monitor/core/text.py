"""Users' text in messages."""

from collections.abc import Sequence

_LONGEST_NAME = 60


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
