"""Slack's incoming webhooks."""

from typing import Any

import msgspec

from monitor.config.alerts import Slack
from monitor.core.text import clip
from monitor.notify.notification import Notification, Report
from monitor.notify.receivers.http import HttpSender, safe_link

_LISTED = 10
_IN_A_DIGEST = 24
"""A message holds at most 50 blocks."""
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
            starts_at = first.problem.starts_at if first.problem else first.ranked[0].starts_at
            links = [("chart", first.url), ("runbook", first.ranked[0].runbook)]
            blocks.append(_context([first.severity, f"since {starts_at:%Y-%m-%d %H:%M} UTC"], links))
            blocks += map(_section, notification.text(_LISTED))
        else:
            most = _IN_A_DIGEST if notification.digest else _LISTED
            for line, url in notification.headlines(most):
                blocks += [_section(line), _context(["details:"], [("chart", url)])]
            blocks += map(_section, notification.footer(most))
        message = {"text": _escaped(title), "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
        self.post(msgspec.json.encode(message))


def _icon(report: Report | None) -> str:
    return "📋" if report is None else "✅" if report.over else _ICONS[report.severity]


def _escaped(text: str) -> str:
    escaped = clip(text, _SECTION_LENGTH).translate(_ESCAPES)
    if len(escaped) <= _SECTION_LENGTH:
        return escaped
    head, _, tail = escaped[: _SECTION_LENGTH - 1].rpartition("&")
    return (f"{head}&{tail}" if ";" in tail else head) + "…"  # never half an escape


def _section(text: str) -> dict[str, Any]:
    return {"type": "section", "text": {"type": "plain_text", "text": _escaped(text), "emoji": False}}


def _context(parts: list[str], links: list[tuple[str, str | None]]) -> dict[str, Any]:
    parts += [f"<{link.translate(_ESCAPES)}|{label}>" for label, url in links if (link := safe_link(url))]
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": " · ".join(parts), "verbatim": True}]}
