"""Label names that Prometheus and Alertmanager accept."""

import re
from collections.abc import Container, Mapping

_VALID = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")
_INVALID_CHARACTER = re.compile(r"[^a-zA-Z0-9_]")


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
