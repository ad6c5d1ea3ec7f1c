"""Microsoft Teams, through a Workflows webhook that posts an Adaptive Card."""

from typing import Any

import msgspec

from monitor.config.alerts import Teams
from monitor.core.text import clip
from monitor.notify.notification import Notification
from monitor.notify.receivers.http import HttpSender, safe_link, safe_links

_LISTED = 10
_IN_A_DIGEST = 100
_LINE_LENGTH = 500
_MOST_BYTES = 26_000
"""Teams takes about 28 KB."""
_OPEN = {"type": "Action.OpenUrl"}
_COLORS = {"critical": "Attention", "warning": "Warning", "info": "Accent"}


class TeamsSender(HttpSender[Teams]):
    """Users' text goes in text runs, where no Markdown, link or mention is read."""

    spacing = 12.0
    """The Workflows bot may post 25 times in 5 minutes."""
    burst = 5

    def send(self, notification: Notification) -> None:
        most = _IN_A_DIGEST if notification.digest else _LISTED
        while len(body := msgspec.json.encode(_message(notification, most))) > _MOST_BYTES and most:
            most = most * 3 // 4
        self.post(msgspec.Raw(body))


def _message(notification: Notification, most: int) -> dict[str, Any]:
    first = notification.ranked[0] if notification.reports else None
    color = "Default" if not first else "Good" if first.over else _COLORS[first.severity]
    body = [_text(notification.title, weight="Bolder", size="Medium", color=color)]
    body += [_text(notification.only.byline, isSubtle=True)] if notification.only else []
    links = safe_links(notification.only.links if notification.only else {})
    for line, url in notification.lines(most):
        link = safe_link(url)
        body.append(_text(line, selectAction=_OPEN | {"url": link}) if link else _text(line))
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": body,
        "actions": [_OPEN | {"title": title, "url": url} for title, url in links.items()],
        "msteams": {"width": "Full"},
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _text(text: str, **style: Any) -> dict[str, Any]:
    # Even in a text run, `{{DATE(...)}}` would be evaluated.
    plain = clip(text, _LINE_LENGTH).replace("{{", "{\u200b{")
    return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": plain} | style]}
