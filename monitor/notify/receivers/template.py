"""Webhook bodies of the user's own shape.

A template is a JSON tree whose strings hold placeholders. Values are put into the tree, and the tree
is encoded afterwards, so no label can change the body's structure or be expanded in its turn.
"""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from monitor.config.alerts import PLACEHOLDER, placeholders
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.notify.notification import Notification

_LINES = 10
_LABEL = "alert.labels."
_FIELDS: dict[str, Callable[[Notification], Any]] = {
    "id": lambda notification: notification.id,
    "title": lambda notification: notification.title,
    "text": lambda notification: "\n".join(
        [notification.title, *notification.text(_LINES * (10 if notification.digest else 1))]
    ),
    "status": lambda n: "digest" if n.digest else n.ranked[0].ranked[0].status,
    "severity": lambda n: "info" if n.digest else n.ranked[0].severity,
    "url": lambda n: (n.digest.problems if n.digest else n.ranked)[0].url,
    "count": lambda n: len(n.digest.problems) if n.digest else len({event.id for event in n.events}),
    "problems": lambda n: n.digest.problems if n.digest else n.problems,
    "alerts": lambda notification: notification.events,
    "alert": lambda notification: notification.events[0],
} | {
    f"alert.{field}": lambda notification, field=field: getattr(notification.events[0], field)
    for field in Event.__struct_fields__
}


class Template:
    def __init__(self, tree: Any, receiver: str) -> None:
        self._tree = tree
        names = placeholders(tree)
        for name in sorted(names - _FIELDS.keys()):
            if not name.startswith(_LABEL):
                known = ", ".join(field for field in _FIELDS if not field.startswith("alert."))
                raise MonitorError(
                    f"receiver `{receiver}`: the template's ${{{name}}} is unknown; "
                    f"there are {known}, alert.FIELD and {_LABEL}NAME"
                )
        self.per_alert = any(name.partition(".")[0] == "alert" for name in names)
        self.lists_alerts = "alerts" in names

    def render(self, notification: Notification) -> Any:
        def value(found: re.Match[str]) -> Any:
            if found[1]:
                return found[0][1:]
            if found[2].startswith(_LABEL):
                return notification.events[0].labels.get(found[2].removeprefix(_LABEL), "")
            return msgspec.to_builtins(_FIELDS[found[2]](notification))

        def fill(node: Any) -> Any:
            match node:
                case dict():
                    return {key: fill(child) for key, child in node.items()}
                case list():
                    return [fill(child) for child in node]
                case str() if alone := PLACEHOLDER.fullmatch(node):
                    return value(alone)
                case str():
                    return PLACEHOLDER.sub(lambda found: _as_text(value(found)), node)
            return node

        return fill(self._tree)


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
