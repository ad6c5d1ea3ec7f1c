"""Series identity. A series is known everywhere by its key, such as `cpu{host="a"}`.

Keys are canonical (labels sorted, empty ones dropped) and reversible for any text: a backslash
escapes whatever would otherwise be syntax.
"""

import re
from collections.abc import Container, Iterable, Mapping
from hashlib import blake2b

_IN_NAME = re.compile(r"[\\{]")
_IN_LABEL = re.compile(r"[\\=]")
_IN_VALUE = re.compile(r'[\\"]')
_NAME = re.compile(r"(?:[^\\{]|\\.)*+", re.DOTALL)
_PAIR = re.compile(r'[{,]((?:[^\\=]|\\.)*+)="((?:[^\\"]|\\.)*+)"', re.DOTALL)
_PLAIN_PAIR = re.compile(r'[{,]([^=]*+)="([^"]*+)"')
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_VALID = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")
_INVALID_CHARACTER = re.compile(r"[^a-zA-Z0-9_]")


def _escaped(special: re.Pattern[str], text: str) -> str:
    return special.sub(r"\\\g<0>", text) if special.search(text) else text


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def series_key(name: str, labels: Mapping[str, str] | None = None) -> str:
    given = sorted(pair for pair in (labels or {}).items() if pair[1])
    pairs = ",".join(f'{_escaped(_IN_LABEL, label)}="{_escaped(_IN_VALUE, value)}"' for label, value in given)
    name = _escaped(_IN_NAME, name)
    return f"{name}{{{pairs}}}" if pairs else name


def split_key(key: str) -> tuple[str, dict[str, str]]:
    """The name and labels that `series_key` was given."""
    if "\\" not in key:
        plain = key.partition("{")[0]
        return plain, dict(_PLAIN_PAIR.findall(key, len(plain)))
    name = _NAME.match(key)
    assert name is not None  # the pattern also matches nothing
    return _plain(name[0]), {_plain(label): _plain(value) for label, value in _PAIR.findall(key, name.end())}


def label_values(keys: Iterable[str], label: str) -> list[str]:
    """One label of many keys, without splitting them. `__name__` is the name; a missing label is empty."""
    name, value = r"(?:[^\\{]++|\\.)*+", r'(?:[^\\"]++|\\.)*+'
    wanted = re.escape(_escaped(_IN_LABEL, label))
    others = rf'(?:[{{,](?!{wanted}=)(?:[^\\=]++|\\.)*+="{value}")*+'
    pattern = f"({name})" if label == "__name__" else f'{name}{others}[{{,]{wanted}="({value})'
    found = [match[1] if match else "" for match in map(re.compile(pattern, re.DOTALL).match, keys)]
    return [_plain(text) if "\\" in text else text for text in found]


def prometheus_labels(labels: Mapping[str, str], reserved: Container[str]) -> dict[str, str]:
    """The same values under valid names. A name that is reserved or taken gains `exported_` until free.

    No label is lost, but two series can come out alike: `{a.b="1"}` and `{a_b="1"}`.
    """

    def usable(name: str) -> bool:
        return name not in reserved and _VALID.fullmatch(name) is not None

    renamed = {label: value for label, value in labels.items() if usable(label)}
    if len(renamed) < len(labels):
        for label in sorted(labels.keys() - renamed.keys()):
            name = _INVALID_CHARACTER.sub("_", label)
            while name in renamed or not usable(name):
                name = f"exported_{name}"
            renamed[name] = labels[label]
    return renamed


def stable_hash(text: str, size: int) -> bytes:
    return blake2b(text.encode(), digest_size=size).digest()
