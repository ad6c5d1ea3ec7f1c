"""The kinds of value that settings are made of."""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
import yaml

from monitor.core.clock import parse_duration
from monitor.core.matcher import AnyOf, Matcher


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A block of settings. Check its fields in `__post_init__` and raise ValueError."""


class Duration(int):
    """Milliseconds, written like `90s` or `1h30m`."""


class Secret:
    """Text that never shows in logs or errors. Written as itself, `{env: NAME}` or `{file: PATH}`."""

    def __init__(self, text: str) -> None:
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "<secret>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other._text == self._text

    def __hash__(self) -> int:
        return hash(self._text)


UNREAD = Secret("https://unread.invalid/")
"""Stands in for a secret that is not at hand, where nothing will be connected to."""


def _secret(written: Any) -> Secret:
    match written:
        case str():
            return Secret(written)
        case {"env": str(name)} if len(written) == 1:
            if not os.environ.get(name):
                raise ValueError(f"the environment variable {name} is not set")
            return Secret(os.environ[name])
        case {"file": str(path)} if len(written) == 1:
            try:
                return Secret(Path(path).read_text(encoding="utf-8").strip())
            except OSError as error:
                raise ValueError(f"cannot read {path}: {error.strerror}") from None
    raise ValueError("a secret is quoted text, {env: NAME} or {file: PATH}")


def _zone(written: Any) -> ZoneInfo:
    try:
        return ZoneInfo(str(written))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"unknown time zone {written!r}; write it like Europe/Berlin") from None


_READERS: dict[type, Callable[[Any], Any]] = {
    Duration: lambda written: Duration(parse_duration(str(written))),
    Matcher: lambda written: AnyOf([*map(str, written)]) if type(written) is list else Matcher(str(written)),
    Path: lambda written: Path(str(written)).expanduser(),
    Secret: _secret,
    ZoneInfo: _zone,
}


def read_value(kind: type, written: Any) -> Any:
    """msgspec's hook for the types above."""
    if written is None:
        raise ValueError("a value is missing")
    return written if isinstance(written, kind) else _READERS[kind](written)


def read_offline(kind: type, written: Any) -> Any:
    """The same, but a secret that is kept elsewhere is not read."""
    match written:
        case {"env": str()} | {"file": str()} if kind is Secret and len(written) == 1:
            return UNREAD
    return read_value(kind, written)


def repeated(names: Sequence[str]) -> str | None:
    return next((name for name in names if names.count(name) > 1), None)


def one_line(setting: Any) -> str:
    """Plain values as YAML, ready to be pasted after a key."""
    plain = msgspec.json.decode(msgspec.json.encode([setting]))
    return yaml.safe_dump(plain, default_flow_style=True, sort_keys=False, width=math.inf)[1:-2]
