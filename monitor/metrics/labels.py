"""A series' labels as Prometheus sees them: valid names, and no two series alike."""

import re
from collections import Counter

from monitor.core.hashing import stable_hash
from monitor.core.label_names import prometheus_labels
from monitor.core.series import split_key

HASH_LABEL = "series_hash"
_OURS = frozenset({"metric", "detector", HASH_LABEL, "le", "quantile"})
_SET_BY_SCRAPER = ("job", "instance")
_ORDINARY = re.compile(
    rf'([^{{"\\\n]*+)\{{((?:(?!__|exported_|(?:{"|".join(_OURS)})=)[a-zA-Z_]\w*+="[^"\\\n]*+",?)++)\}}',
    re.ASCII,
)
"""A key whose labels Prometheus can take as they are written."""


def render(key: str) -> bytes:
    """What stands between a sample's braces."""
    if parts := _ORDINARY.fullmatch(key):
        return f'metric="{parts[1]}",{parts[2]}'.encode()
    name, labels = split_key(key)
    exported = prometheus_labels(labels, _OURS)
    text = ",".join(
        f'{label}="{_escaped(value)}"' for label, value in (("metric", name), *sorted(exported.items()))
    )
    rendered = text.encode()
    # A scraper renames `job` to `exported_job`, where it could meet another series' label of that name.
    if any(f"exported_{label}" in exported and label not in exported for label in _SET_BY_SCRAPER):
        return _hashed(key, rendered)
    return rendered


def told_apart(keys: list[str], rendered: list[bytes]) -> list[bytes]:
    """Where renaming has made series alike, those that were renamed get a label that tells them apart."""
    if len(set(rendered)) == len(rendered):
        return rendered
    counts = Counter(rendered)
    return [
        _hashed(key, text) if counts[text] > 1 and _was_renamed(key) else text
        for key, text in zip(keys, rendered, strict=True)
    ]


def _was_renamed(key: str) -> bool:
    labels = split_key(key)[1]
    return prometheus_labels(labels, _OURS) != labels


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def _hashed(key: str, rendered: bytes) -> bytes:
    digest = stable_hash(key, 8).hex()
    return rendered + f',{HASH_LABEL}="{digest}"'.encode()
