"""Slack's incoming webhooks, and Microsoft Teams through a Workflows webhook that posts an Adaptive Card."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import msgspec

from monitor.config.alerts import Slack, Teams
from monitor.core.text import clip
from monitor.notify.notification import Notification
from monitor.notify.receivers.sender import HttpSender

_LISTED = 10
_LINK_LENGTH = 1400
_IN_A_DIGEST, _LINES, _BRIEF = 150, 14, 200
"""Past the first few, a digest's problems are brief lines, several to a section."""
_SECTION_LENGTH = 3000
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_HALF_AN_ESCAPE = re.compile(r"&\w*$")
_ICONS = {"critical": "🔴", "warning": "🟠", "info": "🔵"}
_IN_A_CARD_DIGEST = 100
_LINE_LENGTH = 500
_MOST_BYTES = 26_000
"""Teams takes about 28 KB."""
_OPEN = {"type": "Action.OpenUrl"}
_COLORS = {"critical": "Attention", "warning": "Warning", "info": "Accent"}


class SlackSender(HttpSender[Slack]):
    """Users' text goes in plain-text objects, where no markup, link or mention is read."""

    spacing = 1.0

    def send(self, notification: Notification) -> None:
        first = notification.ranked[0] if notification.reports else None
        icon = "📋" if not first else "✅" if first.over else _ICONS[first.severity]
        title = _escaped(f"{icon} {notification.title}")
        blocks = [_section(title)]
        if report := notification.only:
            blocks.append(_context(report.byline, report.links))
        lines = notification.lines(_IN_A_DIGEST if notification.digest else _LISTED)
        whole = _LISTED if notification.digest else len(lines)
        for line, url in lines[:whole]:
            blocks += [_section(_escaped(line))] + [_context("details:", {"chart": url})] * bool(url)
        brief = [_escaped(line, _BRIEF) for line, _ in lines[whole:]]
        blocks += [_section("\n".join(brief[at : at + _LINES])) for at in range(0, len(brief), _LINES)]
        self.post({"text": title, "mrkdwn": False, "unfurl_links": False, "blocks": blocks})


def _escaped(text: str, length: int = _SECTION_LENGTH) -> str:
    escaped = clip(text, length).translate(_ESCAPES)
    return escaped if len(escaped) <= length else _HALF_AN_ESCAPE.sub("", escaped[: length - 1]) + "…"


def _section(escaped: str) -> dict[str, Any]:
    return {"type": "section", "text": {"type": "plain_text", "text": escaped, "emoji": False}}


def _context(text: str, links: dict[str, str | None]) -> dict[str, Any]:
    shown = (f"<{url.translate(_ESCAPES)}|{label.lower()}>" for label, url in _safe_links(links).items())
    element = {"type": "mrkdwn", "text": " · ".join([text, *shown]), "verbatim": True}
    return {"type": "context", "elements": [element]}


class TeamsSender(HttpSender[Teams]):
    """Users' text goes in text runs, where no Markdown, link or mention is read."""

    spacing = 12.0
    """The Workflows bot may post 25 times in 5 minutes."""
    burst = 5

    def send(self, notification: Notification) -> None:
        most = _IN_A_CARD_DIGEST if notification.digest else _LISTED
        while len(body := msgspec.json.encode(_message(notification, most))) > _MOST_BYTES and most:
            most = most * 3 // 4
        self.post(msgspec.Raw(body))


def _message(notification: Notification, most: int) -> dict[str, Any]:
    first = notification.ranked[0] if notification.reports else None
    color = "Default" if not first else "Good" if first.over else _COLORS[first.severity]
    body = [_text(notification.title, weight="Bolder", size="Medium", color=color)]
    body += [_text(notification.only.byline, isSubtle=True)] if notification.only else []
    links = _safe_links(notification.only.links if notification.only else {})
    for line, url in notification.lines(most):
        link = _safe_link(url)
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


def _safe_link(url: str | None) -> str | None:
    """A web address with nothing in it that a chat could read as markup; None for anything else."""
    link = quote(url or "", safe="%/:?#[]@!$&'()*+,;=")
    return link if link.startswith(("http://", "https://")) and len(link) <= _LINK_LENGTH else None


def _safe_links(links: Mapping[str, str | None]) -> dict[str, str]:
    return {label: link for label, url in links.items() if (link := _safe_link(url))}
