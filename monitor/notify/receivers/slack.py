"""Slack's incoming webhooks."""

from typing import Any
from urllib.parse import quote

import msgspec

from monitor.config.alerts import Slack
from monitor.core.events import Event
from monitor.notify.notification import Notification, clip
from monitor.notify.receivers.http import HttpSender

_LISTED = 10
_SECTION_LENGTH = 3000
_LINK_LENGTH = 1400
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_ICONS = {"critical": "🔴", "warning": "🟠", "info": "🔵"}


class SlackSender(HttpSender[Slack]):
    """Users' text goes in plain-text objects, where no markup, link or mention is read."""

    spacing = 1.0
    divisible = False

    def send(self, notification: Notification) -> None:
        listed = notification.ranked[:_LISTED]
        title = f"{_icon(listed[0])} {notification.title}"
        blocks = [_section(title)]
        for event in listed:
            if len(listed) > 1:
                blocks.append(_section(f"{_icon(event)} {notification.line(event)}"))
            blocks.append(_details(event))
        blocks += map(_section, notification.footer(_LISTED))
        message = {"text": _escaped(title), "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
        self.post(msgspec.json.encode(message))


def _icon(event: Event) -> str:
    return "✅" if event.status == "resolved" else _ICONS[event.severity]


def _escaped(text: str) -> str:
    escaped = clip(text, _SECTION_LENGTH).translate(_ESCAPES)
    if len(escaped) <= _SECTION_LENGTH:
        return escaped
    head, _, tail = escaped[: _SECTION_LENGTH - 1].rpartition("&")
    return (f"{head}&{tail}" if ";" in tail else head) + "…"  # never half an escape


def _section(text: str) -> dict[str, Any]:
    return {"type": "section", "text": {"type": "plain_text", "text": _escaped(text), "emoji": False}}


def _details(event: Event) -> dict[str, Any]:
    parts = [event.severity, f"since {event.starts_at:%Y-%m-%d %H:%M} UTC"]
    for label, url in [("chart", event.url), ("runbook", event.runbook)]:
        target = quote(url or "", safe="%/:?#[]@!$&'()*+,;=").translate(_ESCAPES)
        if target.startswith(("http://", "https://")) and len(target) <= _LINK_LENGTH:
            parts.append(f"<{target}|{label}>")
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": " · ".join(parts), "verbatim": True}]}
