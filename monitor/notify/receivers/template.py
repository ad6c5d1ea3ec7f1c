"""Webhook bodies of the user's own shape.

A template is a JSON tree whose strings hold placeholders. Values are put into the tree, and the tree
is encoded afterwards, so no label can change the body's structure or be expanded in its turn.
"""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from monitor.config.alerts import LABEL, PLACEHOLDER
from monitor.notify.notification import Notification

_LINES = 10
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
}


def render(node: Any, notification: Notification) -> Any:
    match node:
        case dict():
            return {key: render(child, notification) for key, child in node.items()}
        case list():
            return [render(child, notification) for child in node]
        case str() if alone := PLACEHOLDER.fullmatch(node):
            return _value(alone, notification)
        case str():
            return PLACEHOLDER.sub(lambda found: _as_text(_value(found, notification)), node)
    return node


def _value(found: re.Match[str], notification: Notification) -> Any:
    is_escaped, name = found.groups()
    if is_escaped:
        return found[0][1:]
    if name in _FIELDS:
        return msgspec.to_builtins(_FIELDS[name](notification))
    if name.startswith(LABEL):
        return notification.events[0].labels.get(name.removeprefix(LABEL), "")
    return msgspec.to_builtins(getattr(notification.events[0], name.removeprefix("alert.")))


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
