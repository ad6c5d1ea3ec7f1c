"""Slack's incoming webhooks."""

from typing import Any

import msgspec

from monitor.config.alerts import Slack
from monitor.core.text import clip
from monitor.notify.notification import Notification, Report
from monitor.notify.receivers.http import HttpSender, safe_links

_LISTED = 10
_IN_A_DIGEST, _LINES, _BRIEF = 150, 14, 200
"""Past the first few, a digest's problems are brief lines, several to a section."""
_SECTION_LENGTH = 3000
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_ICONS = {"critical": "🔴", "warning": "🟠", "info": "🔵"}


class SlackSender(HttpSender[Slack]):
    """Users' text goes in plain-text objects, where no markup, link or mention is read."""

    spacing = 1.0
    divisible = False

    def send(self, notification: Notification) -> None:
        first = notification.ranked[0] if notification.reports else None
        title = f"{_icon(first)} {notification.title}"
        blocks = [_section(title)]
        if first and len(notification.reports) == 1:
            blocks.append(_context(first.byline, first.links))
            blocks += map(_section, notification.text(_LISTED))
        else:
            headlines = notification.headlines(_IN_A_DIGEST if notification.digest else _LISTED)
            for line, url in headlines[:_LISTED]:
                blocks += [_section(line), _context("details:", {"chart": url})]
            lines = [_escaped(line, _BRIEF) for line, _ in headlines[_LISTED:]]
            blocks += [_block("\n".join(lines[at : at + _LINES])) for at in range(0, len(lines), _LINES)]
            blocks += map(_section, notification.footer(len(headlines)))
        message = {"text": _escaped(title), "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
        self.post(msgspec.json.encode(message))


def _icon(report: Report | None) -> str:
    return "📋" if report is None else "✅" if report.over else _ICONS[report.severity]


def _escaped(text: str, length: int = _SECTION_LENGTH) -> str:
    escaped = clip(text, length).translate(_ESCAPES)
    if len(escaped) <= length:
        return escaped
    head, ampersand, tail = escaped[: length - 1].rpartition("&")
    return (
        f"{head}{ampersand}{tail}" if ";" in tail or not ampersand else head
    ) + "…"  # never half an escape


def _section(text: str) -> dict[str, Any]:
    return _block(_escaped(text))


def _block(escaped: str) -> dict[str, Any]:
    return {"type": "section", "text": {"type": "plain_text", "text": escaped, "emoji": False}}


def _context(text: str, links: dict[str, str | None]) -> dict[str, Any]:
    parts = [
        text,
        *(f"<{url.translate(_ESCAPES)}|{label.lower()}>" for label, url in safe_links(links).items()),
    ]
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": " · ".join(parts), "verbatim": True}]}
